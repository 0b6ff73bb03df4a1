"""Endpoints, with their secrets, headers, statistics and recovery. Each is a destination."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from hookline import tenants
from hookline.errors import NotFound
from hookline.web.api.errors import invalid
from hookline.web.api.paging import ListOf, OrderedQuery, paged
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import new_id, tenant_of
from hookline.web.api.values import (
    Channels,
    FinishedTask,
    Query,
    RequestBody,
    ResponseBody,
    Throttled,
    Time,
    Uid,
    per_second,
)

operation = Operations()

_EVERY_TYPE = ["*"]
#: The values of headers with such names are never shown again.
_SENSITIVE = re.compile("auth|cookie|credential|key|passw|secret|signature|token", re.IGNORECASE)
_Types = Annotated[list[str], Meta(min_length=1)]


class EndpointPatch(Throttled, kw_only=True):
    url: str | UnsetType = UNSET
    uid: Uid | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET
    metadata: dict[str, str] | UnsetType | None = UNSET
    disabled: bool | UnsetType | None = UNSET
    channels: Channels | UnsetType | None = UNSET
    event_types: _Types | UnsetType | None = UNSET
    #: What version 1 of the clients calls `event_types`.
    filter_types: _Types | UnsetType | None = UNSET
    version: Literal[1] | None = None

    def keys(self) -> dict[str, Any]:
        keys = self.stated("url", "uid", "description", "metadata", "channels")
        if isinstance(self.disabled, bool):
            keys["disabled"] = self.disabled
        return keys | self.rate() | self.either("events", "event_types", "filter_types")


class EndpointUpsertIn(EndpointPatch, kw_only=True):
    url: str

    def keys(self) -> dict[str, Any]:
        names = "uid", "description", "metadata", "channels", "rate_limit", "events"
        return dict.fromkeys(names) | {"disabled": False} | super().keys()


class EndpointIn(EndpointUpsertIn, kw_only=True):
    secret: str | None = None
    headers: dict[str, str] | None = None


class EndpointOut(ResponseBody, kw_only=True):
    id: str
    uid: str | None
    url: str
    description: str
    metadata: dict[str, str]
    disabled: bool
    channels: list[str] | None
    event_types: list[str] | None
    filter_types: list[str] | None
    throttle_rate: int | None
    rate_limit: int | None
    version: int = 1
    created_at: datetime
    updated_at: datetime


class EndpointSecretOut(ResponseBody, kw_only=True):
    key: str


class EndpointSecretRotateIn(RequestBody, kw_only=True):
    key: str | None = None
    grace_period_seconds: Annotated[int, Meta(ge=0, le=7 * 86400)] | None = None


class EndpointHeadersIn(RequestBody, kw_only=True):
    headers: dict[str, str]


class EndpointHeadersPatchIn(RequestBody, kw_only=True):
    headers: dict[str, str | None]
    delete_headers: list[str] | None = None


class EndpointHeadersOut(ResponseBody, kw_only=True):
    headers: dict[str, str]
    sensitive: list[str]


class EndpointStats(ResponseBody, kw_only=True):
    success: int
    pending: int
    sending: int
    fail: int
    canceled: int


class StatsQuery(Query, kw_only=True):
    since: Time | None = None
    until: Time | None = None


class RecoverIn(RequestBody, kw_only=True):
    since: Time
    until: Time | None = None


@operation("GET /app/{app_id}/endpoint", Access.READ)
def list_endpoints(call: Call, query: OrderedQuery) -> ListOf[EndpointOut]:
    """Lists an application's endpoints, by default the newest first."""
    destinations = tenant_of(call).destinations
    return paged(
        query,
        lambda cursor, back: destinations.list_page(
            query.limit, cursor, query.is_descending(back, default="descending")
        ),
        shown_endpoint,
    )


@operation("POST /app/{app_id}/endpoint", Access.MANAGE, status=201)
def create_endpoint(call: Call, body: EndpointIn) -> EndpointOut:
    """Adds an endpoint. Its deliveries carry both the webhook-* and the svix-* headers."""
    return _add(call, new_id("ep"), body, secret=_prefixed(body.secret), headers=body.headers)


@operation("GET /app/{app_id}/endpoint/{endpoint_id}", Access.READ)
def get_endpoint(call: Call) -> EndpointOut:
    """Returns an endpoint, by its id or its uid."""
    return shown_endpoint(tenant_of(call).destinations.get(call.path["endpoint_id"]))


@operation("PUT /app/{app_id}/endpoint/{endpoint_id}", Access.MANAGE, other_status=201)
def upsert_endpoint(call: Call, body: EndpointUpsertIn) -> EndpointOut:
    """Replaces an endpoint, keeping its secret and headers, or adds it with the id in the path."""
    try:
        return patch_endpoint(call, body)
    except NotFound:
        call.status, asked = 201, call.path["endpoint_id"]
        return _add(call, new_id("ep") if asked == body.uid else asked, body)


@operation("PATCH /app/{app_id}/endpoint/{endpoint_id}", Access.MANAGE)
def patch_endpoint(call: Call, body: EndpointPatch) -> EndpointOut:
    """Changes the fields that are given."""
    destinations = tenant_of(call).destinations
    return shown_endpoint(destinations.change(call.path["endpoint_id"], **body.keys()))


