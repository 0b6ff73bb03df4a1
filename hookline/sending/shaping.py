"""What a destination's settings make of an event: its filter, its URL's values and its body.

All of it happens once, before the event is stored, so every attempt sends the same bytes.
"""

from collections.abc import Mapping
from copy import copy
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from hookline import settings
from hookline.destinations.stored import RuntimeDestination
from hookline.errors import HooklineError, InvalidPayload
from hookline.ledger.records import Entry, Envelope
from hookline.pipeline.decode import Parser, Undecodable, decode, exact_number
from hookline.pipeline.encode import JSON, encode, is_json
from hookline.pipeline.url_template import parse_template, values_in
from hookline.pipeline.urls import Url
from hookline.settings import Destination
from hookline.settings.functions import load_function

if TYPE_CHECKING:
    from hookline.settings.expressions import Expression, Request

_parse_exactly = msgspec.json.Decoder(float_hook=exact_number).decode
_write_exactly = msgspec.json.Encoder(decimal_format="number").encode


@lru_cache(maxsize=4096)
def _compiled(text: str, setting: str) -> "Expression":
    from hookline.settings.expressions import Expression  # Most processes never need JMESPath.

    return Expression(text, setting)


class Payload:
    """An encoded payload as expressions read it. It is parsed once, and only if one does."""

    def __init__(
        self,
        body: bytes,
        content_type: str,
        event_type: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.body, self.content_type = body, content_type
        self._event_type, self._headers = event_type, headers or {}

    @classmethod
    def of(cls, entry: Entry, body: bytes) -> "Payload":
        headers = entry.envelope.headers if entry.envelope else None
        return cls(body, entry.content_type, entry.event_type, headers)

    def parse(self, parse: Parser = msgspec.json.decode) -> Any:
        """Returns a new copy, which the caller may change. Raises InvalidPayload."""
        try:
            return decode(self.content_type, self.body, parse)
        except Undecodable as error:
            raise InvalidPayload(f"the destination reads its payloads, but {error}") from None

    @property
    def value(self) -> Any:
        """Shared by every destination of the event, so it must not be changed."""
        if isinstance(self._parsed, InvalidPayload):
            raise InvalidPayload(*self._parsed.args)
        return self._parsed

    @cached_property
    def _parsed(self) -> Any:
        """An error is cached too, since thousands of filters may read the same payload."""
        try:
            return self.parse()
        except InvalidPayload as error:
            return error

    @cached_property
    def request(self) -> "Request":
        from hookline.settings.expressions import Request

        headers = {name.lower(): value for name, value in self._headers.items()}
        return Request(self._event_type, headers, datetime.now(UTC))

    def meets(self, condition: str) -> bool:
        """Raises InvalidPayload if the condition cannot be decided, so that no event is lost."""
        try:
            return _compiled(condition, "filter").holds(self.value, self.request)
        except HooklineError as error:
            raise InvalidPayload(str(error)) from None

    def meets_untrusted(self, condition: str) -> bool:
        """A customer's filter must not raise in the operator's code, so an error means False."""
        try:
            return self.meets(condition)
        except InvalidPayload:
            return False


def shape(entry: Entry, payload: Payload, destination: Destination) -> bytes:
    """Completes the entry for its destination, and returns the body to store.

    Raises InvalidPayload, or SettingsError if a `transform` cannot be imported.
    """
    try:
        if not _is_wanted(payload, destination):
            entry.is_filtered = True
            return b""
        fields = destination.known_url_fields
        if fields or destination.reshapes:
            # The entries of a published event share one envelope.
            entry.envelope = copy(entry.envelope) if entry.envelope else Envelope()
            entry.envelope.url_values = values_in(payload.value, fields) if fields else None
            entry.envelope.is_reshaped = destination.reshapes
        body, entry.content_type = _body(payload, destination, entry.lane.name)
        return body
    except InvalidPayload as error:
        raise InvalidPayload(f"{entry.lane.name}: {error}") from error.__cause__


def _is_wanted(payload: Payload, destination: Destination) -> bool:
    if destination.filter is None:
        return True
    if isinstance(destination, RuntimeDestination):
        return payload.meets_untrusted(destination.filter)
    return payload.meets(destination.filter)


def _body(payload: Payload, destination: Destination, name: str) -> tuple[bytes, str]:
    content_type, limit = destination.content_type or JSON, settings.current().max_payload
    if not (destination.body or destination.transform):
        if not (destination.content_type and is_json(payload.content_type)):
            return payload.body, payload.content_type
        return encode(_to_convert(payload, content_type), content_type, limit)
    # Only an expression that leads straight to JSON can keep every digit of a number.
    is_exact = is_json(content_type) and not destination.transform
    value = payload.parse(_parse_exactly) if is_exact else payload.parse()
    if destination.body:
        try:
            value = _compiled(destination.body, "body")(value, payload.request)
        except HooklineError as error:
            raise InvalidPayload(str(error)) from None
        if value is None:
            raise InvalidPayload(f"body ({destination.body}) finds nothing in the payload")
    if destination.transform:
        value = _call(destination.transform, f"destinations.{name}.transform", value)
    return encode(_write_exactly(value) if is_exact else value, content_type, limit)


def _to_convert(payload: Payload, content_type: str) -> object:
    """Bytes that are not JSON were meant as the destination's type, and stay as they are."""
    try:
        return payload.body if is_json(content_type) else payload.value
    except InvalidPayload:
        return payload.body


def _call(name: str, setting: str, value: Any) -> object:
    function = load_function(name, setting)
    try:
        result = function(value)
    except Exception as error:  # Its message may quote the payload, so report only its type.
        raise InvalidPayload(f"the transform {name} raised {type(error).__name__}") from error
    if result is None:
        raise InvalidPayload(f"the transform {name} returned None; to leave events out, set filter")
    return result


def filled_url(text: str, envelope: Envelope, payload: Payload) -> Url:
    """The URL of an attempt. Raises InvalidDestination, or InvalidPayload for an unusable value.

    The URL may have gained a placeholder since the event was stored. The body then gives its value,
    unless the body was reshaped: its field of that name may mean something else.
    """
    template, values = parse_template(text), envelope.url_values or {}
    if new := [field for field in template.fields if field not in values]:
        if envelope.is_reshaped:
            raise InvalidPayload(
                f"the destination's URL needs {{{new[0]}}}, which was not kept when this event's "
                "body was reshaped"
            )
        values = values | values_in(payload.value, new)
    return template.fill(values)
