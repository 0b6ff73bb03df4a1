"""The catalogue of event types."""

from datetime import datetime
from typing import Any

from msgspec import UNSET, UnsetType

from hookline import tenants
from hookline.errors import NotFound
from hookline.tenants import event_types
from hookline.web.api.paging import ListOf, OrderedQuery, paged
from hookline.web.api.routing import Access, Call, Operations
from hookline.web.api.tenancy import own_tenant
from hookline.web.api.values import (
    Nothing,
    Query,
    RequestBody,
    ResponseBody,
    TypeName,
)

operation = Operations()


class EventTypePatch(RequestBody, kw_only=True):
    description: str | UnsetType = UNSET
    archived: bool | UnsetType | None = UNSET
    deprecated: bool | UnsetType | None = UNSET
    schemas: dict[str, dict[str, Any]] | UnsetType | None = UNSET
    group_name: str | UnsetType | None = UNSET
    feature_flag: None = None
    feature_flags: Nothing = None

    def keys(self) -> dict[str, Any]:
        flags = {name: bool(on) for name, on in self.stated("archived", "deprecated").items()}
        keys = self.stated("description", "schemas", group="group_name") | flags
        if self.schemas is not UNSET:
            keys["examples"] = _examples_in(self.schemas or {})
        return keys


class EventTypeUpsertIn(EventTypePatch, kw_only=True):
    description: str

    def keys(self) -> dict[str, Any]:
        defaults = {"archived": False, "deprecated": False, "schemas": None, "group": None}
        return defaults | super().keys()


class EventTypeIn(EventTypeUpsertIn, kw_only=True):
    name: TypeName


class EventTypeOut(ResponseBody, kw_only=True):
    name: str
    description: str
    archived: bool
    deprecated: bool
    schemas: dict[str, Any] | None
    group_name: str | None
    created_at: datetime
    updated_at: datetime


class ListQuery(OrderedQuery, kw_only=True):
    include_archived: bool = False
    with_content: bool = False


class DeleteQuery(Query, kw_only=True):
    expunge: bool = False


@operation("GET /event-type", Access.READ)
def list_event_types(call: Call, query: ListQuery) -> ListOf[EventTypeOut]:
    """Lists event types by name. with_content adds their schemas."""
    _check_reader(call)
    return paged(
        query,
        lambda cursor, back: event_types.list_page(
            query.limit, cursor, query.is_descending(back), query.include_archived
        ),
        lambda each: _shown(each, query.with_content),
    )


@operation("POST /event-type", status=201)
def create_event_type(call: Call, body: EventTypeIn) -> EventTypeOut:
    """Adds an event type, or brings back an archived one."""
    return _shown(event_types.add(body.name, actor=call.token.actor, **body.keys()))


@operation("GET /event-type/{event_type_name}", Access.READ)
def get_event_type(call: Call) -> EventTypeOut:
    """Returns an event type."""
    _check_reader(call)
    return _shown(event_types.get(call.path["event_type_name"]))


@operation("PUT /event-type/{event_type_name}", other_status=201)
def upsert_event_type(call: Call, body: EventTypeUpsertIn) -> EventTypeOut:
    """Replaces an event type, or adds it."""
    try:
        return patch_event_type(call, body)
    except NotFound:
        call.status, name = 201, call.path["event_type_name"]
        return _shown(event_types.add(name, actor=call.token.actor, **body.keys()))


@operation("PATCH /event-type/{event_type_name}")
def patch_event_type(call: Call, body: EventTypePatch) -> EventTypeOut:
    """Changes the fields that are given."""
    name = call.path["event_type_name"]
    return _shown(event_types.change(name, actor=call.token.actor, **body.keys()))


@operation("DELETE /event-type/{event_type_name}", status=204)
def delete_event_type(call: Call, query: DeleteQuery) -> None:
    """Archives an event type, or with expunge removes it. Subscriptions to it stay."""
    if query.expunge:
        event_types.remove(call.path["event_type_name"], actor=call.token.actor)
    else:
        patch_event_type(call, EventTypePatch(archived=True))


def _examples_in(schemas: dict[str, dict[str, Any]]) -> list[Any]:
    """Svix keeps a type's examples in its schemas, whose keys are version numbers."""
    latest = schemas[max(schemas, key=lambda version: (len(version), version))] if schemas else {}
    examples = latest.get("examples", [latest["example"]] if "example" in latest else [])
    return examples if isinstance(examples, list) else []


def _check_reader(call: Call) -> None:
    if call.token.tenant:
        own_tenant(call)


def _shown(event_type: tenants.EventType, with_content: bool = True) -> EventTypeOut:
    return EventTypeOut(
        name=event_type.name,
        description=event_type.description,
        archived=event_type.archived,
        deprecated=event_type.deprecated,
        schemas=event_type.schemas if with_content else None,
        group_name=event_type.group,
        created_at=event_type.created_at,
        updated_at=event_type.updated_at,
    )
