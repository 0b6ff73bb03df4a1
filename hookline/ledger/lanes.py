"""Lanes: their state, their limits, and what waits in them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Literal

from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import PAGES_LANE, LaneId, LaneKind
from hookline.ledger.records import Lane, Limits, Queue, decode_lane
from hookline.ledger.replicas import for_revocations
from hookline.ledger.set_aside import UNREADABLE
from hookline.ledger.shards import Subject

#: Where a pending delivery waits: untried, or for its next attempt.
WaitingSet = Literal["fresh", "retry"]
WAITING_SETS: tuple[WaitingSet, ...] = ("fresh", "retry")

_PAUSE, _CONFIGURE, _RETIRE = Script("pause"), Script("configure"), Script("retire")
_DISABLE = Script("disable")
_REPAIR, _RESTORE_PUT_OFF = Script("repair_lane"), Script("restore_put_off")
_LIMITS_PER_CALL = 100
#: The entry of `limits` that stands for every lane with none of its own.
_DEFAULT = "*"


class Lanes(Subject):
    def get(self, lane: LaneId) -> Lane | None:
        """Each shard has a lane of pages. This gives the one that has the most retries."""
        found = self._shards.each(lambda db: _read(db, [lane])[0], self._shards.holding(lane))
        return max(filter(None, found), key=lambda state: state.retry, default=None)

    def get_many(self, lanes: Sequence[LaneId]) -> list[Lane]:
        """Those that exist, in order."""
        return list(filter(None, self._shards.ask(lanes, self._shards.of, _read)))

    def all(self, *, only_reachable: bool = False) -> Iterator[Lane]:
        """The operator's lanes of events, except removed ones with nothing pending or dead."""
        stored = self.stored(only_reachable=only_reachable)
        return (lane for lane in stored if lane.pending or lane.dead or not lane.removed)

    def of_sender(self, name: str) -> list[LaneId]:
        """The lanes among `all` that are this sender's or its routes'."""
        db = self._shards.of(LaneId.sender(name))
        found = _scan(db, lambda id: id.is_inbound and id.sender_name == name, "sender:*")
        return [lane.id for lane in found if lane.pending or lane.dead or not lane.removed]

    def stored(self, *, only_reachable: bool = False) -> Iterator[Lane]:
        """The operator's lanes of events. The lane of pages is left out."""
        each = self._shards.each_up if only_reachable else self._shards.gather
        return chain.from_iterable(each(lambda db: list(_scan(db, lambda id: not id.scope))))

    def of_tenants(self) -> Iterator[Lane]:
        """The lanes of all tenants' destinations."""
        found = self._shards.gather(lambda db: list(_scan(db, lambda id: bool(id.scope), "*@*/?*")))
        return chain.from_iterable(found)

    def retire(self, is_removed: Mapping[LaneId, bool]) -> None:
        """Notes which of these lanes are removed, and deletes those with nothing left in them."""
        for db, lanes in self._shards.split(is_removed, self._shards.of).items():
            _run_in_parts(db, _RETIRE, "lanes", [(lane.text, is_removed[lane]) for lane in lanes])

    def waiting(self, lane: LaneId, which: WaitingSet, start: int, count: int) -> list[str]:
        """Refs, soonest due first."""
        db = self._shards.of(lane)
        return db.members(db.key(which, lane.text), start, start + count - 1)

    def blocked(self, lane: LaneId, ordering_key: str, start: int, count: int) -> list[str]:
        """The refs that wait behind the ordering key's head, in order."""
        db = self._shards.of(lane)
        return db.members(_ordering_queue(db, lane, ordering_key), start, start + count - 1)

    def count_blocked(self, ordering_keys: Iterable[tuple[LaneId, str]]) -> list[int]:
        return self._shards.ask(
            ordering_keys,
            lambda each: self._shards.of(each[0]),
            lambda db, own: db.pipeline(("ZCARD", _ordering_queue(db, *each)) for each in own),
        )

    def oldest_due(self, queue: Queue, count: int = 1, start: int = 0) -> list[tuple[LaneId, int]]:
        """The unpaused lanes whose oldest waiting event is due soonest, each with that time."""
        rows = self._shards.ranked(("oldest", queue), start, count, only_reachable=True)
        return [(LaneId.parse(text), due_at) for text, due_at in rows]

    def count_due(self, queue: Queue, by: int) -> int:
        """How many unpaused lanes have an event that was due by this time."""
        return sum(
            self._shards.each_up(
                lambda db: db.command("ZCOUNT", db.key("oldest", queue), "-inf", by)
            )
        )

    def scan_open_breakers(self, cursor: int, count: int) -> tuple[int, list[LaneId]]:
        """The next cursor, and about `count` lanes whose breaker is open. A scan starts at 0."""
        cursor, found = self._shards.scan(
            cursor, count, lambda db, at, n: db.command("SSCAN", db.key("breakers"), at, "COUNT", n)
        )
        return cursor, [LaneId.parse(text.decode()) for text in found]

    def set_paused(self, lane: LaneId, queue: Queue, paused: bool, by: int | None = None) -> Lane:
        """With `by`, resuming leaves alone a lane that was paused after that time."""
        args = {"lane": lane, "queue": queue, "paused": paused, "by": by}
        db = self._shards.of(lane)
        state = decode_lane(lane, _switch(db, _PAUSE, args))
        if lane.kind is LaneKind.ORIGIN and not state.paused:
            for which in WAITING_SETS:
                page = {"lane": lane, "set": which, "cursor": "0"}
                while (cursor := db.run(_RESTORE_PUT_OFF, page).decode()) != "0":
                    page["cursor"] = cursor
        return state

    def set_disabled(self, lane: LaneId, disabled: bool) -> Lane:
        """A disabled lane takes no events, and those that wait in it become dead letters."""
        args = {"lane": lane, "disabled": disabled}
        return decode_lane(lane, _switch(self._shards.of(lane), _DISABLE, args))

    def set_limits(self, limits: Mapping[LaneId, Limits], default: Limits | None = None) -> None:
        """`default` is for every lane that has no limits of its own."""
        parts: dict[Database, list[tuple[str, Limits]]] = {}
        for lane, its in limits.items():
            for db in self._shards.holding(lane):
                parts.setdefault(db, []).append((lane.text, its))
        if default:
            # The default is written last, because `has_limits` takes it to mean that all are
            # stored.
            for db in self._shards.all:
                parts.setdefault(db, []).append((_DEFAULT, default))
        self._shards.each(lambda db: _run_in_parts(db, _CONFIGURE, "limits", parts[db]), parts)

    def has_limits(self) -> bool:
        """False if none were ever published, or a shard has lost them."""
        return all(
            self._shards.each_up(
                lambda db: db.transaction(("HEXISTS", db.key("limits"), _DEFAULT))[0]
            )
        )


