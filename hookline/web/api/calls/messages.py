"""Messages: sending one, reading them back, and expunging their content."""

from collections.abc import Awaitable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from hookline import tenants
from hookline.errors import ArchiveUnavailable, NotFound
from hookline.tenants.history import MAX_EVENT_TYPES, Listing
from hookline.tenants.publishing import ID_PREFIX
from hookline.web.api.calls.applications import ApplicationIn, get_or_create
from hookline.web.api.errors import invalid, refuse
from hookline.web.api.paging import ListOf, PageQuery, paged
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import new_id, tenant_of
from hookline.web.api.threads import on_thread
from hookline.web.api.values import (
    Channel,
    Channels,
    FinishedTask,
    JsonObject,
    Nothing,
    Query,
    RequestBody,
    ResponseBody,
    Time,
    TypeName,
)

operation = Operations()

_NO_CONTENT, _EXPUNGED = Raw(b"{}"), Raw(b'{"expired":true}')
_EventId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:+-]+$(?!\n)", max_length=200)]


class RawHeaders(RequestBody, kw_only=True):
    content_type: str | None = msgspec.field(default=None, name="content-type")


class RawPayload(RequestBody, kw_only=True):
    """How Svix's clients send a body that is not a JSON object."""

    raw_payload: str | None = None
    headers: RawHeaders | None = None


class MessageIn(RequestBody, kw_only=True):
    event_type: TypeName
    payload: JsonObject
    event_id: _EventId | None = None
    channels: Channels | None = None
    application: ApplicationIn | None = None
    deliver_at: Time | None = None
    transformations_params: RawPayload | None = None
    tags: Nothing = None
    payload_retention_period: None = None
    payload_retention_hours: None = None


class MessageOut(ResponseBody, kw_only=True):
    id: str
    event_id: str | None
    event_type: str
    channels: list[str] | None
    payload: JsonObject
    timestamp: datetime


class EventExampleIn(RequestBody, kw_only=True):
    event_type: TypeName
    example_index: Annotated[int, Meta(ge=0)] | None = None
    payload: dict[str, Any] | None = None


class BulkExpungeContentsIn(RequestBody, kw_only=True):
    ids: Annotated[list[_EventId], Meta(max_length=250)] | None = None


class BulkExpungeContentsOut(ResponseBody, kw_only=True):
    results: dict[str, Literal["expunged", "not-found"]]


class ContentQuery(Query, kw_only=True):
    with_content: bool = True


class MessagesQuery(PageQuery, kw_only=True):
    channel: Channel | None = None
    event_types: Annotated[list[TypeName], Meta(max_length=MAX_EVENT_TYPES)] = msgspec.field(
        default_factory=list
    )
    before: Time | None = None
    after: Time | None = None
    with_content: bool = True

    def listing(self, cursor: str | None, backwards: bool) -> Listing:
        return Listing(
            event_types=self.event_types or None,
            channel=self.channel,
            since=self.after,
            until=self.before,
            with_payload=self.with_content,
            limit=self.limit,
            cursor=cursor,
            oldest_first=backwards,
        )


@operation("POST /app/{app_id}/msg", status=202, is_keyed_by_id=True)
async def create_message(call: Call, body: MessageIn, query: ContentQuery) -> MessageOut:
    """Stores a message, and queues it for each of the application's endpoints that takes it."""
    payload, content_type = _content_of(body)

    def publish() -> Awaitable[tenants.Published]:
        return tenants.apublish(
            call.path["app_id"],
            body.event_type,
            payload,
            event_id=body.event_id,
            idempotency_key=call.idempotency_key,
            channels=body.channels,
            eta=body.deliver_at,
            content_type=content_type,
        )

    try:
        published = await publish()
    except NotFound:
        if (application := body.application) is None:
            raise
        await on_thread(lambda: get_or_create(call, application))
        published = await publish()
    shown = MessageOut(
        id=published.id,
        event_id=body.event_id,
        event_type=published.event_type,
        channels=list(published.channels) or None,
        payload=_as_object(payload, body.transformations_params is None)
        if query.with_content
        else _NO_CONTENT,
        timestamp=published.created_at,
    )
    if published.is_duplicate:
        await on_thread(lambda: _check_repeat(call, shown))
    return shown


