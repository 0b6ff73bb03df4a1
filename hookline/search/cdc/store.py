"""Stores captured changes in the ledger. Storing the same batch twice is harmless."""

from collections.abc import Sequence

from hookline import settings
from hookline.ledger import LaneId
from hookline.ledger.records import Entry, InitialFailure, Queue
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content
from hookline.search.cdc.captured import Captured, Unusable
from hookline.search.change import InvalidChange
from hookline.search.internal_changes import enqueue_changes
from hookline.sending.enqueue import store


def store_batch(index: str, batch: Sequence[Captured | Unusable]) -> None:
    """Stores a batch. If it raises BacklogFull or StoreUnavailable, part may have been stored."""
    changes, letters = [], []
    for item in batch:
        if isinstance(item, Captured):
            item = _checked(item)
        if isinstance(item, Captured):
            changes.append((item.change, item.id))
        else:
            letters.append(_dead_letter(index, item))
    if letters:
        store(letters)
    enqueue_changes("cdc", index, changes)


def _checked(item: Captured) -> Captured | Unusable:
    change, limit = item.change, settings.current().max_payload
    try:
        if len(content.encode(change)) > limit:
            raise InvalidChange(f"the row is past max_payload ({limit:,} bytes); set `columns`")
    except InvalidChange as error:
        return Unusable(item.id, "mapping", str(error), {"row": {"id": change.id}})
    return item


def _dead_letter(index: str, item: Unusable) -> tuple[Entry, bytes]:
    lane = LaneId.sender(f"cdc:{index}")
    outcome = Outcome(StatusClass.REVIEW, None, item.reason, item.error, no_effect=True)
    # An entry with an initial failure is exempt from the backlog limit.
    initial_failure = InitialFailure("review", outcome)
    entry = Entry(
        lane.text, item.id, lane, Queue.INDEXES, 0, once=True, initial_failure=initial_failure
    )
    return entry, content.encode(item.payload)
