"""Hookline's own calls, for the operator's events: send, publish and look up."""

import hashlib
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hookline import operations
from hookline.ledger.records import State
from hookline.pipeline.decode import decode
from hookline.pipeline.encode import is_json, is_made_from_values
from hookline.sending.async_enqueue import enqueue_soon
from hookline.sending.prepare import EncodedEvent, postpone, prepare
from hookline.sending.publish import PartialPublish, apublish
from hookline.settings.values import NAME
from hookline.web.api.errors import invalid, refuse
from hookline.web.api.routing import Call, Operations
from hookline.web.api.values import RequestBody, ResponseBody, Time, TypeName

operation = Operations()


class EventIn(RequestBody, kw_only=True):
    payload: Annotated[msgspec.Raw, Meta(description="Any JSON. With a contentType, text.")]
    event_id: str | None = None
    source_job: str | None = None
    headers: dict[str, str] | None = None
    content_type: str | None = None
    policy: str | None = None
    ordering_key: str | None = None


class SendIn(EventIn, kw_only=True):
    #: Only a name: a token does not let its holder make Hookline call any URL.
    destination: Annotated[str, Meta(pattern=rf"^{NAME.pattern}$(?!\n)")]
    deliver_at: Time | None = None


class PublishIn(EventIn, kw_only=True):
    event_type: TypeName


class Queued(ResponseBody, kw_only=True):
    id: str
    destinations: list[str]


class EventAttempt(ResponseBody, kw_only=True):
    attempt: int
    at: datetime
    status: int | None
    status_class: str
    reason: str | None
    duration_ms: int


class EventDelivery(ResponseBody, kw_only=True):
    destination: str
    event_type: str | None
    source_job: str | None
    state: State
    filtered: bool
    cause: str | None
    created_at: datetime
    ended_at: datetime | None
    next_retry_at: datetime | None
    attempts: list[EventAttempt]


class EventOut(ResponseBody, kw_only=True):
    id: str
    deliveries: list[EventDelivery]


@operation("POST /hookline/send", status=202, is_keyed_by_id=True)
async def send_event(call: Call, body: SendIn) -> Queued:
    """Queues an event for one of the operator's named destinations."""

    def prepared() -> EncodedEvent:
        event = prepare(body.destination, _payload(body), **_options(call, body))
        postpone(event[0], None, body.deliver_at)
        return event

    return Queued(id=(await enqueue_soon(prepared)).id, destinations=[body.destination])


@operation("POST /hookline/publish", status=202, is_keyed_by_id=True)
async def publish_event(call: Call, body: PublishIn) -> Queued:
    """Queues an event for each of the operator's destinations that subscribes to its type."""
    try:
        published = await apublish(body.event_type, _payload(body), **_options(call, body))
    except PartialPublish as partial:
        first = next(iter(partial.refused.values()))
        raise type(first)(str(partial)) from None
    return Queued(id=published.id, destinations=list(published.destinations))


@operation("GET /hookline/event/{event_id}")
def get_event(call: Call) -> EventOut:
    """Tells what became of one of the operator's events, at each destination."""
    event_id = call.path["event_id"]
    if not (found := operations.show(event_id).deliveries):
        raise refuse(404, "not_found", f"no event {event_id[:200]!r} was accepted")
    deliveries = msgspec.convert(found, list[EventDelivery], from_attributes=True)
    return EventOut(id=event_id, deliveries=deliveries)


def _payload(body: EventIn) -> object:
    """JSON keeps the order of its keys and the digits of its numbers."""
    if body.content_type is None or is_json(body.content_type):
        return msgspec.json.format(body.payload, indent=-1)
    if is_made_from_values(body.content_type):
        return decode(None, bytes(body.payload))
    try:
        return msgspec.json.decode(body.payload, type=str)
    except msgspec.DecodeError:
        message = "with a contentType that is not JSON, the payload must be a string"
        raise invalid(message, "body", "payload") from None


def _options(call: Call, body: EventIn) -> dict[str, Any]:
    event_id = body.event_id
    if event_id is None and call.idempotency_key:
        event_id = "evt_" + hashlib.sha256(call.idempotency_key.encode()).hexdigest()[:32]
    names = "source_job", "headers", "content_type", "policy", "ordering_key"
    return {name: getattr(body, name) for name in names} | {"event_id": event_id}
