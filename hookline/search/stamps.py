"""Stamps that are stored in Redis, for indexes whose mapping does not allow the stamp field.

A stamp is stored before its write, and identifies the content by digest. A reader therefore finds a
document's version even if the writer died, and the stamp of a failed write matches no other
content.
"""

from collections.abc import Sequence

import msgspec

from hookline.ledger import current_ledger
from hookline.search.change import Document, Version
from hookline.search.engines.base import Engine, Stored, Write
from hookline.search.versions import covers, rank


class _Stamp(msgspec.Struct, array_like=True):
    digest: str
    version: Version
    sender: str
    delivery_id: str
    received_at: int = 0


_decode = msgspec.json.Decoder(_Stamp).decode


class Stamps:
    def __init__(self, index: str, engine: Engine) -> None:
        self._index, self._engine = index, engine

    def digest(self, document: Document) -> str:
        """Leaves out vectors, which may not be read back as they were written."""
        return self._engine.digest(self._engine.vectors.removed(document))

    def in_use(self) -> bool:
        return current_ledger().indexes.has_stamps(self._index)

    def record(self, writes: Sequence[tuple[Write, str]]) -> None:
        """Stores a stamp for each pair of a write and its document's digest."""
        items = []
        for write, digest in writes:
            change, seen = write.change, write.seen
            lines = seen.redis_stamps if seen else ()
            if write.forced and not seen:  # a deleted document's stamps could outrank this one
                [lines] = current_ledger().indexes.stamps(self._index, [change.id])
            obsolete = [
                line.decode() for line in lines if _is_obsolete(_decode(line), write, digest)
            ]
            stamp = _Stamp(
                digest, change.version, change.sender, change.delivery_id, change.received_at
            )
            items.append((change.id, msgspec.json.encode(stamp).decode(), obsolete))
        if items:
            current_ledger().indexes.add_stamps(self._index, items)

    def fill_in(self, documents: Sequence[Stored]) -> None:
        """Give each whole document the version, sender and delivery id recorded for it."""
        found = current_ledger().indexes.stamps(self._index, [d.id for d in documents])
        for stored, lines in zip(documents, found, strict=True):
            if lines:
                stored.redis_stamps = lines
                # A writer that could not see the mapping has kept the vectors in its digest.
                digests = self.digest(stored.document), self._engine.digest(stored.document)
                stamps = [r for r in map(_decode, stored.redis_stamps) if r.digest in digests]
                if stamps:
                    latest = max(stamps, key=lambda r: (rank(r.version), r.received_at))
                    stored.version, stored.received_at = latest.version, latest.received_at
                    stored.sender, stored.delivery_id = latest.sender, latest.delivery_id


def _is_obsolete(stamp: _Stamp, write: Write, digest: str) -> bool:
    if write.forced and stamp.digest == digest:
        return True
    if stamp.digest == digest and stamp.version == write.change.version:
        return stamp.received_at < write.change.received_at
    version = write.seen.version if write.seen else None
    return version is not None and not covers(stamp.version, version)
