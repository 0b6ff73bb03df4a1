"""Brings an index back in line with its tables after a change that the stream leaves out.

When the tables' layout changes, the follower first lets all earlier changes reach the index. A
thread then compares the index with the rows, while the stream goes on. The differences are queued
between the stream's own changes, except those of documents that the stream has written meanwhile.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from threading import Event, Thread

from hookline import settings
from hookline.errors import HooklineError
from hookline.ledger import LaneId, current_ledger
from hookline.search.cdc import pgoutput
from hookline.search.cdc.captured import Captured, Touch, Unusable
from hookline.search.cdc.differences import FROM_ROWS, Differences
from hookline.search.cdc.layout import (
    UNKNOWN,
    Layout,
    is_empty,
    known_layout,
    read_layout,
    save_layout,
)
from hookline.search.cdc.lookup import are_visible
from hookline.search.cdc.rows import Item
from hookline.search.cdc.source import CdcSource, Fault, Table
from hookline.search.cdc.stream import END_OF_WAL, Stream
from hookline.search.change import CAPTURED
from hookline.search.sources.postgres import Connection

logger = logging.getLogger("hookline.cdc")

#: Seconds between checks of the tables' layout.
LOOK_EVERY = 2.0
#: Seconds for which the stream is held so that the last of the earlier changes can land.
_DRAIN_TIMEOUT = 10.0
_LONGEST_WAIT = 300.0  # seconds after a comparison that failed
_BATCH_ROWS = 200
#: Differences wait while this many changes are pending, so that they do not delay the stream's.
_MAX_PENDING = 2000


class Resync:
    """Belongs to one stream. If it ends early, the next follower starts again from Redis."""

    def __init__(
        self, source: CdcSource, db: Connection, tables: list[Table], stream: Stream
    ) -> None:
        self._source, self._db, self._tables, self._stream = source, db, tables, stream
        self._lane = LaneId.sender(CAPTURED + source.index)
        self._known = known_layout(source, db, tables)
        #: The layout that the index is being brought in line with.
        self._target: Layout | None = None
        #: A position in the WAL, and a time by Redis, after every change that came before it.
        self._position: int | None = None
        self._passed_at: int | None = None
        self._comparison: Future[Differences] | None = None
        self._found: Iterator[Item] | None = None
        #: The documents that the stream has changed since the comparison began.
        self._streamed: set[str] = set()
        #: The tables and partitions that the stream has described, and its latest transactions.
        self._described: set[int] = set()
        self._transactions: deque[int] = deque(maxlen=1000)
        self._cancelled, self._next_check, self._failures = Event(), 0.0, 0
        #: Why the comparison keeps failing.
        self.faults: list[Fault] = []

    def close(self) -> None:
        self._cancelled.set()

    def observe(self, message: pgoutput.Message) -> None:
        if isinstance(message, pgoutput.Begin):
            self._transactions.append(message.id)
        elif isinstance(message, pgoutput.Truncate):
            for oid in self._known.storage.keys() & set(message.relations):
                self._mark(oid)
        elif isinstance(message, pgoutput.Relation) and message.oid not in self._described:
            self._described.add(message.oid)
            # A partition may be created, filled and dropped between two checks.
            if message.oid not in self._known.storage:
                self._mark(message.oid)

    def note_streamed(self, batch: Sequence[Item]) -> None:
        if self._comparison:
            self._streamed.update(item.change.id for item in batch if isinstance(item, Captured))

    def next_batch(self) -> list[Item]:
        """Takes the next step that is due. Store what it returns before calling it again."""
        if self._found:
            lane = current_ledger().lanes.get(self._lane)
            if lane and lane.pending >= _MAX_PENDING:
                return []
            if batch := list(islice(self._found, _BATCH_ROWS)):
                return batch
            self._finish()
        elif time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + LOOK_EVERY
            self._look()
        return []

    def _mark(self, oid: int) -> None:
        self._known.storage[oid] = UNKNOWN
        save_layout(self._source.index, self._known)
        if self._target and (self._comparison or oid not in self._target.storage):
            self._target.storage[oid] = UNKNOWN

    def _look(self) -> None:
        if self._target is None:
            self._target = self._changed_layout()
        elif self._position is None:
            # This is one look later, so that an asynchronous commit has been flushed.
            [(self._position,)] = self._db.execute(END_OF_WAL)
        elif self._comparison is None:
            if self._stream.complete >= self._position and self._drain():
                self._start_comparison(self._target)
        elif self._comparison.done():
            self._take_result(self._comparison)

    def _changed_layout(self) -> Layout | None:
        layout, known = read_layout(self._source, self._db, self._tables), self._known
        added = layout.storage.keys() - known.storage.keys()
        if empty := {oid: layout.storage[oid] for oid in added if is_empty(self._db, oid)}:
            known.storage |= empty
            save_layout(self._source.index, known)
        if layout == known:
            return None
        self._log("a table was truncated or altered, so the index will be compared with its rows")
        return layout

    def _drain(self) -> bool:
        """Returns True once no change is pending. One that is might bring back a row that went."""
        ledger, give_up_at = current_ledger(), time.monotonic() + _DRAIN_TIMEOUT
        self._passed_at = self._passed_at or ledger.now()
        while (lane := ledger.lanes.get(self._lane)) and lane.pending:
            is_behind = lane.oldest is not None and lane.oldest <= self._passed_at
            if is_behind or lane.paused or lane.retry or time.monotonic() > give_up_at:
                return False
            self._stream.keep_alive()
            time.sleep(0.02)
        return True

    def _deletable(self, target: Layout) -> tuple[str, ...]:
        """Returns the senders whose documents must have come from these tables."""
        if target.tables[0] != self._known.tables[0]:
            return ()  # the settings may name the wrong table or database
        source = settings.current().indexes[self._source.index].source
        has_other_source = source and source.is_live
        if self._source.query or (self._known.may_have_lost_rows(target) and not has_other_source):
            return FROM_ROWS
        return (CAPTURED,)

    def _start_comparison(self, target: Layout) -> None:
        dropped = self._known.column_names - target.column_names
        differences = Differences(
            self._source.index, self._deletable(target), dropped, self._cancelled
        )
        self._comparison = Future()
        arguments = differences, [*self._transactions], self._comparison
        Thread(target=self._compare, args=arguments, daemon=True).start()

    def _compare(
        self, differences: Differences, transactions: list[int], result: Future[Differences]
    ) -> None:
        try:
            self._check_visible(transactions)
            differences.find()
        except Exception as error:
            differences.close()
            result.set_exception(error)
        else:
            result.set_result(differences)

    def _check_visible(self, transactions: list[int]) -> None:
        source = self._source
        with source.query_session() if source.query else source.session() as db:
            [(end,)] = db.execute(END_OF_WAL)
            if end < self._position or not are_visible(db, transactions):
                raise HooklineError("queries do not show the latest commits yet")

    def _take_result(self, comparison: Future[Differences]) -> None:
        if (error := comparison.exception()) is None:
            self._found, self._failures, self.faults = self._items(comparison.result()), 0, []
            return
        self._comparison, self._streamed = None, set()
        self._failures += 1
        self._next_check = time.monotonic() + min(LOOK_EVERY * 2**self._failures, _LONGEST_WAIT)
        why = str(error) if isinstance(error, HooklineError) else type(error).__name__
        why = why.removeprefix(f"cdc.{self._source.index}: ").rstrip(".")
        cause = f"the index cannot be compared with its altered table: {why}"
        self._log(cause)
        if self._failures > 2:
            fix = "Check the engine, and that the role may SELECT every row. It is tried again."
            self.faults = [Fault(cause, fix, "rows")]

    def _items(self, differences: Differences) -> Iterator[Item]:
        assert self._target
        started, index = time.time_ns() // 1000, self._source.index

        def id_of(number: int | str) -> str:
            # It sorts after the commits that have been read, and before all others.
            return f"{self._stream.complete - 1:016x}-ffffffff.0-{started:x}-{number}"

        with closing(differences):
            for number, found in enumerate(differences):
                if self._source.query:
                    yield Touch(id_of(number), None, found.change.id)
                elif found.change.id not in self._streamed:
                    yield Captured(id_of(number), found.change, found.previous)
        if differences.unusable:
            error = f"a row of the altered table makes no document: {differences.unusable}"
            yield Unusable(id_of("row"), "mapping", error, {})
        if differences.kept and self._known.may_have_lost_rows(self._target):
            error = (
                f"rows have left the table, and {differences.kept:,} of the documents that have no "
                f"row may have come from elsewhere; `hookline reconcile {index}` lists them"
            )
            yield Unusable(id_of("kept"), "truncate", error, {"documents": differences.kept})

    def _finish(self) -> None:
        assert self._target
        save_layout(self._source.index, self._target)
        self._known, self._streamed = self._target, set()
        self._target = self._position = self._passed_at = self._comparison = self._found = None
        self._log("the differences from the altered table have been queued")

    def _log(self, text: str) -> None:
        logger.info("cdc.%s: %s", self._source.index, text)
