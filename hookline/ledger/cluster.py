"""Redis Cluster: the shards' hash tags, and connections that follow a shard from node to node.

All of a shard's keys are in one slot. So a shard needs only a plain client, whose connections go
to whichever primary holds that slot, much as Sentinel's go to the current primary.
"""

import math
import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import redis
from redis.backoff import ExponentialBackoff
from redis.cluster import ClusterNode, NodesManager
from redis.connection import DefaultParser
from redis.crc import key_slot
from redis.exceptions import RedisClusterException
from redis.retry import Retry

from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger.shard_check import Address as Address
from hookline.ledger.shard_check import ShardCheck

#: These are part of the stored format. Each hashes to the middle of one twelfth of the slots, so a
#: cluster of 2, 3, 4, 6 or 12 primaries with equal ranges gives each as many shards.
#: Any other list must keep the first, so that shard_check.py finds the recorded count.
_TAGS = (
    *("s0hg", "s1bw", "s2vk", "s3ob", "s4tg", "s5tu"),
    *("s6wk", "s7xx", "s8ed", "s9bo", "s10na", "s11ar"),
)
#: Seconds between readings of the slot map while a node is in trouble.
_REFRESH_INTERVAL = 0.2


class Redirected(redis.ConnectionError):
    """The node did not run the command, because the slot has moved or is moving."""


class SlotMoving(Redirected):
    """Some of the slot's keys are on one node and some on another."""


def tagged_prefixes(prefix: str) -> list[str]:
    """The prefix of each shard. A `key_prefix` with a hash tag of its own is one shard."""
    _, opens, rest = prefix.partition("{")
    if not opens:
        return [f"{prefix}{{{tag}}}:" for tag in _TAGS]
    if rest.find("}") < 1:
        raise SettingsError("on Redis Cluster, a { in key_prefix must begin a whole {hash tag}")
    return [prefix]


def untagged(prefix: str) -> str:
    """The `key_prefix` that a shard's prefix was made from."""
    before, _, rest = prefix.partition("{")
    return before if rest.removesuffix("}:") in _TAGS else prefix


