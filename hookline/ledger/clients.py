"""From a `redis_url` to clients: over plain TCP, TLS or a Unix socket, Sentinel, or a cluster."""

from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from hookline.errors import SettingsError
from hookline.isolation import refuse_if_isolated
from hookline.ledger.cluster import Address, Cluster, tagged_prefixes
from hookline.ledger.database import unavailable

_OPTIONS: dict[str, Any] = {
    "max_connections": 10_000,
    "socket_timeout": 4,
    "socket_connect_timeout": 2,
    # redis-py would repeat commands by itself. Callers that can repeat safely do it themselves.
    "retry": Retry(NoBackoff(), 0),
}
if hasattr(redis, "DriverInfo"):  # which would otherwise search the installed packages for this
    _OPTIONS["driver_info"] = redis.DriverInfo(lib_version=redis.__version__)
_TCP_SCHEMES = ("redis://", "rediss://")
#: By URL. A cluster that has been found stays within reach when the nodes in its URL are down.
_clusters: dict[str, Cluster] = {}


def shard_clients(url: str, prefix: str) -> list[tuple[redis.Redis, str]]:
    """The client and key prefix of each shard, in a fixed order. A single Redis is one shard.

    It may ask the server whether it is part of a cluster, and then raise StoreUnavailable.
    """
    try:
        found = _find(url)
    except redis.RedisError as error:
        raise unavailable(error, prefix) from None
    if isinstance(found, Cluster):
        prefixes = tagged_prefixes(prefix)
        return [
            (redis.Redis.from_pool(_guarded(found.shard_pool(own, number, len(prefixes)))), own)
            for number, own in enumerate(prefixes)
        ]
    return [(redis.Redis.from_pool(found), prefix)]


def control_pool(url: str, prefix: str) -> tuple[redis.ConnectionPool, str]:
    """A new pool for kombu, and the prefix of its keys, which are in the first shard."""
    found = _find(url)
    if isinstance(found, Cluster):
        first = tagged_prefixes(prefix)[0]
        pool = _guarded(found.pool(first, may_roam=True))
        # kombu cannot follow a redirection while it waits for a reply, so find the node now.
        with suppress(redis.RedisError):
            redis.Redis(connection_pool=pool).exists(first + "slot_guard")
        return pool, first
    return found, prefix


def _guarded(pool: redis.ConnectionPool) -> redis.ConnectionPool:
    """Under the test outbox its connections send nothing, even those that were open before."""
    pool.connection_class = _guarded_class(pool.connection_class)
    return pool


@cache
def _guarded_class(base: Any) -> Any:
    class Guarded(base):  # type: ignore[misc]
        def connect(self) -> None:
            refuse_if_isolated("Redis")
            super().connect()

        def send_packed_command(self, command: Any, check_health: bool = True) -> None:
            refuse_if_isolated("Redis")
            base.send_packed_command(self, command, check_health)

    return Guarded


def _find(url: str) -> Cluster | redis.ConnectionPool:
    refuse_if_isolated("Redis")
    if known := _clusters.get(url):
        return known
    pools = [_guarded(pool) for pool in _pools(url)]
    if not url.startswith(_TCP_SCHEMES):
        return pools[0]
    for n, pool in enumerate(pools):
        try:
            is_cluster = _is_cluster_node(redis.Redis(connection_pool=pool))
        except redis.RedisError as error:
            if "SELECT is not allowed in cluster mode" in str(error):
                raise SettingsError("redis_url leads to a cluster, which has only /0") from None
            failure = error
            continue
        if is_cluster:
            pool.disconnect()
            seeds, options = _hosts_and_options(url, 6379)
            return _clusters.setdefault(url, Cluster(seeds[n:] + seeds[:n], options))
        if len(pools) > 1:
            raise SettingsError("redis_url names several hosts, but they are not a Redis Cluster")
        return pool
    raise failure


def _pools(url: str) -> list[redis.ConnectionPool]:
    """One for each server that the URL names."""
    try:
        if url.startswith("sentinel://"):
            return [_sentinel_pool(url)]
        if not url.startswith(_TCP_SCHEMES):
            return [redis.ConnectionPool(**_options_in(url))]
        hosts, options = _hosts_and_options(url, 6379)
        return [redis.ConnectionPool(host=host, port=port, **options) for host, port in hosts]
    except ValueError:
        raise SettingsError(
            "redis_url must look like redis://host:6379/0, rediss://..., unix:///path "
            "or sentinel://host:26379,host:26379/service/0"
        ) from None


def _is_cluster_node(client: Any) -> bool:
    try:
        client.execute_command("CLUSTER", "SLOTS")
    except redis.ResponseError as refusal:
        # An ACL or a busy server may refuse that command too. Neither refuses HELLO.
        if "cluster support disabled" not in str(refusal) and b"cluster" in _greeting(client):
            raise
        return False
    return True


def _greeting(client: Any) -> list[Any]:
    try:
        return list(client.execute_command("HELLO"))
    except redis.ResponseError as error:
        if "unknown command" in str(error).lower():  # a proxy
            return []
        raise


def _options_in(url: str) -> dict[str, Any]:
    """Replies are read in RESP2's shapes, whatever protocol a shared URL asks for."""
    return {**_OPTIONS, **parse_url(url), "protocol": 2}  # type: ignore[no-untyped-call]


def _hosts_and_options(url: str, default_port: int) -> tuple[list[Address], dict[str, Any]]:
    """The URL may name several hosts, with commas between them."""
    scheme, _, rest = url.partition("://")
    end = min((at for mark in "/?#" if (at := rest.find(mark)) >= 0), default=len(rest))
    login, at_sign, hosts = rest[:end].rpartition("@")
    options = _options_in(f"{scheme}://{login}{at_sign}{rest[end:] or '/'}")
    each = [parse_url(f"redis://{host}") for host in hosts.split(",")]  # type: ignore[no-untyped-call]
    host, port = options.pop("host", "localhost"), int(options.pop("port", default_port))
    return [(one.get("host", host), one.get("port", port)) for one in each], options


def _sentinel_pool(url: str) -> redis.ConnectionPool:
    parts = urlsplit(url)
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError
    sentinels, options = _hosts_and_options(f"redis://{parts.netloc}/{db}?{parts.query}", 26379)
    password = options.pop("sentinel_password", None)
    options["ssl"] = options.pop("ssl", "") == "true"
    shared = {k: v for k, v in options.items() if k not in ("db", "username", "password")}
    sentinel = redis.Sentinel(
        sentinels, sentinel_kwargs=shared | {"password": password, "socket_timeout": 1}
    )
    return redis.SentinelConnectionPool(service, sentinel, **options)  # type: ignore[no-untyped-call]
