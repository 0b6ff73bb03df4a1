"""What the archive has yet to copy: changed records, and requests to erase payloads.

Reading takes nothing away. The archiver confirms a batch only after it has committed it, so a crash
repeats work and loses none.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import chain
from typing import NamedTuple, TypeVar

import msgspec

from hookline.ledger.bodies import read_bodies
from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.marks import delivered_mark
from hookline.ledger.records import Record, State, decode_record, ref_of
from hookline.ledger.replicas import for_revocations
from hookline.ledger.scanning import scan
from hookline.ledger.set_aside import UNREADABLE
from hookline.ledger.shards import Shards, Subject

_CONFIRM, _CONFIRM_ERASURES = Script("confirm"), Script("confirm_erasures")
_CONFIRM_DELIVERED = Script("confirm_delivered")
_LIST, _READ = Script("list_changes"), Script("read_changes")
_BIND, _LIST_LIVE = Script("bind"), Script("list_live")
REQUEST_ERASURE = Script("request_erasure")
#: How many erasures Redis remembers for a restore.
ERASURES_KEPT = 100_000
_COPIES_PER_CALL, _READS_PER_CALL = 200, 320
#: A larger batch means that the archive is falling behind.
_CALM_BATCH = 4000
#: The most calls at once.
_CONNECTIONS = 16
#: The sorted sets that say what there is to copy. A record may be in both of the first two.
_SETS = ("changed", "ended", "unlisted")
_EVENT = b"event:"

_is_digest = re.compile("[0-9a-f]{32}").fullmatch
_decode_refs = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode

_Item = TypeVar("_Item")
_Reply = TypeVar("_Reply")


class Change(msgspec.Struct, gc=False):
    """A record as it is now. The archive knows it by its `ref` and `created_at` together."""

    record: Record
    #: The record as Redis stores it, with its envelope.
    packed: bytes
    #: True if the archive must not hold its payload or envelope, and must drop any that it has.
    drop_payload: bool
    #: None if the archive has it already, or if there is none to keep.
    payload: bytes | None = None


class Erasure(NamedTuple):
    """A request to drop the payload of an event's deliveries that were accepted up to `at`."""

    event_id: str
    #: None stands for every destination.
    destination: str | None
    at: int


class Backlog(NamedTuple):
    #: Changes that wait to be copied, and the time of the oldest.
    count: int  # type: ignore[assignment]
    oldest_at: int | None
    #: Records that were shrunk before they were copied, for lack of memory, and the latest time.
    missed: int
    missed_at: int | None