class Cluster:
    """Which primary holds each slot, as redis-py's cluster client last read it.

    Only a call whose own node is in trouble reads that again, so other calls never wait for it.
    """

    def __init__(self, seeds: Sequence[Address], options: dict[str, Any]) -> None:
        """`options` are those of a connection pool, without the host and port."""
        self._seeds, self._options = list(seeds), options
        self._nodes: list[Address] = []
        self._primaries: dict[int, Address] = {}
        self._failed_at: dict[Address, float] = {}
        #: When each node first failed, unless it has answered since. On the monotonic clock.
        self.failing_since: dict[Address, float] = {}
        self.timed_out_at: dict[Address, float] = {}
        self._probes: dict[Address, threading.Thread] = {}
        self._refreshed_at = -math.inf
        #: By process id, since a fork may copy a lock while it is held.
        self._locks: dict[int, threading.Lock] = {}

    def shard_pool(self, prefix: str, number: int, count: int) -> redis.ConnectionPool:
        """As `pool`, but each connection first checks the shard."""
        check = ShardCheck(prefix, key_slot(prefix.encode()), number, count, self._ask)
        return self.pool(prefix, redis_connect_func=partial(_open_checked, check))

    def pool(self, prefix: str, *, may_roam: bool = False, **options: Any) -> redis.ConnectionPool:
        """Connections to the primary of the shard with this prefix.

        With `may_roam` they go to another node while that one is down. That suits publishing and
        subscribing, which any node can do.
        """
        is_tls = self._options.get("connection_class") is redis.SSLConnection
        own: dict[str, Any] = {
            "connection_class": _TlsSlotConnection if is_tls else _TcpSlotConnection,
            "parser_class": _Parser,
            "slot": Slot(self, key_slot(prefix.encode()), may_roam),
            # A redirected command has not run, so it is safe to send again. This is about 2 s.
            "retry": Retry(ExponentialBackoff(0.25, 0.002), 1 if may_roam else 13, (Redirected,)),
            "retry_on_error": [Redirected],
        }
        return redis.ConnectionPool(**self._options | own | options)

    def primary_of(self, slot: int) -> Address | None:
        return self._primaries.get(slot)

    def nodes(self) -> list[Address]:
        """Every node that is known, with those that have lately failed last."""
        known = [*random.sample(self._nodes, len(self._nodes)), *self._seeds]
        return sorted(dict.fromkeys(known), key=lambda node: self._failed_at.get(node, 0))

    def members(self) -> list[Address]:
        """The primaries, and the replicas that the cluster does not take to be down."""
        self.refresh()
        return sorted(self._nodes)

    def client_of(self, node: Address, **options: Any) -> redis.Redis:
        own = self._options | options
        return redis.Redis.from_pool(redis.ConnectionPool(host=node[0], port=node[1], **own))

    def _ask(self, node: Address, command: tuple[str | int, ...]) -> Any:
        if self.is_silent(node):
            raise redis.ConnectionError("{}:{} does not answer".format(*node))
        try:
            with self.client_of(node, socket_timeout=1, socket_connect_timeout=1) as client:
                return client.execute_command(*command)
        except redis.TimeoutError:
            self.note_failure(node, is_timeout=True)
            raise

    def note_move(self, slot: int, to: Address) -> None:
        self._primaries[slot] = to

    def note_failure(self, node: Address, *, is_timeout: bool = False) -> None:
        self._failed_at[node] = time.monotonic()
        self.failing_since.setdefault(node, time.monotonic())
        if is_timeout:
            self.timed_out_at[node] = time.monotonic()
        if is_timeout and not self.is_silent(node):
            self._probes[node] = threading.Thread(target=self._probe, args=[node], daemon=True)
            self._probes[node].start()

    def is_silent(self, node: Address) -> bool:
        """Whether it has timed out, and not answered since. Calls to it then fail at once."""
        return node in self._probes and self._probes[node].is_alive()

    def _probe(self, node: Address) -> None:
        """Ends when the node answers or refuses, or is no longer a primary."""
        client = self.client_of(node, socket_timeout=1, socket_connect_timeout=1)
        with client, suppress(redis.RedisError):
            while True:
                with suppress(redis.TimeoutError):
                    client.ping()
                    return
                if self._primaries and node not in self._primaries.values():
                    return

    def is_in_doubt(self, node: Address) -> bool:
        """Whether it is silent, or has failed since the slot map was read."""
        return self._failed_at.get(node, -math.inf) > self._refreshed_at or self.is_silent(node)

    def refresh(self) -> None:
        """Reads the slot map from any node. Raises redis.ConnectionError if none gives it."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if time.monotonic() - self._refreshed_at < _REFRESH_INTERVAL:
                return
            cause: BaseException | str = "each has timed out"
            try:
                for node in (node for node in self.nodes() if not self.is_silent(node)):
                    try:
                        self._read_map(node)
                        return
                    except RedisClusterException as error:
                        cause = error.__cause__ or error
                        self.note_failure(node, is_timeout=isinstance(cause, redis.TimeoutError))
                    except IndexError:  # redis-py's way to say that the node knows of no primary
                        cause = "the cluster has not been given its slots"
            finally:
                self._refreshed_at = time.monotonic()
        if isinstance(cause, redis.AuthenticationError):
            raise cause
        raise redis.ConnectionError(f"no node of the cluster answers: {cause}")

    def _read_map(self, node: Address) -> None:
        seed = ClusterNode(*node)  # type: ignore[no-untyped-call]
        with closing(NodesManager([seed], from_url=True, **self._options)) as found:
            self._nodes = [(each.host, each.port) for each in found.nodes_cache.values()]
            addresses = dict(zip(found.nodes_cache, self._nodes, strict=True))
            self._primaries = {
                n: addresses[nodes[0].name] for n, nodes in found.slots_cache.items()
            }


class Slot:
    """One shard's place in a cluster."""

    def __init__(self, cluster: Cluster, number: int, may_roam: bool) -> None:
        self.cluster, self.number, self.may_roam = cluster, number, may_roam

    def primary(self) -> Address:
        """Raises redis.ConnectionError if the slot has none."""
        known = self.cluster.primary_of(self.number)
        if known is None or self.cluster.is_in_doubt(known):
            self.cluster.refresh()
        if found := self.cluster.primary_of(self.number):
            return found
        raise redis.ConnectionError(
            f"no node of the cluster is known to serve slot {self.number}; if that slot was being "
            "moved, run `redis-cli --cluster fix`"
        )

    def failing_since(self) -> float:
        """When its node first failed, on the monotonic clock. Infinite if it has answered since."""
        node = self.cluster.primary_of(self.number)
        return self.cluster.failing_since.get(node, math.inf) if node else math.inf

    def nodes_to_try(self) -> Iterator[Address]:
        """The caller takes the next one only if it could not connect to the last."""
        yield (first := self.primary())
        if (second := self.primary()) != first:
            yield second
        if self.may_roam:
            yield from (node for node in self.cluster.nodes() if node not in (first, second))


