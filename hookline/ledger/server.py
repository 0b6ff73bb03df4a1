"""Redis's servers themselves: their clock, and whether they will keep what they are given."""

from collections import Counter
from collections.abc import Container
from contextlib import suppress
from typing import Any

import msgspec
import redis

from hookline.errors import StoreUnavailable
from hookline.ledger.cluster import Address, Cluster, slot_of, untagged
from hookline.ledger.database import Closed, Database, Script, is_denied
from hookline.ledger.shards import Subject

_NOW = Script("now")
_COVERAGE = "cluster-require-full-coverage"


class Node(msgspec.Struct):
    """A single Redis, or one primary or replica of a cluster."""

    #: Its host and port. Empty for a single Redis.
    name: str
    #: Its reply to INFO, or nothing if there is an `error`.
    info: dict[str, Any]
    #: How many shards it is the primary of.
    shards: int
    error: str = ""
    #: True if it is known to stop serving whenever any other primary is down.
    needs_every_slot: bool = False

    @property
    def label(self) -> str:
        return f"Redis at {self.name}" if self.name else "Redis"

    def risks(self) -> dict[str, str]:
        """How it may lose events, each with its fix. From INFO, as CONFIG may be forbidden."""
        info, risks = self.info, {}
        # The volatile-* policies evict only keys that expire, and no event is held in one.
        if str(policy := info.get("maxmemory_policy")).startswith("allkeys"):
            risks["eviction"] = (
                f"{self.label} may evict events (maxmemory-policy is {policy}); "
                "set `maxmemory-policy noeviction`"
            )
        if info and self.shards and not (info.get("aof_enabled") or info.get("connected_slaves")):
            restart = f"a restart of {self.label}" if self.name else "a Redis restart"
            risks["no_persistence"] = (
                f"{restart} would lose events (it has neither an append-only file nor a replica); "
                "set `appendonly yes`"
            )
        return risks

    def problems(self, accepted_risks: Container[str]) -> list[str]:
        """Why workers must not start on it, each with its fix."""
        if int((version := str(self.info.get("redis_version", "7"))).split(".")[0]) < 7:
            where = self.name and f" at {self.name}"
            return [f"Redis {version}{where} is too old; upgrade it to 7.0 or later"]
        return [
            f'{problem}, or accept this with accept_risks = ["{name}"]'
            for name, problem in self.risks().items()
            if name not in accepted_risks
        ]


class Server(Subject):
    def time(self) -> int:
        return self._shards.any(time_of)

    def info(self, *sections: str) -> dict[str, Any]:
        info: dict[str, Any] = self._first.command("INFO", *sections)
        return info

    def nodes(self) -> list[Node]:
        """The one Redis, or each node of a cluster. It raises only if none can be asked."""
        if not (slot := slot_of(self._shards.clients[0][0])):
            return [Node("", self.info(), shards=1)]
        try:
            members = slot.cluster.members()
        except redis.RedisError as error:
            raise self._first.unavailable(error) from None
        held = Counter(db.node for db in self._shards.all)
        nodes = [self._read_node(slot.cluster, address, held) for address in members]
        if all(node.error for node in nodes):
            raise StoreUnavailable(nodes[0].error)
        return nodes

    def _read_node(self, cluster: Cluster, address: Address, held: Counter[str]) -> Node:
        name = "{}:{}".format(*address)
        node = Node(name, {}, shards=held[name])
        client: Any = cluster.client_of(address)
        try:
            with client:
                node.info = client.info()
                with suppress(redis.ResponseError):  # a managed Redis may forbid CONFIG
                    node.needs_every_slot = client.config_get(_COVERAGE).get(_COVERAGE) == "yes"
        except redis.RedisError as error:
            if is_denied(error):
                raise self._first.unavailable(error) from None
            node.error = str(error)
        return node

    def problems(self, accepted_risks: Container[str]) -> list[str]:
        """Why workers must not start on this Redis, each with its fix."""
        found = [problem for node in self.nodes() for problem in node.problems(accepted_risks)]
        if self._has_unsharded_ledger():
            found.append(
                "this cluster holds the data of a single Redis, which no shard can read; restore a "
                "copy of it in a single Redis, and bring that here with `hookline move` once these "
                "keys are deleted; or choose another key_prefix to leave the data behind"
            )
        return found

    def _has_unsharded_ledger(self) -> bool:
        """As after a provider has turned a single Redis into a cluster, or imported its keys."""
        client, prefix = self._shards.clients[0]
        if (slot := slot_of(client)) and self._shards.count > 1:
            key = untagged(prefix) + "lanes"
            with suppress(redis.RedisError), redis.Redis.from_pool(slot.cluster.pool(key)) as there:
                return bool(there.exists(key))
        return False

    def check_reachable(self) -> None:
        """Raises StoreUnavailable unless every shard runs our scripts."""
        self._shards.each(Database.transaction)

    def has_moved(self) -> bool:
        """Whether `hookline move` has taken the deployment from here."""
        stored = self._shards.any(lambda db: db.command("GET", db.key("format")))
        return bool(stored == b"%d" % Closed.MOVED)

    def unreachable_shards(self) -> list[str]:
        """Why each shard that cannot run a script now cannot."""
        replies = self._shards.try_each(lambda db: db.run(_NOW, {}, retry_for=0))
        return [str(reply) for reply in replies if isinstance(reply, StoreUnavailable)]

    def note_replicas(self) -> None:
        self._shards.each_up(Database.note_replicas)

    def check_writable(self, replicas: int) -> None:
        """Raises StoreUnavailable if a new event would be refused, as when Redis is full."""

        def confirmations(db: Database) -> int:
            probe = "SET", db.key("lock", "heartbeat_probe"), 1, "PX", 1000
            return int(db.pipeline([probe, ("WAIT", replicas, 2000)])[-1])

        if min(self._shards.each(confirmations)) < replicas:
            raise StoreUnavailable("too few replicas confirm writes (wait_for_replicas)")

    def explain(self, error: Exception) -> StoreUnavailable:
        """Converts an error from one of kombu's own connections into StoreUnavailable."""
        try:
            return self._first.unavailable(error)
        except StoreUnavailable as unreachable:  # not even its shards are known
            return unreachable


def time_of(db: Database) -> int:
    return int(db.run(_NOW, {}))
