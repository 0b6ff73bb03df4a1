"""Compares and combines two documents field by field, by what their values mean.

An event and a database spell one value in different ways, and an index often holds fields that its
source does not give. Neither is a difference.
"""

import re
from decimal import Decimal
from typing import Any

from hookline.search.change import Document, InvalidChange
from hookline.search.versions import parse_version

#: For each field that a source gives, the fields within it. None stands for all of them.
Shape = dict[str, "Shape"] | None

#: An object with more distinct keys than this is a map, which a source gives whole.
_MOST_KEYS = 1000
_DEEPEST = 20
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d{1,99})?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.ASCII)
_EMPTY = (None, "")


def widen(shape: Shape, document: Document, depth: int = 0) -> Shape:
    """Adds the fields of `document` to `shape`, and returns it."""
    if shape is None or depth > _DEEPEST or (depth and len(shape) > _MOST_KEYS):
        return None
    for key, value in document.items():
        name = str(key)  # as JSON will have it
        if type(value) is dict:
            shape[name] = widen(shape.get(name, {}), value, depth + 1)
        elif name not in shape:
            shape[name] = {}
    return shape


def repaired(held: Document, row: Document, shape: Shape) -> Document:
    """Returns `held` with the row's value in each field that the source gives.

    A field that the source gives for other rows, but not for this one, is removed. If no field
    differs, the result is `held` itself.
    """
    changed = {}
    for name, value in row.items():
        if (ours := held.get(name)) == value:
            continue
        if type(ours) is dict and type(value) is dict and shape is not None:
            if (inner := repaired(ours, value, shape.get(name) or None)) is not ours:
                changed[name] = inner
        elif not same_value(ours, value):
            changed[name] = value
    gone = [
        name
        for name in held.keys() - row.keys()
        if (shape is None or name in shape) and held[name] not in _EMPTY
    ]
    if not changed and not gone:
        return held
    return {name: value for name, value in held.items() if name not in gone} | changed


def updated(held: Document, row: Document, shape: Shape) -> Document:
    """Returns the row, with those of `held`'s fields that the source does not give."""
    if shape is None:
        return row
    result = row | {name: value for name, value in held.items() if name not in shape}
    for name, value in row.items():
        if type(value) is dict and type(ours := held.get(name)) is dict:
            result[name] = updated(ours, value, shape.get(name) or None)
    return result


def agrees(document: Document, row: Document) -> bool:
    """True if `document` has the row's value in each of the row's fields."""
    return repaired(document, row, widen({}, row)) is document


def same_value(one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return all(same_value(one.get(name), other.get(name)) for name in one.keys() | other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    if one in _EMPTY and other in _EMPTY:
        return True
    if isinstance(one, str) and isinstance(other, str):
        return bool(_TIME.match(one) and _TIME.match(other)) and _same_time(one, other)
    for text, count in ((one, other), (other, one)):
        if isinstance(text, str) and type(count) is int and _TIME.match(text):
            return any(_same_time(text, count, unit) for unit in ("s", "ms", "us"))
    return (number := _number(one)) is not None and number == _number(other)


def _same_time(one: str, other: str | int, unit: str | None = None) -> bool:
    try:
        return parse_version(one) == parse_version(other, unit)
    except InvalidChange:
        return False


def _number(value: object) -> Decimal | None:
    if type(value) in (int, float, Decimal) or (type(value) is str and _NUMBER.fullmatch(value)):
        return Decimal(str(value))
    return None
