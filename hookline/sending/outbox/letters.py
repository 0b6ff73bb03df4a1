"""Turning an outbox row into a dead letter, when the ledger would never accept it."""

import hashlib

from msgspec.structs import replace

from hookline.ledger.lane_id import OUTBOX_LANE
from hookline.ledger.records import Entry, InitialFailure, Queue
from hookline.pipeline.outcome import Outcome
from hookline.sending.outbox.parts import Part
from hookline.sending.outbox.rows import NEW, Event, Row, encode_event
from hookline.sending.prepare import MAX_NAME_LENGTH, EncodedEvent


def outcome_of(failure: tuple[str, str]) -> Outcome:
    reason, why = failure
    return Outcome.refused(reason, why[:300])


def letter_of(part: Part, failure: tuple[str, str]) -> EncodedEvent:
    """Its id is derived from the row, so that relaying the row again makes no second letter."""
    row, event, outcome = part.as_held_row(), part.event, outcome_of(failure)
    content = event.entry.content(row.payload) if event else row.payload
    if event and outcome.reason == "conflict":
        entry = replace(event.entry, event_id=_derived(event.entry.event_id, "conflict", content))
        initial = InitialFailure("contract:conflict", outcome)
        if event.to == "destination":
            entry.once, entry.ordering_key, entry.initial_failure = True, None, initial
            return entry, row.payload
        # The fault is the operator's, and a tenant's own dead letters page no one.
        row = row._replace(event=encode_event(Event(entry, event.to)))
    else:
        initial = InitialFailure("contract:outbox", outcome)
    body = b"%d\n%b\n%b" % (row.format_version, row.event.encode(), row.payload)
    # Hash only these fields, because storing an entry sets others that differ each time.
    source = (event.to, event.only, event.entry.destination) if event else row.event
    content = f"{row.written_at} {source}".encode() + content
    id = _derived(event.entry.event_id if event else "row", failure[0], content)
    letter = Entry(OUTBOX_LANE.text, id, OUTBOX_LANE, Queue.WEBHOOKS, 1, once=True)
    letter.job, letter.content_type = event.entry.job if event else None, "text/plain"
    letter.initial_failure = initial
    return letter, body


def row_in(letter: bytes) -> Row:
    """The row that a dead letter of OUTBOX_LANE holds."""
    version, event, payload = letter.split(b"\n", 2)
    return Row(int(version), NEW, None, 0, event.decode(), payload)


def _derived(event_id: str, cause: str, content: bytes) -> str:
    suffix = f".{cause}-{hashlib.sha256(event_id.encode() + content).hexdigest()[:16]}"
    return event_id[: MAX_NAME_LENGTH - len(suffix)] + suffix
