"""Payloads, compressed. The deliveries of one event share one copy."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import sqlalchemy as sa
import zstandard

from hookline.archive.database import Database
from hookline.archive.log import decode_envelope
from hookline.archive.query import Row
from hookline.archive.tables import deliveries, payloads
from hookline.ledger.records import Envelope

_PLAIN, _ZSTD = 0, 1
#: Compressing fewer bytes saves too little to be worth its time.
_SMALL = 200
#: What a row takes besides its body, roughly.
_OVERHEAD = 50
#: One query reads payloads until it has so many bytes of them.
_BYTES_PER_QUERY = 1 << 20
_CONTENTS = sa.select(
    deliveries.c.id, payloads.c.encoding, payloads.c.body, deliveries.c.envelope
).where(payloads.c.id == deliveries.c.payload)


class Payloads:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, bodies: Mapping[int, bytes]) -> None:
        """Stores each under its id."""
        compress = zstandard.ZstdCompressor(level=1).compress
        rows = [
            (id, _ZSTD, bytearray(smaller))  # which sqlite3 binds more quickly than bytes
            if (size := len(body)) > _SMALL and len(smaller := compress(body)) < size
            else (id, _PLAIN, body)
            for id, body in bodies.items()
        ]
        if rows:
            self._db.insert_many(payloads, rows)
            self._db.add_to_size(sum([len(row[2]) for row in rows]) + _OVERHEAD * len(rows))

    def of_delivery(self, id: int) -> bytes | None:
        return self._contents([id]).get(id, (None,))[0]

    def of_rows(self, rows: Iterable[Row]) -> Iterator[tuple[Row, bytes | None, Envelope | None]]:
        """Each row in order, with its payload and envelope, or None for both if that is gone."""
        for some in _by_size(rows):
            found = self._contents([row.id for row in some])
            for row in some:
                body, envelope = found.get(row.id, (None, None))
                yield row, body, envelope

    def _contents(self, ids: list[int]) -> dict[int, tuple[bytes, Envelope | None]]:
        with self._db.reading() as connection:
            found = connection.execute(_CONTENTS.where(deliveries.c.id.in_(ids))).all()
        decompress = zstandard.ZstdDecompressor().decompress
        return {
            id: (decompress(body) if encoding == _ZSTD else bytes(body), decode_envelope(envelope))
            for id, encoding, body, envelope in found
        }

    def release(self, ids: Collection[int], event_ids: Collection[str]) -> None:
        """Deletes those of the payloads that no delivery of their events uses any more."""
        if not ids:
            return
        of_events = self._db.is_among(deliveries.c.event_id, event_ids)
        users = sa.select(deliveries.c.payload).where(of_events)
        with self._db.writing() as connection:
            unused = set(ids).difference(connection.scalars(users.distinct()))
            delete = payloads.delete().where(self._db.is_among(payloads.c.id, unused))
            sizes = connection.scalars(delete.returning(sa.func.length(payloads.c.body))).all()
            self._db.add_to_size(-sum(sizes) - _OVERHEAD * len(sizes))


def _by_size(rows: Iterable[Row]) -> Iterator[list[Row]]:
    some: list[Row] = []
    size = 0
    for row in rows:
        some.append(row)
        size += row.record.size + _OVERHEAD
        if size >= _BYTES_PER_QUERY:
            yield some
            some, size = [], 0
    if some:
        yield some
