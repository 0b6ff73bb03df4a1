"""Reading deliveries: by their event id, or a page at a time in the order of acceptance.

A page costs the same however many rows there are, and however few of them match. A filter picks
*ranges* of one index: the rows with one state and, as needed, one series and one job. Each range
is in order of id, so a page is a merge of the first few rows of each.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import sqlalchemy as sa

from hookline.archive.database import Database
from hookline.archive.query import Query, Row
from hookline.archive.tables import (
    MESSAGE_CODE,
    OPERATOR,
    SERIAL_BITS,
    STATE_CODES,
    TENANT_CODES,
    deliveries,
    series,
)
from hookline.ledger import LaneId
from hookline.ledger.records import Envelope, State, decode_record

_LAST_ID = 2**63 - 2
#: Ids that one query reads from a range, at most.
_STRIDE = 1000

c = deliveries.c
_ROWS = sa.select(c.id, c.record, c.payload)
_decode_envelope = msgspec.msgpack.Decoder(Envelope).decode


def decode_envelope(packed: bytes | None) -> Envelope | None:
    return _decode_envelope(packed) if packed else None


class Log:
    def __init__(self, db: Database) -> None:
        self._db = db

    def is_empty(self) -> bool:
        with self._db.reading() as connection:
            return connection.scalar(sa.select(sa.func.max(c.id))) is None

    def of_events(self, event_ids: Collection[str], tenant: str = OPERATOR) -> list[Row]:
        """Oldest first."""
        return sorted(self._rows(_of(tenant, _ROWS.where(c.event_id.in_(event_ids)))))

    def event_ids(self, prefix: str, limit: int, tenant: str = OPERATOR) -> list[str]:
        """Those that start with `prefix`, in alphabetical order."""
        # No id holds the last code point, which is not printable.
        within = c.event_id.between(prefix, prefix + "\U0010ffff")
        query = _of(tenant, sa.select(c.event_id).where(within).distinct().order_by(c.event_id))
        with self._db.reading() as connection:
            return list(connection.scalars(query.limit(limit)))

    def known_lanes(self, lanes: Sequence[LaneId]) -> list[LaneId]:
        """Those of the lanes that have rows, in order."""
        query = sa.select(series.c.lane).where(series.c.lane.in_([lane.text for lane in lanes]))
        with self._db.reading() as connection:
            known = set(connection.scalars(query))
        return [lane for lane in lanes if lane.text in known]

    def envelope(self, id: int) -> Envelope | None:
        with self._db.reading() as connection:
            return decode_envelope(connection.scalar(sa.select(c.envelope).where(c.id == id)))

    def get(self, ids: Sequence[int]) -> list[Row]:
        """The rows that exist, in order."""
        found = {row.id: row for row in self._rows(_ROWS.where(c.id.in_(ids)))} if ids else {}
        return [found[id] for id in ids if id in found]

    def page(
        self, query: Query, limit: int, after: int | None = None, *, newest_first: bool = True
    ) -> list[Row]:
        """The rows that follow the one whose id is `after`."""
        ids = self.ids(query, after, newest_first=newest_first, stride=limit)
        return self.get(list(islice(ids, limit)))

    def ids(
        self,
        query: Query,
        after: int | None = None,
        *,
        newest_first: bool = True,
        stride: int = _STRIDE,
    ) -> Iterator[int]:
        """The id of every row that matches. It holds no transaction open between two of them."""
        low = _first_id(query.since or 0)
        high = _LAST_ID if query.until is None else _first_id(query.until) - 1
        if after is not None:
            after = min(after, _LAST_ID)
            low, high = (low, min(high, after - 1)) if newest_first else (max(low, after + 1), high)
        if low > high or not query.states:
            return iter(())
        ids = _Merge(self._db, query, low, high, newest_first).ids(min(stride, _STRIDE))
        return ids if query.destination is None else self._sent_to(query.destination, ids)

    def counts(self, query: Query) -> dict[State, int]:
        """Of a query that names its lanes. It reads one entry of an index for each delivery."""
        chosen, states = _series_of(query), dict(zip(_codes_of(query), query.states, strict=True))
        high = _LAST_ID if query.until is None else _first_id(query.until) - 1
        counted = sa.select(c.state, sa.func.count()).group_by(c.state)
        counted = counted.where(c.id.between(_first_id(query.since or 0), high))
        if chosen is not None:
            # Adding 0 keeps the planner from preferring the index by state.
            counted = counted.where(c.series.in_(sa.select(chosen.c.id)), (c.state + 0).in_(states))
        with self._db.reading() as connection:
            found = {row[0]: row[1] for row in connection.execute(counted)}
        return {state: found.get(code, 0) for code, state in states.items()}

    def _sent_to(self, destination: str, ids: Iterator[int]) -> Iterator[int]:
        while some := list(islice(ids, _STRIDE)):
            query = sa.select(c.id).where(c.id.in_(some), c.destination == destination)
            with self._db.reading() as connection:
                matching = set(connection.scalars(query))
            yield from (id for id in some if id in matching)

    def _rows(self, query: sa.Executable) -> list[Row]:
        with self._db.reading() as connection:
            found = connection.execute(query).all()
        rows = [Row(id, decode_record(packed)) for id, packed, _ in found]
        for row, (_, _, payload) in zip(rows, found, strict=True):
            row.record.has_body = payload is not None
        return rows


def _of(tenant: str, query: sa.Select[Any]) -> sa.Select[Any]:
    return query.where(c.tenant == tenant)


def _codes_of(query: Query) -> list[int]:
    """The state codes that a query picks.

    In a query over all tenants, messages and tenants' dead letters count as delivered. Redis holds
    neither, so they are pruned by age and size as delivered events are.
    """
    if query.tenant is not None:
        codes = TENANT_CODES if query.tenant else STATE_CODES
        return [MESSAGE_CODE] if query.messages else [codes[state] for state in query.states]
    found = [STATE_CODES[state] for state in query.states]
    found += [TENANT_CODES[state] for state in query.states if state is not State.DEAD]
    return found + [MESSAGE_CODE, TENANT_CODES[State.DEAD]] * (State.DELIVERED in query.states)


def _first_id(time: int) -> int:
    return min(max(time, 0) << SERIAL_BITS, _LAST_ID)


class _Merge:
    """Merges the ranges that a query picks, between the ids `low` and `high`."""

    def __init__(self, db: Database, query: Query, low: int, high: int, newest_first: bool) -> None:
        self._db, self._query, self._low, self._high = db, query, low, high
        self._newest_first = newest_first
        self._states = _codes_of(query)
        self._series = _series_of(query)
        #: The index's columns before the id.
        self._columns = [c.job] * (query.job is not None)
        self._columns += [c.series] * (self._series is not None) + [c.state]

    def ids(self, stride: int) -> Iterator[int]:
        """A range is read only once its first row is due, and only as far as the caller goes."""
        sign = -1 if self._newest_first else 1
        heap = [(sign * id, key, self._rest(key, id, stride)) for id, key in self._first_rows()]
        heapq.heapify(heap)
        while heap:
            place, key, rest = heap[0]
            yield sign * place
            if (id := next(rest, None)) is None:
                heapq.heappop(heap)
            else:
                heapq.heapreplace(heap, (sign * id, key, rest))

    def _first_rows(self) -> Iterable[tuple[int, tuple[Any, ...]]]:
        """The first id of each range that has rows, and the range's values of `_columns`."""
        job = [] if self._query.job is None else [sa.literal(self._query.job, c.job.type)]
        start = sa.literal(self._high if self._newest_first else self._low, sa.BigInteger)
        chosen = [] if self._series is None else [self._series.c.id]
        firsts = [
            self._seek([*job, *chosen, state], start).limit(1).scalar_subquery()
            for state in self._states
        ]
        with self._db.reading() as connection:
            rows = connection.execute(sa.select(*firsts, *chosen)).all()
        return [
            (id, (*job, *row[len(firsts) :], state))
            for row in rows
            for state, id in zip(self._states, row, strict=False)
            if id is not None and self._low <= id <= self._high
        ]

    def _rest(self, key: tuple[Any, ...], id: int, stride: int) -> Iterator[int]:
        step = -1 if self._newest_first else 1
        while True:
            with self._db.reading() as connection:
                ids = connection.scalars(self._seek(key, id + step).limit(stride)).all()
            for id in ids:
                if id is None or not self._low <= id <= self._high:
                    return
                yield id
            if len(ids) < stride:
                return

    def _seek(self, key: Sequence[Any], start: Any) -> sa.Select[Any]:
        """The ids of one range from `start` on. A NULL also marks its end."""
        columns = [*self._columns, c.id]
        in_range = sa.and_(*(a == b for a, b in zip(self._columns, key, strict=True)))
        if self._db.path:
            query = sa.select(c.id).where(in_range)
            here: Any = c.id
        else:
            # Given equalities, PostgreSQL may walk the primary key and filter, which reads the
            # whole table for an empty range. Only the right index can give this order.
            query = sa.select(sa.case((in_range, c.id)))
            here, start = sa.tuple_(*columns), sa.tuple_(*key, start)
            if self._query.job is not None:
                query = query.where(c.job.is_not(None))
        if self._newest_first:
            return query.where(here <= start).order_by(*map(sa.desc, columns))
        return query.where(here >= start).order_by(*columns)


