"""A plain value as application/x-www-form-urlencoded."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from hookline.errors import InvalidPayload


def encode_form(plain: Any) -> bytes:
    """A list of simple values repeats its name. Anything deeper has brackets, as in a[0][b]."""
    if not isinstance(plain, dict):
        raise InvalidPayload(
            f"a form is made from a dict, not {type(plain).__name__}; pass one, or the form as text"
        )
    fields = [field for name, value in plain.items() for field in _fields(str(name), value)]
    return urlencode(fields).encode()


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(f"{name}[{key}]", item)
    elif isinstance(value, list):
        is_deep = any(isinstance(item, dict | list) for item in value)
        for position, item in enumerate(value):
            yield from _fields(f"{name}[{position}]" if is_deep else name, item)
    elif isinstance(value, bool):
        yield name, str(value).lower()
    else:
        yield name, "" if value is None else str(value)
