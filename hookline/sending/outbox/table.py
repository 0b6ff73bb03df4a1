"""Every query of the outbox's table. Django and SQLAlchemy differ only in how they run them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from hookline.errors import HooklineError
from hookline.sending.outbox.clocks import POSTGRESQL_NOW, lead_of, local_now
from hookline.sending.outbox.rows import ADDRESSED, NEW, TABLE, Event, Row, decode_event

#: The most rows, and about the most bytes of payloads, that are read at once.
BATCH_ROWS, BATCH_BYTES = 250, 4 << 20
#: A larger payload is read only once its row is known to fit in the batch.
_SMALL = BATCH_BYTES // BATCH_ROWS
_COLUMNS = ", ".join(Row._fields[:-1])
_VALUES = ", ".join(f":{name}" for name in Row._fields)
# With `=`, PostgreSQL may walk the primary key instead, past every row of the other lanes.
_IN_LANE = "held_for BETWEEN :lane AND :lane"
# A condition that always holds, and lets its own transaction commit without waiting for the disk.
_WITHOUT_FSYNC = "(SELECT set_config('synchronous_commit', 'off', true)) = 'off'"

#: By id, in order.
Rows = dict[int, Row]


class OutboxUnavailable(HooklineError):
    """The outbox's table cannot be read or written."""


class Head(NamedTuple):
    """The first row that waits for a lane."""

    held_for: str
    written_at: int


class Result(NamedTuple):
    rows: Sequence[Any]
    changed: int


class _AlreadyTaken(Exception):
    """Another relay has taken some of the rows."""


