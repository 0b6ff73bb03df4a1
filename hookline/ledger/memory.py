"""Redis's memory: making history give way, and saying what holds the rest."""

from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.lanes import Lanes
from hookline.ledger.marks import Marks
from hookline.ledger.records import Lane
from hookline.ledger.server import time_of
from hookline.ledger.shards import Shards, Subject

#: About how much memory a mark takes, and an ended record without its payload.
MARK_BYTES, ENDED_BYTES = 45, 950
#: The same for the counts of one source job. lua/shed.lua has this figure too.
JOB_BYTES = 450

_SHED = Script("shed")
_SHED_PER_CALL, _ROOM_RECORDS = 200, 2000
#: The rate of growth is taken over at most this many samples, none older than this many ms.
_SAMPLES, _SAMPLE_LIFETIME = 60, 15 * 60_000


class Usage(msgspec.Struct, kw_only=True):
    """Bytes. `used` and `limit` are Redis's own figures, and the rest are estimates."""

    at: int
    used: int
    #: None if Redis has no `maxmemory`.
    limit: int | None
    #: The lanes with pending or dead deliveries, largest first.
    lanes: list[Lane]
    history: int
    marks: int

    @property
    def live(self) -> int:
        return sum(lane.bytes for lane in self.lanes)


class _Sample(NamedTuple):
    at: int
    #: The bytes that cannot give way: pending and dead deliveries, and marks.
    held: int


class Memory(Subject):
    def __init__(self, shards: Shards, lanes: Lanes, marks: Marks) -> None:
        super().__init__(shards)
        self._lanes, self._marks = lanes, marks

    def shed(self, spare: int = 0, *, is_full: bool = False) -> int:
        """If memory is short, shrinks a batch of the oldest ended records. Returns how many."""
        return sum(self._shards.each_up(lambda db: _shed(db, spare, is_full)))

    def make_room(self, db: Database, spare: int, *, is_full: bool) -> bool:
        """Sheds enough history for a caller that waits. False if there was none to shed."""
        wanted, shed = _ROOM_RECORDS + spare // ENDED_BYTES, 0
        neighbours = self._by_node(db.node)
        while shed < wanted and (count := sum(_shed(it, spare, is_full) for it in neighbours)):
            shed += count
        return shed > 0

    def _by_node(self, node: str) -> list[Database]:
        """The shards that share this node's memory."""
        found = []
        for db in self._shards.all:
            with suppress(StoreUnavailable):
                found += [db] if db.node == node else []
        return found

    def usage(self) -> Usage:
        """Raises AccessDenied if the ACL does not allow INFO."""
        one_of_each_node = {db.node: db for db in self._shards.all}.values()
        nodes = self._shards.each(lambda db: db.command("INFO", "memory"), one_of_each_node)
        limits = [info.get("maxmemory") for info in nodes]
        lanes = (lane for lane in chain(self._lanes.all(), self._lanes.of_tenants()) if lane.bytes)
        sizes = self._shards.each(
            lambda db: db.pipeline(("ZCARD", db.key(name)) for name in ("ended", "jobs"))
        )
        return Usage(
            at=time_of(self._first),
            used=sum(it["used_memory"] - it.get("mem_not_counted_for_evict", 0) for it in nodes),
            limit=sum(limits) if all(limits) else None,
            lanes=sorted(lanes, key=lambda lane: -lane.bytes),
            history=sum(ended * ENDED_BYTES + jobs * JOB_BYTES for ended, jobs in sizes),
            marks=self._marks.count() * MARK_BYTES,
        )

    def add_sample(self, usage: Usage) -> None:
        key = self._first.key("memory_samples")
        self._first.transaction(
            ("RPUSH", key, f"{usage.at} {usage.live + usage.marks}"),
            ("LTRIM", key, -_SAMPLES, -1),
            ("PEXPIRE", key, _SAMPLE_LIFETIME),
        )

    def seconds_left(self, usage: Usage) -> float | None:
        """Until Redis is full, at the rate of the last minutes. None if it is not filling."""
        rows = self._first.command("LRANGE", self._first.key("memory_samples"), 0, -1)
        samples = (_Sample(*map(int, row.split())) for row in rows)
        first = next((s for s in samples if 0 < usage.at - s.at < _SAMPLE_LIFETIME), None)
        if not usage.limit or not first or (growth := usage.live + usage.marks - first.held) <= 0:
            return None
        room = max(usage.limit - usage.used + usage.history, 0)
        return room / growth * (usage.at - first.at) / 1000


def _shed(db: Database, spare: int, is_full: bool) -> int:
    return int(db.run(_SHED, {"count": _SHED_PER_CALL, "spare": spare, "is_full": is_full}))
