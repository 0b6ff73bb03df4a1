"""The latest changes that touched each document, and what became of them.

Writers add them to Redis, from where they move to the archive. A read looks in both.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.trail_batches import TrailBatch, TrailItem, stream_order
from hookline.pipeline.outcome import Outcome
from hookline.search.change import Change, Version

#: Seconds for which a batch that Redis did not take is offered again, in the background.
_RETRY_FOR = 86400

_BatchesAfter = Callable[[str | None], Iterator[tuple[str, TrailBatch]]]


class TrailEntry(msgspec.Struct, frozen=True):
    sender: str
    delivery_id: str
    version: Version
    deleted: bool
    #: The outcome's reason, such as "applied", "stale" or "tie", else its class.
    outcome: str
    #: Seconds since 1970, to the millisecond, by Redis's clock.
    time: float


class Trail:
    def __init__(self, index: str, length: int, ttl: float) -> None:
        self._index, self._length, self._ttl = index, length, ttl

    def add(self, changes: Sequence[Change], outcomes: Sequence[Outcome]) -> None:
        if not self._length:
            return
        items = []
        for change, outcome in zip(changes, outcomes, strict=True):
            # An outage says nothing about the document, and would push out useful entries.
            if outcome.outage:
                continue
            word = outcome.reason or outcome.status_class
            entry = (change.sender, change.delivery_id, change.version, change.deleted, word)
            items.append(TrailItem(change.id, msgspec.json.encode(entry)))
        if not items:
            return
        add, batch = current_ledger().trails.add, TrailBatch(self._index, items)
        try:
            add(batch, retry_for=0)
        except StoreUnavailable:
            # Without the entry, a reconciliation would assume that nothing wrote the document.
            threading.Thread(target=add, args=(batch, _RETRY_FOR), daemon=True).start()

    def read(self, id: str) -> list[TrailEntry]:
        """Returns the document's trail, oldest entry first."""
        return TrailReader(self._index, self._length, self._ttl, only=id).read(id)

    def reader(self) -> "TrailReader":
        """For reading the trails of many documents."""
        return TrailReader(self._index, self._length, self._ttl)


class TrailReader:
    """It reads each batch in Redis once, and keeps its entries. It raises ArchiveUnavailable."""

    def __init__(self, index: str, length: int, ttl: float, only: str | None = None) -> None:
        # Imported late, so that a process that only enqueues or receives does not load it.
        from hookline.archive import find_archive

        self._find_archive = find_archive
        self._index, self._length, trails = index, length, current_ledger().trails
        self._since = current_ledger().now() - ttl * 1000
        self._on_the_way = _Stream(partial(trails.on_the_way, index), index, only)
        self._recent = _Stream(trails.read, index, only)

    def read(self, id: str) -> list[TrailEntry]:
        """Returns the document's trail, oldest entry first."""
        if not self._length:
            return []
        # In the order in which entries travel, so that one that moves on meanwhile is still found.
        recent = self._on_the_way.read(id) | self._recent.read(id)
        archive = self._find_archive()
        archived = archive.trails.read(self._index, id, self._length) if archive else []
        both = Counter(archived) | recent
        entries = []
        for at, entry in sorted(both.elements(), key=lambda each: each[0])[-self._length :]:
            sender, delivery_id, version, deleted, outcome = msgspec.json.decode(entry)
            entries.append(TrailEntry(sender, delivery_id, version, deleted, outcome, at / 1000))
        return entries if entries and entries[-1].time * 1000 >= self._since else []

    def gap_since(self, time: float) -> str | None:
        """Why entries from that time on, in seconds, may be missing. None if none are."""
        dropped, copied = current_ledger().trails.losses(self._index)
        archive = self._find_archive()
        if stream_order(dropped)[0] >= time * 1000:
            if archive:
                return "the archive fell behind, and missed a part of the trail"
            return "Redis holds only the latest part of the trail; an [archive] would hold it all"
        if (archive.trails.gap_at(copied) if archive else stream_order(copied)[0]) >= time * 1000:
            return "a part of the trail has gone for `max_size`, or is in another archive"
        return None


class _Stream:
    """An index's entries in one of Redis's streams of batches, as far as that has been read."""

    def __init__(self, batches_after: _BatchesAfter, index: str, only: str | None) -> None:
        self._batches_after, self._index, self._only = batches_after, index, only
        self._entries: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
        self._cursor: str | None = None

    def read(self, document: str) -> Counter[tuple[int, bytes]]:
        for id, batch in self._batches_after(self._cursor):
            self._cursor = id
            for item in batch.items if batch.index == self._index else ():
                if self._only in (None, item.document):
                    at = item.at or stream_order(id)[0]
                    self._entries[item.document].append((at, item.entry))
        return Counter(self._entries.get(document, ()))
