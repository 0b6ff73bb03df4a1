"""Turning outbox rows into ledger entries. A row has one part for each lane that it goes to."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name

import msgspec

from hookline.destinations.lookup import target_of
from hookline.errors import HooklineError, NotFound, StoreUnavailable
from hookline.ledger import LaneId
from hookline.ledger.lane_id import OUTBOX_LANE
from hookline.sending.outbox.clocks import ledger_lead
from hookline.sending.outbox.erased import are_erased
from hookline.sending.outbox.rows import (
    FORMAT,
    KEY_LENGTH,
    Event,
    Row,
    TenantName,
    decode_event,
    encode_event,
)
from hookline.sending.outbox.table import Rows
from hookline.sending.prepare import EncodedEvent, look_up
from hookline.sending.publish import fan_out

logger = logging.getLogger("hookline.outbox")

#: No further row joins a batch that has this many parts, or this many bytes in them.
_MAX_PARTS, _MAX_BYTES = 2000, 16 << 20
_MAYBE_ERASED = (
    "maybe_erased",
    "more events were erased while this row waited than Redis remembers; replay it only if it is "
    "not one of them",
)

#: The tenant's exact name with the message's record and deliveries, or else the error.
TenantEvents = tuple[TenantName, list[EncodedEvent]] | HooklineError


@dataclass(slots=True)
class Part:
    id: int
    row: Row
    #: What a row for this part alone would hold. None if the row cannot be read.
    event: Event | None
    #: One event, or a tenant's message and its deliveries. Empty if it cannot be sent.
    entries: list[EncodedEvent]
    #: If it cannot be sent: a word for the cause, and a sentence.
    failure: tuple[str, str] | None = None
    #: True if `publish` chose its destination, which is then left out if it is disabled.
    is_subscriber: bool = False

    @property
    def lane(self) -> LaneId:
        return self.entries[0][0].lane if self.entries else OUTBOX_LANE

    @property
    def held_for(self) -> str:
        return self.lane.text[:KEY_LENGTH]

    def as_held_row(self) -> Row:
        return self.row._replace(
            held_for=self.held_for,
            ordering_key=None,
            event=encode_event(self.event) if self.event else self.row.event,
            payload=self.entries[0][1] if self.entries else self.row.payload,
        )


def parts_of(rows: Rows, clock_lead: int | None) -> tuple[list[int], list[Part]]:
    """The ids of the first rows, as many as make one batch, and their parts in order.

    It stops at a row that a newer Hookline wrote, which must be left for one that can read it.
    `clock_lead` is their table's. It is None for a dead letter, which is dated by the ledger's
    clock already, and which any erasure since has reached directly.
    """
    events: dict[int, Event | None] = {}
    event: Event | None
    for id, row in rows.items():
        if row.format_version > FORMAT:
            break
        try:
            event = decode_event(row.event)
        except msgspec.DecodeError:
            event = None
        if event and clock_lead is not None:
            event.entry.written_at = row.written_at - clock_lead + ledger_lead()
        events[id] = event
    # This comes first, since looking up a deleted tenant's name may create the tenant again.
    erased = dict(zip(events, are_erased(list(events.values())), strict=True))
    in_doubt = {id for id in events if erased[id] is None and clock_lead is not None}
    wanted = {id: it for id, it in events.items() if not erased[id] and id not in in_doubt}
    of_tenants = _tenants_events(rows, wanted)
    ids: list[int] = []
    parts: list[Part] = []
    size = 0
    for id, event in events.items():
        if len(parts) >= _MAX_PARTS or size >= _MAX_BYTES:
            break
        ids.append(id)
        if id in in_doubt:
            parts.append(Part(id, rows[id], event, [], _MAYBE_ERASED))
        for part in _parts(id, rows[id], event, of_tenants.get(id)) if id in wanted else ():
            parts.append(part)
            size += len(part.entries[0][1]) if part.entries else 0
    # An erasure for one subscriber shows only now that the subscribers are known.
    published = {id for id, event in events.items() if event and event.to == "subscribers"}
    shares = [part.event if part.id in published else None for part in parts]
    return ids, [
        part for part, is_erased in zip(parts, are_erased(shares), strict=True) if not is_erased
    ]


def _tenants_events(rows: Rows, events: dict[int, Event | None]) -> dict[int, TenantEvents]:
    messages = {
        id: (event.to, event.entry, rows[id].payload)
        for id, event in events.items()
        if event and isinstance(event.to, TenantName)
    }
    if not messages:
        return {}
    # Imported by name, because `tenants` is a higher layer. Its rows must be relayed here, in order
    # with the other kinds.
    events_of = resolve_name("hookline.tenants.outbox:events_of")
    return dict(zip(messages, events_of(list(messages.values())), strict=True))


def _parts(id: int, row: Row, event: Event | None, tenants: TenantEvents | None) -> Iterator[Part]:
    if event is None:
        yield Part(id, row, None, [], ("unreadable", "the outbox's row is damaged"))
        return
    try:
        if isinstance(tenants, NotFound):
            logger.warning("%s is dropped, because %s", event.entry.event_id, tenants)
        elif isinstance(tenants, HooklineError):
            raise tenants
        elif tenants:
            yield Part(id, row, Event(event.entry, tenants[0]), tenants[1])
        elif event.to == "subscribers":
            yield from _subscribers_parts(id, row, event)
        elif event.to == "name":
            found = look_up((event.entry, row.payload))
            yield Part(id, row, Event(found[0], "destination"), [found])
        else:
            # A limit that has been raised since the row was written must let it in.
            with suppress(StoreUnavailable):
                if target := target_of(event.entry.lane):
                    event.entry.max_backlog = target.max_backlog
            yield Part(id, row, event, [(event.entry, row.payload)])
    except StoreUnavailable:
        raise
    except HooklineError as error:
        yield Part(id, row, event, [], ("refused", str(error)))


def _subscribers_parts(id: int, row: Row, event: Event) -> Iterator[Part]:
    events, refused = fan_out(event.entry, row.payload)
    for each in events:
        if event.only in (None, each[0].lane.name):
            yield Part(id, row, Event(each[0], "destination"), [each], is_subscriber=True)
    for name, error in refused.items():
        if event.only in (None, name):
            yield Part(id, row, Event(event.entry, event.to, name), [], ("refused", str(error)))