class Table(ABC):
    #: Which database it is in. It is safe to show.
    name: str
    #: How to create the table there.
    how_to_create: str
    is_postgresql: bool
    #: Milliseconds by which its clock was ahead of this machine's when rows were last read.
    clock_lead = 0

    @abstractmethod
    def run(self, sql: str, **values: Any) -> Result:
        """Runs a statement that has `:name` placeholders. Raises OutboxUnavailable."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Outside one, each statement commits by itself."""

    def is_in_use(self) -> bool:
        """False for one of Django's databases that has no outbox table, or is read-only."""
        return True

    def close(self) -> None:  # noqa: B027
        """Closes any connections that were opened for this object alone."""

    def unavailable(self, error: BaseException) -> OutboxUnavailable:
        """`error` is the driver's own. Only its first line is free of the statement's values."""
        cause = str(error).partition("\n")[0]
        fix = f"; {self.how_to_create}" if is_missing_table(error) else ""
        return OutboxUnavailable(f"the outbox in {self.name} is unavailable: {cause}{fix}")

    def last_id(self) -> int:
        return int(self.run(f"SELECT MAX(id) FROM {TABLE}").rows[0][0] or 0)

    def new_rows(self, up_to: int) -> Rows:
        return self._first_rows(f"{_IN_LANE} AND id <= {up_to:d}", NEW, BATCH_ROWS)

    def addressed_rows(self, up_to: int) -> Rows:
        """New rows whose destination needs no lookup.

        A row is left out if an earlier one with its ordering key does need a lookup.
        """
        behind = (
            f"SELECT 1 FROM {TABLE} AS earlier WHERE earlier.ordering_key = {TABLE}.ordering_key "
            f"AND earlier.id < {TABLE}.id AND earlier.event NOT LIKE :addressed"
        )
        where = f"{_IN_LANE} AND id <= {up_to:d} AND event LIKE :addressed"
        return self._first_rows(
            f"{where} AND NOT EXISTS ({behind})", NEW, BATCH_ROWS, addressed=f"%{ADDRESSED}"
        )

    def held_rows(self, lane: str, limit: int) -> Rows:
        return self._first_rows(_IN_LANE, lane, limit)

    def with_earlier(
        self, ids: Collection[int], ordering_keys: Collection[str]
    ) -> tuple[Rows, bool]:
        """These new rows, and the earlier new rows that have one of these ordering keys.

        It also tells whether any row is held, which saves each commit a statement.
        """
        marks, values = _listed("key", ordering_keys)
        earlier = f" OR (ordering_key IN ({marks}) AND id < {max(ids):d})" if marks else ""
        where, last_lane = f"id IN ({_numbers(ids)}){earlier}", f"SELECT MAX(held_for) FROM {TABLE}"
        found = self._select(where, "id", BATCH_ROWS, f", ({last_lane})", **values)
        return self._with_payloads(found), bool(found) and found[0][-1] != NEW

    def first_new(self) -> Head | None:
        return self._head(_IN_LANE, NEW)

    def first_held_after(self, lane: str) -> Head | None:
        """The head of the next lane that has held rows."""
        return self._head("held_for > :lane", lane)

    def holding(self, lanes: Collection[str]) -> set[str]:
        """Those of the lanes that have held rows."""
        held, left = set[str](), list(lanes)
        for start in range(0, len(left), 100):
            _, values = _listed("lane", left[start : start + 100])
            tests = (f"EXISTS (SELECT 1 FROM {TABLE} WHERE held_for = :{n})" for n in values)
            [answers] = self.run(f"SELECT {', '.join(tests)}", **values).rows
            held.update(lane for lane, has in zip(values.values(), answers, strict=True) if has)
        return held

    def delete(self, ids: Collection[int]) -> int:
        """Deletes relayed rows. It skips the fsync, since relaying a row twice is harmless."""
        no_fsync = f" AND {_WITHOUT_FSYNC}" if self.is_postgresql else ""
        return self._delete(ids, no_fsync)

    def _delete(self, ids: Collection[int], also: str = "") -> int:
        sql = f"DELETE FROM {TABLE} WHERE id IN ({_numbers(ids)}){also}"
        return self.run(sql).changed if ids else 0

    def erase(self, fragment: str, is_meant: Callable[[Event], bool]) -> int:
        """Deletes the rows that `find` gives, and returns how many."""
        count = 0
        # Search again, since a relay may have just replaced a row with held ones.
        while ids := self.find(fragment, is_meant):
            count += self._delete(ids)
        return count

    def find(self, fragment: str, is_meant: Callable[[Event], bool]) -> list[int]:
        """It reads the whole table, but decodes only the events whose JSON holds `fragment`."""
        pattern = "%" + re.sub("[!%_]", r"!\g<0>", fragment) + "%"
        sql = f"SELECT id, event FROM {TABLE} WHERE event LIKE :pattern ESCAPE '!'"
        ids = []
        for id, event in self.run(sql, pattern=pattern).rows:
            with suppress(msgspec.DecodeError):
                ids += [id] * is_meant(decode_event(event))
        return ids

    def replace(self, ids: Collection[int], held: Sequence[Row]) -> bool:
        """Puts held rows in the place of new ones, unless another relay has taken any of those."""
        with suppress(_AlreadyTaken), self.transaction():
            for row in held:
                sql = f"INSERT INTO {TABLE} ({_COLUMNS}, payload) VALUES ({_VALUES})"
                self.run(sql, **row._asdict())
            if self.delete(ids) != len(ids):
                raise _AlreadyTaken
            return True
        return False

    def _head(self, where: str, lane: str) -> Head | None:
        sql = f"SELECT held_for, written_at FROM {TABLE} WHERE {where}"
        found = self.run(f"{sql} ORDER BY held_for, id LIMIT 1", lane=lane).rows
        return Head(*found[0]) if found else None

    def _first_rows(self, where: str, lane: str, limit: int, **values: Any) -> Rows:
        select = partial(self._select, where, "held_for, id", limit, lane=lane, **values)
        if not self.is_postgresql:
            return self._with_payloads(select())
        with self.transaction():
            # PostgreSQL's statistics say that the table is nearly empty, as it usually is. After an
            # outage the planner would therefore sort the whole backlog for each batch.
            self.run("SET LOCAL enable_sort = off")
            return self._with_payloads(select())

    def _select(
        self, where: str, order: str, limit: int, more_columns: str = "", **values: Any
    ) -> Sequence[Any]:
        now, asked_at = POSTGRESQL_NOW if self.is_postgresql else "NULL", local_now()
        found = self.run(
            f"SELECT {now}, id, LENGTH(payload), "
            f"CASE WHEN LENGTH(payload) <= {_SMALL} THEN payload END, "
            f"{_COLUMNS}{more_columns} FROM {TABLE} "
            f"WHERE {where} ORDER BY {order} LIMIT {limit:d}",
            **values,
        ).rows
        if found and self.is_postgresql:
            self.clock_lead = lead_of(found[0][0], asked_at)
        return found

    def _with_payloads(self, found: Sequence[Any]) -> Rows:
        payloads, columns, total = {}, {}, 0
        for _, id, size, payload, *rest in found:
            payloads[id], columns[id] = payload, rest[: len(Row._fields) - 1]
            if (total := total + size) >= BATCH_BYTES:
                break
        if large := [id for id, payload in payloads.items() if payload is None]:
            sql = f"SELECT id, payload FROM {TABLE} WHERE id IN ({_numbers(large)})"
            payloads |= dict(self.run(sql).rows)
        return {
            id: Row._make([*columns[id], bytes(payload)])
            for id, payload in payloads.items()
            if payload is not None  # or else another relay has just taken the row
        }


def is_missing_table(error: BaseException) -> bool:
    text = str(error).partition("\n")[0]
    return TABLE in text and any(words in text for words in ("no such table", "not exist"))


def _numbers(ids: Iterable[int]) -> str:
    return ", ".join(f"{id:d}" for id in ids)


def _listed(prefix: str, items: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Placeholders for the items, and their values."""
    values = {f"{prefix}{place}": item for place, item in enumerate(items)}
    return ", ".join(f":{name}" for name in values), values
