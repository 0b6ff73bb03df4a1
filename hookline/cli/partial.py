"""Commands that only show things go on while some of a cluster's shards are down."""

from collections.abc import Iterator
from contextlib import contextmanager

from hookline.errors import StoreUnavailable
from hookline.operations import partial_view, whats_missing


@contextmanager
def showing_what_answers() -> Iterator[None]:
    """After partial output the command fails, so that no script takes it for the whole."""
    with partial_view():
        yield
        if missing := whats_missing():
            raise StoreUnavailable(missing)
