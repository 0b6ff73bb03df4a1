"""Payloads, compressed. The deliveries of one event share one copy."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa
import zstandard

from hookline.archive.database import Database
from hookline.archive.tables import deliveries, payloads

_PLAIN, _ZSTD = 0, 1
#: Compressing fewer bytes saves too little to be worth its time.
_SMALL = 200
#: What a row takes besides its body, roughly.
_OVERHEAD = 50


class Payloads:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, bodies: Mapping[int, bytes]) -> None:
        """Stores each under its id."""
        compress = zstandard.ZstdCompressor(level=1).compress
        rows = [
            (id, _ZSTD, smaller)
            if (size := len(body)) > _SMALL and len(smaller := compress(body)) < size
            else (id, _PLAIN, body)
            for id, body in bodies.items()
        ]
        if rows:
            self._db.insert_many(payloads, rows)
            self._db.add_to_size(sum([len(row[2]) for row in rows]) + _OVERHEAD * len(rows))

    def of_delivery(self, id: int) -> bytes | None:
        query = sa.select(payloads.c.encoding, payloads.c.body).where(
            deliveries.c.id == id, payloads.c.id == deliveries.c.payload
        )
        with self._db.reading() as connection:
            if (row := connection.execute(query).first()) is None:
                return None
        return zstandard.decompress(row.body) if row.encoding == _ZSTD else bytes(row.body)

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
