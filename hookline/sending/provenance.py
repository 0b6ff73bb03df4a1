"""Marks the events that an outcome handler sends, so that they raise no further outcome events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_handling = ContextVar("is_handling_outcome", default=False)
is_from_outcome: Callable[[], bool] = _is_handling.get


@contextmanager
def handling_outcome() -> Iterator[None]:
    token = _is_handling.set(True)
    try:
        yield
    finally:
        _is_handling.reset(token)
