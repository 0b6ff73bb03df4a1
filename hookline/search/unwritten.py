"""Notices the changes that a handler's own writes leave out of an index.

`Writer.write` returns its failures, and a handler that drops them would pass as delivered.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change
from hookline.search.versions import covers

#: By index and document id: a change that is not in the index, and why.
Unwritten = dict[tuple[str, str], tuple[Change, Outcome]]

_watched: ContextVar[Unwritten | None] = ContextVar("unwritten", default=None)


@contextmanager
def watch() -> Iterator[Unwritten]:
    """Collects the writes that fail within it, unless a later write replaces them."""
    token = _watched.set(unwritten := Unwritten())
    try:
        yield unwritten
    finally:
        _watched.reset(token)


def note(index: str, changes: Sequence[Change], outcomes: Sequence[Outcome]) -> None:
    if (unwritten := _watched.get()) is None:
        return
    results = list(zip(changes, outcomes, strict=True))
    for change, outcome in results:
        failed = unwritten.get((index, change.id))
        is_written = outcome.status_class is StatusClass.SUCCESS
        if failed and is_written and covers(change.version, failed[0].version):
            del unwritten[index, change.id]
    for change, outcome in results:
        if outcome.status_class is not StatusClass.SUCCESS:
            unwritten[index, change.id] = change, outcome