@operation("DELETE /app/{app_id}/endpoint/{endpoint_id}", Access.MANAGE, status=204)
def delete_endpoint(call: Call) -> None:
    """Removes an endpoint."""
    tenant_of(call).destinations.remove(call.path["endpoint_id"])


@operation("GET /app/{app_id}/endpoint/{endpoint_id}/secret", Access.MANAGE)
def get_secret(call: Call) -> EndpointSecretOut:
    """Returns the secret that signs an endpoint's deliveries."""
    return EndpointSecretOut(key=tenant_of(call).destinations.secret(call.path["endpoint_id"]))


@operation("POST /app/{app_id}/endpoint/{endpoint_id}/secret/rotate", Access.MANAGE)
def rotate_secret(call: Call, body: EndpointSecretRotateIn) -> EndpointSecretOut:
    """Gives an endpoint a new secret. The old one also signs, by default for 24 hours."""
    overlap = 86400 if body.grace_period_seconds is None else body.grace_period_seconds
    destinations, name = tenant_of(call).destinations, call.path["endpoint_id"]
    key = destinations.rotate_secret(name, _prefixed(body.key), overlap=overlap)
    return EndpointSecretOut(key=key)


@operation("GET /app/{app_id}/endpoint/{endpoint_id}/headers", Access.MANAGE)
def get_headers(call: Call) -> EndpointHeadersOut:
    """Returns an endpoint's own headers. Values that look like credentials are left out."""
    headers = tenant_of(call).destinations.get(call.path["endpoint_id"]).headers
    return EndpointHeadersOut(
        headers={name: value for name, value in headers.items() if not _SENSITIVE.search(name)},
        sensitive=sorted(filter(_SENSITIVE.search, headers)),
    )


@operation("PUT /app/{app_id}/endpoint/{endpoint_id}/headers", Access.MANAGE, status=204)
def set_headers(call: Call, body: EndpointHeadersIn) -> None:
    """Replaces an endpoint's own headers."""
    tenant_of(call).destinations.change(call.path["endpoint_id"], headers=body.headers)


@operation("PATCH /app/{app_id}/endpoint/{endpoint_id}/headers", Access.MANAGE, status=204)
def patch_headers(call: Call, body: EndpointHeadersPatchIn) -> None:
    """Sets some of an endpoint's headers. Those that are null or in deleteHeaders are removed."""
    changes = dict.fromkeys(body.delete_headers or ()) | body.headers
    tenant_of(call).destinations.change_headers(call.path["endpoint_id"], changes)


@operation("GET /app/{app_id}/endpoint/{endpoint_id}/stats", Access.READ)
def get_stats(call: Call, query: StatsQuery) -> EndpointStats:
    """Counts an endpoint's messages by their status."""
    stats = tenant_of(call).destinations.stats(call.path["endpoint_id"], query.since, query.until)
    return EndpointStats(
        success=stats.delivered,
        pending=stats.pending,
        sending=stats.sending,
        fail=stats.dead,
        canceled=stats.discarded,
    )


@operation("POST /app/{app_id}/endpoint/{endpoint_id}/recover", Access.MANAGE, status=202)
def recover(call: Call, body: RecoverIn) -> FinishedTask:
    """Queues again the messages since a time that failed at this endpoint."""
    return _recover(call, body, "endpoint.recover", missed=False)


@operation("POST /app/{app_id}/endpoint/{endpoint_id}/replay-missing", Access.MANAGE, status=202)
def replay_missing(call: Call, body: RecoverIn) -> FinishedTask:
    """Queues the messages since a time that this endpoint subscribes to but was never sent."""
    return _recover(call, body, "endpoint.replay", failed=False)


def _recover(call: Call, body: RecoverIn, task: str, **which: bool) -> FinishedTask:
    if body.until and body.until < body.since:
        raise invalid("until is before since", "body", "until")
    tenant_of(call).destinations.recover(call.path["endpoint_id"], body.since, body.until, **which)
    return FinishedTask(id=new_id("task"), task=task, updated_at=datetime.now(UTC))


def _add(call: Call, name: str, body: EndpointUpsertIn, **more: Any) -> EndpointOut:
    destinations = tenant_of(call).destinations
    destinations.add(name, svix_headers=True, **body.keys(), **more)
    return shown_endpoint(destinations.get(name))


def _prefixed(secret: str | None) -> str | None:
    """Svix takes a secret with or without its prefix."""
    return None if secret is None else "whsec_" + secret.removeprefix("whsec_")


def shown_endpoint(destination: tenants.TenantDestination) -> EndpointOut:
    types = None if list(destination.events) == _EVERY_TYPE else list(destination.events)
    return EndpointOut(
        id=destination.name,
        uid=destination.uid,
        url=destination.url,
        description=destination.description or "",
        metadata=dict(destination.metadata),
        disabled=destination.disabled,
        channels=list(destination.channels) or None,
        event_types=types,
        filter_types=types,
        throttle_rate=per_second(destination.rate_limit),
        rate_limit=per_second(destination.rate_limit),
        created_at=destination.created_at,
        updated_at=destination.updated_at,
    )
