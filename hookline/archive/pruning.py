"""Deleting what is past `retention` or `max_size`, in short steps, so that copying goes on."""

import math
import time
from collections.abc import Iterator
from itertools import islice

from hookline import settings
from hookline.archive.archive import Archive
from hookline.archive.copying import BATCH, redis_memory
from hookline.archive.query import HOUR, MINUTE, MINUTES_KEPT, Query
from hookline.archive.tables import SERIAL_BITS
from hookline.ledger import current_ledger
from hookline.ledger.records import State

#: Rows that one step deletes: more than one step of copying adds, so that pruning keeps up.
STEP = 2 * BATCH
#: Trimming starts at this share of the limit, which leaves room for the batches under way.
FULL = 0.9
#: Seconds between two passes over the ended deliveries, and over those that have not ended.
_PASS_EVERY, _SLOW_PASS_EVERY = 2, 3600
#: Milliseconds. A restore repeats the erasures that have been made since its backup.
_ERASURES_KEPT = 400 * 24 * HOUR

_ENDED, _LIVE = (State.DELIVERED, State.DISCARDED), (State.PENDING, State.DEAD)


class Pruner:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._pass: Iterator[bool] = iter(())
        self._pass_at = self._slow_pass_at = -math.inf
        #: Rows may be large, so trimming starts with one and takes more while that is not enough.
        self._trim_count = 1

    def step(self) -> bool:
        """True if there may be more to do at once."""
        if self._trim():
            return True
        if next(self._pass, False):
            return True
        if time.monotonic() < self._pass_at + _PASS_EVERY:
            return False
        self._pass, self._pass_at = self._expire(), time.monotonic()
        return next(self._pass, False)

    def _trim(self) -> bool:
        space = self._archive.space
        limit = space.limit(settings.current().archive.max_size, redis_memory())
        if limit is None:
            return False
        trimmed = False
        while space.used() > limit * FULL and self._delete_oldest(self._trim_count):
            trimmed = True
            if self._trim_count == STEP:
                break
            self._trim_count = min(2 * self._trim_count, STEP)
        else:
            self._trim_count = 1
        return space.shrink_to(limit) or trimmed

    def _delete_oldest(self, count: int) -> bool:
        """Deletes the oldest ended deliveries and trail entries. False if there are none."""
        archive = self._archive
        ids = list(
            islice(archive.log.ids(Query(tenant=None, states=_ENDED), newest_first=False), count)
        )
        trails = {index: archive.trails.oldest(index, count) for index in archive.trails.indexes()}
        lasts = [id >> SERIAL_BITS for id in ids[-1:]] + [t[-1] for t in trails.values() if t]
        if not lasts:
            return False
        through = min(lasts)
        with archive.locked():
            archive.deliveries.delete([id for id in ids if id >> SERIAL_BITS <= through])
            if sum(archive.trails.forget(index, through + 1, count) for index in trails):
                archive.trails.note_gap(through)
            archive.space.note_trimmed(through)
        return True

    def _expire(self) -> Iterator[bool]:
        """One pass over everything that expires by age. It yields after each step."""
        archive, now, current = self._archive, current_ledger().now(), settings.current()
        cutoff = now - round(current.archive.retention * 1000)
        old = archive.log.ids(Query(tenant=None, states=_ENDED, until=cutoff), newest_first=False)
        while ids := list(islice(old, STEP)):
            archive.deliveries.delete(ids, ended_before=cutoff)
            yield True
        for name in archive.trails.indexes():
            index = current.indexes.get(name)
            before = now - round(index.trail_ttl * 1000) if index else cutoff
            while archive.trails.forget(name, before, STEP):
                yield True
        for step, before in (MINUTE, max(cutoff, now - MINUTES_KEPT)), (HOUR, cutoff):
            while archive.activity.forget(step, before):
                yield True
        if time.monotonic() >= self._slow_pass_at + _SLOW_PASS_EVERY:
            self._slow_pass_at = time.monotonic()
            archive.deliveries.forget_erasures(now - _ERASURES_KEPT)
            yield from self._expire_abandoned(cutoff)

    def _expire_abandoned(self, cutoff: int) -> Iterator[bool]:
        """Pending deliveries and dead letters stay for as long as Redis has them."""
        archive, after = self._archive, None
        query = Query(tenant=None, states=_LIVE, until=cutoff)
        while rows := archive.log.page(query, 500, after, newest_first=False):
            found = current_ledger().deliveries.get_many(row.record.ref for row in rows)
            live = {(record.ref, record.created_at) for record in found if not record.is_mark}
            archive.deliveries.delete([id for id, r in rows if (r.ref, r.created_at) not in live])
            after = rows[-1].id
            yield True
