"""Frees Redis's memory by dropping history, and reports what uses the rest."""

from collections import Counter
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.gaps import current_gaps
from hookline.ledger.lanes import Lanes
from hookline.ledger.records import Lane
from hookline.ledger.scanning import by_node
from hookline.ledger.script_constants import JOB_BYTES
from hookline.ledger.server import time_of
from hookline.ledger.shards import Shards, Subject

#: About how much memory a mark takes, and an ended record without its payload.
MARK_BYTES, ENDED_BYTES = 45, 950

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
    #: For one node of a cluster: its host and port, and the numbers of its shards.
    node: str = ""
    shards: list[int] = []
    #: For a whole cluster: each primary's own figures, since one may be full while others are not.
    nodes: "list[Usage]" = []

    @property
    def by_node(self) -> "list[Usage]":
        return self.nodes or [self]

    @property
    def live(self) -> int:
        return sum(lane.bytes for lane in self.lanes)


class _Sample(NamedTuple):
    at: int
    #: The bytes that cannot be freed: pending and dead deliveries, and marks.
    held: int


class Memory(Subject):
    def __init__(self, shards: Shards, lanes: Lanes) -> None:
        super().__init__(shards)
        self._lanes = lanes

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
        lanes = [lane for lane in chain(self._lanes.all(), self._lanes.of_tenants()) if lane.bytes]
        lanes.sort(key=lambda lane: -lane.bytes)
        at = self._shards.any(time_of)
        gaps = current_gaps() or ()
        up = [db for number, db in enumerate(self._shards.all) if number not in gaps]
        nodes = [self._usage_of(shards, lanes, at) for shards in by_node(up)]
        if len(nodes) == 1 and not gaps:
            return nodes[0]
        limits = [node.limit or 0 for node in nodes]
        return Usage(
            at=at,
            used=sum(node.used for node in nodes),
            limit=sum(limits) if all(limits) else None,
            lanes=lanes,
            history=sum(node.history for node in nodes),
            marks=sum(node.marks for node in nodes),
            nodes=nodes,
        )

    def _usage_of(self, shards: list[Database], lanes: list[Lane], at: int) -> Usage:
        def counts(db: Database) -> list[int]:
            sizes = [("ZCARD", db.key(name)) for name in ("ended", "jobs")]
            return [int(n or 0) for n in db.pipeline([*sizes, ("HGET", db.key("totals"), "marks")])]

        info = shards[0].command("INFO", "memory")
        ended, jobs, marks = map(sum, zip(*self._shards.each(counts, shards), strict=True))
        return Usage(
            at=at,
            used=info["used_memory"] - info.get("mem_not_counted_for_evict", 0),
            limit=info.get("maxmemory") or None,
            lanes=[lane for lane in lanes if self._shards.of(lane.id) in shards],
            history=ended * ENDED_BYTES + jobs * JOB_BYTES,
            marks=marks * MARK_BYTES,
            node=shards[0].node,
            shards=[self._shards.all.index(db) for db in shards],
        )

    def add_sample(self, usage: Usage) -> None:
        for node in usage.by_node:
            db, key = self._samples_of(node)
            db.transaction(
                ("RPUSH", key, f"{node.at} {node.live + node.marks}"),
                ("LTRIM", key, -_SAMPLES, -1),
                ("PEXPIRE", key, _SAMPLE_LIFETIME),
            )
            if node.node:
                self._tell_of_neighbours(node)

    def _tell_of_neighbours(self, node: Usage) -> None:
        """Each shard sets room aside for its node's pending records. See lua/lib/memory.lua."""
        pending = Counter[Database]()
        for lane in node.lanes:
            pending[self._shards.of(lane.id)] += lane.pending
        for db in (self._shards.all[number] for number in node.shards):
            db.transaction(("HSET", db.key("totals"), "nearby", pending.total() - pending[db]))

    def _samples_of(self, node: Usage) -> tuple[Database, str]:
        """When a shard moves, the samples of both nodes start afresh."""
        db = self._shards.all[node.shards[0]]
        return db, db.key("memory_samples", *node.shards[1:])

    def seconds_left(self, usage: Usage) -> float | None:
        """Until a node is full, at the rate of the last minutes. None if none is filling."""
        each = map(self._seconds_left_on, usage.by_node)
        return min((seconds for seconds in each if seconds is not None), default=None)

    def _seconds_left_on(self, node: Usage) -> float | None:
        db, key = self._samples_of(node)
        samples = (_Sample(*map(int, row.split())) for row in db.command("LRANGE", key, 0, -1))
        first = next((s for s in samples if 0 < node.at - s.at < _SAMPLE_LIFETIME), None)
        if not node.limit or not first or (growth := node.live + node.marks - first.held) <= 0:
            return None
        room = max(node.limit - node.used + node.history, 0)
        return room / growth * (node.at - first.at) / 1000


def _shed(db: Database, spare: int, is_full: bool) -> int:
    return int(db.run(_SHED, {"count": _SHED_PER_CALL, "spare": spare, "is_full": is_full}))
