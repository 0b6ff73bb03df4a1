"""One JSON log record for each transition, on the `hookline.ledger` logger."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import msgspec

from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import Entry, Envelope, Record, State, as_time

logger = logging.getLogger("hookline.ledger")
_encode = msgspec.json.Encoder().encode


class Transition(msgspec.Struct, gc=False):
    """A log record's message. It holds nothing private."""

    transition: str
    event_id: str
    destination: str
    source_job: str | None
    state: str
    attempt: int = 0
    status: int | None = None
    status_class: str | None = None
    next_retry_at: datetime | None = None
    duration_ms: int | None = None
    error: str | None = None
    cause: str | None = None
    incident: str | None = None
    trace_id: str | None = None
    time: datetime = msgspec.field(default_factory=partial(datetime.now, UTC))

    def __str__(self) -> str:
        return _encode(self).decode()


def trace_id_of(envelope: Envelope | None) -> str | None:
    return envelope.trace.get("traceparent", "")[3:35] if envelope and envelope.trace else None


def _through_logging(transition: Transition) -> None:
    # Never ERROR: a host's Sentry client makes an event of each such record.
    level = logging.WARNING if transition.transition == "dead" else logging.INFO
    logger.log(level, transition)


#: Where transitions go. The tuned worker writes them straight to its output instead.
emit: Callable[[Transition], None] = _through_logging


def is_logged() -> bool:
    return logger.isEnabledFor(logging.INFO)


def log_accepted(event: Entry) -> None:
    if event.lane.is_messages:
        return
    entry = Transition("accepted", event.event_id, event.lane.label, event.job, State.PENDING)
    if event.envelope:
        entry.trace_id = trace_id_of(event.envelope)
    if failure := event.initial_failure:
        entry.transition = entry.state = State.DEAD
        entry.cause, entry.error = failure.cause, failure.outcome.error
        entry.status_class = failure.outcome.status_class
    elif event.is_filtered:
        entry.transition, entry.state = "filtered", State.DISCARDED
    emit(entry)


def log_transition(name: str, record: Record, envelope: Envelope | None = None) -> None:
    """Pass `envelope` if the transition has just dropped it from the record."""
    lane, envelope = record.lane, envelope or record.envelope
    if lane.text == PAGES_LANE.text or lane.is_messages:
        return
    entry = Transition(name, record.event_id, lane.label, record.job, record.state)
    entry.cause, entry.incident = record.cause, record.incident
    if envelope:
        entry.trace_id = trace_id_of(envelope)
    if record.attempts:
        last = record.attempts[-1]
        entry.attempt, entry.status = last.attempt, last.status
        entry.status_class, entry.duration_ms = last.status_class, last.duration_ms
        entry.error = last.error
    if record.due_at is not None:
        entry.next_retry_at = as_time(record.due_at)
    emit(entry)
