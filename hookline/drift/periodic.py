"""Reconciling on a schedule, on one worker at a time. Each run is a process of its own."""

import sys
from datetime import datetime
from typing import Any

import msgspec

from hookline import settings
from hookline.drift.report import Report
from hookline.ledger import reading
from hookline.ledger.calls import new_token, write
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.local.tether import Tethered

#: Milliseconds. A run renews its lock, so this is how long a killed one goes unnoticed.
LOCK_LIFE = 15_000
#: Seconds until a failed run is tried again, unless the next one is due sooner.
RETRY_AFTER = 300

_children: dict[str, Tethered] = {}


class Result(msgspec.Struct):
    """How a periodic run ended: with a report, or with an error."""

    at: datetime
    report: Report | None = None
    error: str | None = None


def latest(index: str) -> Result | None:
    with reaching_redis() as redis:
        stored: Any = redis.hget(key("drift", index), "result")
    return msgspec.json.decode(stored, type=Result) if stored else None


def due_at(index: str, every: float) -> float:
    """Seconds since 1970. An index that has had no run is due from when this was first asked."""
    if result := latest(index):
        return result.at.timestamp() + (min(every, RETRY_AFTER) if result.error else every)
    name = key("drift", index)
    _, since = write(("HSETNX", name, "since", reading.now()), ("HGET", name, "since"))
    return int(since) / 1000


def lock_of(index: str) -> str:
    return key("turn", "reconcile", index)


def is_running(index: str) -> bool:
    with reaching_redis() as redis:
        return bool(redis.exists(lock_of(index)))


def run_due() -> None:
    """Starts the runs that are due, and returns at once."""
    for name, child in list(_children.items()):
        if child.poll() is not None:
            _children.pop(name).close()
    for name, index in settings.current().indexes.items():
        every = index.source and index.source.every
        if every and name not in _children and (token := _claim(name, every)):
            _children[name] = Tethered(
                [sys.executable, "-m", "hookline.drift.periodic_run", name, token]
            )


def _claim(index: str, every: float) -> str | None:
    due, token = due_at(index, every), new_token()
    if due > reading.now() / 1000:
        return None
    if not write(("SET", lock_of(index), token, "NX", "PX", LOCK_LIFE))[0]:
        return None
    if due_at(index, every) == due:
        return token
    write(("DEL", lock_of(index)))  # another worker's run ended between the look and the lock
    return None
