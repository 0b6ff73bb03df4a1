"""Which delivery a request is, so that a repeat can be told from a new event."""

import hashlib
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from hookline.pipeline.decode import Undecodable, decode
from hookline.pipeline.signature import Headers
from hookline.pipeline.text import showable
from hookline.search.change import InvalidChange
from hookline.search.expressions import Expression, Request
from hookline.settings.sender import Sender

__all__ = ["Identifier", "Identity", "Undecodable", "at_path", "decode", "event_type", "search"]

#: The largest refused body that is decoded to find its id. Anyone can send such a request.
MAX_REFUSED_BODY = 64 * 1024


class Identity(msgspec.Struct, frozen=True, gc=False):
    """The id and the type are printable and at most MAX_ID_LENGTH long."""

    #: None if the request has no id. It must then not be deduplicated.
    delivery_id: str | None
    #: Also None if the type is in a body that was not decoded. `event_type` finds it later.
    event_type: str | None
    #: The body's hash, if the id is only an X-Request-ID. A duplicate must then match both.
    fingerprint: str | None = None
    #: The decoded body, if it had to be decoded.
    data: Any = None


class Identifier:
    """Build one per `Sender` and keep it. No request makes its methods raise."""

    def __init__(self, sender: Sender) -> None:
        self._sender, self._header = sender, sender.id_header
        self._provider = provider = sender.provider
        self._signed_ids = [(s.header, s.id_header) for s in provider.signatures if s.id_header]
        self._id_is_in_body = bool(sender.id or provider.id_paths)
        self._reads_body = self._id_is_in_body or bool(provider.handshakes or sender.challenge)
        self._shows_type = self._reads_body or bool(provider.type_headers)
        self._expression = Expression(sender.id, "id") if sender.id else None
        self._entity = Expression(sender.entity, "entity") if sender.entity else None

    def identify(self, headers: Headers, body: bytes) -> Identity:
        """For a verified request. The body is decoded only to find an id or a handshake."""
        event = _decoded(headers, body) if self._reads_body else None
        delivery_id, fingerprint = self._named_id(headers, event), None
        if delivery_id is None and self._provider.body_is_id:
            delivery_id = f"body_{_digest(body)}"
        elif delivery_id is None and (delivery_id := showable(headers.get("x-request-id"))):
            fingerprint = _digest(body)
        type = event_type(self._sender, headers, event) if self._shows_type else None
        return Identity(delivery_id, type, fingerprint, event)

    def entity_of(self, event: Any, request: Request | None) -> str | None:
        """None for an event that is about no entity, such as a ping."""
        entity = search(self._entity, event, request)
        return showable(list(entity.values()) if isinstance(entity, dict) else entity)

    def claimed_id(self, headers: Headers, body: bytes = b"") -> str | None:
        """For a refused request: the id that it says it has, safe to store and show."""
        is_worth_it = self._id_is_in_body and len(body) <= MAX_REFUSED_BODY
        event = _decoded(headers, body) if is_worth_it else None
        return self._named_id(headers, event) or showable(headers.get("x-request-id"))

    def _named_id(self, headers: Headers, event: Any) -> str | None:
        if (self._header or self._expression) and (
            id := showable(self._settings_id(headers, event))
        ):
            return id
        for signature_header, id_header in self._signed_ids:
            if signature_header in headers:
                return showable(headers.get(id_header))
        return showable(_first(headers, self._provider.id_headers, event, self._provider.id_paths))

    def _settings_id(self, headers: Headers, event: Any) -> Any:
        if self._header:
            return headers.get(self._header)
        request = None
        if self._expression and self._expression.reads_request:
            request = Request(event_type(self._sender, headers, event), headers, datetime.now(UTC))
        return search(self._expression, event, request)


def event_type(sender: Sender, headers: Headers, event: Any = None) -> str | None:
    """The type that the sender gives an event, in a header or in the decoded body."""
    if sender.type:
        return showable(search(_type_expression(sender.type), event, None))
    provider = sender.provider
    found = _first(headers, provider.type_headers, event, provider.type_paths)
    return None if found is None else showable(found)


@lru_cache(maxsize=1024)
def _type_expression(text: str) -> Expression:
    return Expression(text, "type")


def search(expression: Expression | None, event: Any, request: Request | None) -> Any:
    if expression is None or event is None:
        return None
    try:
        return expression(event, request)
    except InvalidChange:
        return None  # A function was given a value of the wrong type.


def at_path(event: Any, path: str) -> Any:
    if "." not in path:
        return event.get(path) if isinstance(event, dict) else None
    for name in path.split("."):
        event = event.get(name) if isinstance(event, dict) else None
    return event


def _first(headers: Headers, names: tuple[str, ...], event: Any, paths: tuple[str, ...]) -> Any:
    for name in names:
        if value := headers.get(name):
            return value
    if event is not None:
        for path in paths:
            if (value := at_path(event, path)) is not None:
                return value
    return None


def _decoded(headers: Headers, body: bytes) -> Any:
    try:
        return decode(headers.get("content-type"), body)
    except Undecodable:
        return None  # It is still stored, to become a dead letter.


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]
