"""Connections to Redis, made on first use: plain, TLS, a Unix socket, or through Sentinel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.local.paths import private_redis_url

_OPTIONS: dict[str, Any] = {
    "socket_timeout": 4,
    "socket_connect_timeout": 2,
    # redis-py would repeat commands by itself. Callers that can repeat safely do it themselves.
    "retry": Retry(NoBackoff(), 0),
}
_current: tuple[settings.Settings, str, redis.Redis] | None = None


def redis_url() -> str:
    url = settings.current().redis_url
    return url.reveal() if url else private_redis_url()


def _options_in(url: str) -> dict[str, Any]:
    """Replies are read in RESP2's shapes, whatever protocol a shared URL asks for."""
    return {**_OPTIONS, **parse_url(url), "protocol": 2}  # type: ignore[no-untyped-call]


def new_pool() -> redis.ConnectionPool:
    url = redis_url()
    try:
        if url.startswith("sentinel://"):
            return _sentinel_pool(url)
        return redis.ConnectionPool(max_connections=10_000, **_options_in(url))
    except ValueError:
        raise SettingsError(
            "redis_url must look like redis://host:6379/0, rediss://..., unix:///path "
            "or sentinel://host:26379,host:26379/service/0"
        ) from None


def _sentinel_pool(url: str) -> redis.ConnectionPool:
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError
    options = _options_in(f"redis://{login}{at}/{db}?{parts.query}")
    password = options.pop("sentinel_password", None)
    options["ssl"] = options.pop("ssl", "") == "true"
    shared = {k: v for k, v in options.items() if k not in ("db", "username", "password")}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = redis.Sentinel(
        [(address.hostname or "", address.port or 26379) for address in addresses],
        sentinel_kwargs=shared | {"password": password, "socket_timeout": 1},
    )
    return redis.SentinelConnectionPool(  # type: ignore[no-untyped-call]
        service, sentinel, max_connections=10_000, **options
    )


def client() -> redis.Redis:
    """The process's client. Its replies are bytes."""
    global _current
    now = settings.current()
    if _current is None or _current[0] is not now:
        url = redis_url()
        kept = _current[2] if _current and _current[1] == url else None
        _current = now, url, kept or redis.Redis(connection_pool=new_pool())
    return _current[2]


def unavailable(error: Exception) -> StoreUnavailable:
    if isinstance(error, redis.OutOfMemoryError):
        return StoreUnavailable("Redis is full: raise its maxmemory, or let workers drain it")
    if settings.current().redis_url is None and isinstance(error, redis.ConnectionError):
        return StoreUnavailable(
            "no Redis is running for this folder: start `hookline up` here, or set redis_url"
        )
    return StoreUnavailable(f"Redis is unavailable: {error}")


@contextmanager
def reaching_redis() -> Iterator[redis.Redis]:
    """The client, with redis-py's errors turned into StoreUnavailable."""
    try:
        yield client()
    except redis.RedisError as error:
        raise unavailable(error) from None
