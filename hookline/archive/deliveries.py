"""Writing deliveries: copying the ledger's changes, erasing, and deleting. log.py reads them."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from hookline.archive.activity import Activity
from hookline.archive.database import Database
from hookline.archive.payloads import Payloads
from hookline.archive.query import Read, without_excerpts
from hookline.archive.tables import (
    SERIAL_BITS,
    deliveries,
    erasures,
    payloads,
    series,
    state_code,
)
from hookline.ledger import LaneId
from hookline.ledger.changes import Change, Erasure
from hookline.ledger.records import Attempt, decode_record, pack

#: What a row and its entries in the indexes take besides its record and envelope, roughly.
_OVERHEAD = 350
#: Stands for "no envelope" in an update, where NULL keeps the one that is stored. Here and below,
#: a bytearray is used because sqlite3 takes four times as long to bind bytes.
_NO_ENVELOPE = bytearray()
#: The destination of a row of `erasures` that stands for a deleted tenant. See tenants.py.
WHOLE_TENANT = "#tenant"

c = deliveries.c
#: How many of the table's first columns never change.
_FIXED_COLUMNS = 4
# SQLAlchemy puts the values in the order of the table's columns, and so do we.
_CHANGING = ("series", "job", "state", "ended_at", "revision", "copied_at", "attempted_at")
_UPDATE = (
    deliveries.update()
    .values({name: sa.bindparam(f"new_{name}") for name in (*_CHANGING, "digest", "payload")})
    .values(record=sa.bindparam("new_record"))
    .values(envelope=sa.func.coalesce(sa.bindparam("new_envelope"), c.envelope))
    .where(c.id == sa.bindparam("row"))
)
_SIZE = sa.func.length(c.record) + sa.func.coalesce(sa.func.length(c.envelope), sa.text("0"))
_STORED = sa.select(
    *(c.event_id, c.destination, c.id, c.revision, c.copied_at, c.attempted_at, c.digest),
    *(c.payload, sa.func.length(c.record), sa.func.length(c.envelope)),
)


class Deliveries:
    def __init__(self, db: Database, payloads: Payloads, activity: Activity) -> None:
        self._db, self._payloads, self._activity = db, payloads, activity
        self._add_series = db.insert(series).on_conflict_do_nothing()
        self._add_erasure = db.insert(erasures).on_conflict_do_nothing()

    def copy(self, changes: Sequence[Change], read: Read) -> None:
        """Inserts or updates a row for each change. No two may be of the same delivery.

        A change is skipped if the stored row has the same or a higher revision, so a repeated or
        late copy is harmless. The exception is a change that was read from Redis after the stored
        row was. It always wins, because a Redis that was restored from a backup reuses revision
        numbers.
        """
        if not changes:
            return
        with self._db.writing() as connection:
            event_ids = {change.record.event_id for change in changes}
            stored = _STORED.where(self._db.is_among(c.event_id, event_ids))
            batch = _Batch(
                connection.execute(stored).all(),
                _RowIds(connection),
                self._db.next_id(payloads),
                read,
            )
            batch.add(changes)
            self._db.run_many(self._add_series, [_series_row(*kind) for kind in batch.series])
            self._payloads.add(batch.bodies)
            self._db.insert_many(deliveries, sorted(batch.inserts, key=itemgetter(0)))
            self._db.run_many(_UPDATE, batch.updates)
            self._payloads.release(batch.released.keys(), set(batch.released.values()))
            self._activity.add(batch.attempts)
            self._db.add_to_size(batch.growth + _OVERHEAD * len(batch.inserts))
            for erasure in _erasures_since(connection, read.began):
                if erasure.event_id in event_ids:
                    self._erase_rows(erasure)

    def erase(self, requests: Iterable[Erasure]) -> None:
        """Drops payloads, envelopes and excerpts, including from copies that are written later."""
        with self._db.writing():
            for request in requests:
                row = request.at, request.event_id, request.destination or ""
                self._db.run_many(self._add_erasure, [row])
                self._erase_rows(request)

    def _erase_rows(self, request: Erasure) -> None:
        query = sa.select(c.id, c.payload, c.record, _SIZE).where(
            c.event_id == request.event_id, c.id < (request.at + 1) << SERIAL_BITS
        )
        # A tenant's lane of messages stands for all of its destinations, as None does for ours.
        lane = LaneId.parse(request.destination or "")
        query = query.where(c.tenant == lane.scope)
        if request.destination is not None and not lane.is_messages:
            query = query.where(c.destination == request.destination)
        with self._db.writing() as connection:
            rows, growth = connection.execute(query).all(), 0
            for id, _, packed, size in rows:
                record = pack(replace(without_excerpts(decode_record(packed)), erased=True))
                update = deliveries.update().where(c.id == id)
                connection.execute(update.values(record=record, payload=None, envelope=None))
                growth += len(record) - size
            self._payloads.release([row.payload for row in rows if row.payload], [request.event_id])
            self._db.add_to_size(growth)

    def erasures_since(self, at: int) -> list[Erasure]:
        with self._db.reading() as connection:
            return _erasures_since(connection, at)

    def forget_erasures(self, before: int) -> None:
        with self._db.writing() as connection:
            connection.execute(erasures.delete().where(erasures.c.at < before))

    def delete(self, ids: Collection[int], ended_before: int | None = None) -> None:
        if not ids:
            return
        delete = deliveries.delete().where(self._db.is_among(c.id, ids))
        if ended_before is not None:
            delete = delete.where(c.ended_at < ended_before)
        with self._db.writing() as connection:
            rows = connection.execute(
                delete.returning(c.event_id, c.payload, c.series, _SIZE)
            ).all()
            event_ids, used, kinds, sizes = zip(*rows, strict=True) if rows else ((),) * 4
            self._payloads.release(set(used) - {None}, set(event_ids))
            self._db.add_to_size(-sum(sizes) - _OVERHEAD * len(rows))
            following = sa.select(c.series).where(c.series >= series.c.id).order_by(c.series)
            is_empty = following.limit(1).scalar_subquery().is_distinct_from(series.c.id)
            connection.execute(series.delete().where(series.c.id.in_(set(kinds)), is_empty))


def _erasures_since(connection: sa.Connection, since: int) -> list[Erasure]:
    is_wanted = erasures.c.at >= since, erasures.c.destination != WHOLE_TENANT
    rows = connection.execute(sa.select(erasures).where(*is_wanted))
    return [Erasure(event_id, destination or None, at) for at, event_id, destination in rows]


class _RowIds:
    """Gives new rows their ids, which follow the order in which the deliveries were accepted."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._highest: int = connection.scalar(sa.select(sa.func.max(c.id))) or 0
        self._latest: dict[int, int] = {}

    def next(self, created_at: int) -> int:
        if (latest := self._latest.get(created_at)) is None:
            latest = created_at << SERIAL_BITS
            if latest <= self._highest:
                within = c.id.between(latest, latest + (1 << SERIAL_BITS) - 1)
                latest = (
                    self._connection.scalar(sa.select(sa.func.max(c.id)).where(within)) or latest
                )
        self._latest[created_at] = latest + 1
        return latest + 1


