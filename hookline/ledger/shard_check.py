"""What each new connection to a cluster's shard checks: that it is the right shard, and whole.

The key `shard` holds the shard's place, such as "3/12", and the node on which it was last found
whole. Redis does not tell replicas that a slot is moving. One that takes over in the middle of a
move would serve only the keys that were left, so on a new node the other primaries are asked first.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import redis

from hookline.errors import StoreUnavailable

Address = tuple[str, int]
#: A node's reply to a command. It raises redis.RedisError.
AskNode = Callable[[Address, tuple[str | int, ...]], Any]


class WrongShardCount(StoreUnavailable):
    """The data has a different number of shards than this process would use."""


class _Member(NamedTuple):
    """A line of CLUSTER NODES."""

    ip: str
    hostname: str
    port: int
    flags: list[str]
    #: Such as "0-5460", "7" or, for one that is leaving, "[7->-NODE_ID]".
    slots: list[str]

    @classmethod
    def parse(cls, line: str) -> "_Member":
        _, address, flags, _, _, _, _, _, *slots = line.split()
        endpoint, hostname, *_ = (*address.split(","), "")
        ip, _, port = endpoint.partition("@")[0].rpartition(":")
        return cls(ip, hostname, int(port), flags.split(","), slots)

    def serves(self, slot: int) -> bool:
        """False while it knows that the slot is moving, since Redis then stops scripts itself."""
        spans = (each.split("-") for each in self.slots if not each.startswith("["))
        is_leaving = any(each.startswith(f"[{slot}->") for each in self.slots)
        return not is_leaving and any(int(span[0]) <= slot <= int(span[-1]) for span in spans)


class ShardCheck:
    def __init__(self, prefix: str, slot: int, number: int, count: int, ask: AskNode) -> None:
        self._key, self._slot, self._ask = prefix + "shard", slot, ask
        self._number, self._count = number, count

    def run(self, connection: Any) -> None:
        """Raises StoreUnavailable if the shard must not be used."""
        here, place = (connection.host, connection.port), f"{self._number}/{self._count}"
        stored = _reply_to(connection, "GET", self._key) or b""
        stored_place, _, whole_on = stored.decode().partition(" ")
        if stored_place not in ("", place):
            raise WrongShardCount(
                f"Redis's data is divided into {stored_place.partition('/')[2]} shards, but this "
                f"process would use {self._count}, and look for events in the wrong ones; run the "
                "version of Hookline, and the key_prefix, that stored it"
            )
        if whole_on == (node := "{}:{}".format(*here)):
            return
        try:
            is_sure = self._is_surely_whole(here)
        except redis.ResponseError:  # a proxy that moves slots by itself has no such commands
            is_sure = True
        with suppress(redis.ResponseError):  # Redis is full, and the next connection asks again
            _reply_to(connection, "SET", self._key, f"{place} {node if is_sure else ''}")

    def _is_surely_whole(self, here: Address) -> bool:
        """False if a primary cannot be asked. That one must not hold this shard up."""
        members, is_sure = self._members(here), True
        me = _own(members)
        for member in members:
            has_been_replaced = "fail" in member.flags and not member.slots
            if member is me or "master" not in member.flags or has_been_replaced:
                continue
            there = member.hostname if here[0] == me.hostname else member.ip, member.port
            try:
                if "fail" in member.flags:
                    is_sure = False
                elif self._holds_stray_keys(there):
                    self._refuse_unless_moving(here, there)
                    is_sure = False
            except (redis.ConnectionError, redis.TimeoutError):
                is_sure = False
        return is_sure

    def _holds_stray_keys(self, node: Address) -> bool:
        """A former primary has all the keys too, before and after it learns of its successor."""
        if not self._ask(node, ("CLUSTER", "COUNTKEYSINSLOT", self._slot)):
            return False
        it = _own(self._members(node))
        return "master" in it.flags and not it.serves(self._slot)

    def _refuse_unless_moving(self, here: Address, there: Address) -> None:
        if _own(self._members(here)).serves(self._slot):
            raise StoreUnavailable(
                f"a part of one shard (slot {self._slot}) is on {there[0]}:{there[1]}, and the "
                f"rest on {here[0]}:{here[1]}, as after a failover while it was being moved; it "
                "waits until `redis-cli --cluster fix` has put it together"
            )

    def _members(self, node: Address) -> list[_Member]:
        return list(map(_Member.parse, self._ask(node, ("CLUSTER", "NODES")).decode().splitlines()))


def _reply_to(connection: Any, *command: str) -> Any:
    """A redirection leaves the connection open, since its caller takes it to be connected."""
    connection.send_command(*command)
    return connection.read_response(disconnect_on_error=False)


def _own(members: list[_Member]) -> _Member:
    return next(member for member in members if "myself" in member.flags)
