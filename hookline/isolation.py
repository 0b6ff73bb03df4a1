"""The switch with which the test outbox cuts this process off from Redis, the archive and pagers.

It is checked where a connection is used, and not by each operation, so new code obeys it too.
"""

from collections.abc import Iterator
from contextlib import contextmanager

_depth = 0


class NotInOutbox(NotImplementedError):
    """A call needs a service that the test outbox does not replace.

    This is not a HooklineError, so neither Hookline nor the code under test mistakes it for an
    outage.
    """

    def __init__(self, needed: str) -> None:
        super().__init__(
            f"this call needs {needed}, which Hookline's test outbox does not stand in for. "
            "Mock the call, or test it without the outbox, on a Redis that is only for tests."
        )


def is_isolated() -> bool:
    return _depth > 0


def refuse_if_isolated(needed: str) -> None:
    if _depth:
        raise NotInOutbox(needed)


@contextmanager
def isolated() -> Iterator[None]:
    """Isolates the whole process, and not only the calling thread."""
    global _depth
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
