"""The catalogue of event types, which customers choose from. Publishing needs no entry in it."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hookline.destinations.stored import EVENT_TYPE
from hookline.errors import AlreadyExists, InvalidTenant, NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import as_time
from hookline.settings.shapes import Parser, fields_of
from hookline.settings.values import parse_text
from hookline.tenants.pages import Page, check_page
from hookline.tenants.rules import Keys, Text, checked

MAX_BYTES = 256 * 1024
_MAX_DEPTH = 255


class EventType(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    description: str
    #: JSON Schemas of its payload, by version.
    schemas: dict[str, Any] | None
    #: Payloads. The first is what a test event sends.
    examples: tuple[Any, ...]
    group: str | None
    #: An archived type is left out of lists, and its name may be added again.
    archived: bool
    deprecated: bool
    created_at: datetime
    updated_at: datetime
    v: int = 1


def _parse_json(value: object, depth: int = 0) -> object:
    """A copy that is made only of the types that JSON has."""
    if depth >= _MAX_DEPTH:
        raise ValueError("is nested too deeply")
    if isinstance(value, dict):
        return {parse_text(key): _parse_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_json(item, depth + 1) for item in value]
    if isinstance(value, str):
        return parse_text(value)
    for kind in bool, int, float:
        if isinstance(value, kind):
            return kind(value)
    if value is not None:
        raise ValueError("should hold only text, numbers, booleans, None, lists and dicts")
    return None


_Json = Annotated[Any, Parser(_parse_json)]


class _Keys(Keys, frozen=True, kw_only=True):
    description: Annotated[Text, Meta(max_length=10_000)] = ""
    schemas: dict[str, _Json] | None = None
    examples: Annotated[tuple[_Json, ...], Meta(max_length=20)] = ()
    group: Annotated[Text | None, Meta(max_length=256)] = None
    archived: bool = False
    deprecated: bool = False


_decode = msgspec.json.Decoder(EventType).decode


def add(name: str, description: str = "", *, actor: str | None = None, **keys: Any) -> EventType:
    """`keys` are `schemas`, `examples`, `group`, `archived` and `deprecated`."""
    if not _is_name(name):
        raise InvalidTenant(
            'an event type is like "invoice.paid": up to 200 of A-Z a-z 0-9 _ . : / -'
        )

    def create(old: EventType | None) -> EventType:
        if old and not old.archived:
            raise AlreadyExists(f"there is already an event type {name!r}")
        return _entry(name, keys | {"description": description}, old)

    return _existing(name, _update("add", name, create, actor))


def change(name: str, *, actor: str | None = None, **keys: Any) -> EventType:
    """None puts a key back to its default."""

    def merge(old: EventType | None) -> EventType:
        old = _existing(name, old)
        return _entry(name, {key: getattr(old, key) for key in fields_of(_Keys)} | keys, old)

    return _existing(name, _update("change", name, merge, actor))


def remove(name: str, *, actor: str | None = None) -> None:
    def drop(old: EventType | None) -> None:
        _existing(name, old)

    _update("remove", name, drop, actor)


def get(name: str) -> EventType:
    return _existing(name, _decode(text) if (text := _read(name)) else None)


def list_page(
    limit: int = 50,
    cursor: str | None = None,
    descending: bool = False,
    include_archived: bool = False,
) -> Page[EventType]:
    """In the order of their names."""
    check_page(limit, cursor)
    store, found = current_ledger().event_types, list[EventType]()
    while len(found) <= limit and (names := store.names(cursor, limit + 1, descending)):
        entries = map(_decode, filter(None, store.get_many(names)))
        found += [entry for entry in entries if include_archived or not entry.archived]
        cursor = names[-1]
    names = [entry.name for entry in found[:limit]]
    return Page(found[:limit], names[-1] if len(found) > limit else None, names)


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(EVENT_TYPE.fullmatch(name))


def _read(name: str) -> bytes | None:
    return current_ledger().event_types.get_many([name])[0] if _is_name(name) else None


def _existing(name: str, entry: EventType | None) -> EventType:
    if entry is None:
        raise NotFound(f"there is no event type {str(name)[:200]!r}")
    return entry


def _entry(name: str, keys: Mapping[str, Any], old: EventType | None) -> EventType:
    now = as_time(current_ledger().now())
    values = checked(_Keys, keys, InvalidTenant).as_dict()
    return EventType(name=name, created_at=old.created_at if old else now, updated_at=now, **values)


def _update(
    action: str, name: str, edit: Callable[[EventType | None], EventType | None], actor: str | None
) -> EventType | None:
    while True:  # compare and swap: start again if another process changed it first
        old = _read(name)
        new = edit(_decode(old) if old else None)
        try:
            text = msgspec.json.encode(new) if new else None
        except (ValueError, RecursionError):
            raise InvalidTenant("the schemas and examples must be valid JSON") from None
        if text and len(text) > MAX_BYTES:
            raise InvalidTenant(f"the event type is over {MAX_BYTES:,} bytes; shorten it")
        if current_ledger().event_types.swap(name, old, text):
            current_ledger().audit.add(f"event types {action}", {"event_type": name}, actor)
            return new
