"""Sending a tenant's messages again, or for the first time, and erasing them.

Sending holds the archive's lock from reading a payload until it is queued. Meanwhile the payload
cannot be erased, and no delivery can move from Redis to the archive and so be missed in both.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hookline.archive import current_archive
from hookline.archive.copying import has_caught_up
from hookline.archive.erasing import finish_erasing
from hookline.archive.query import Query, Row
from hookline.destinations.tenants import TenantState
from hookline.errors import (
    ArchiveUnavailable,
    BacklogFull,
    DestinationDisabled,
    InvalidEvent,
)
from hookline.ledger import current_ledger
from hookline.ledger.deliveries import BATCH
from hookline.ledger.records import AcceptResult, Entry, Envelope, Queue, Record, State
from hookline.operations.bulk import batched
from hookline.operations.kept import as_of_now, body_of
from hookline.sending.enqueue import batches, store
from hookline.sending.prepare import EncodedEvent
from hookline.tenants.filters import Candidate
from hookline.tenants.history import delivery_records, envelope_of, message_record, milliseconds

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

#: Seconds spent copying the latest changes first, so that what has just failed is included.
_CATCH_UP = 5
#: The tenants that have a recovery running in this process, each with that call's token.
_recovering: dict[str, object] = {}


class Recovery(msgspec.Struct, frozen=True):
    #: How many dead letters were queued again, and how many messages for the first time.
    failed: int
    missed: int


def resend(state: TenantState, name: str, message_id: str) -> None:
    ledger, lane = current_ledger(), state.lanes[name]
    with _locked():
        message = message_record(state, message_id)
        previous = next(iter(delivery_records(state, message, [lane])), None)
        if previous and previous.state is State.PENDING:
            ledger.deliveries.retry_now([previous.ref])
            return
        if (body := body_of(message)) is None:
            raise InvalidEvent(f"the payload of {message_id} has been erased, so it cannot be sent")
        envelope = envelope_of(state, message)
        entry = _entry(state, name, message, envelope, previous)
        _queue(name, iter([(entry, body)]))


@contextmanager
def one_at_a_time(state: TenantState) -> Iterator[None]:
    """A recovery may take minutes, so a customer who repeated it could use every thread."""
    claim = object()
    if _recovering.setdefault(state.scope, claim) is not claim:
        raise BacklogFull("a recovery is still running; try again once it has ended")
    try:
        yield
    finally:
        del _recovering[state.scope]


def recover(
    state: TenantState,
    name: str,
    since: datetime,
    until: datetime | None,
    *,
    failed: bool,
    missed: bool,
) -> Recovery:
    """Oldest first. What is pending or delivered is left alone, so it is safe to repeat.

    It finds the messages in the archive, so it ends by raising if that lacked some of them.
    """
    if since is None:
        raise InvalidEvent("since must be given: the time from which to recover")
    period = Query(tenant=state.scope, since=milliseconds(since), until=milliseconds(until))
    archive = current_archive("recovering")
    is_complete = has_caught_up(archive, _CATCH_UP, [state.messages, state.lanes[name]])
    dead = replace(period, lanes=[state.lanes[name]], states=[State.DEAD])
    messages = replace(period, lanes=[state.messages], messages=True)
    counts = [0, 0]
    for n, is_wanted, query, events in (0, failed, dead, _dead), (1, missed, messages, _missed):
        for ids in batched(archive.log.ids(query, newest_first=False), BATCH) if is_wanted else ():
            with _locked():
                counts[n] += _queue(name, events(archive, state, name, archive.log.get(ids)))
    if not is_complete:
        raise ArchiveUnavailable(
            f"the archive is behind, so the latest messages may have been missed; {sum(counts):,} "
            "were queued, and it is safe to try again"
        )
    return Recovery(*counts)


def erase_all(state: TenantState) -> None:
    """It finds the messages in the archive, so it raises if that lacks some of them."""
    archive = current_archive("erasing")
    is_complete = has_caught_up(archive, _CATCH_UP, [state.messages])
    query = Query(tenant=state.scope, lanes=[state.messages], messages=True)
    for ids in batched(archive.log.ids(query), BATCH):
        if messages := [row.record for row in archive.log.get(ids) if not row.record.erased]:
            erase(state, messages)
    if not is_complete:
        raise ArchiveUnavailable(
            "the archive is behind, so the latest messages may not have been erased; try again"
        )


def erase(state: TenantState, messages: list[Record]) -> None:
    """If the archive cannot be reached, it raises and leaves the rest to the archiver."""
    ledger = current_ledger()

    def erase_in_redis() -> None:
        for message in messages:
            records = ledger.deliveries.of_event(message.event_id, state.scope)
            ledger.deliveries.erase([message.ref, *(record.ref for record in records)])
            ledger.changes.request_erasure(message.event_id, state.messages.text)

    erase_in_redis()
    finish_erasing(messages[0].event_id, erase_in_redis, lambda: current_archive("erasing"))


@contextmanager
def _locked() -> Iterator["Archive"]:
    archive = current_archive("resending")
    with archive.locked():
        archive.deliveries.erase(current_ledger().changes.erasures())
        yield archive


def _dead(
    archive: "Archive", state: TenantState, name: str, rows: list[Row]
) -> Iterator[EncodedEvent]:
    current = zip(rows, as_of_now([row.record for row in rows]), strict=True)
    dead = [Row(row.id, record) for row, record in current if record.state is State.DEAD]
    for (_, record), body, envelope in archive.payloads.of_rows(dead):
        if body is not None:
            yield _entry(state, name, record, envelope, record), body


def _missed(
    archive: "Archive", state: TenantState, name: str, rows: list[Row]
) -> Iterator[EncodedEvent]:
    others = archive.log.of_events([row.record.event_id for row in rows], state.scope)
    sent = {r.event_id: r.created_at for _, r in others if r.lane == state.lanes[name]}
    unsent = [
        row
        for row in rows
        if not row.record.is_test and sent.get(row.record.event_id, 0) < row.record.created_at
    ]
    for (_, message), body, envelope in archive.payloads.of_rows(unsent):
        if body is None:
            continue
        candidate = Candidate(message.event_type or "", message.channels, body)
        if candidate.is_for(state.destinations[name]):
            yield _entry(state, name, message, envelope, None), body


def _entry(
    state: TenantState, name: str, of: Record, envelope: Envelope | None, previous: Record | None
) -> Entry:
    lane = state.lanes[name]
    return Entry(
        lane.text,
        of.event_id,
        lane,
        Queue.WEBHOOKS,
        state.destinations[name].max_backlog,
        ordering_key=of.ordering_key,
        content_type=of.content_type,
        envelope=envelope,
        eta=of.started_at,  # no message is sent before its time
        once=previous is None,
        event_type=of.event_type,
        channels=of.channels or None,
        from_outcome=of.from_outcome,
        previous=previous,
    )


def _queue(name: str, events: Iterator[EncodedEvent]) -> int:
    count = 0
    for batch in batches(events):
        results = store(batch)
        count += results.count(AcceptResult.STORED)
        if AcceptResult.DISABLED in results:
            raise DestinationDisabled(f"{name} has just been disabled; enable it first")
        if AcceptResult.FULL in results:
            raise BacklogFull(f"{name} has too many deliveries waiting; try again once it drains")
    return count
