"""The Redis server itself: its clock, and whether it will keep what it is given."""

from collections.abc import Container
from typing import Any

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.shards import Subject

_NOW = Script("now")


class Server(Subject):
    def time(self) -> int:
        return self._shards.any(time_of)

    def info(self) -> dict[str, Any]:
        info: dict[str, Any] = self._first.command("INFO")
        return info

    def problems(self, accepted_risks: Container[str]) -> list[str]:
        """Why workers must not start on this server, each with its fix."""
        info = self.info()
        if int(str(info.get("redis_version", "7")).split(".")[0]) < 7:
            return [f"Redis {info['redis_version']} is too old; upgrade it to 7.0 or later"]
        return [
            f'{problem}, or accept this with accept_risks = ["{name}"]'
            for name, problem in redis_risks(info).items()
            if name not in accepted_risks
        ]

    def check_reachable(self) -> None:
        """Raises StoreUnavailable unless every shard runs our scripts."""
        self._shards.each(Database.transaction)

    def check_writable(self, replicas: int) -> None:
        """Raises StoreUnavailable if a new event would be refused, as when Redis is full."""
        probe = "SET", self._first.key("lock", "heartbeat_probe"), 1, "PX", 1000
        if self._first.pipeline([probe, ("WAIT", replicas, 2000)])[-1] < replicas:
            raise StoreUnavailable("too few replicas confirm writes (wait_for_replicas)")

    def explain(self, error: Exception) -> StoreUnavailable:
        """Converts an error from one of kombu's own connections into StoreUnavailable."""
        try:
            return self._first.unavailable(error)
        except StoreUnavailable as unreachable:  # not even its shards are known
            return unreachable


def time_of(db: Database) -> int:
    return int(db.run(_NOW, {}))


def redis_risks(info: dict[str, Any]) -> dict[str, str]:
    """How a Redis may lose events, each with its fix. From INFO, as CONFIG may be forbidden."""
    risks = {}
    # The volatile-* policies evict only keys that expire, and no event is held in one.
    if str(info.get("maxmemory_policy")).startswith("allkeys"):
        risks["eviction"] = (
            f"Redis may evict events (maxmemory-policy is {info['maxmemory_policy']}); "
            "set `maxmemory-policy noeviction`"
        )
    if not info.get("aof_enabled") and not info.get("connected_slaves"):
        risks["no_persistence"] = (
            "a Redis restart would lose events (it has neither an append-only file nor a replica); "
            "set `appendonly yes`"
        )
    return risks
