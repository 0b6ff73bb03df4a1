"""Two documents, field by field."""

from collections.abc import Iterator

import msgspec

from hookline.search import content
from hookline.search.change import Document

_ABSENT = object()
#: Objects below this depth are compared and shown whole.
_DEEPEST = 20


class FieldDiff(msgspec.Struct, frozen=True):
    #: A dotted path. A list is one field.
    field: str
    #: Each side as JSON text, so that "7" is not 7. None if that side lacks the field.
    index: str | None
    incoming: str | None


def diff(index: Document | None, incoming: Document | None) -> list[FieldDiff]:
    """The fields that differ."""
    return list(_walk(index or {}, incoming or {}, ()))


def _walk(index: Document, incoming: Document, path: tuple[str, ...]) -> Iterator[FieldDiff]:
    for name in index | incoming:
        ours, theirs = index.get(name, _ABSENT), incoming.get(name, _ABSENT)
        here = (*path, str(name))
        if isinstance(ours, dict) and isinstance(theirs, dict) and len(here) < _DEEPEST:
            yield from _walk(ours, theirs, here)
        elif ours is _ABSENT or theirs is _ABSENT or _digest(ours) != _digest(theirs):
            yield FieldDiff(".".join(here), _text(ours), _text(theirs))


def _digest(value: object) -> str:
    return content.digest({"": value})


def _text(value: object) -> str | None:
    return None if value is _ABSENT else content.encode(value).decode()
