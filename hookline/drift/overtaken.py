"""Closes the review items that later changes have made obsolete."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from hookline.drift.items import LoadedItem, load_items
from hookline.drift.selection import Selection, walk
from hookline.errors import SettingsError
from hookline.ledger import current_ledger
from hookline.ledger.records import Record, as_time
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.engines.base import EngineFailure

#: One sweep examines this many of the newest items, and as many older ones.
PER_SWEEP = 100

_OVERTAKEN = Outcome(
    StatusClass.SUCCESS, reason="overtaken", note="it closed by itself, as the document has changed"
)
_SETTLED = Outcome(
    StatusClass.SUCCESS, reason="overtaken", note="a reconciliation settled it from the source"
)


class Sweep:
    """A maintenance job. It looks at the newest items each time, and at the others in turn."""

    def __init__(self) -> None:
        self._cursor: int | None = None

    def close_overtaken_items(self) -> bool:
        """Returns True if it closed most of what it examined, so that there may be many more."""
        found = list(islice(walk(Selection()), PER_SWEEP))
        if len(found) == PER_SWEEP:
            older = list(islice(walk(Selection(), self._cursor or found[-1][1]), PER_SWEEP))
            self._cursor = older[-1][1] if len(older) == PER_SWEEP else None
            found += older
        return _close_overtaken([record for record, _ in found]) > PER_SWEEP // 2


def close(items: Iterable[LoadedItem]) -> int:
    return len(current_ledger().deliveries.settle([item.record.ref for item in items], _OVERTAKEN))


def close_after_reconciling(index: str, in_sync_at: datetime | None) -> None:
    """Closes the index's obsolete items.

    If the index now matches its source, `in_sync_at` is when the source was read. Ties from before
    that time are closed too.
    """
    records = (record for record, _ in walk(Selection(index=index)))
    while some := list(islice(records, PER_SWEEP)):
        _close_overtaken(some)
    if in_sync_at:
        ties = walk(Selection(index=index, kind="tie"))
        older = [record.ref for record, _ in ties if as_time(record.created_at) < in_sync_at]
        current_ledger().deliveries.settle(older, _SETTLED)


def _close_overtaken(records: Sequence[Record]) -> int:
    closed = 0
    for lane in {record.lane for record in records}:
        with suppress(EngineFailure, SettingsError):
            items = load_items([record for record in records if record.lane == lane])
            closed += close(item for item in items if item.is_overtaken or item.is_fulfilled)
    return closed
