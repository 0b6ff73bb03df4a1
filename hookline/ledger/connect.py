"""The ledger that the settings name, over plain TCP, TLS, a Unix socket, or Sentinel."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import redis

from hookline import settings
from hookline.errors import StoreUnavailable
from hookline.isolation import refuse_if_isolated
from hookline.ledger.clients import shard_clients
from hookline.ledger.ledger import Ledger
from hookline.settings.load import guards
from hookline.settings.paths import private_redis_url

#: The settings that were last seen, where they point, and the ledger there.
_current: tuple[settings.Settings, tuple[str, str], Ledger] | None = None
_stand_in: Ledger | None = None


def current_ledger() -> Ledger:
    """It connects on first use, and is replaced only if `redis_url` or `key_prefix` changes."""
    global _current
    if _stand_in is not None:
        return _stand_in
    now = settings.current()
    if _current is None or _current[0] is not now:
        address = _address_in(now)
        if _current and _current[1] == address:
            ledger = _current[2]
        else:
            ledger = Ledger(partial(shard_clients, *address), is_private=now.redis_url is None)
        _current = now, address, ledger
    return _current[2]


@contextmanager
def ledger_at(url: str, key_prefix: str) -> Iterator[Ledger]:
    """A ledger other than the current one, for a few calls."""
    ledger = Ledger(partial(shard_clients, url, key_prefix))
    with closing(ledger.shards):
        yield ledger


def _objection_to_change(old: settings.Settings, new: settings.Settings) -> str | None:
    """A running process stays with its ledger for as long as that answers.

    Even one that is empty now cannot be left, since other processes may still be writing to it.
    """
    if _current is None or _stand_in is not None or _current[1] != _address_in(old):
        return None  # this process has not used the ledger of its settings
    address = _address_in(new)
    if address == _current[1] and new.environment == old.environment:
        return None
    try:
        with ledger_at(*address) as there:
            objection = there.deployment.objection_to(new.environment)
            if address != _current[1] and _is_elsewhere(there):
                return (
                    "redis_url or key_prefix now leads to other data, and following it would "
                    "strand the events that are here; wait until `hookline status` with the "
                    "earlier settings shows none pending or dead, and then restart"
                )
            return objection
    except StoreUnavailable as error:
        return f"the Redis that it names cannot be checked: {error}"


def _address_in(some: settings.Settings) -> tuple[str, str]:
    return redis_url(some), some.key_prefix


def _is_elsewhere(there: Ledger) -> bool:
    """False if the current ledger does not answer, as after its password has been changed."""
    try:
        return not current_ledger().deployment.is_same_as(there.deployment)
    except StoreUnavailable:
        return False


guards.append(_objection_to_change)


@contextmanager
def using_ledger(ledger: Ledger) -> Iterator[None]:
    """Puts a stand-in in the place of the real ledger, for tests."""
    global _stand_in
    before, _stand_in = _stand_in, ledger
    try:
        yield
    finally:
        _stand_in = before


def is_ready(url: str) -> bool:
    """Whether a Redis at this URL answers. One that is still loading its data does not."""
    refuse_if_isolated("Redis")
    try:
        with redis.Redis.from_url(url, socket_timeout=5) as client:
            return bool(client.ping())
    except (redis.ConnectionError, redis.TimeoutError):
        return False


def is_login_error(error: Exception) -> bool:
    return isinstance(error, redis.AuthenticationError)


def redis_url(of: settings.Settings | None = None) -> str:
    url = (of or settings.current()).redis_url
    return url.reveal() if url else private_redis_url()
