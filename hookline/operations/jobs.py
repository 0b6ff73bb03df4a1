"""A source job's events, and waiting for events to end."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice

import msgspec

from hookline import settings
from hookline.archive.query import Query
from hookline.errors import ArchiveUnavailable, NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import Record
from hookline.operations.deliveries import Delivery, describe, records_of
from hookline.operations.kept import as_of_now, recent_archive


class StateCounts(msgspec.Struct, kw_only=True):
    """Deliveries by state. `accepted` is the sum of the rest."""

    accepted: int = 0
    delivered: int = 0
    pending: int = 0
    dead: int = 0
    discarded: int = 0


class Counts(StateCounts, kw_only=True):
    """The deliveries of a job, or those that `wait` was given."""

    #: Left out by their destination's filter. They are not among the discarded.
    filtered: int = 0


def job_counts(job: str) -> Counts:
    """Of the job's deliveries that Redis still remembers. Raises NotFound if there are none."""
    if not (counts := _job_counts(job)).accepted:
        raise NotFound(
            f"there is no job {job[:200]!r}: no event that is still kept has that source_job"
        )
    return counts


def job_events(job: str, limit: int = 50, offset: int = 0) -> list[Delivery]:
    """Newest first. While the archive cannot be read, only those that are whole in Redis."""
    if settings.current().has_archive:
        with suppress(ArchiveUnavailable):
            log = recent_archive("a job's events").log
            rows = log.get(list(islice(log.ids(Query(job=job)), offset, offset + limit)))
            return describe(as_of_now([row.record for row in rows]))
    refs = current_ledger().deliveries.job_refs(job, offset, limit)
    return describe(current_ledger().deliveries.get_many(refs))


def wait(
    job: str | None = None,
    *,
    event_ids: Sequence[str] = (),
    since: datetime | None = None,
    expect: int | None = None,
    timeout: float | None = None,
    on_progress: Callable[[Counts], object] = lambda counts: None,
) -> Counts:
    """Blocks until none of the deliveries is pending. If the result has any, time ran out.

    `since` leaves out a job's deliveries that ended earlier, such as those of last night's run.
    With a `timeout`, it also waits until there are `expect` deliveries. With none it does not,
    since a job that has died queues no more. Either way, compare the result's `accepted`.
    """
    if (job is None) == (not event_ids):
        raise ValueError("wait takes a job or event_ids, and not both")
    look: Callable[[], Counts]
    if job is None:
        latest = {r.ref: r for id in dict.fromkeys(event_ids) for r in records_of(id)}
        look = partial(_counts_of, latest)
    else:
        look = partial(job_counts if expect is None else _job_counts, job)
    began = time.monotonic()
    while True:
        counts, waited = look(), time.monotonic() - began
        is_over = timeout is not None and waited >= timeout
        if job and since and (is_over or not counts.pending):
            counts = _job_counts(job, since)
            if not counts.accepted and expect is None:
                when = f"{since:%Y-%m-%d %H:%M:%S %Z}"
                raise NotFound(f"the job {job!r} has had no events since {when}")
        is_short = timeout is not None and counts.accepted < (expect or 0)
        if is_over or not (counts.pending or is_short):
            return counts
        on_progress(counts)
        time.sleep(min(0.01 + waited / 10, 0.25))


def _job_counts(job: str, since: datetime | None = None) -> Counts:
    start = math.ceil(since.timestamp() * 1000) if since else None
    found = current_ledger().deliveries.job_counts(job, start)
    return Counts(accepted=sum(found.values()), **found)


def _counts_of(known: dict[str, Record]) -> Counts:
    """`known` has each delivery by its ref. One that only the archive remembers has ended."""
    live = {record.ref: record for record in current_ledger().deliveries.get_many(known)}
    ended = {ref: record for ref, record in known.items() if record.ended_at}
    records = (ended | live).values()
    states = Counter("filtered" if each.is_filtered else each.state.value for each in records)
    return Counts(accepted=states.total(), **states)
