"""Attempts, the status of a message at each endpoint, and resending."""

import hashlib
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal

from msgspec.structs import asdict

from hookline import tenants
from hookline.errors import NotFound
from hookline.ledger.records import State
from hookline.tenants import Page, TenantAttempt, TenantDelivery
from hookline.web.api.calls.endpoints import EndpointOut, shown_endpoint
from hookline.web.api.calls.messages import MessageOut, MessagesQuery, shown_message
from hookline.web.api.paging import ListOf, PageQuery, paged, paged_whole
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import tenant_of
from hookline.web.api.values import Query, ResponseBody, Uid

operation = Operations()


class MessageStatus(IntEnum):
    """0 success, 1 pending (not yet tried), 2 fail, 3 sending (being retried), 4 canceled."""

    SUCCESS, PENDING, FAIL, SENDING, CANCELED = range(5)


_STATES = {
    MessageStatus.SUCCESS: State.DELIVERED,
    MessageStatus.PENDING: State.PENDING,
    MessageStatus.FAIL: State.DEAD,
    MessageStatus.SENDING: State.PENDING,
    MessageStatus.CANCELED: State.DISCARDED,
}


class MessageAttemptOut(ResponseBody, kw_only=True):
    id: str
    msg_id: str
    endpoint_id: str
    url: str
    response: str
    response_status_code: int
    response_duration_ms: int
    status: MessageStatus
    status_text: str
    trigger_type: Literal[0, 1]
    timestamp: datetime
    msg: MessageOut | None = None


class EndpointMessageOut(MessageOut, kw_only=True):
    status: MessageStatus
    status_text: str
    next_attempt: datetime | None


class MessageEndpointOut(EndpointOut, kw_only=True):
    status: MessageStatus
    status_text: str
    next_attempt: datetime | None


class EmptyResponse(ResponseBody):
    pass


class StatusQuery(Query, kw_only=True):
    #: No attempt is ever canceled, so this changes only how a delivery is shown.
    expanded_statuses: bool = False


class DeliveriesQuery(MessagesQuery, kw_only=True):
    status: MessageStatus | None = None
    expanded_statuses: bool = False


class AttemptsQuery(DeliveriesQuery, kw_only=True):
    status_code_class: Literal[0, 100, 200, 300, 400, 500] | None = None

    def takes(self, attempt: TenantAttempt) -> bool:
        code_class = (attempt.status or 0) // 100 * 100
        return self.status in (None, _status_of(attempt)) and (
            self.status_code_class in (None, code_class)
        )


class EndpointAttemptsQuery(AttemptsQuery, kw_only=True):
    with_msg: bool = False


class MessageAttemptsQuery(AttemptsQuery, kw_only=True):
    endpoint_id: Uid | None = None


@operation("GET /app/{app_id}/attempt/endpoint/{endpoint_id}", Access.READ)
def list_attempts_by_endpoint(
    call: Call, query: EndpointAttemptsQuery
) -> ListOf[MessageAttemptOut]:
    """Lists the attempts at an endpoint: the newest message's first, and its latest first.

    `before` and `after` go by the time of the message.
    """
    tenant = tenant_of(call)
    endpoint = tenant.destinations.get(call.path["endpoint_id"])

    def fetch(cursor: str | None, backwards: bool) -> Page[tuple[TenantDelivery, TenantAttempt]]:
        listing = query.listing(cursor, backwards)
        listing["with_payload"] = query.with_msg and query.with_content
        return tenant.attempts(endpoint.name, where=query.takes, **listing)

    def show(found: tuple[TenantDelivery, TenantAttempt]) -> MessageAttemptOut:
        shown = _shown(*found, endpoint.url, query.with_content)
        if query.with_msg:
            shown.msg = shown_message(found[0].message, query.with_content)
        return shown

    return paged(query, fetch, show)


@operation("GET /app/{app_id}/attempt/msg/{msg_id}", Access.READ)
def list_attempts_by_message(call: Call, query: MessageAttemptsQuery) -> ListOf[MessageAttemptOut]:
    """Lists the attempts to deliver a message, newest first."""
    tenant = tenant_of(call)
    only = tenant.destinations.get(query.endpoint_id).name if query.endpoint_id else None
    found = [
        _shown(delivery, attempt, endpoint.url, query.with_content)
        for delivery, endpoint in _deliveries(tenant, call.path["msg_id"])
        if only in (None, endpoint.name)
        and (query.channel is None or query.channel in delivery.message.channels)
        and (not query.event_types or delivery.message.event_type in query.event_types)
        for attempt in delivery.attempts
        if query.takes(attempt)
        and (query.after is None or attempt.at >= query.after)
        and (query.before is None or attempt.at < query.before)
    ]
    found.sort(key=lambda shown: (shown.timestamp, shown.id), reverse=True)
    return paged_whole(query, [(shown.id, shown) for shown in found])


