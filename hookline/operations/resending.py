"""Sending delivered events again from the archive, with the same id and bytes."""

import threading
from collections.abc import Callable, Collection, Iterator
from itertools import groupby, starmap
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hookline.archive import current_archive
from hookline.archive.copying import has_caught_up
from hookline.archive.query import Query, Row
from hookline.destinations.lookup import forwards_to, queue_of, target_of
from hookline.errors import ArchiveUnavailable, BacklogFull, NotFound
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.deliveries import BATCH
from hookline.ledger.records import (
    AcceptResult,
    Entry,
    Envelope,
    Record,
    State,
    as_time,
    destination_in,
)
from hookline.operations.bulk import Report, batched, run_in_steps
from hookline.operations.controls import DISABLED, without_disabled
from hookline.operations.deliveries import as_stored, records_of
from hookline.operations.delivery_log import LogFilter, query_of, shown
from hookline.operations.names import within_tenant
from hookline.sending.enqueue import batches, refusal_of, store
from hookline.sending.forwarded_id import forwarded_id

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

#: Why a delivery is skipped. Each completes "Skipped 3 ...".
NO_PAYLOAD = "with no payload in the archive"
REMOVED = "for a destination or sender that has been removed"
ID_IN_USE = "erased meanwhile, or whose id now has other bytes"
_IN_STATE = {
    State.PENDING: "still pending",
    State.DEAD: "in the dead letters, which `hookline dlq replay` sends",
    State.DISCARDED: "discarded or erased",
}
#: Seconds spent copying the latest changes first, so that what was just delivered is included.
_CATCH_UP = 10


def resend(
    where: LogFilter,
    *,
    dry_run: bool = False,
    rate: float | None = None,
    on_progress: Callable[[Report], object] | None = None,
    stop: threading.Event | None = None,
    actor: str | None = None,
) -> Report:
    """Queues delivered events again, oldest first, with their history and a fresh budget.

    An inbound event runs through its handler or index again, or is sent to its route's destination
    again. `rate` is events a second. If the archive is too far behind to know every event, it
    raises ArchiveUnavailable before it queues any, since a second run would repeat those.
    """
    archive = current_archive("resending")
    scope, _ = within_tenant(where.tenant, where.destination)
    if not scope and where.refs and not isinstance(where.refs, str):
        scope = LaneId.parse(destination_in(where.refs[0])).scope
    states = [state for state in _resendable(scope) if where.state in (None, state)]
    if not states:
        raise NotFound("only delivered events are resent; `hookline dlq replay` sends dead letters")
    where = where.pinned()
    if not has_caught_up(archive, _CATCH_UP, _lanes_of(where, scope)):
        raise ArchiveUnavailable(
            "the archive is behind, and may lack the latest deliveries, so nothing was resent; "
            "try again once it has caught up"
        )
    walked = None
    if where.event_ids is None and where.refs is None:
        walked = replace(query_of(where), states=states)
        rows = _walk(archive, walked)
    else:
        rows = iter(_named(archive, where, scope))

    def step(some: list[Row], report: Report) -> None:
        report.resume_since = as_time(some[0].record.created_at)
        # Without the lock, a payload could be erased after it is read, and then stored again.
        with archive.locked():
            archive.deliveries.erase(current_ledger().changes.erasures())
            chosen = []
            current = archive.log.get([row.id for row in some])
            for row in _with_forwarded_copies(archive, current, walked):
                if why := _why_not(row.record):
                    report.skip(why)
                elif (row.record.ended_at or 0) <= (where.through or 0):
                    chosen.append(row)
            enabled = without_disabled([row.record for row in chosen], report)
            lanes = {record.lane for record in enabled}
            chosen = [row for row in chosen if row.record.lane in lanes]
            if dry_run:
                report.add(row.record for row in chosen)
            else:
                _queue(archive, chosen, report)
        report.resume_since = as_time(some[-1].record.created_at)

    report = run_in_steps(
        "resend", shown(where), rows, step, dry_run, rate, on_progress, stop, actor
    )
    if not report.interrupted:
        report.resume_since = None
    return report


def _lanes_of(where: LogFilter, scope: str) -> Collection[LaneId] | None:
    """Lanes in each of the shards that may hold these deliveries. None stands for all."""
    if scope:
        return [LaneId.messages(scope)]
    return query_of(where).lanes


def _walk(archive: "Archive", query: Query) -> Iterator[Row]:
    """Events that were accepted in one millisecond go in the order of their ordering keys."""

    def rows() -> Iterator[Row]:
        for some in batched(archive.log.ids(query, newest_first=False), 5 * BATCH):
            yield from archive.log.get(some)

    for _, together in groupby(rows(), lambda row: row.record.created_at):
        yield from sorted(together, key=_order)


