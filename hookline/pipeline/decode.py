"""From a body's bytes to the value that handlers, transforms and JMESPath expressions see."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qs

import msgspec

from hookline.errors import HooklineError
from hookline.pipeline.headers import media_type

FORM = "application/x-www-form-urlencoded"
MAX_NESTING = 100
MAX_FORM_FIELDS = 1000
_TOO_DEEP = f"the body is nested more than {MAX_NESTING} levels deep"
#: Any escape in a JSON string. The group "half" is a surrogate that lacks its other half.
ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(?P<half>u[dD][89a-fA-F]..)|.)")


class Undecodable(HooklineError):
    """The body cannot be read as an event. The message quotes none of it."""


Parser = Callable[[bytes], Any]


def decode(content_type: str | None, body: bytes, parse: Parser = msgspec.json.decode) -> Any:
    """JSON; or for a form, the JSON in its only field `payload`, else a dict of its fields."""
    body = body.removeprefix(BOM_UTF8)
    if not is_form(content_type, body):
        return _json(body, parse)
    fields = _form(body)
    if fields.keys() == {"payload"} and len(fields["payload"]) == 1:
        return _json(fields["payload"][0].encode(), parse)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def exact_number(text: str) -> float | Decimal:
    """Parses a number as a float if that reproduces the same text, and otherwise as a Decimal."""
    number = float(text)
    return number if repr(number) == text else Decimal(text)


def is_form(content_type: str | None, body: bytes) -> bool:
    # `curl -d` labels JSON as a form. A real form would have escaped the bracket.
    return body.lstrip()[:1] not in (b"{", b"[") and media_type(content_type or "") == FORM


def _form(body: bytes) -> dict[str, list[str]]:
    try:
        return parse_qs(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    except ValueError:
        raise Undecodable(
            f"the body is not a UTF-8 form of at most {MAX_FORM_FIELDS:,} fields"
        ) from None


def _json(text: bytes, parse: Parser) -> Any:
    try:
        event = parse(text)
    except RecursionError:
        raise Undecodable(_TOO_DEEP) from None
    except (msgspec.ValidationError, ArithmeticError):
        raise Undecodable("the body holds a number that is out of range") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Undecodable(_why_not_json(text, error)) from None
    if text.count(b"{") + text.count(b"[") > MAX_NESTING and _is_too_deep(event):
        raise Undecodable(_TOO_DEEP)
    return event


def _lone_surrogate_in(text: str) -> int | None:
    """Returns where a JSON text first escapes half of a surrogate pair."""
    return next((escape.start() for escape in ESCAPE.finditer(text) if escape["half"]), None)


def _why_not_json(text: bytes, error: Exception) -> str:
    try:
        text.decode()
    except UnicodeDecodeError as fault:
        return f"the body is not JSON in UTF-8: byte {fault.start} is in another encoding"
    # Latin-1 gives one character for each byte, so the position is in bytes.
    if (at := _lone_surrogate_in(text.decode("latin-1"))) is not None:
        return (
            f"the escape at byte {at} of the body's JSON is half of a surrogate pair, "
            "as when a sender cuts text in the middle of an emoji"
        )
    return f"the body is not JSON in UTF-8: {error}"


def _is_too_deep(event: Any) -> bool:
    level: list[Any] = [[event]]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
