"""Moving a stopped deployment to another Redis, or to a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import msgspec

from hookline import settings
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import Ledger, current_ledger, moving
from hookline.ledger.connect import ledger_at
from hookline.ledger.records import EVENT_QUEUES


class Moved(msgspec.Struct, kw_only=True):
    """What the new Redis holds."""

    shards: int
    pending: int
    dead: int
    #: How many ended events' ids it remembers as marks.
    marks: int


def move(to: str, *, source: str | None = None, actor: str | None = None) -> Moved:
    """Copies the deployment to the Redis at the URL `to`, verifies the copy, and closes the source.

    `source` is a URL too, and the settings' Redis by default. Call it again if it was interrupted.
    """
    with _prepared(to, source) as (job, target):
        if not job.is_copied:
            job.copy()
        if job.open_target():
            target.audit.add("move", {"to": _host_in(to), "shards": target.shards.count}, actor)
        totals = target.stats.totals()
        pending, dead = (sum(totals[q][s] for q in EVENT_QUEUES) for s in ("pending", "dead"))
        return Moved(
            shards=target.shards.count, pending=pending, dead=dead, marks=target.marks.count()
        )


def check_move(to: str, *, source: str | None = None) -> None:
    """Raises unless `move` could begin now."""
    with _prepared(to, source):
        pass


def cancel_move(*, source: str | None = None) -> bool:
    """Goes back to the source after a move that was interrupted. False if there was none."""
    with _source(source) as ledger:
        return moving.cancel(ledger)


@contextmanager
def _prepared(to: str, source: str | None) -> Iterator[tuple[moving.Move, Ledger]]:
    now = settings.current()
    with _source(source) as ledger, ledger_at(to, now.key_prefix) as target:
        if ledger.migration.run():
            raise HooklineError("a worker of an older Hookline is running; stop them all first")
        try:
            problems = target.server.problems(now.accept_risks)
        except HooklineError as error:
            raise StoreUnavailable(f"the Redis to move to cannot be used: {error}") from None
        if problems:
            raise HooklineError(f"workers would refuse the Redis to move to: {problems[0]}")
        (job := moving.Move(ledger, target)).check()
        yield job, target


@contextmanager
def _source(url: str | None) -> Iterator[Ledger]:
    if url is None:
        yield current_ledger()
    else:
        with ledger_at(url, settings.current().key_prefix) as ledger:
            yield ledger


def _host_in(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]
