"""Decides whether a document is newer than the export or replica that it is compared with."""

import time

from hookline.drift.comparison import Difference
from hookline.drift.events import own_sender
from hookline.drift.sightings import Sightings
from hookline.errors import ArchiveUnavailable
from hookline.ledger import current_ledger
from hookline.search.engines.base import Stored
from hookline.search.trail import TrailEntry
from hookline.search.versions import covers
from hookline.search.writer import Writer
from hookline.settings import Index

#: A date in 1973, in microseconds since 1970. Larger versions are treated as timestamps.
_TIMELIKE = 10**14


class SnapshotAge:
    """Detects documents that were written after the source's snapshot was taken.

    `as_of` is the time of the snapshot, in seconds since 1970 by this machine's clock. If it is
    `guessed` from a file's modification time, the real time may be much earlier: copying a file
    updates that time, and a slow export has the time of its last row. `newest` is the rank of the
    source's latest version.
    """

    def __init__(
        self,
        writer: Writer,
        index: Index,
        as_of: float,
        guessed: bool,
        newest: int,
        sightings: Sightings,
    ) -> None:
        self._mapping, self.sightings = writer.mapping, sightings
        self._trail, self._guessed = writer.trail.reader(), guessed
        self._own_sender = own_sender(writer.name)
        self._latest_version = max(newest, _TIMELIKE if guessed else round(as_of * 10**6))
        age = time.time() - as_of
        self._since = current_ledger().now() / 1000 - age  # on Redis's clock, as trails are
        untraced = current_ledger().indexes.last_untraced_write(writer.name)
        self._is_readable = True
        self._gap: str | None = None
        if not index.trail_length:
            self._gap = "`trail_length` is 0"
        elif age > index.trail_ttl:
            self._gap = "it is older than `trail_ttl`"
        elif untraced and untraced / 1000 > self._since:
            self._gap = "it is older than the index's last rebuild"

    @property
    def trail_gap(self) -> str | None:
        """Why trails may lack some writes since the snapshot, or None if they have all so far."""
        try:
            self._gap = self._gap or self._trail.gap_since(self._since)
        except ArchiveUnavailable as error:
            self._gap, self._is_readable = str(error), False
        return self._gap

    def _entries(self, id: str) -> list[TrailEntry] | None:
        """None if they cannot be read."""
        try:
            return self._trail.read(id) if self._is_readable else None
        except ArchiveUnavailable as error:
            self._gap, self._is_readable = str(error), False
            return None

    def may_be_newer(self, difference: Difference, stored: Stored | None) -> bool:
        if stored and difference.source_version is None:
            is_proven_older = not self.is_foreign(stored) or self._was_seen_before(stored)
            # A delete is permanent, so a guessed snapshot time is not enough to justify one.
            if self._guessed or not is_proven_older:
                return True
        version = difference.index_version
        if isinstance(version, int) and version > self._latest_version:
            return True
        if (entries := self._entries(difference.id)) is None:
            return True
        return any(t.time >= self._since and t.outcome != "stale" for t in entries)

    def is_foreign(self, stored: Stored) -> bool:
        """True if another indexer wrote it last, so that no trail tells when."""
        own = self._mapping.version_in(stored.document)
        # A partial update leaves our stamp in place.
        return stored.sender is None or (own is not None and not covers(stored.version, own))

    def _was_seen_before(self, stored: Stored) -> bool:
        return self.sightings.first_seen(stored) < self._since

    def content_may_be_newer(self, id: str) -> bool:
        """True if an event may have changed the document since, without raising its version."""
        entries = self._entries(id)
        return entries is None or any(
            entry.time >= self._since
            and entry.outcome == "applied"
            and entry.sender != self._own_sender
            for entry in entries
        )


def note_untraced_writes(index: str) -> None:
    ledger = current_ledger()
    ledger.indexes.set_last_untraced_write(index, ledger.now())
