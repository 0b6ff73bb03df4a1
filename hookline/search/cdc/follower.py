"""Follows a replication slot: reads a batch of changes, stores it, and confirms it."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from threading import Event
from typing import TypeVar

from hookline import settings
from hookline.errors import BacklogFull, HooklineError, SettingsError, StoreUnavailable
from hookline.search.cdc import registry
from hookline.search.cdc.alerts import Alerts
from hookline.search.cdc.captured import Captured, Touch, Unusable
from hookline.search.cdc.order import CommitOrder
from hookline.search.cdc.preflight import faults
from hookline.search.cdc.slots import may_not_replicate
from hookline.search.cdc.source import CdcSource, Fault, PreflightError
from hookline.search.engines.base import EngineFailure
from hookline.search.writer import writer_for

# isort: split
# These come after cdc.source, whose import explains how to install a missing driver.
import psycopg

from hookline.search.cdc.lookup import Lookup
from hookline.search.cdc.resync import Resync
from hookline.search.cdc.rows import Item, Rows
from hookline.search.cdc.store import store_batch
from hookline.search.cdc.stream import END_OF_WAL, Stream
from hookline.search.sources.postgres import Connection, explain

logger = logging.getLogger("hookline.cdc")

#: A batch ends at either limit, even inside a transaction, so a large transaction does not use more
#: memory.
_BATCH_ROWS, _BATCH_BYTES = 200, 4 * 2**20
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 5.0  # seconds
#: Seconds for which storing a batch is retried while the slot is held. PostgreSQL cannot shut down
#: during that time.
_STORE_TIMEOUT = 30.0
_REMIND_EVERY = 60.0  # seconds
#: Seconds between checks that the tables still fit, as they can be altered at any time.
CHECK_EVERY = 30.0

T = TypeVar("T")


class Follower:
    """Follows one index's slot until `stop` is set.

    Errors after it has started are retried. With `wait`, errors at start-up are retried too.
    """

    def __init__(self, index: str, stop: Event, wait: bool = False) -> None:
        self._index, self._stop, self._wait = index, stop, wait
        self._pause = _FIRST_WAIT
        self._last_logged, self._last_logged_at = "", 0.0
        self._alerts = Alerts(index)
        #: The furthest position that an earlier connection reached.
        self._reached: int | None = None

    def run(self) -> None:
        while not self._stop.is_set() and self._is_wanted():
            self._alerts.send_heartbeat()
            try:
                self._follow(source := CdcSource(self._index))
                continue
            except psycopg.errors.ObjectInUse:
                self._wait = True
                self._log(logging.INFO, "standing by: another follower has the slot")
                self._alerts.stood_by(source.slot_name)
            except (psycopg.Error, HooklineError) as error:
                why = explain(error) if isinstance(error, psycopg.Error) else str(error)
                if not self._wait:
                    if isinstance(error, HooklineError):
                        raise
                    raise HooklineError(f"cdc.{self._index}: {why}") from None
                self._log(logging.WARNING, f"not following, and trying again: {why}")
                self._alerts.failed(self._unprefixed(why), isinstance(error, SettingsError))
            except Exception as error:
                # The supervisor starts another follower, which would fail in the same place.
                self._alerts.failed(f"the follower raised {type(error).__name__}", True)
                raise
            self._back_off()

    def _is_wanted(self) -> bool:
        with suppress(SettingsError):  # the earlier settings stay, and the workers say so
            settings.refresh()
        if self._wait and self._index not in settings.current().cdc:
            self._log(logging.WARNING, "not in the settings; the workers will drop its slot")
            return False
        return True

    def _follow(self, source: CdcSource) -> None:
        """Returns when asked to stop, or when the settings have changed."""
        began_with = settings.current()
        with ExitStack() as stack:
            db = stack.enter_context(closing(source.connect()))
            tables = source.tables(db)
            found = faults(source, db, tables)
            # A running follower carries on despite faults that affect only some rows. Stopping
            # would delay all other rows, and fill the disk with WAL.
            if found and (not self._wait or any(fault.stops == "stream" for fault in found)):
                raise source.preflight_error(*found)
            [(end_at_start,)] = db.execute(END_OF_WAL)
            replication = stack.enter_context(closing(_connect_to_stream(source, db)))
            stream = Stream(replication, source.slot_name)
            rows = Rows(source, tables, db, stream.encoding)
            lookup = None
            if source.query:
                reader = stack.enter_context(closing(source.query.connect()))
                lookup = Lookup(source, reader, stream.keep_alive)
            writer, self._wait = writer_for(self._index), True
            # Under an earlier name of the index, a follower may have had the slot until just now.
            self._with_retries(writer.former_names.inherit, stream)
            order = CommitOrder(self._index, writer.reader if lookup else None, stream.history)
            self._with_retries(lambda: registry.remember(source), stream)
            resync = self._with_retries(lambda: Resync(source, db, tables, stream), stream)
            stack.callback(resync.close)
            names = ", ".join(table.sql for table in tables)
            self._log(logging.INFO, f"following {names} through the slot {source.slot_name}")
            self._report(source.preflight_error(*found) if found else None)
            reached_before, checked_at = self._reached, time.monotonic()
            while not self._stop.is_set() and settings.current() is began_with:
                batch, drained = _next_batch(stream, rows, resync)
                resync.note_streamed(batch)
                self._store_items(batch, order, stream, lookup)
                stream.confirm()
                # Connecting proves nothing, since a stream can fail at the same change each time.
                self._reached = max(stream.complete, self._reached or 0)
                if stream.complete >= min(end_at_start, (reached_before or end_at_start) + 1):
                    self._alerts.progressed()
                if differences := self._with_retries(resync.next_batch, stream):
                    self._store_items(differences, order, stream, lookup)
                if time.monotonic() - checked_at > CHECK_EVERY:
                    self._check_tables(resync.faults)
                    checked_at = time.monotonic()
                if drained and not differences:
                    stream.wait(0.5)
                with suppress(SettingsError):
                    settings.refresh()
            stream.report()

    def _check_tables(self, others: list[Fault]) -> None:
        source = CdcSource(self._index)
        try:
            with source.session() as db:
                found = faults(source, db, source.tables(db))
        except PreflightError as error:
            found = error.faults
        except HooklineError:
            return  # a server that refuses new connections may well keep streaming
        found = found or others
        self._report(source.preflight_error(*found) if found else None)

    def _report(self, error: PreflightError | None) -> None:
        if error:
            self._log(logging.WARNING, str(error))
        self._alerts.checked_tables(self._unprefixed(str(error)) if error else None)

    def _store_items(
        self, batch: Sequence[Item], order: CommitOrder, stream: Stream, lookup: Lookup | None
    ) -> None:
        self._store([item for item in batch if not isinstance(item, Touch)], order, stream)
        if lookup and (touches := [item for item in batch if isinstance(item, Touch)]):
            with closing(lookup.batches(touches)) as batches:
                for documents in batches:
                    self._store(documents, order, stream)

    def _store(
        self, batch: Sequence[Captured | Unusable], order: CommitOrder, stream: Stream
    ) -> None:
        self._alerts.send_heartbeat(stream.slot)
        if not batch:
            return
        captured = [item for item in batch if isinstance(item, Captured)]
        unusable = [item for item in batch if isinstance(item, Unusable)]
        ordered = self._with_retries(lambda: order.apply(captured), stream) if captured else []
        self._with_retries(lambda: store_batch(self._index, [*unusable, *ordered]), stream)

    def _with_retries(self, step: Callable[[], T], stream: Stream) -> T:
        give_up_at = time.monotonic() + _STORE_TIMEOUT
        while True:
            try:
                result = step()
            except (BacklogFull, StoreUnavailable, EngineFailure) as error:
                if self._stop.is_set() or time.monotonic() > give_up_at:
                    raise
                self._log(logging.WARNING, f"waiting, while PostgreSQL keeps the changes: {error}")
                stream.report()
                self._back_off()
            else:
                self._pause = _FIRST_WAIT
                return result

    def _back_off(self) -> None:
        self._stop.wait(self._pause)
        self._pause = min(self._pause * 2, _LONGEST_WAIT)

    def _log(self, level: int, text: str) -> None:
        due = level > logging.INFO and time.monotonic() - self._last_logged_at > _REMIND_EVERY
        if text != self._last_logged or due:
            self._last_logged, self._last_logged_at = text, time.monotonic()
            logger.log(level, "cdc.%s: %s", self._index, self._unprefixed(text))

    def _unprefixed(self, text: str) -> str:
        return text.replace(f"cdc.{self._index}: ", "")


def _connect_to_stream(source: CdcSource, db: Connection) -> Connection:
    try:
        return source.connect_to_stream(db)
    except psycopg.OperationalError as error:
        if "walsender" in str(error) or "WAL sender" in str(error):
            raise source.preflight_error(may_not_replicate(db)) from None
        raise


def _next_batch(stream: Stream, rows: Rows, resync: Resync) -> tuple[list[Item], bool]:
    """Returns the changes that have arrived, and whether the stream is now drained."""
    batch: list[Item] = []
    bytes_left = _BATCH_BYTES
    while len(batch) < _BATCH_ROWS and bytes_left > 0:
        message, size = stream.read()
        if not size:
            return batch, True
        bytes_left -= size
        if message is not None:
            resync.observe(message)
            batch += rows.read(message)
    return batch, False