class _Batch:
    """Works out the rows to write for a batch of changes, from the stored rows of their events."""

    def __init__(self, stored: Sequence[Any], ids: _RowIds, next_payload: int, read: Read) -> None:
        self._ids, self._next_payload, self._read = ids, next_payload, read
        self._stored: dict[tuple[str, str, int], list[Any]] = {}
        self._payloads: dict[tuple[str, str], int] = {}
        for event_id, destination, *row in stored:
            self._stored[event_id, destination, row[0] >> SERIAL_BITS] = row
            if row[5]:
                self._payloads[event_id, row[4]] = row[5]
        self.inserts: list[tuple[Any, ...]] = []
        self.updates: list[tuple[Any, ...]] = []
        self.bodies: dict[int, bytes] = {}
        #: Payloads that a row has stopped using, with their event ids.
        self.released: dict[int, str] = {}
        #: The id of each combination of lane and event type.
        self.series: dict[tuple[str, str | None], int] = {}
        self.attempts: list[tuple[str, Attempt]] = []
        self.growth = 0

    def add(self, changes: Iterable[Change]) -> None:
        read_began, read_ended = self._read.began, self._read.ended
        for change in changes:
            record = change.record
            event_id, lane = record.event_id, record.lane
            stored = self._stored.get((event_id, record.destination, record.created_at))
            id, revision, copied_at, attempted_at, digest, had, size, envelope_size = stored or _NEW
            if stored and record.revision <= revision and read_began <= copied_at:
                continue
            payload: int | None = None
            envelope: bytes | bytearray | None = _NO_ENVELOPE
            if change.drop_payload:
                pass
            elif change.payload is not None:
                unused = self._next_payload
                payload = self._payloads.setdefault((event_id, record.digest), unused)
                if payload == unused:
                    self.bodies[payload], self._next_payload = change.payload, unused + 1
                envelope = pack(record.envelope) if record.envelope else _NO_ENVELOPE
            elif digest == record.digest:
                payload, envelope = had, None
            if had and had != payload:
                self.released[had] = event_id
            counted_to = attempted_at
            for attempt in record.attempts:
                if attempt.at > counted_to:
                    self.attempts.append((lane.text, attempt))
                    attempted_at = attempt.at
            kind = lane.text, record.event_type
            if (series_id := self.series.get(kind)) is None:
                series_id = self.series[kind] = _series_id(*kind)
            packed = pack(replace(record, envelope=None)) if record.envelope else change.packed
            self.growth += len(packed) - size
            if envelope is not None:
                self.growth += len(envelope) - (envelope_size or 0)
            row = (
                id or self._ids.next(record.created_at), lane.scope, event_id, record.destination,
                series_id, record.job, state_code(lane, record.state), record.ended_at,
                record.revision, read_ended, attempted_at, record.digest, payload,
                bytearray(packed), envelope,
            )  # fmt: skip
            if stored:
                self.updates.append((*row[_FIXED_COLUMNS:], id))
            else:
                self.inserts.append(row)


#: The stored values that `_Batch.add` assumes for a delivery that has no row yet.
_NEW: list[Any] = [0, 0, 0, 0, None, None, 0, 0]


@lru_cache(maxsize=2**16)
def _series_id(lane: str, event_type: str | None) -> int:
    digest = hashlib.blake2b(pack((lane, event_type)), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def _series_row(lane: str, event_type: str | None) -> tuple[Any, ...]:
    return _series_id(lane, event_type), LaneId.parse(lane).scope, lane, event_type
