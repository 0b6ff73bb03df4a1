"""Compares an index with its source by id, version and content. Neither side is sorted."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from hookline.drift.report import KINDS, Kind
from hookline.drift.spill import PARTS, Blobs, Partitioned
from hookline.search import content, fields
from hookline.search.change import Change, Document, InvalidChange, Version
from hookline.search.engines.base import Engine, Stored
from hookline.search.versions import Order, compare, covers, rank

_BY_ORDER: dict[Order, Kind | None] = {
    Order.EQUAL: None,
    Order.DOMINATES: "stale",
    Order.DOMINATED: "ahead",
    Order.CONCURRENT: "concurrent",
}

#: The offset and length of a document in a temporary file.
Place = tuple[int, int]


def drift_of(
    source: Version | None, stored: Stored | None, tombstone: Version | None
) -> Kind | None:
    """Classifies how versions differ from the source's. `source` is None if it has no row."""
    if stored and covers(tombstone, stored.version) and covers(tombstone, source):
        return "resurrected"
    if source is None:
        return "orphaned" if stored else None
    if stored and stored.version is not None and not covers(tombstone, stored.version):
        return _BY_ORDER[compare(source, stored.version)]
    if covers(tombstone, source):
        return "ahead"
    return "stale" if stored else "missing"


class Difference(NamedTuple):
    id: str
    source_version: Version | None
    #: Where the source's document is.
    place: Place | None
    row: int | None
    #: What the scan saw: the version, engine version, sequence number and term, and then the
    #: document's place and hash.
    scanned: tuple[Version | None, int, int, int, Place, int] | None
    tombstone: Version | None

    @property
    def stored(self) -> Stored | None:
        return _stored(self.id, self.scanned)

    @property
    def index_version(self) -> Version | None:
        return self.scanned[0] if self.scanned else self.tombstone


class Comparison:
    def __init__(self, stack: ExitStack, engine: Engine) -> None:
        self._engine = engine
        self._shape: dict[str, fields.Shape] = {}
        self.index, self.source = Partitioned(stack), Partitioned(stack)
        self.tombstones, self._documents = Partitioned(stack), Blobs(stack)
        self._found = {kind: Partitioned(stack, 1) for kind in KINDS}
        #: The number of ids on both sides, and the rank of the source's latest version.
        self.shared = self.newest = 0
        #: Two rows that give one id and version to different documents.
        self.clash: tuple[int, int] | None = None

    def add_stored(self, page: Sequence[Stored]) -> None:
        texts = [content.encode(stored.document) for stored in page]
        rows = zip(page, self._documents.extend(texts), map(hash, texts), strict=True)
        self.index.extend(
            [
                (s.id, (s.version, s.engine_version, s.seq_no, s.primary_term, place, digest))
                for s, place, digest in rows
            ]
        )

    def add_rows(
        self, rows: Iterable[tuple[int, Change | InvalidChange]]
    ) -> list[tuple[int, InvalidChange]]:
        """Adds the source's valid rows, and returns the invalid ones with their errors."""
        usable, unusable = [], []
        save, encode, known = self._documents.add, content.encode, self._shape.keys()
        for row, change in rows:
            try:
                if isinstance(change, InvalidChange):
                    raise change
                document = change.document or {}
                text = encode(document)
                # Most rows are flat, and have the fields of the rows before them.
                if text.rfind(b"{") or not known >= document.keys():
                    fields.widen(self._shape, document)
                usable.append((change.id, change.version, save(text), row, hash(text)))
            except InvalidChange as error:
                unusable.append((row, error))
        self.source.extend(usable)
        return unusable

    def join(self) -> Iterator[int]:
        """Finds the differences one partition at a time, yielding how many partitions are done."""
        for part in range(PARTS):
            index, tombstones = dict(self.index.part(part)), dict(self.tombstones.part(part))
            rows = self._latest_rows(part)
            self.newest = max([self.newest, *(rank(row[1]) for row in rows)])
            for id, version, place, row, digest in rows:
                scanned, tombstone = index.pop(id, None), tombstones.get(id)
                if scanned:
                    self.shared += 1
                    if scanned[5] == digest and scanned[0] == version and tombstone is None:
                        continue
                kind = drift_of(version, _stored(id, scanned), tombstone)
                if kind is None and scanned[5] != digest:
                    held = self.document(scanned[4])
                    kind = None if self.repaired(held, place) is held else "different"
                if kind:
                    self._found[kind].add((id, version, place, row, scanned, tombstone))
            for id, scanned in index.items():
                tombstone = tombstones.get(id)
                kind = drift_of(None, _stored(id, scanned), tombstone) or "orphaned"
                self._found[kind].add((id, None, None, None, scanned, tombstone))
            yield part + 1

    def count(self, kind: Kind) -> int:
        return self._found[kind].count

    def differences(self, kind: Kind) -> Iterator[Difference]:
        return map(Difference._make, self._found[kind])

    def repaired(self, held: Document, place: Place) -> Document:
        """Returns `held` with the values of the row at `place`, or itself if it has them."""
        if (row := self.document(place)) == held:
            return held
        row = self._engine.storable(content.unstamped(row))
        if fields.repaired(held, self._engine.vectors.aligned(row, held), self._shape) is held:
            return held
        return fields.repaired(held, row, self._shape)

    def wanted(self, difference: Difference) -> Document:
        """Returns the source's document, with the scanned fields that the source does not give."""
        assert difference.place
        row, stored = self.document(difference.place), difference.stored
        if not (difference.scanned and stored) or covers(difference.tombstone, stored.version):
            return row
        return fields.updated(self.document(difference.scanned[4]), row, self._shape)

    def document(self, place: Place) -> Document:
        document: Document = content.decode(self._documents.read(*place))
        return document

    def _latest_rows(self, part: int) -> list[Any]:
        latest: dict[str, Any] = {}
        for row in self.source.part(part):
            other = latest.setdefault(row[0], row)
            if other is row:
                continue
            order = compare(row[1], other[1])
            if order is Order.DOMINATES:
                latest[row[0]] = row
            elif order is not Order.DOMINATED and (
                order is Order.CONCURRENT or self.document(row[2]) != self.document(other[2])
            ):
                self.clash = self.clash or (other[3], row[3])
        return list(latest.values())


def _stored(id: str, scanned: Any) -> Stored | None:
    return Stored(id, {}, scanned[1], scanned[2], scanned[3], scanned[0]) if scanned else None
