"""Replaying and discarding dead letters, in small atomic steps: it is safe to stop at any point."""

import threading
from collections.abc import Callable, Iterable, Iterator

from hookline.dlq.selection import Filter, Search
from hookline.ledger import current_ledger
from hookline.ledger.deliveries import BATCH
from hookline.ledger.records import Record, State
from hookline.operations.bulk import Report, batched, run_in_steps
from hookline.operations.controls import without_disabled
from hookline.operations.kept import drop_archived_payloads
from hookline.sending.provenance import is_from_outcome


def replay(
    where: Filter,
    *,
    dry_run: bool = False,
    rate: float | None = None,
    force: bool = False,
    on_progress: Callable[[Report], object] | None = None,
    stop: threading.Event | None = None,
    actor: str | None = None,
) -> Report:
    """Queues letters again, oldest first, with their id, bytes and history and a fresh budget.

    `rate` is letters a second. `force` replays overtaken letters too, and needs them named.
    """
    if force and where.event_ids is None and where.refs is None:
        raise ValueError("force is for letters that the filter names by event id")

    def step(records: list[Record], report: Report) -> None:
        ledger, records = current_ledger(), without_disabled(records, report)
        if dry_run:
            late = set() if force else ledger.dead_letters.overtaken(records)
            done = [record for record in records if record.ref not in late]
            overtaken = [record for record in records if record.ref in late]
        else:
            refs = [record.ref for record in records]
            done, overtaken = ledger.deliveries.replay(
                refs, even_overtaken=force, from_outcome=is_from_outcome()
            )
        report.add(done)
        report.add_overtaken(overtaken)

    search = Search(where.pinned())
    letters = _in_order(dead_records(search))
    return run_in_steps(
        "replay", search.shown, letters, step, dry_run, rate, on_progress, stop, actor
    )


def discard(
    where: Filter,
    *,
    dry_run: bool = False,
    rate: float | None = None,
    on_progress: Callable[[Report], object] | None = None,
    stop: threading.Event | None = None,
    actor: str | None = None,
) -> Report:
    """Gives up on letters and drops their payloads. Their history stays."""

    def step(records: list[Record], report: Report) -> None:
        refs = [record.ref for record in records]
        report.add(records if dry_run else current_ledger().deliveries.discard(refs))

    search = Search(where.pinned())
    letters = dead_records(search)
    report = run_in_steps(
        "discard", search.shown, letters, step, dry_run, rate, on_progress, stop, actor
    )
    if report.count and not dry_run:
        drop_archived_payloads()
    return report


def dead_records(search: Search) -> Iterator[Record]:
    """Oldest first."""
    for found in batched(search.walk(), BATCH):
        records = current_ledger().deliveries.get_many(ref for ref, _ in found)
        yield from (record for record in records if record.state is State.DEAD)


def _in_order(letters: Iterable[Record]) -> Iterator[Record]:
    """Letters with an ordering key come last, in the order in which they were first sent."""
    keyed: list[tuple[float, str]] = []
    for batch in batched(letters, BATCH):
        keyed += [(p.own, p.record.ref) for p in current_ledger().dead_letters.positions(batch)]
        yield from (record for record in batch if not record.ordering_key)
    for chunk in batched(sorted(keyed), BATCH):
        yield from current_ledger().deliveries.get_many(ref for _, ref in chunk)