def _with_forwarded_copies(archive: "Archive", rows: list[Row], walked: Query | None) -> list[Row]:
    """Replaces each forwarded event by its copy, since forwarding it again would be a duplicate.

    A copy that `walked` finds is left out, because it is resent separately.
    """
    copy_of: dict[int, tuple[str, LaneId]] = {}
    for id, record in rows:
        if record.state is State.DELIVERED and (to := forwards_to(record.lane)):
            copy_of[id] = forwarded_id(record), to
    if not copy_of:
        return rows
    found = archive.log.of_events([event_id for event_id, _ in copy_of.values()], "")
    copies = {(row.record.event_id, row.record.lane): row for row in sorted(found, key=_order)}
    chosen: dict[int, Row] = {}
    for row in rows:
        copy = copies.get(copy_of[row.id]) if row.id in copy_of else None
        if copy is None:
            chosen[row.id] = row
        elif not (walked and walked.matches(copy.record)):
            chosen[copy.id] = copy
    return list(chosen.values())


def _order(row: Row) -> tuple[int, int]:
    return row.record.created_at, row.record.place or 0


def _named(archive: "Archive", where: LogFilter, scope: str) -> list[Row]:
    """Where an id has been used again, it means the latest use."""
    if isinstance(where.event_ids, str) or isinstance(where.refs, str):
        raise TypeError("event_ids and refs are lists of text")
    named = where.event_ids
    if named is None:
        named = [ref.partition("|")[2] for ref in where.refs or ()]
    query, latest = query_of(where), {}
    refs = None if where.refs is None else set(where.refs)
    for some in batched(dict.fromkeys(named), 5 * BATCH):
        for row in _rows_of(archive, some, scope):
            if scope and where.state not in (None, row.record.state):
                continue
            if query.matches(row.record) and (refs is None or row.record.ref in refs):
                latest[row.record.ref] = row
    return sorted(latest.values(), key=_order)


def _rows_of(archive: "Archive", event_ids: list[str], scope: str) -> list[Row]:
    """Their deliveries, oldest first. Raises NotFound if any of the events has none."""
    stored = {id: id if scope else as_stored(id) for id in event_ids}
    found = archive.log.of_events(set(stored.values()), scope)
    rows = [row for row in found if not row.record.lane.is_messages]
    archived = {row.record.event_id for row in rows}
    for event_id in event_ids:
        if stored[event_id] not in archived:
            if not scope:
                records_of(event_id)  # It has the better message if Redis lacks the event too.
            raise NotFound(f"the archive has no copy of {event_id}, so it cannot be resent")
    return rows


def _resendable(scope: str) -> list[State]:
    """A tenant's dead letters are in the archive alone, where `dlq replay` does not look."""
    return [State.DELIVERED, State.DEAD] if scope else [State.DELIVERED]


def _why_not(record: Record) -> str | None:
    if record.state not in _resendable(record.lane.scope):
        return _IN_STATE[record.state]
    if not record.has_body:
        return NO_PAYLOAD
    return None if target_of(record.lane) else REMOVED


def _queue(archive: "Archive", rows: list[Row], report: Report) -> None:
    waiting = iter(rows)
    for events in batches(starmap(_event, archive.payloads.of_rows(rows))):
        while events:
            results = store(events, stop_at_refusal=True)
            queued: list[Record] = []
            for (entry, _), result, (_, record) in zip(events, results, waiting, strict=False):
                if result is AcceptResult.STORED:
                    queued.append(record)
                elif result is AcceptResult.DUPLICATE:
                    report.skip(_IN_STATE[State.PENDING])
                elif result is AcceptResult.DISABLED:
                    report.skip(DISABLED)
                elif result is AcceptResult.CONFLICT:
                    report.skip(ID_IN_USE)
                else:
                    report.add(queued)
                    since = as_time(record.created_at).isoformat(timespec="milliseconds")
                    raise BacklogFull(
                        f"resent {report.count:,}, then stopped: {refusal_of(entry, result)}. "
                        f"For the rest, add --since {since} and a --rate that it can take."
                    )
            report.add(queued)
            events = events[len(results) :]


def _event(row: Row, body: bytes | None, envelope: Envelope | None) -> tuple[Entry, bytes]:
    record, target = row.record, target_of(row.record.lane)
    if target is None or body is None:
        raise NotFound(f"{record.lane} was removed while its events were being resent")
    entry = Entry(
        record.destination,
        record.event_id,
        record.lane,
        queue_of(target),
        target.max_backlog,
        job=record.job,
        policy=record.policy,
        ordering_key=record.ordering_key,
        content_type=record.content_type,
        envelope=envelope,
        event_type=record.event_type,
        channels=record.channels or None,
        previous=record,
    )
    return entry, body