class Changes(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        self._reads = 0

    def archive(self) -> str | None:
        """The id of the deployment's archive."""
        return self._shards.any(_binding_of)

    def bind(self, archive: str, *, replace: bool = False) -> str:
        """Makes this the deployment's archive, unless it has another. Returns the one it has."""
        bound = _bind(self._first, archive, replace=replace)
        # Scripts read their own shard's copy. One that is down now gets it from the next `read`.
        self._shards.try_each(lambda db: _bind(db, bound, replace=True), self._shards.all[1:])
        return bound

    def unbind(self) -> None:
        self._shards.each(lambda db: db.transaction(("DEL", db.key("archive"), db.key("unlisted"))))

    def read(
        self,
        keeps_payloads: Callable[[LaneId], bool] = lambda lane: True,
        count: int = 1000,
        min_age: int = 0,
        max_bytes: int = 32 << 20,
    ) -> list[Change]:
        """The oldest changes, leaving out those of the last `min_age` milliseconds.

        One that has not ended is left for twice as long, since it is likely to change again.
        Their payloads add up to at most `max_bytes`, unless the first alone is larger.
        """
        # Only the first shard's word is passed on, since another's copy may be out of date.
        bound = self._shards.unless_first_is_down(lambda: _binding_of(self._first))
        archive, changes = bound or self.archive(), list[Change]()
        for db in self._shards_to_read(bound):
            own, max_bytes = self._read_in(
                db, archive, keeps_payloads, count - len(changes), min_age, max_bytes
            )
            changes += own
            if len(changes) >= count or max_bytes < 0:
                break
        return changes

    def _shards_to_read(self, archive: str | None) -> list[Database]:
        """Those that have changes. They take turns at being read first, which is in full."""
        if self._shards.count == 1:
            return self._shards.all

        def if_changed(db: Database) -> Database | None:
            bound, has_changes = db.pipeline(
                [("GET", db.key("archive")), ("EXISTS", *map(db.key, _SETS))]
            )
            if archive and bound != archive.encode() and db is not self._first:
                _bind(db, archive, replace=True)
                return db
            return db if has_changes else None

        found = list(filter(None, self._shards.each_up(if_changed)))
        self._reads += 1
        start = self._reads % len(found) if found else 0
        return found[start:] + found[:start]

    def _read_in(
        self,
        db: Database,
        archive: str | None,
        keeps_payloads: Callable[[LaneId], bool],
        count: int,
        min_age: int,
        max_bytes: int,
    ) -> tuple[list[Change], int]:
        """Also returns what is left of `max_bytes`."""
        changes: list[Change] = []
        # By payload, the changes that need it. The deliveries of one event share theirs.
        wanted: dict[tuple[str, str], list[Change]] = {}
        kept: dict[str, bool] = {}
        discarded = State.DISCARDED
        for packed in _oldest_records(db, count, min_age):
            try:
                record = decode_record(packed)
            except UNREADABLE:
                continue  # a damaged record must not hold up the others
            if (is_kept := kept.get(record.lane.text)) is None:
                is_kept = kept[record.lane.text] = keeps_payloads(record.lane)
            if record.envelope and not record.envelope.keep_payload:
                is_kept = False
            is_kept = is_kept and not record.erased and record.state is not discarded
            change = Change(record, packed, not is_kept)
            if is_kept and record.has_body and not _is_in(archive, record):
                key = record.event_id, record.digest
                if sharing := wanted.get(key):
                    sharing.append(change)
                elif (max_bytes := max_bytes - record.size) < 0 and changes:
                    break
                else:
                    wanted[key] = [change]
            changes.append(change)
        owners = [sharing[0].record for sharing in wanted.values()]
        found = _in_parts(lambda some: read_bodies(db, some), owners, _READS_PER_CALL)
        for sharing, payload in zip(wanted.values(), chain.from_iterable(found), strict=True):
            for change in sharing:
                change.payload = payload
        return changes, max_bytes

    def confirm(self, archive: str, changes: Sequence[Change]) -> None:
        """Call it once the archive has committed these. Ended records then shrink to marks."""
        parts = self._shards.split(changes, lambda change: self._shards.of(change.record.lane))
        self._shards.each(lambda db: self._confirm_in(db, archive, parts[db]), parts)

    def _confirm_in(self, db: Database, archive: str, changes: Sequence[Change]) -> None:
        def confirm_all(some: list[Change]) -> None:
            rest = [
                (c.record.ref, c.record.created_at, c.record.revision, _has_payload(archive, c))
                for c in _confirm_delivered(db, archive, some)
            ]
            while rest:
                del rest[: db.run(_CONFIRM, {"archive": archive, "copies": rest})]

        _in_parts(confirm_all, list(changes), _COPIES_PER_CALL, connections=1)

    def backlog(self, lanes: Collection[LaneId] | None = None) -> Backlog:
        """Of the shards that hold these lanes, or by default of all."""
        among = set(map(self._shards.of, lanes)) if lanes else None
        parts = self._shards.each(self._backlog_of, among)
        return Backlog(
            sum(part.count for part in parts),
            min((part.oldest_at for part in parts if part.oldest_at), default=None),
            sum(part.missed for part in parts),
            max((part.missed_at for part in parts if part.missed_at), default=None),
        )

    def _backlog_of(self, db: Database) -> Backlog:
        keys = [db.key(name) for name in _SETS]
        *rows, changed, ended, unlisted, (missed, missed_at) = db.pipeline(
            [
                *(("ZRANGE", key, 0, 0, "WITHSCORES") for key in keys),
                *(("ZCARD", key) for key in keys),
                ("HMGET", db.key("totals"), "missed", "missed_at"),
            ]
        )
        oldest_at = min((int(float(row[1])) for row in rows if row), default=None)
        # Most ended records are in both sets, so the larger is nearer the truth than the sum.
        count = max(changed, ended, unlisted)
        return Backlog(count, oldest_at, int(missed or 0), int(missed_at) if missed_at else None)

    def request_erasure(self, event_id: str, destination: str | None = None) -> None:
        """Asks the archive, if there is one, to drop payloads that Redis may no longer know of."""
        ref = ref_of(destination or "", event_id)
        args = {"list": "erased", "members": [ref], "kept": ERASURES_KEPT, "for_archive": True}
        self._first.run(REQUEST_ERASURE, args, replicas=for_revocations())

    def erasures(self, count: int = 1000) -> list[Erasure]:
        return read_erasures(self._first, "erasures", 0, count - 1)

    def confirm_erasures(self, archive: str, erasures: Sequence[Erasure]) -> None:
        done = {ref_of(each.destination or "", each.event_id): each.at for each in erasures}
        self._first.run(_CONFIRM_ERASURES, {"archive": archive, "done": done})


def read_erasures(db: Database, key: str, *options: str | int) -> list[Erasure]:
    """From the sorted set of this name. `options` are those of ZRANGE."""
    parts = ((ref.partition("|"), at) for ref, at in db.scored_members(db.key(key), *options))
    return [Erasure(event_id, to or None, at) for (to, _, event_id), at in parts]


def _oldest_records(db: Database, count: int, min_age: int) -> Iterator[bytes]:
    """Through a script, since redis-py's pipeline costs more for each than storing it does."""
    while isinstance(reply := db.run(_LIST, {"count": count, "min_age": min_age}), int):
        _list_live_records(db, since=reply)
    refs = _decode_refs(reply)
    found = _in_parts(lambda some: db.run(_READ, {"refs": some}), refs, _READS_PER_CALL)
    return filter(None, chain.from_iterable(found))


def _list_live_records(db: Database, since: int) -> None:
    """For a new archive. If it is cut short, the next read starts it again."""
    for _, names in scan([db]):
        ids = [name.removeprefix(_EVENT).decode() for name in names if name.startswith(_EVENT)]
        while ids:
            del ids[: db.run(_LIST_LIVE, {"event_ids": ids, "since": since})]
    db.transaction(("ZREMRANGEBYSCORE", db.key("unlisted"), 0, since))


def _confirm_delivered(db: Database, archive: str, changes: list[Change]) -> list[Change]:
    """The quick way, which suits most changes. Returns those that it leaves unconfirmed."""
    delivered = State.DELIVERED
    plain: list[Change] = []
    others: list[Change] = []
    copies: list[object] = []
    for change in changes:
        r = change.record
        if r.state is not delivered or r.ordering_key or r.erased or not _is_digest(r.digest):
            others.append(change)
            continue
        plain.append(change)
        copies += (
            r.destination, r.event_id, r.lane.text, r.revision, r.ended_at, r.digest, r.has_body,
            r.job or False, *delivered_mark(r),
        )  # fmt: skip
    left = db.run(_CONFIRM_DELIVERED, {"archive": archive, "copies": copies}) if copies else ()
    return others + [plain[place] for place in left]


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """They are kept, since starting them for each batch is slow. No pool survives a fork."""
    return ThreadPoolExecutor(_CONNECTIONS, "hookline-changes")


def _in_parts(
    call: Callable[[list[_Item]], _Reply],
    items: list[_Item],
    size: int,
    connections: int = 3,
) -> list[_Reply]:
    """Makes a call for each `size` items, several at once, and returns the replies in order.

    A busy Redis serves its connections in turn, and writes at most 64 KB to each. Many connections
    keep the workers waiting, and few let the archiver fall behind. So a large batch gets more.
    """
    connections = min(connections + max(len(items) - _CALM_BATCH, 0) // 100, _CONNECTIONS)
    parts = [items[start : start + size] for start in range(0, len(items), size)]
    if len(parts) < 2 or connections < 2:
        return list(map(call, parts))
    each = math.ceil(len(parts) / connections)
    runs = [map(call, parts[start : start + each]) for start in range(0, len(parts), each)]
    calls = [_threads(os.getpid()).submit(list, run) for run in runs]
    wait(calls)
    return [reply for run in calls for reply in run.result()]


def _binding_of(db: Database) -> str | None:
    bound = db.command("GET", db.key("archive"))
    return bound.decode() if bound else None


def _bind(db: Database, archive: str, *, replace: bool) -> str:
    return str(db.run(_BIND, {"archive": archive, "replace": replace}).decode())


def _is_in(archive: str | None, record: Record) -> bool:
    return archive is not None and record.copied_to == archive


def _has_payload(archive: str, change: Change) -> bool:
    """Whether the archive holds the payload, now that it has committed this change."""
    is_there = change.payload is not None or _is_in(archive, change.record)
    return is_there and not change.drop_payload