def _series_of(query: Query) -> sa.FromClause | None:
    """The ids of the series that the query picks, or None if it makes no choice among them."""
    conditions: list[sa.ColumnElement[bool]] = []
    if query.event_types is not None:
        conditions.append(series.c.event_type.in_(query.event_types))
    if query.lanes is not None:
        conditions.append(series.c.lane.in_([lane.text for lane in query.lanes]))
    if query.event_type is not None:
        conditions.append(series.c.event_type == query.event_type)
    if query.job is not None:
        conditions.append(series.c.id.in_(_series_in_job(query.job)))
    if query.tenant or (conditions and query.tenant is not None):
        conditions.append(series.c.tenant == query.tenant)
    return sa.select(series.c.id).where(*conditions).subquery() if conditions else None


def _series_in_job(job: str) -> sa.Select[Any]:
    """Skips through the job's index from one series to the next."""
    rows = deliveries.alias()
    # As in `_seek`, the order is one that only this index has.
    first = sa.select(rows.c.series).where(rows.c.job.between(job, job))
    first = first.order_by(rows.c.job, rows.c.series).limit(1)
    found = sa.select(first.scalar_subquery().label("id")).cte(recursive=True)
    later = first.where(rows.c.job == job, rows.c.series > found.c.id).scalar_subquery()
    return sa.select(found.union_all(sa.select(later).where(found.c.id.is_not(None))).c.id)
