"""Applications. Each is a tenant."""

from datetime import datetime
from typing import Any

from msgspec import UNSET, UnsetType

from hookline import tenants
from hookline.errors import AlreadyExists, NotFound
from hookline.web.api.paging import ListOf, OrderedQuery, paged
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import new_id, tenant_of
from hookline.web.api.values import (
    Query,
    ResponseBody,
    Throttled,
    Uid,
    per_second,
)

operation = Operations()


class ApplicationIn(Throttled, kw_only=True):
    name: str
    uid: Uid | None = None
    metadata: dict[str, str] | None = None

    def keys(self) -> dict[str, Any]:
        return {"rate_limit": None, **self.rate(), **self.stated("name", "uid", "metadata")}


class ApplicationPatch(Throttled, kw_only=True):
    name: str | UnsetType = UNSET
    uid: Uid | UnsetType | None = UNSET
    metadata: dict[str, str] | UnsetType | None = UNSET


class ApplicationOut(ResponseBody, kw_only=True):
    id: str
    name: str
    uid: str | None
    metadata: dict[str, str]
    throttle_rate: int | None
    rate_limit: int | None
    created_at: datetime
    updated_at: datetime


class CreateQuery(Query, kw_only=True):
    get_if_exists: bool = False


@operation("GET /app")
def list_applications(call: Call, query: OrderedQuery) -> ListOf[ApplicationOut]:
    """Lists applications by id. Those that the API named are in the order of their creation."""
    return paged(
        query,
        lambda cursor, back: tenants.list_page(query.limit, cursor, query.is_descending(back)),
        _shown,
    )


@operation("POST /app", status=201, other_status=200)
def create_application(call: Call, body: ApplicationIn, query: CreateQuery) -> ApplicationOut:
    """Creates an application. With get_if_exists, one that has the uid is returned instead."""
    try:
        return _shown(_create(call, new_id("app"), body).info())
    except AlreadyExists:
        if not (query.get_if_exists and body.uid):
            raise
    call.status = 200
    return _shown(tenants.get(body.uid).info())


@operation("GET /app/{app_id}", Access.READ)
def get_application(call: Call) -> ApplicationOut:
    """Returns an application, by its id or its uid.

    The metadata is the operator's own, so a portal token is not shown it.
    """
    shown = _shown(tenant_of(call).info())
    if call.token.tenant:
        shown.metadata = {}
    return shown


@operation("PUT /app/{app_id}", other_status=201)
def upsert_application(call: Call, body: ApplicationIn) -> ApplicationOut:
    """Replaces an application, or creates it with the id in the path."""
    tenant, is_new = get_or_create(call, body)
    if is_new:
        call.status = 201
        return _shown(tenant.info())
    return _shown(tenant.change(**body.keys()))


@operation("PATCH /app/{app_id}")
def patch_application(call: Call, body: ApplicationPatch) -> ApplicationOut:
    """Changes the fields that are given."""
    return _shown(tenant_of(call).change(**body.rate(), **body.stated("name", "uid", "metadata")))


@operation("DELETE /app/{app_id}", status=204)
def delete_application(call: Call) -> None:
    """Deletes an application, and erases its endpoints and messages."""
    tenant_of(call).delete()


def get_or_create(call: Call, body: ApplicationIn) -> tuple[tenants.Tenant, bool]:
    """The tenant that the path names, and whether this call made it."""
    try:
        return tenant_of(call), False
    except NotFound:
        asked = call.path["app_id"]
    try:
        return _create(call, new_id("app") if asked == body.uid else asked, body), True
    except AlreadyExists as conflict:
        try:
            return tenant_of(call), False  # another request has just made it
        except NotFound:
            raise conflict from None


def _create(call: Call, id: str, body: ApplicationIn) -> tenants.Tenant:
    actor = call.token.actor
    return tenants.create(id, actor=actor, **body.keys()).acting_as(actor)


def _shown(info: tenants.TenantInfo) -> ApplicationOut:
    return ApplicationOut(
        id=info.id,
        name=info.name or info.id,
        uid=info.uid,
        metadata=dict(info.metadata),
        throttle_rate=per_second(info.limits.rate_limit),
        rate_limit=per_second(info.limits.rate_limit),
        created_at=info.created_at,
        updated_at=info.updated_at,
    )
