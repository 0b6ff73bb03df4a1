"""Whether this Redis will keep what it is given."""

from typing import Any

from hookline import settings
from hookline.ledger.connect import reaching_redis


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


def redis_problems() -> list[str]:
    with reaching_redis() as redis:
        info: Any = redis.info()
    if int(str(info.get("redis_version", "7")).split(".")[0]) < 7:
        return [f"Redis {info['redis_version']} is too old; upgrade it to 7.0 or later"]
    return [
        f'{problem}, or accept this with accept_risks = ["{name}"]'
        for name, problem in redis_risks(info).items()
        if name not in settings.current().accept_risks
    ]
