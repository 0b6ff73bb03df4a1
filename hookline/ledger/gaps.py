"""Whether the reads of the present task may leave out shards that are down, and which they have."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: By the number of each shard that has been left out, why it did not answer.
Gaps = dict[int, str]

_gaps: ContextVar[Gaps | None] = ContextVar("hookline_gaps", default=None)


def current_gaps() -> Gaps | None:
    """None if every read must be complete, which is the default."""
    return _gaps.get()


@contextmanager
def allowing(gaps: Gaps | None) -> Iterator[None]:
    """Merged reads in this block note in `gaps` the shards that are down, and do not raise.

    It is for showing things. Nothing may be changed on the strength of such a read.
    """
    token = _gaps.set(gaps)
    try:
        yield
    finally:
        _gaps.reset(token)