def _check_repeat(call: Call, shown: MessageOut) -> None:
    """Only the request that first used an id may be repeated. It gets the first timestamp."""
    tenant, key = tenant_of(call), call.idempotency_key
    if key is not None:
        try:
            first = tenant.message(shown.id)
            is_repeat = shown.event_id is None or tenant.has_idempotency_key(shown.id, key)
        except (ArchiveUnavailable, NotFound):
            return  # Redis has checked the bytes, and sending must work while the archive is down
        shown.timestamp = first.created_at
        if is_repeat and (first.event_type, first.channels) == (
            shown.event_type,
            tuple(shown.channels or ()),
        ):
            return
    raise refuse(409, "conflict", f"there is already a message {shown.id}")


@operation("GET /app/{app_id}/msg", Access.READ)
def list_messages(call: Call, query: MessagesQuery) -> ListOf[MessageOut]:
    """Lists an application's messages, newest first."""
    tenant = tenant_of(call)
    return paged(
        query,
        lambda *position: tenant.messages(**query.listing(*position)),
        lambda message: shown_message(message, query.with_content),
    )


@operation("GET /app/{app_id}/msg/{msg_id}", Access.READ)
def get_message(call: Call, query: ContentQuery) -> MessageOut:
    """Returns a message. One that was accepted can be read at once."""
    return shown_message(tenant_of(call).message(call.path["msg_id"]), query.with_content)


@operation("DELETE /app/{app_id}/msg/{msg_id}/content", status=204)
def expunge_message(call: Call) -> None:
    """Erases a message's payload and the answers to it. Deliveries that wait are canceled."""
    tenant_of(call).erase(call.path["msg_id"])


@operation("POST /app/{app_id}/msg/bulk-expunge")
def expunge_messages(call: Call, body: BulkExpungeContentsIn) -> BulkExpungeContentsOut:
    """Erases the content of each of these messages."""
    tenant, answer = tenant_of(call), BulkExpungeContentsOut(results={})
    for id in body.ids or ():
        answer.results[id] = "not-found"
        with suppress(NotFound):
            tenant.erase(id)
            answer.results[id] = "expunged"
    return answer


@operation("POST /app/{app_id}/msg/expunge-all-contents", status=202)
def expunge_all_messages(call: Call) -> FinishedTask:
    """Erases the content of all of an application's messages."""
    tenant_of(call).erase_all()
    task = "application.purge_content"
    return FinishedTask(id=new_id("task"), task=task, updated_at=datetime.now(UTC))


@operation("POST /app/{app_id}/endpoint/{endpoint_id}/send-example", Access.MANAGE, status=202)
def send_example(call: Call, body: EventExampleIn) -> MessageOut:
    """Sends one endpoint an example of an event type from the catalogue."""
    tenant, payload = tenant_of(call), body.payload
    if payload is not None and call.token.tenant:
        raise refuse(403, "insufficient_access", "only an operator's token may choose the payload")
    if payload is None and body.example_index:
        examples = tenants.event_types.get(body.event_type).examples
        if body.example_index >= len(examples):
            raise invalid(f"the type has {len(examples)} examples", "body", "exampleIndex")
        payload = examples[body.example_index]
    published = tenant.destinations.send_test(call.path["endpoint_id"], body.event_type, payload)
    return shown_message(tenant.message(published.id), True)


def shown_message(message: tenants.Message, with_content: bool) -> MessageOut:
    payload = _NO_CONTENT
    if with_content:
        payload = _EXPUNGED if message.payload is None else _as_object(message.payload)
    return MessageOut(
        id=message.id,
        event_id=None if message.id.startswith(ID_PREFIX) else message.id,
        event_type=message.event_type,
        channels=list(message.channels) or None,
        payload=payload,
        timestamp=message.created_at,
    )


def _content_of(body: MessageIn) -> tuple[bytes, str | None]:
    """JSON loses its whitespace, and keeps the order of its keys and the digits of its numbers."""
    payload = msgspec.json.format(body.payload, indent=-1)
    if not payload.startswith(b"{"):
        raise invalid("the payload must be a JSON object", "body", "payload")
    if (raw := body.transformations_params) is None:
        return payload, None
    if raw.raw_payload is not None:
        if payload != b"{}":
            raise invalid("with a rawPayload, the payload must be {}", "body", "payload")
        payload = raw.raw_payload.encode()
    return payload, raw.headers.content_type if raw.headers else None


def _as_object(payload: bytes, is_checked: bool = False) -> Raw:
    """The clients read a payload only as a JSON object, so any other is wrapped in one."""
    if is_checked:
        return Raw(payload)
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if payload.decode().lstrip().startswith("{"):
            return msgspec.json.decode(payload, type=Raw)
    return Raw(msgspec.json.encode({"raw": payload.decode(errors="replace")}))
