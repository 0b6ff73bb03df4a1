"""Partial views: showing the shards that are up, and saying what is missing from the rest."""

from collections.abc import Iterator
from contextlib import contextmanager

from hookline.errors import NotFound, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.gaps import allowing, current_gaps
from hookline.operations.names import configured_lanes
from hookline.paging.wording import abbreviated


@contextmanager
def partial_view() -> Iterator[None]:
    """Reads in this block leave out the shards that are down. Call `whats_missing` at its end."""
    gaps = current_gaps()
    with allowing({} if gaps is None else gaps):
        try:
            yield
        except NotFound:
            if missing := whats_missing():
                raise StoreUnavailable(
                    f"that is not in the shards that answer. {missing}"
                ) from None
            raise


def whats_missing() -> str | None:
    """What the present partial view has left out so far, in sentences. None if it is complete."""
    if not (gaps := current_gaps()):
        return None
    shards = current_ledger().shards
    names = sorted({lane.name for lane in configured_lanes() if shards.is_left_out(lane)})
    text = f"This leaves out {len(gaps)} of {shards.count} shards, so totals may be too low."
    if names:
        text += f" They hold {abbreviated(names)}."
    if 0 in gaps:
        text += " The settings of run-time destinations and of tenants are missing too."
    return f"{text} {gaps[min(gaps)].rstrip('.')}. `hookline doctor` checks each node."
