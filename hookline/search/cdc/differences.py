"""Finds the documents that differ from a followed table's rows, or from its source query's."""

import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from threading import Event
from typing import NamedTuple

import msgspec

from hookline.errors import HooklineError
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.dead_letters import Group
from hookline.search import content
from hookline.search.cdc import pgoutput
from hookline.search.cdc.captured import Captured, Unusable
from hookline.search.cdc.layout import is_awaited, read_layout
from hookline.search.cdc.preflight import faults, sent_columns
from hookline.search.cdc.rows import Rows
from hookline.search.cdc.source import CdcSource, Table
from hookline.search.change import CAPTURED, Change, Document, InvalidChange, Version
from hookline.search.internal_changes import decode_change
from hookline.search.mapping import read_id
from hookline.search.sources.postgres import Connection
from hookline.search.versions import covers
from hookline.search.writer import writer_for

#: The senders whose documents were made from rows, rather than from events.
FROM_ROWS = (CAPTURED, "reconcile:")
_PAGE = 500
#: Seconds between checks for a statement that is waiting to lock the table.
_LOCK_CHECK_EVERY = 0.1


class Difference(msgspec.Struct, array_like=True):
    change: Change
    #: The version that an earlier row gave the document.
    previous: Version | None = None


class _Held(NamedTuple):
    version: Version | None
    sender: str
    #: None for a dead letter.
    document: Document | None