@operation("GET /app/{app_id}/msg/{msg_id}/attempt/{attempt_id}", Access.READ)
def get_attempt(call: Call, query: StatusQuery) -> MessageAttemptOut:
    """Returns one attempt."""
    for delivery, endpoint in _deliveries(tenant_of(call), call.path["msg_id"]):
        for attempt in delivery.attempts:
            if _id_of(delivery, attempt) == call.path["attempt_id"]:
                return _shown(delivery, attempt, endpoint.url, True)
    raise NotFound(f"the message has no attempt {call.path['attempt_id'][:100]!r}")


@operation("GET /app/{app_id}/endpoint/{endpoint_id}/msg", Access.READ)
def list_attempted_messages(call: Call, query: DeliveriesQuery) -> ListOf[EndpointMessageOut]:
    """Lists the messages for an endpoint with their status there, newest first."""
    tenant, name = tenant_of(call), call.path["endpoint_id"]
    state = None if query.status is None else _STATES[query.status]

    def show(delivery: TenantDelivery) -> EndpointMessageOut:
        message = asdict(shown_message(delivery.message, query.with_content))
        is_expanded = query.expanded_statuses or query.status is not None
        return EndpointMessageOut(**message, **_progress(delivery, is_expanded))

    listed = paged(
        query,
        lambda *position: tenant.log(destination=name, state=state, **query.listing(*position)),
        show,
    )
    listed.data = [each for each in listed.data if query.status in (None, each.status)]
    return listed


@operation("GET /app/{app_id}/msg/{msg_id}/endpoint", Access.READ)
def list_attempted_endpoints(call: Call, query: PageQuery) -> ListOf[MessageEndpointOut]:
    """Lists the endpoints that a message is for, with its status at each."""
    found = [
        MessageEndpointOut(**asdict(shown_endpoint(endpoint)), **_progress(delivery, False))
        for delivery, endpoint in _deliveries(tenant_of(call), call.path["msg_id"])
    ]
    return paged_whole(query, [(shown.id, shown) for shown in found])


@operation(
    "POST /app/{app_id}/msg/{msg_id}/endpoint/{endpoint_id}/resend", Access.MANAGE, status=202
)
def resend_message(call: Call) -> EmptyResponse:
    """Sends a message to an endpoint again. If a retry is waiting, it is made now."""
    tenant_of(call).resend(call.path["msg_id"], call.path["endpoint_id"])
    return EmptyResponse()


def _deliveries(
    tenant: tenants.Tenant, message_id: str
) -> list[tuple[TenantDelivery, tenants.TenantDestination]]:
    deliveries = tenant.deliveries(message_id)
    endpoints = tenant.destinations.get_many([each.destination for each in deliveries])
    return [(it, endpoints[it.destination]) for it in deliveries if it.destination in endpoints]


def _status_of(attempt: TenantAttempt) -> MessageStatus:
    return MessageStatus.SUCCESS if attempt.succeeded else MessageStatus.FAIL


def _progress(delivery: TenantDelivery, is_expanded: bool) -> dict[str, Any]:
    """Older clients know no status "canceled", and they do not ask for expanded statuses."""
    status = {
        State.DELIVERED: MessageStatus.SUCCESS,
        State.PENDING: MessageStatus.SENDING if delivery.attempts else MessageStatus.PENDING,
        State.DEAD: MessageStatus.FAIL,
        State.DISCARDED: MessageStatus.CANCELED if is_expanded else MessageStatus.FAIL,
    }[delivery.state]
    next_attempt = delivery.next_attempt_at if delivery.state is State.PENDING else None
    return {"status": status, "status_text": status.name.lower(), "next_attempt": next_attempt}


def _id_of(delivery: TenantDelivery, attempt: TenantAttempt) -> str:
    identity = f"{delivery.message.id} {delivery.destination} {attempt.number} {attempt.at}"
    return "atmpt_" + hashlib.sha256(identity.encode()).hexdigest()[:28]


def _shown(
    delivery: TenantDelivery, attempt: TenantAttempt, url: str, with_content: bool
) -> MessageAttemptOut:
    """An attempt that got no answer has the status code 0, and the reason as its response."""
    response = attempt.response if attempt.status else attempt.reason
    return MessageAttemptOut(
        id=_id_of(delivery, attempt),
        msg_id=delivery.message.id,
        endpoint_id=delivery.destination,
        url=url,
        response=(response or "") if with_content else "",
        response_status_code=attempt.status or 0,
        response_duration_ms=attempt.duration_ms,
        status=_status_of(attempt),
        status_text=_status_of(attempt).name.lower(),
        trigger_type=1 if attempt.is_resend else 0,
        timestamp=attempt.at,
    )
