"""What became of an event, in a form that is safe to show: no payload, call-time URL or header."""

from datetime import datetime

import msgspec

from hookline.destinations.lookup import name_of, owner_of, policy_of, target_of
from hookline.errors import NotFound
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import Attempt, Record, State, as_time
from hookline.operations.kept import body_of, kept_records, no_such_event
from hookline.operations.names import lane_named, one_url, sent_to, within_tenant
from hookline.operations.waiting import next_actions
from hookline.paging.advice import OVERTAKEN, advise
from hookline.pipeline.outcome import StatusClass
from hookline.pipeline.text import showable

_TENANTS_LETTER = "None: its tenant can see why, and can send it again. So can `hookline resend`."


class AttemptMade(msgspec.Struct, kw_only=True):
    attempt: int
    #: When it ended.
    at: datetime
    status: int | None
    status_class: StatusClass
    reason: str | None
    error: str | None
    #: The receiver's own words: show them only as text.
    excerpt: str | None
    retry_after: str | None
    duration_ms: int
    note: str | None
    next_retry_at: datetime | None


class Delivery(msgspec.Struct, kw_only=True):
    event_id: str
    #: A destination's name, a URL's origin, or "sender:NAME".
    destination: str
    tenant: str | None = None
    event_type: str | None = None
    source_job: str | None
    state: State
    created_at: datetime
    ended_at: datetime | None
    next_retry_at: datetime | None
    #: Why it is dead, and whose problem that is.
    cause: str | None
    whose: str | None
    next_action: str
    owner: str
    incident: str | None
    #: Counted since the latest replay.
    attempts_used: int
    max_attempts: int
    replays: int
    ordering_key: str | None
    #: True for a dead letter that a replay skips, since a later event of its key was delivered.
    overtaken: bool = False
    content_type: str
    size: int
    has_payload: bool
    erased: bool
    #: True if it is discarded because its destination's filter left it out.
    filtered: bool = False
    #: Distinguishes it from deliveries of the same event to other URLs at one origin.
    ref: str
    attempts: list[AttemptMade]


class RefusedRequest(msgspec.Struct):
    """An inbound request that claimed the event's id and was refused."""

    sender: str
    at: datetime
    #: "rejected" if the request was at fault, or "deferred" if Hookline could not take it.
    kind: str
    reason: str


class History(msgspec.Struct):
    deliveries: list[Delivery]
    refusals: list[RefusedRequest]


def show(event_id: str, destination: str | None = None, *, tenant: str | None = None) -> History:
    """Raises NotFound if the event was neither accepted nor refused."""
    event_id = as_stored(event_id)
    if within_tenant(tenant, destination)[0]:
        return History(describe(records_of(event_id, destination, tenant)), [])
    refusals = [
        RefusedRequest(r.sender, as_time(r.at), r.kind, r.reason)
        for r in current_ledger().senders.refusals_for(event_id)
    ]
    if refusals and not kept_records(event_id):
        return History([], refusals)
    return History(describe(records_of(event_id, destination)), refusals)


def payload(ref: str, created_at: datetime | None = None) -> bytes | None:
    """The bytes of the delivery with this `ref`, or None if neither store holds them.

    If its id has been used again, it is the latest delivery unless `created_at` names another.
    """
    record = current_ledger().deliveries.get(ref)
    if created_at or not (record and record.has_body):
        to, _, event_id = ref.partition("|")
        kept = [each for each in kept_records(event_id, LaneId.parse(to).scope) if each.ref == ref]
        chosen = [each for each in kept if created_at in (None, as_time(each.created_at))]
        record = chosen[-1] if chosen else None
    return body_of(record) if record else None


def records_of(
    event_id: str, destination: str | None = None, tenant: str | None = None
) -> list[Record]:
    """Never empty: it raises NotFound instead."""
    scope, destination = within_tenant(tenant, destination)
    if not (records := kept_records(as_stored(event_id), scope)):
        if scope:
            raise NotFound(f"that tenant has no delivery of {event_id[:200]!r}")
        raise no_such_event(event_id)
    if destination is not None and not (records := sent_to(destination, records)):
        which = "that URL at " if one_url(destination) else ""
        raise NotFound(f"{event_id} was not sent to {which}{lane_named(destination)}")
    return records


def as_stored(event_id: str) -> str:
    """A sender's id is kept as a digest if it is very long or not printable."""
    return showable(event_id) or event_id


def describe(records: list[Record]) -> list[Delivery]:
    waits = next_actions([record for record in records if record.state is State.PENDING])
    late = current_ledger().dead_letters.overtaken([r for r in records if r.state is State.DEAD])
    return [_describe(record, waits.get(record.ref, ""), record.ref in late) for record in records]


def optional_time(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else as_time(milliseconds)


def _describe(record: Record, waits: str, overtaken: bool) -> Delivery:
    target = target_of(record.lane)
    advice = advise(record.cause, record.last_attempt, target) if record.cause else None
    if advice and overtaken:
        advice = advice._replace(next_action=OVERTAKEN)
    if advice and record.lane.tenant:
        advice = advice._replace(next_action=_TENANTS_LETTER)
    return Delivery(
        event_id=record.event_id,
        destination=name_of(record.lane),
        tenant=record.lane.tenant,
        event_type=record.event_type,
        source_job=record.job,
        state=record.state,
        created_at=as_time(record.created_at),
        ended_at=optional_time(record.ended_at),
        next_retry_at=optional_time(record.due_at),
        cause=record.cause,
        whose=advice.whose if advice and not record.lane.tenant else None,
        next_action=advice.next_action if advice else _next_action(record, waits),
        owner=f"the tenant {record.lane.tenant}" if record.lane.tenant else owner_of(target),
        incident=record.incident,
        attempts_used=record.used,
        max_attempts=policy_of(record, target).max_attempts,
        replays=record.replays,
        ordering_key=record.ordering_key,
        overtaken=overtaken,
        content_type=record.content_type,
        size=record.size,
        has_payload=record.has_body,
        erased=record.erased,
        filtered=record.is_filtered,
        ref=record.ref,
        attempts=[_attempt(attempt) for attempt in record.attempts],
    )


def _next_action(record: Record, waits: str) -> str:
    """For a delivery that is not dead."""
    if record.state is State.DELIVERED:
        return "None: it was delivered."
    if record.is_filtered:
        return "None: its destination's filter left it out. If that changes, send it again."
    if record.state is State.DISCARDED:
        return "None: it was discarded. To deliver it after all, send it again."
    return waits


def _attempt(attempt: Attempt) -> AttemptMade:
    return AttemptMade(
        attempt=attempt.attempt,
        at=as_time(attempt.at),
        status=attempt.status,
        status_class=attempt.status_class,
        reason=attempt.reason,
        error=attempt.error,
        excerpt=attempt.excerpt,
        retry_after=attempt.retry_after,
        duration_ms=attempt.duration_ms,
        note=attempt.note,
        next_retry_at=optional_time(attempt.next_retry_at),
    )