class Differences:
    """Both sides go through a temporary file, so memory does not grow with the table.

    A document whose row is gone is deleted if its sender starts with one of `deletable`. A field
    that the row lacks is no difference, unless it has the name of one of the `dropped` columns.
    """

    def __init__(
        self, index: str, deletable: tuple[str, ...], dropped: set[str], cancelled: Event
    ) -> None:
        self._source, self._writer = CdcSource(index), writer_for(index)
        self._deletable, self._dropped, self._cancelled = deletable, dropped, cancelled
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.executescript(
            "CREATE TABLE held (id TEXT PRIMARY KEY, state BLOB, has_row INT);"
            "CREATE TABLE found (difference BLOB)"
        )
        #: How many documents have no row, but may not be deleted.
        self.kept = 0
        #: The error of the first row that could not be made into a document.
        self.unusable: str | None = None

    def close(self) -> None:
        self._file.close()

    def find(self) -> None:
        """The index is read first, so that a document which is newer than the rows is not seen."""
        source = self._source
        with source.session() as db:
            tables = source.tables(db)
            if found := [fault for fault in faults(source, db, tables) if fault.stops == "stream"]:
                raise source.preflight_error(*found)
        self._read_dead_letters()
        self._read_index()
        self._read_rows(tables)
        for id, state in self._file.execute("SELECT id, state FROM held WHERE NOT has_row"):
            held = _Held(*content.decode(state))
            if held.sender.startswith(self._deletable):
                self._add(Difference(Change(id, held.version or 0, deleted=True)))
            else:
                self.kept += 1

    def __iter__(self) -> Iterator[Difference]:
        for (text,) in self._file.execute("SELECT difference FROM found"):
            yield msgspec.convert(content.decode(text), Difference)

    def _read_dead_letters(self) -> None:
        """These count as documents, since a replay would bring back a row that has gone."""
        ledger, low = current_ledger(), 0
        group = Group("lane", LaneId.sender(CAPTURED + self._source.index).text)
        while found := ledger.dead_letters.find(group, _PAGE, low=low):
            low = found[-1][1] + 1
            records = ledger.deliveries.get_many(ref for ref, _ in found)
            for body in filter(None, ledger.deliveries.bodies(records)):
                with suppress(InvalidChange):
                    change = decode_change(body)
                    self._hold(change.id, _Held(change.version, change.sender, None))

    def _read_index(self) -> None:
        with closing(self._writer.reader.pages(whole=True)) as pages:
            for page in pages:
                self._stop_if_cancelled()
                for stored in page:
                    held = _Held(stored.version, stored.sender or "", stored.document)
                    self._hold(stored.id, held)

    def _read_rows(self, tables: list[Table]) -> None:
        """Stops if another ALTER TABLE is waiting, because every query would queue behind it."""
        source = self._source
        rows = self._query_rows() if source.query else self._table_rows(tables[0])
        with source.session() as db, closing(rows):
            layout, next_check = read_layout(source, db, tables), 0.0
            for change in rows:
                if change:
                    self._compare(change)
                if time.monotonic() >= next_check:
                    self._stop_if_cancelled()
                    if is_awaited(db, layout):
                        raise HooklineError("another statement needs the table to itself")
                    next_check = time.monotonic() + _LOCK_CHECK_EVERY

    def _hold(self, id: str, held: _Held) -> None:
        earlier = self._held(id)
        if earlier is None or covers(held.version, earlier.version):
            self._file.execute("REPLACE INTO held VALUES (?, ?, 0)", (id, content.encode(held)))

    def _held(self, id: str) -> _Held | None:
        found = self._file.execute("SELECT state FROM held WHERE id = ?", (id,)).fetchone()
        return _Held(*content.decode(found[0])) if found else None

    def _compare(self, change: Change) -> None:
        self._note_row(change.id)
        if (held := self._held(change.id)) is None:
            if not change.deleted:
                self._add(Difference(change))
        elif (
            change.document is None
            or held.document is None
            or not covers(held.version, change.version)
            or self._differs(change.document, held.document)
        ):
            previous = held.version if held.sender.startswith(FROM_ROWS) else None
            self._add(Difference(change, previous))

    def _note_row(self, id: str) -> None:
        self._file.execute("UPDATE held SET has_row = 1 WHERE id = ?", (id,))

    def _note_unusable(self, row: Document, why: str) -> None:
        """Its document stays as it is, as it would after an update in the stream."""
        self.unusable = self.unusable or why
        if where := self._source.mapping.id_in_row:
            with suppress(InvalidChange):
                self._note_row(read_id(where(row), where))

    def _add(self, difference: Difference) -> None:
        self._file.execute("INSERT INTO found VALUES (?)", (content.encode(difference),))

    def _differs(self, row: Document, held: Document) -> bool:
        engine = self._writer.engine
        if any(held.get(name) is not None for name in self._dropped - row.keys()):
            return True
        row = engine.vectors.aligned(row, held)
        return engine.digest(row) != engine.digest({name: held.get(name) for name in row})

    def _query_rows(self) -> Generator[Change | None, None, None]:
        """Yields None for a row that makes no document."""
        source = self._source
        assert source.query
        with closing(source.query.rows()) as rows:
            for row in rows:
                try:
                    yield None if source.hides(row) else source.mapping.from_listed_row(row)
                except InvalidChange as error:
                    self._note_unusable(row, str(error))
                    yield None

    def _table_rows(self, table: Table) -> Generator[Change | None, None, None]:
        """Decodes the rows as the stream's inserts, so that they make the same documents."""
        source = self._source
        with source.session() as db, closing(source.connect_unconverted(db)) as reader:
            encoding = reader.info.encoding.replace("ascii", "utf-8")
            rows = Rows(source, [table], db, encoding)
            for message in _as_inserts(source, table, db, reader, encoding):
                for item in rows.read(message):
                    if isinstance(item, Captured):
                        yield item.change
                    elif isinstance(item, Unusable):
                        self._note_unusable(item.payload["row"], item.error)
                        yield None

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise HooklineError("the comparison was cancelled")


def _as_inserts(
    source: CdcSource, table: Table, db: Connection, reader: Connection, encoding: str
) -> Iterator[pgoutput.Message]:
    names = sent_columns(db, table)
    read = source.columns_read(table, names)
    listed = ", ".join('"{}"'.format(n.replace('"', '""')) if n in read else "NULL" for n in names)
    # With row security off, a policy that would hide rows is an error instead.
    reader.execute("BEGIN READ ONLY; SET LOCAL row_security = off")
    reader.execute(f"DECLARE hookline CURSOR FOR SELECT {listed} FROM {table.sql}".encode(encoding))
    places = range(len(names))
    while (
        page := reader.execute(f"FETCH {_PAGE} FROM hookline".encode()).pgresult
    ) and page.ntuples:
        columns = [pgoutput.Column(names[at], page.ftype(at), page.fmod(at)) for at in places]
        yield pgoutput.Relation(table.oid, table.schema, table.name, columns)
        for row in range(page.ntuples):
            values: pgoutput.Values = [page.get_value(row, at) for at in places]
            yield pgoutput.RowChange(table.oid, "insert", None, values)
