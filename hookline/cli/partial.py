"""Lets read-only commands run while some of a cluster's shards are down."""

from collections.abc import Iterator
from contextlib import contextmanager

from hookline.errors import StoreUnavailable
from hookline.operations import partial_view, whats_missing


@contextmanager
def allowing_partial_output() -> Iterator[None]:
    """If the output is partial the command then fails, so that no script takes it as complete."""
    with partial_view():
        yield
        if missing := whats_missing():
            raise StoreUnavailable(missing)
