"""A destination's URL that takes values from the payload, as in /invoices/{id}.

Only the path and the query are ever filled in, so no value can change where a request goes.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from hookline.errors import InvalidDestination, InvalidPayload
from hookline.pipeline.urls import MAX_LENGTH, Url, parse_url, quote_target

MAX_VALUE_BYTES = 1024
#: Keys and list positions, joined by dots.
FIELD = re.compile(r"[^\W\d][\w-]*(\.[\w-]+)*")

_PLACEHOLDER = re.compile(r"\{\s*([^\W\d][^{}]*?)\s*\}")
_HALF_AN_ESCAPE = re.compile(r"%[0-9A-Fa-f]?\Z")
# Some servers decode a path before they resolve its dots, and some end a segment at \ or ; too.
_DOT_SEGMENT = re.compile(r"(?:\A|[/\\;])\.\.?(?:[/\\;]|\Z)")


class UrlTemplate(msgspec.Struct, frozen=True):
    _url: Url
    #: The encoded text before, between and after the fields.
    _literals: tuple[str, ...]
    fields: tuple[str, ...]

    def fill(self, values: Mapping[str, str]) -> Url:
        """`values` are from `values_in`. Raises InvalidPayload if the URL would be too long."""
        target = self._literals[0]
        for field, literal in zip(self.fields, self._literals[1:], strict=True):
            target += quote(values[field], safe="") + literal
        if len(target) > MAX_LENGTH:
            raise InvalidPayload(f"the payload makes the URL longer than {MAX_LENGTH} characters")
        return replace(self._url, target=target)


@lru_cache(maxsize=16384)
def parse_template(text: str) -> UrlTemplate:
    """Raises InvalidDestination. A URL with no placeholder gives a template with no fields."""
    url, parts = parse_url(text), urlsplit(text.strip())
    pieces = _PLACEHOLDER.split((parts.path or "/") + (parts.query and f"?{parts.query}"))
    literals, fields = pieces[::2], pieces[1::2]
    if not all(map(FIELD.fullmatch, fields)):
        raise InvalidDestination(
            "a placeholder in the URL is not like {id}, {customer.id} or {items.0.id}; "
            "write a brace that is part of the URL as %7B"
        )
    if any(map(_HALF_AN_ESCAPE.search, literals[:-1])):
        raise InvalidDestination("the URL has a % just before a placeholder; write it as %25")
    return UrlTemplate(url, tuple(map(quote_target, literals)), tuple(fields))


def values_in(payload: Any, fields: Iterable[str]) -> dict[str, str]:
    """Each field's value as text. Raises InvalidPayload for one that a URL cannot safely hold."""
    return {field: _text_of(field, _lookup(payload, field)) for field in fields}


def _lookup(value: Any, field: str) -> Any:
    for key in field.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _text_of(field: str, value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)  # pandas makes floats of a column of integers that has a gap
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if value is None:
        fault = "has no value for it"
    elif isinstance(value, dict | list):
        fault = "has a list or object there, and not text or a number"
    elif not text.strip():
        fault = "has only empty text there"
    elif len(text.encode()) > MAX_VALUE_BYTES:
        fault = f"has more than {MAX_VALUE_BYTES:,} bytes there"
    elif _DOT_SEGMENT.search(text):
        fault = 'has "." or ".." there as a part of a path, which would lead to another resource'
    else:
        return text
    raise InvalidPayload(f"the destination's URL needs {{{field}}}, but the payload {fault}")