def slot_of(client: redis.Redis) -> Slot | None:
    """None unless the client is a shard's in a cluster."""
    slot: Slot | None = client.connection_pool.connection_kwargs.get("slot")
    return slot


def _open_checked(check: ShardCheck, connection: Any) -> None:
    connection.on_connect()
    try:
        check.run(connection)
    except Redirected:
        pass  # so will the first command be, which is then sent again on a new connection
    except StoreUnavailable:
        connection.disconnect()
        raise


class _Parser(DefaultParser):  # type: ignore[misc, valid-type]
    """Turns a cluster's refusals into connection errors, which also end a pipeline."""

    @classmethod
    def parse_error(cls, response: str) -> Any:
        code = response.partition(" ")[0]
        if code in ("ASK", "TRYAGAIN"):
            return SlotMoving(
                "the slot of one shard is being moved to another node; if no resharding is under "
                "way, finish it with `redis-cli --cluster fix`"
            )
        if code == "MOVED":
            return Redirected(response)
        if code == "CLUSTERDOWN":
            return redis.ConnectionError(response)
        return super().parse_error(response)


class _TcpSlotConnection(redis.Connection):
    """It never follows ASK: a script must not run while its shard's keys are on two nodes."""

    def __init__(self, *, slot: Slot, **options: Any) -> None:
        self._slot, self._cluster, self._connected_at = slot, slot.cluster, math.inf
        super().__init__(**options)  # type: ignore[no-untyped-call]

    def _connect(self) -> Any:
        failure: Exception = redis.ConnectionError()
        for node in self._slot.nodes_to_try():
            (self.host, self.port), self._connected_at = node, time.monotonic()
            if self._cluster.is_silent(node):
                failure = redis.ConnectionError(f"{self.host}:{self.port} does not answer")
                continue
            try:
                return super()._connect()  # type: ignore[no-untyped-call]
            except OSError as error:
                self._cluster.note_failure(node, is_timeout=isinstance(error, TimeoutError))
                failure = error
        raise failure

    def check_node(self) -> None:
        """For a subscriber, which would never notice by itself that its node has vanished."""
        if self._cluster.timed_out_at.get((self.host, self.port), -math.inf) > self._connected_at:
            raise redis.ConnectionError(f"{self.host}:{self.port} has stopped answering")

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        node, slot = (self.host, self.port), self._slot
        is_stale = self._cluster.primary_of(slot.number) != node and not slot.may_roam
        if is_stale or self._cluster.is_silent(node):
            self.disconnect()  # type: ignore[no-untyped-call]
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            reply = super().read_response(*args, **options)
        except SlotMoving:
            raise
        except Redirected as error:
            _, slot, to = str(error).split(" ")
            host, _, port = to.rpartition(":")
            self._cluster.note_move(int(slot), (host or self.host, int(port)))
            raise
        except redis.TimeoutError:
            # A subscriber's read times out whenever there is no news, and it stays connected.
            if options.get("disconnect_on_error", True):
                self._cluster.note_failure((self.host, self.port), is_timeout=True)
            raise
        except redis.ConnectionError:
            self._cluster.note_failure((self.host, self.port))
            raise
        if self._cluster.failing_since:
            self._cluster.failing_since.pop((self.host, self.port), None)
        return reply


class _TlsSlotConnection(_TcpSlotConnection, redis.SSLConnection):
    pass
