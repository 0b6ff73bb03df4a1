"""Refusing a `redis_url` that would strand work in this folder's private Redis."""

import fcntl
import logging
import os
import time
from contextlib import suppress
from typing import BinaryIO

import msgspec

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.connect import is_ready, ledger_at, redis_url
from hookline.paging.other_data import objection_to_other_data, work_in
from hookline.settings import Settings
from hookline.settings.paths import private_folder
from hookline.worker.private_redis import PrivateRedis

logger = logging.getLogger("hookline.worker")


class _Contents(msgspec.Struct):
    """What the private Redis holds."""

    #: The work in it, in words. Empty if there is none.
    work: str = ""
    key_prefix: str = ""
    has_moved: bool = False
    #: Changes when Redis's files do, which makes this cached reading invalid. See `_stamp`.
    stamp: str = ""


def check_nothing_is_left_behind() -> None:
    """Raises SettingsError if `redis_url` leads away from a Redis that holds work."""
    if objection := objection_to_leaving() or objection_to_other_data():
        raise SettingsError(objection)


def objection_to_leaving(*, needs_archive: bool = True) -> str | None:
    """What these settings would leave behind in the private Redis's folder, with the fix."""
    now = settings.current()
    if not now.redis_url or not (private := PrivateRedis()).has_data:
        return None
    try:
        left = _read_in_turn(private)
    except (StoreUnavailable, OSError) as error:
        # As when the folder has been copied into an image that has no Redis.
        logger.warning("cannot tell whether work is left in %s: %s", private.folder, error)
        return None
    if left.has_moved:
        return _objection_to_archive() if needs_archive else None
    if not left.work:
        return None
    prefix = f' and with key_prefix = "{left.key_prefix}"' * (left.key_prefix != now.key_prefix)
    return (
        f"redis_url is set, but the private Redis in {private.folder} still holds work "
        f"({left.work}); take it along with `hookline move --to URL`, giving the URL of "
        f"redis_url{prefix}, or rename that folder to leave it behind"
    )


def _read_in_turn(private: PrivateRedis) -> _Contents:
    """A stopped Redis is started only if its files have changed since the last reading."""
    with (private.folder / "contents.json").open("a+b") as file:
        # Without the lock, a Redis that another reader is about to stop would seem to be running.
        _lock(file)
        if is_ready(private.url):
            return _read(private)
        file.seek(0)
        with suppress(msgspec.DecodeError):
            if (known := msgspec.json.decode(file.read(), type=_Contents)).stamp == _stamp(private):
                return known
        with private:
            found = _read(private)
        found.stamp = _stamp(private)
        file.truncate(0)
        file.write(msgspec.json.encode(found))
        return found


def _lock(file: BinaryIO) -> None:
    """It polls, because under gevent a blocking call would also stop the holder's greenlet."""
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)


def _stamp(private: PrivateRedis) -> str:
    files = {each.name: each.stat() for each in os.scandir(private.folder / "appendonlydir")}
    states = sorted((name, it.st_size, it.st_mtime_ns) for name, it in files.items())
    return f"{settings.current().key_prefix} {redis_url() == private.url} {states}"


def _read(private: PrivateRedis) -> _Contents:
    # A deployment often gets a prefix of its own as it goes to a shared Redis.
    for prefix in dict.fromkeys((settings.current().key_prefix, Settings().key_prefix)):
        with ledger_at(private.url, prefix) as left:
            if left.server.has_moved():
                return _Contents(has_moved=True)
            left.migration.run()  # an older Hookline may have left it
            if not (work := work_in(left, len(left.destinations.changes_since(None).records))):
                continue
            with suppress(StoreUnavailable):  # redis_url may name the private Redis itself
                if left.deployment.is_same_as(current_ledger().deployment):
                    break
            return _Contents(work, prefix)
    return _Contents()


def _objection_to_archive() -> str | None:
    """The private Redis's archive is implied, and after a move the settings have to name it."""
    if settings.current().has_archive or not (path := private_folder() / "archive.sqlite").exists():
        return None
    with suppress(StoreUnavailable):
        if current_ledger().changes.archive():
            return (
                "the deployment has been moved from the private Redis, but the settings do not "
                f'name its archive; set url = "sqlite:///{path}" under [archive], or run '
                "`hookline archive detach` to go on without one"
            )
    return None
