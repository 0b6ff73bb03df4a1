"""The trail of each search index: the changes that touched each document."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from hookline.archive.database import Database
from hookline.archive.tables import summary, trail
from hookline.ledger.trail_batches import TrailBatch, stream_order

#: What a row and its entries in the indexes take besides its entry, roughly.
_OVERHEAD = 200

c = trail.c
_INSERT = trail.insert()


class Trails:
    def __init__(self, db: Database) -> None:
        self._db = db

    def copy(self, batches: Iterable[tuple[str, TrailBatch]], removed: str | None) -> None:
        """Skips the batches that have been copied before. `removed` is as for `gap_at`."""
        with self._db.writing() as connection:
            self.note_gap(self.gap_at(removed))
            cursor, first = self._db.summary().trail_cursor, self._db.next_id(trail)
            rows: list[tuple[Any, ...]] = []
            for id, batch in batches:
                if (order := stream_order(id)) > stream_order(cursor):
                    cursor = id
                    rows += _rows(batch, order[0], first + len(rows))
            self._db.run_many(_INSERT, rows)
            self._db.add_to_size(sum(len(row[-1]) + _OVERHEAD for row in rows))
            connection.execute(summary.update().values(trail_cursor=cursor))

    def read(self, index: str, document: str, limit: int) -> list[tuple[int, bytes]]:
        """The latest entries as (time, entry), oldest first."""
        query = (
            sa.select(c.at, c.entry)
            .where(c.index_name == index, c.document == document.encode())
            .order_by(c.id.desc())
        )
        with self._db.reading() as connection:
            rows = connection.execute(query.limit(limit)).all()
        return [(at, bytes(entry)) for at, entry in reversed(rows)]

    def gap_at(self, removed: str | None) -> int:
        """The time up to which entries may be missing for a reason other than their age.

        `removed` is the id of the latest batch that Redis has handed to any archive. This archive
        lacks that batch if it is new, or was restored from a backup.
        """
        found, order = self._db.summary(), stream_order(removed)
        return int(max(found.trail_gap_at, order[0] * (order > stream_order(found.trail_cursor))))

    def note_gap(self, at: int) -> None:
        with self._db.writing() as connection:
            later = summary.update().where(summary.c.trail_gap_at < at)
            connection.execute(later.values(trail_gap_at=at))

    def indexes(self) -> list[str]:
        """The names of those that have entries."""
        names: list[str] = []
        with self._db.reading() as connection:
            following = sa.select(sa.func.min(c.index_name))
            while name := connection.scalar(following.where(c.index_name > max(names, default=""))):
                names.append(name)
        return names

    def oldest(self, index: str, count: int) -> list[int]:
        """The times of its oldest entries."""
        query = sa.select(c.at).where(c.index_name == index).order_by(c.at).limit(count)
        with self._db.reading() as connection:
            return list(connection.scalars(query))

    def forget(self, index: str, before: int, limit: int) -> int:
        """Deletes up to `limit` entries from before that time, and returns how many."""
        old = sa.select(c.id).where(c.index_name == index, c.at < before).order_by(c.at)
        delete = trail.delete().where(c.id.in_(old.limit(limit)))
        with self._db.writing() as connection:
            sizes = connection.scalars(delete.returning(sa.func.length(c.entry))).all()
            if sizes:
                self._db.add_to_size(-sum(sizes) - _OVERHEAD * len(sizes))
            return len(sizes)


def _rows(batch: TrailBatch, at: int, first_id: int) -> list[tuple[Any, ...]]:
    return [
        (id, batch.index, item.document.encode(), item.at or at, item.entry)
        for id, item in enumerate(batch.items, first_id)
    ]