def _read(db: Database, lanes: Sequence[LaneId]) -> list[Lane | None]:
    found = db.command("HMGET", db.key("lanes"), *(lane.text for lane in lanes))
    rows = zip(lanes, found, strict=True)
    return [_decode(db, id, packed) if packed else None for id, packed in rows]


def _scan(
    db: Database, is_wanted: Callable[[LaneId], bool], match: str | None = None
) -> Iterator[Lane]:
    seen = {PAGES_LANE.text}
    for text, packed in db.scan_hash(db.key("lanes"), match=match):
        if text not in seen and is_wanted(id := LaneId.parse(text)):
            seen.add(text)
            yield _decode(db, id, packed)


def _decode(db: Database, lane: LaneId, packed: bytes) -> Lane:
    """A damaged entry is rebuilt, so that it does not stop a listing of all lanes."""
    try:
        return decode_lane(lane, packed)
    except UNREADABLE:
        digest = hashlib.sha1(packed, usedforsecurity=False).hexdigest()
        return decode_lane(lane, db.run(_REPAIR, {"lane": lane, "digest": digest}))


def _ordering_queue(db: Database, lane: LaneId, ordering_key: str) -> str:
    return db.key("ordering_queue", f"{lane.text}|{ordering_key}")


def _switch(db: Database, script: Script, args: dict[str, Any]) -> Any:
    """It takes effect even while the replica is silent, but then raises, as it may be undone."""
    return db.run(script, args, replicas=for_revocations(), even_unconfirmed=True)


def _run_in_parts(
    db: Database, script: Script, name: str, entries: Sequence[tuple[str, object]]
) -> None:
    for start in range(0, len(entries), _LIMITS_PER_CALL):
        db.run(script, {name: dict(entries[start : start + _LIMITS_PER_CALL])})
