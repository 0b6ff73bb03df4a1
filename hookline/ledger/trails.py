"""The recent part of every index's trail: batches of changes that no archive has copied.

With an archive they stay for a moment. With none they are the whole trail, and the oldest give
way to keep within a share of Redis's memory.

On a cluster a batch is added in its index's shard, and is then passed on to the first.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.index_homes import IndexHomes
from hookline.ledger.records import pack
from hookline.ledger.shards import Shards, Subject
from hookline.ledger.trail_batches import TrailBatch, decode_trail_batch, stream_order

#: The batches take at most this many bytes, and at most this share of `maxmemory`.
MAX_BYTES, MAX_SHARE = 32 * 2**20, 0.05

_TRAIL = Script("trail")
_PAGE, _PASSED_AT_ONCE = 500, 50


class Losses(NamedTuple):
    #: The id of the latest batch that gave way before it was copied.
    dropped: str | None
    #: The id of the latest batch that an archive took.
    copied: str | None


class Trails(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        self._home = IndexHomes(shards).of
        #: For each shard, its limit in bytes and when to work that out again.
        self._limits: dict[Database, tuple[int, float]] = {}

    def add(self, batch: TrailBatch, retry_for: float = 2.0) -> None:
        self._add(self._home(batch.index), batch, retry_for)

    def _add(self, db: Database, batch: TrailBatch, retry_for: float = 2.0, **args: Any) -> None:
        args |= {"action": "add", "limit": self._limit_of(db)}
        db.run(_TRAIL, args, pack(batch), retry_for=retry_for)

    def _limit_of(self, db: Database) -> int:
        limit, expires = self._limits.get(db, (MAX_BYTES, 0))
        if time.monotonic() >= expires:
            with suppress(StoreUnavailable):  # an ACL may deny INFO
                most = db.command("INFO", "memory").get("maxmemory")
                limit = min(MAX_BYTES, int(most * MAX_SHARE)) if most else MAX_BYTES
            self._limits[db] = limit, time.monotonic() + 60
        return limit

    def read(self, after: str | None = None) -> Iterator[tuple[str, TrailBatch]]:
        """Each batch of the first shard after its id, oldest first."""
        return _batches(self._first, after, _PAGE)

    def on_the_way(self, index: str, after: str | None = None) -> Iterator[tuple[str, TrailBatch]]:
        """As `read`, for the batches that have yet to leave this index's shard."""
        home = self._home(index)
        return iter(()) if home is self._first else _batches(home, after, _PAGE)

    def pass_on(self) -> bool:
        """Moves some batches from each shard that is up to the first. True if there may be more."""
        return any(self._shards.each_up(self._pass_on, self._shards.all[1:]))

    def _pass_on(self, db: Database) -> bool:
        rows = list(islice(_batches(db, None, _PASSED_AT_ONCE), _PASSED_AT_ONCE))
        for id, batch in rows:
            added_at = stream_order(id)[0]
            for item in batch.items:
                item.at = item.at or added_at
            self._add(self._first, batch, origin=(self._shards.all.index(db), id))
        if rows:
            _remove(db, action="pass", through=rows[-1][0])
        return len(rows) == _PASSED_AT_ONCE

    def confirm(self, archive: str, through: str) -> None:
        """Call it once the archive has committed the batches up to this id."""
        _remove(self._first, action="confirm", archive=archive, through=through)

    def losses(self, index: str | None = None) -> Losses:
        """With an index, it also counts what gave way in that one's shard."""
        found = _losses(self._first)
        if index is None:
            return found
        own = _losses(self._home(index))
        return found._replace(dropped=max(found.dropped, own.dropped, key=stream_order))


def _batches(db: Database, after: str | None, page: int) -> Iterator[tuple[str, TrailBatch]]:
    while True:
        with db.client() as client:
            rows: Any = client.xrange(db.key("trail"), f"({after}" if after else "-", count=page)
        for id, fields in rows:
            after = id.decode()
            yield str(after), decode_trail_batch(fields[b"batch"])
        if len(rows) < page:
            return


def _remove(db: Database, **args: str) -> None:
    while db.run(_TRAIL, args):
        pass


def _losses(db: Database) -> Losses:
    found = db.command("HMGET", db.key("trail", "state"), *Losses._fields)
    return Losses(*(id and id.decode() for id in found))
