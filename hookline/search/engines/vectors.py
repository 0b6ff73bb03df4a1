"""Vector fields, which an engine may return a little changed, or not at all.

An engine that keeps vectors out of `_source` rebuilds them from its index, rounded and perhaps
normalized. One whose mapping lists them in `_source.excludes` cannot return them.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from hookline.search.change import Document

_TYPES = ("dense_vector", "knn_vector", "rank_vectors", "sparse_vector")
#: The tolerance for 32-bit and for 16-bit floats, as a fraction of the vector's largest number.
_SINGLE, _HALF = 1e-5, 1e-2
_ABSENT: Any = object()


class _Field(NamedTuple):
    path: tuple[str, ...]
    tolerance: float
    may_be_normalized: bool
    is_excluded: bool

    def aligned(self, ours: Any, held: Any) -> Any:
        if held is _ABSENT:
            return _ABSENT if self.is_excluded else ours
        try:
            return held if self._is_near(ours, held) else ours
        except (TypeError, ValueError, ArithmeticError):
            return ours  # it is not a vector after all

    def _is_near(self, ours: Any, held: Any) -> bool:
        if isinstance(ours, dict) and isinstance(held, dict) and ours.keys() == held.keys():
            ours, held = list(ours.values()), [held[key] for key in ours]
        if not (isinstance(ours, list) and isinstance(held, list)):
            return False
        if ours and isinstance(ours[0], list):
            return all(self._is_near(*pair) for pair in zip(ours, held, strict=True))
        pairs = list(zip(map(float, ours), map(float, held), strict=True))
        limit = self.tolerance * max(abs(theirs) for _, theirs in pairs)
        lengths = [1.0, math.hypot(*(one for one, _ in pairs))] if self.may_be_normalized else [1.0]
        return any(all(abs(a / length - b) <= limit for a, b in pairs) for length in lengths)


class Vectors:
    """The vector fields of some mappings. Its methods leave their arguments unchanged."""

    def __init__(self, mappings: Iterable[dict[str, Any]] = ()) -> None:
        self._fields = [
            field
            for mapping in mappings
            for field in _fields_in(mapping, (), mapping.get("_source", {}).get("excludes", ()))
        ]

    def aligned(self, document: Document, held: Document) -> Document:
        """Returns `document` with its vectors as `held` has them, where they are the same ones."""
        for field in self._fields:
            document = _replaced(document, held, field.path, field.aligned)
        return document

    def removed(self, document: Document) -> Document:
        for field in self._fields:
            document = _replaced(document, {}, field.path, lambda ours, held: _ABSENT)
        return document

    def lost_in(self, document: Document) -> list[str]:
        """Names the fields that cannot be read from the engine, and that `document` lacks."""
        return [
            ".".join(field.path)
            for field in self._fields
            if field.is_excluded and _replaced(document, {}, field.path, field.aligned) == document
        ]


def _fields_in(
    mapping: dict[str, Any], above: tuple[str, ...], excludes: Sequence[str]
) -> Iterator[_Field]:
    for name, field in mapping.get("properties", {}).items():
        path = (*above, name)
        if field.get("type") not in _TYPES:
            yield from _fields_in(field, path, excludes)
            continue
        options = str(field)
        is_half = any(word in options for word in ("float16", "fp16", "sparse_vector"))
        is_excluded = any(fnmatchcase(".".join(path), pattern) for pattern in excludes)
        yield _Field(path, _HALF if is_half else _SINGLE, "cosinesimil" in options, is_excluded)


def _replaced(ours: Any, held: Any, path: Sequence[str], choose: Callable[[Any, Any], Any]) -> Any:
    """Returns `ours` with each value at `path` replaced by a choice between it and `held`'s."""
    if not path:
        return choose(ours, held)
    if isinstance(ours, list):
        others = held if isinstance(held, list) and len(held) == len(ours) else [{}] * len(ours)
        return [_replaced(a, b, path, choose) for a, b in zip(ours, others, strict=True)]
    if not isinstance(ours, dict) or path[0] not in ours:
        return ours
    inner = held.get(path[0], _ABSENT) if isinstance(held, dict) else _ABSENT
    result = ours | {path[0]: _replaced(ours[path[0]], inner, path[1:], choose)}
    if result[path[0]] is _ABSENT:
        del result[path[0]]
    return result
