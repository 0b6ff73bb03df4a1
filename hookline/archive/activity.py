"""Attempts counted by lane and period, so that a chart never reads the deliveries."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

import sqlalchemy as sa

from hookline.archive.database import Database
from hookline.archive.query import HOUR, MINUTE, Bucket
from hookline.archive.tables import activity
from hookline.ledger import LaneId
from hookline.ledger.records import Attempt
from hookline.pipeline.outcome import StatusClass

#: Each range of duration is this much wider than the one before it.
_GROWTH = 1.4
_SUMS = ("attempts", "succeeded", "duration_ms")


class Activity:
    def __init__(self, db: Database) -> None:
        self._db = db
        insert = db.insert(activity)
        self._add = insert.on_conflict_do_update(
            index_elements=activity.primary_key.columns,
            set_={name: activity.c[name] + insert.excluded[name] for name in _SUMS},
        )

    def add(self, attempts: Iterable[tuple[str, Attempt]]) -> None:
        """Each item is a lane's text and one attempt in that lane."""
        alike = Counter(
            [(lane, it.at // MINUTE, it.duration_ms, it.status_class) for lane, it in attempts]
        )
        scope_of = cache(lambda lane: LaneId.parse(lane).scope)
        sums: dict[tuple[int, int, str, str, int], list[int]] = {}
        for (lane, minute, duration, status_class), count in alike.items():
            bucket = int(math.log(max(duration, 0) + 1, _GROWTH))
            scope = scope_of(lane)
            for step in (MINUTE, HOUR):
                start = minute * MINUTE // step * step
                row = sums.setdefault((step, start, scope, lane, bucket), [0, 0, 0])
                row[0] += count
                row[1] += count * (status_class is StatusClass.SUCCESS)
                row[2] += count * duration
        self._db.run_many(self._add, [(*key, *row) for key, row in sums.items()])

    def buckets(self, lanes: Collection[LaneId], step: int, starts: range) -> list[Bucket]:
        """`step` is MINUTE or HOUR, and `starts` are multiples of it."""
        c = activity.c
        query = sa.select(c.start, c.attempts, c.succeeded, c.duration_ms).where(
            c.step == step,
            c.start.in_(starts),
            c.tenant.in_({lane.scope for lane in lanes}),
            c.lane.in_([lane.text for lane in lanes]),
        )
        with self._db.reading() as connection:
            return list(map(Bucket._make, connection.execute(query)))

    def forget(self, step: int, before: int) -> bool:
        """Deletes the oldest period, if it ended before that time. True if it did."""
        c = activity.c
        with self._db.writing() as connection:
            start = connection.scalar(sa.select(sa.func.min(c.start)).where(c.step == step))
            if start is None or start + step > before:
                return False
            connection.execute(activity.delete().where(c.step == step, c.start == start))
            return True
