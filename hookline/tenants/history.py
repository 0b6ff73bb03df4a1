"""Reading a tenant's messages and deliveries, from both stores. Redis's copy is the newer one."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import islice
from typing import TypedDict

import msgspec
from msgspec.structs import replace

from hookline.archive import current_archive
from hookline.archive.query import Query, Row
from hookline.destinations.stored import EVENT_TYPE
from hookline.destinations.tenants import TenantState
from hookline.errors import ArchiveUnavailable, InvalidEvent, NotFound, SettingsError
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import Attempt, Envelope, Record, State, as_time, ref_of
from hookline.operations.kept import as_of_now, body_of, merged, recent_archive
from hookline.pipeline.outcome import StatusClass
from hookline.sending.prepare import is_event_id
from hookline.tenants.pages import Page, check_page

#: Channels have no index, so one page looks for a channel among this many rows at most.
CHANNEL_ROWS = 2000
#: A page with payloads ends early once they come to this many bytes.
PAGE_BYTES = 16 * 2**20
MAX_EVENT_TYPES = 100


class Message(msgspec.Struct, frozen=True):
    id: str
    event_type: str
    channels: tuple[str, ...]
    created_at: datetime
    content_type: str
    #: None if it was not asked for, or has been erased.
    payload: bytes | None
    erased: bool


class TenantAttempt(msgspec.Struct, frozen=True):
    number: int
    #: When it ended.
    at: datetime
    succeeded: bool
    status_class: StatusClass
    status: int | None
    #: A word such as "timeout", "dns" or "address".
    reason: str | None
    duration_ms: int
    #: The start of the response.
    response: str | None
    #: True if it was made after the delivery had ended, because someone asked for a resend.
    is_resend: bool = False


class TenantDelivery(msgspec.Struct, frozen=True):
    message: Message
    destination: str
    state: State
    cause: str | None
    created_at: datetime
    ended_at: datetime | None
    next_attempt_at: datetime | None
    replays: int
    #: Oldest first.
    attempts: tuple[TenantAttempt, ...]


class Listing(TypedDict, total=False):
    """What the lists of messages and of deliveries both take."""

    event_types: Collection[str] | None
    channel: str | None
    #: When it was accepted: at or after `since`, and before `until`.
    since: datetime | None
    until: datetime | None
    with_payload: bool
    limit: int
    cursor: str | None
    oldest_first: bool


def message_record(state: TenantState, id: str) -> Record:
    """If the id has been used more than once, this is its latest message."""
    records: list[Record] = []
    if is_event_id(id):
        live = current_ledger().deliveries.get(ref_of(state.messages.text, id))
        if live and not live.is_mark:
            return live
        archived = _archived(state, id, [state.messages])
        records = [r for r in merged(archived, [live] if live else []) if not r.is_mark]
    if not records:
        raise NotFound(f"there is no message {str(id)[:200]!r}")
    return max(records, key=lambda record: record.created_at)


def message(state: TenantState, id: str) -> Message:
    return _message_of(record := message_record(state, id), body_of(record))


def envelope_of(state: TenantState, message: Record) -> Envelope | None:
    if message.envelope:
        return message.envelope
    log = current_archive("a tenant's log").log
    rows = log.of_events([message.event_id], state.scope)
    ids = [id for id, it in rows if it.lane == state.messages]
    return log.envelope(max(ids)) if ids else None


def delivery_records(state: TenantState, of: Record, lanes: Collection[LaneId]) -> list[Record]:
    """A message's deliveries.

    Redis is read first, so a record that moves to the archive meanwhile is still found.
    """
    live = current_ledger().deliveries.get_many(ref_of(lane.text, of.event_id) for lane in lanes)
    try:
        archived = _archived(state, of.event_id, lanes)
    except (ArchiveUnavailable, SettingsError):
        if not current_ledger().deliveries.is_whole(of.ref):
            raise
        archived = []  # the message itself has not been copied yet
    found = (record for record in merged(archived, live) if record.created_at >= of.created_at)
    return sorted(found, key=lambda record: record.lane.generation)


def deliveries(state: TenantState, id: str, lanes: Collection[LaneId]) -> list[TenantDelivery]:
    record = message_record(state, id)
    shown = _message_of(record, body_of(record))
    return [_delivery_of(each, shown) for each in delivery_records(state, record, lanes)]


def messages(state: TenantState, listing: Listing) -> Page[Message]:
    page = _page(Query(tenant=state.scope, lanes=[state.messages], messages=True), listing)
    return Page([_message_of(*each) for each in page.items], page.next_cursor, page.cursors)


def log(
    state: TenantState, lanes: Collection[LaneId], wanted: State | str | None, listing: Listing
) -> Page[TenantDelivery]:
    if wanted is not None and wanted not in tuple(State):
        raise InvalidEvent(f"the state must be one of {', '.join(State)}")
    states = tuple(State) if wanted is None else [State(wanted)]
    page = _page(Query(tenant=state.scope, lanes=lanes, states=states), listing)
    found = [_delivery_of(record, _message_of(record, body)) for record, body in page.items]
    kept = {key: it for key, it in zip(page.cursors, found, strict=True) if it.state in states}
    return Page(list(kept.values()), page.next_cursor, list(kept))


def milliseconds(time: datetime | None) -> int | None:
    if time is not None and (not isinstance(time, datetime) or time.utcoffset() is None):
        raise InvalidEvent("a time must be a datetime with a time zone, such as datetime.now(UTC)")
    return None if time is None else round(time.timestamp() * 1000)


def _page(query: Query, listing: Listing) -> Page[tuple[Record, bytes | None]]:
    if unknown := listing.keys() - Listing.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    limit, cursor = listing.get("limit", 50), listing.get("cursor")
    check_page(limit, cursor, is_number=True)
    query = replace(
        query,
        event_types=_checked_types(listing.get("event_types")),
        since=milliseconds(listing.get("since")),
        until=milliseconds(listing.get("until")),
    )
    after, newest_first = int(cursor) if cursor else None, not listing.get("oldest_first")
    rows, last = _rows(query, listing.get("channel"), limit, after, newest_first)
    cursors = [str(row.id) for row in rows]
    items: list[tuple[Record, bytes | None]] = []
    size = 0
    for row, record in zip(rows, as_of_now([row.record for row in rows]), strict=True):
        is_wanted = listing.get("with_payload") and record.has_body
        body = current_archive().payloads.of_delivery(row.id) if is_wanted else None
        items.append((record, body))
        if (size := size + len(body or b"")) > PAGE_BYTES and row is not rows[-1]:
            return Page(items, str(row.id), cursors[: len(items)])
    return Page(items, None if last is None else str(last), cursors)


def _rows(
    query: Query, channel: str | None, limit: int, after: int | None, newest_first: bool
) -> tuple[list[Row], int | None]:
    """The rows, and the id that the next page follows, if there may be one."""
    log, rows = recent_archive("a tenant's log").log, list[Row]()
    stride = limit + 1 if channel is None else 250
    ids = log.ids(query, after, newest_first=newest_first, stride=stride)
    for _ in range(1 if channel is None else CHANNEL_ROWS // stride):
        some = list(islice(ids, stride))
        rows += [r for r in log.get(some) if channel is None or channel in r.record.channels]
        if len(rows) > limit:
            return rows[:limit], rows[limit - 1].id
        if len(some) < stride:
            return rows, None
    return rows, some[-1]


def _checked_types(types: Collection[str] | None) -> Sequence[str] | None:
    if types is None:
        return None
    if isinstance(types, str) or len(types) > MAX_EVENT_TYPES:
        raise InvalidEvent(f"event_types must be a list of up to {MAX_EVENT_TYPES} types")
    return [each for each in types if isinstance(each, str) and EVENT_TYPE.fullmatch(each)]


def _archived(state: TenantState, id: str, lanes: Collection[LaneId]) -> list[Record]:
    rows, wanted = current_archive("a tenant's log").log.of_events([id], state.scope), set(lanes)
    return [row.record for row in rows if row.record.lane in wanted]


def _message_of(record: Record, payload: bytes | None) -> Message:
    return Message(
        record.event_id,
        record.event_type or "",
        record.channels,
        as_time(record.created_at),
        record.content_type,
        payload,
        record.erased,
    )


def _delivery_of(record: Record, message: Message) -> TenantDelivery:
    return TenantDelivery(
        message,
        record.lane.name,
        record.state,
        record.cause,
        as_time(record.created_at),
        as_time(record.ended_at) if record.ended_at else None,
        as_time(record.due_at) if record.due_at else None,
        record.replays,
        tuple(map(_attempt_of, record.attempts, (None, *record.attempts))),
    )


def _attempt_of(it: Attempt, previous: Attempt | None) -> TenantAttempt:
    """It leaves out `error`, which is written for the operator and may name private addresses."""
    succeeded = it.status_class is StatusClass.SUCCESS
    what = it.status_class, it.status, it.reason, it.duration_ms, it.excerpt
    is_resend = previous is not None and previous.next_retry_at is None
    return TenantAttempt(it.attempt, as_time(it.at), succeeded, *what, is_resend)
