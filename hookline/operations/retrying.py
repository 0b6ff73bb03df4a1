"""Making waiting retries due now."""

import threading
from collections.abc import Callable, Iterator, Sequence

from hookline.destinations.lookup import name_of
from hookline.destinations.routes import lanes_within
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import Record, State
from hookline.operations.bulk import Report, run_in_steps
from hookline.operations.deliveries import records_of
from hookline.operations.jobs import job_counts
from hookline.operations.names import lane_named, one_url

NOT_WAITING = "not waiting for a retry"
_PAGE = 1000


def retry(
    event_ids: Sequence[str] | None = None,
    *,
    destination: str | None = None,
    job: str | None = None,
    dry_run: bool = False,
    rate: float | None = None,
    on_progress: Callable[[Report], object] | None = None,
    stop: threading.Event | None = None,
    actor: str | None = None,
) -> Report:
    """Ends the wait of the retries that meet every condition given; with none, of all.

    Each attempt counts as usual. A pause, an open breaker and a rate limit still hold.
    """
    if isinstance(event_ids, str):
        raise TypeError("event_ids is a list of text")
    ledger, url = current_ledger(), one_url(destination or "")
    lanes = None if destination is None else lanes_within(lane_named(destination))
    if job is not None:
        job_counts(job)
    if event_ids is None:
        # All are listed first. Otherwise one that failed again would be retried again.
        waiting = [lane.id for lane in ledger.lanes.all() if lane.retry] if lanes is None else lanes
        refs = [ref for lane in waiting for ref in _waiting(lane)]
    else:
        refs = [record.ref for id in event_ids for record in records_of(id, destination)]

    def step(some: list[str], report: Report) -> None:
        now, records = ledger.now(), ledger.deliveries.get_many(some)
        chosen = [r for r in records if job in (None, r.job) and url in (None, r.destination)]
        done = [record for record in chosen if _waits(record, now)]
        if not dry_run:
            done = ledger.deliveries.retry_now([record.ref for record in done])
        report.add(done)
        if event_ids is not None:
            report.skip(NOT_WAITING, len(some) - len(done))

    named = {
        "event_ids": event_ids and event_ids[:100],
        "destination": destination and f"{name_of(lane_named(destination))} {url or ''}".strip(),
        "job": job,
    }
    shown = {name: value for name, value in named.items() if value}
    unique = dict.fromkeys(refs)
    return run_in_steps("retry", shown, unique, step, dry_run, rate, on_progress, stop, actor)


def _waits(record: Record, now: int) -> bool:
    return record.state is State.PENDING and record.used > 0 and (record.due_at or 0) > now


def _waiting(lane: LaneId) -> Iterator[str]:
    """Reads from the last one backwards, so none is skipped when workers take the first ones."""
    start = -_PAGE
    while refs := current_ledger().lanes.waiting(lane, "retry", start, _PAGE):
        yield from refs
        start -= _PAGE
