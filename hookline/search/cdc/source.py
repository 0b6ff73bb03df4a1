"""Inspects the tables, publication and slot that a [cdc.INDEX] section names."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

from hookline import settings
from hookline.errors import HooklineError, NotFound, SettingsError
from hookline.search.change import Document
from hookline.search.expressions import Expression
from hookline.search.mapping import Mapping
from hookline.search.row_mapping import fields_read
from hookline.search.sources.live import LiveSource, id_column
from hookline.search.sources.postgres import Connection, address_of, connect, explain
from hookline.settings.secret import Secret

import psycopg  # isort: skip  (after sources.postgres, which says how to install it)

_PLACEHOLDER = re.compile(r"%\(([^)]+)\)s")
#: Python has no codec for these, so PostgreSQL must convert them.
_UNREADABLE_ENCODINGS = ("EUC_TW", "MULE_INTERNAL")


class Table(NamedTuple):
    oid: int
    schema: str
    name: str
    #: Quoted as SQL needs it.
    sql: str
    #: The rest is set if documents are read through a query. With no `id_query`, the one id column
    #: holds the document's id.
    id_columns: frozenset[str] = frozenset()
    id_query: str | None = None
    version_column: str | None = None


class Slot(NamedTuple):
    active: bool
    lost: bool
    #: Bytes of WAL past the confirmed position.
    lag: int
    #: True if the server could copy it to its standbys, but it is not marked for that.
    could_fail_over: bool


class Server(NamedTuple):
    host: str
    #: It tells one database of one running server from every other, even from a copy or a standby.
    id: str


class Fault(NamedTuple):
    cause: str
    fix: str
    #: Whether the fault stops the whole stream, or affects only some rows.
    stops: Literal["stream", "rows"] = "stream"


class PreflightError(SettingsError):
    def __init__(self, index: str, faults: list[Fault]) -> None:
        super().__init__("\n".join(f"cdc.{index}: {f.cause}. {f.fix}" for f in faults))
        self.faults = faults


class SlotSource:
    """A slot and its database. It needs no settings, since the slot may have left them."""

    def __init__(self, index: str, slot_name: str, url: Secret) -> None:
        self.index, self.slot_name, self._url = index, slot_name, url

    def url_without_password(self) -> str:
        return self._url.written if self._url.is_reference else self.address()

    def address(self) -> str:
        """Where the URL leads now, without its password. Raises SettingsError."""
        try:
            return address_of(self._url.reveal())
        except psycopg.Error:
            raise SettingsError(f"cdc.{self.index}.url is not a PostgreSQL URL") from None

    def server(self) -> Server:
        with self.session() as db:
            [(id,)] = db.execute("SELECT pg_postmaster_start_time() || ' ' || current_database()")
            return Server(f"{db.info.host}:{db.info.port}", id)

    def connect(self, **options: str) -> Connection:
        return connect(self._url.reveal(), f"cdc.{self.index}.url", **options)

    def connect_to_stream(self, db: Connection) -> Connection:
        return self.connect_unconverted(db, replication="database")

    def connect_unconverted(self, db: Connection, **options: str) -> Connection:
        # Rows keep the database's own encoding. If PostgreSQL converted them, one value with
        # no equivalent in UTF-8 would end the stream at the same place for ever.
        encoding = db.info.parameter_status("server_encoding") or "UTF8"
        if encoding in _UNREADABLE_ENCODINGS:
            encoding = "UTF8"
        return self.connect(client_encoding=encoding, **options)

    def session(self) -> AbstractContextManager[Connection]:
        """A connection whose errors are HooklineErrors."""
        return _session(self.connect, f"cdc.{self.index}")

    def slot(self, db: Connection) -> Slot | None:
        found = db.execute(
            "SELECT database = current_database() AND plugin = 'pgoutput', active, "
            "wal_status = 'lost' OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL, "
            "greatest(0, CASE WHEN pg_is_in_recovery() "
            "THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - confirmed_flush_lsn)"
            "::bigint, coalesce(to_jsonb(slot) ->> 'failover' = 'false', false) "
            "AND NOT pg_is_in_recovery() FROM pg_replication_slots slot WHERE slot_name = %s",
            [self.slot_name],
        ).fetchone()
        if found and not found[0]:
            cause = f"the slot {self.slot_name} belongs to another database or program"
            raise self.preflight_error(Fault(cause, "Set `slot` to another name."))
        return Slot(*found[1:]) if found else None

    def preflight_error(self, *faults: Fault) -> PreflightError:
        return PreflightError(self.index, list(faults))


class CdcSource(SlotSource):
    def __init__(self, index: str) -> None:
        now = settings.current()
        if index not in now.cdc:
            known = ", ".join(now.cdc) or "none"
            raise NotFound(f"there is no [cdc.{index}] in the settings; they have: {known}")
        self.cdc = now.cdc[index]
        super().__init__(index, self.cdc.slot_for(index), self.cdc.url)
        own = now.indexes[index]
        self.mapping = Mapping(index, own)
        sql = LiveSource(index, own, self.mapping).sql if own.source and own.source.query else None
        #: If this is set, a changed row only says which documents to read through it.
        self.query = sql if sql and sql.is_postgres else None
        deleted = self.cdc.deleted
        self._deleted = Expression(deleted, f"cdc.{index}.deleted") if deleted else None
        self._deleted_fields = fields_read(self._deleted) if self._deleted else frozenset()
        #: The columns that decide whether a row is indexed. None stands for all of them.
        self.filter_fields = _union(self.mapping.rows.filter_fields, self._deleted_fields)
        self.repair_commands = (
            f"`hookline cdc {index} --setup`, then `hookline reconcile {index} --apply`"
        )

    def query_session(self) -> AbstractContextManager[Connection]:
        """As `session`, on the database of the source's query."""
        assert self.query
        return _session(self.query.connect, f"indexes.{self.index}.source")

    def hides(self, row: Document) -> bool:
        """Whether `deleted` holds. A query that omits its columns must apply it itself."""
        if self._deleted is None or (
            self.query and not row.keys() >= (self._deleted_fields or set())
        ):
            return False
        return self._deleted.holds(row)

    def columns_read(self, table: Table, names: list[str]) -> list[str]:
        """Those of a table's columns that are needed. The others are never decoded or stored."""
        if self.query:
            return [n for n in names if n in table.id_columns or n == table.version_column]
        indexed = _union(self.mapping.rows.document_fields, self.mapping.key_fields)
        return [
            name
            for name in names
            if self.filter_fields is None
            or name in self.filter_fields
            or (name in (self.cdc.columns or names) and (indexed is None or name in indexed))
        ]

    @cached_property
    def query_columns(self) -> dict[str, tuple[int, int]]:
        """Each column of the query, with the oid and column number that it comes from, or zeros."""
        assert self.query
        with self.query_session() as db:
            cursor = db.execute(self.query.select("LIMIT 0").encode())
            result = cursor.pgresult
            assert result
            return {
                column.name: (result.ftable(place), result.ftablecol(place))
                for place, column in enumerate(cursor.description or ())
            }

    def query_id_column(self) -> str:
        assert self.query
        name = id_column(self.mapping, self.query)
        if name is None or name not in self.query_columns:
            known = ", ".join(self.query_columns)
            fix = f"Set `row_id` in [indexes.{self.index}] to one of: {known}."
            raise self.preflight_error(Fault("the source's query has no column for the id", fix))
        return name

    def tables(self, db: Connection) -> list[Table]:
        """The table that the documents are made from, and then those that are joined to it."""
        first = self._table(db, self.cdc.table)
        if self.query is None:
            if self.cdc.joined or self.cdc.id_column:
                cause = "`joined` and `id_column` need a query to read documents through"
                fix = f"Add [indexes.{self.index}.source] with the database's `url` and a `query`."
                raise self.preflight_error(Fault(cause, fix))
            return [first]
        selected = self.query_id_column()
        id = self.cdc.id_column or self._origin(db, first, selected) or selected
        where = self.mapping.version_in_row
        version = self._origin(db, first, where.text) if where else None
        tables = [first._replace(id_columns=frozenset([id]), version_column=version)]
        for name, joined in self.cdc.joined.items():
            query = joined.id_query and joined.id_query.strip().rstrip(";")
            columns = _PLACEHOLDER.findall(query) if query else [joined.id_column or ""]
            tables.append(
                self._table(db, name)._replace(id_columns=frozenset(columns), id_query=query)
            )
        return tables

    def _origin(self, db: Connection, table: Table, selected: str) -> str | None:
        """The table's column that the query selects under this name, or else has the same name."""
        oid, number = self.query_columns.get(selected, (0, 0))
        found = db.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s "
            "AND CASE WHEN attrelid = %s THEN attnum = %s ELSE attname = %s END",
            [table.oid, oid, number, selected],
        ).fetchone()
        return found[0] if found else None

    def _table(self, db: Connection, name: str) -> Table:
        try:
            found = db.execute(
                "SELECT c.oid, nspname, relname, format('%%I.%%I', nspname, relname) "
                "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                "WHERE c.oid = to_regclass(%s) AND relkind IN ('r', 'p') AND relpersistence = 'p'",
                [name],
            ).fetchone()
        except (psycopg.errors.InvalidName, psycopg.errors.SyntaxError):
            found = None
        if found is None:
            cause = f"the database has no table {name}, or it is a view or unlogged"
            fix = "Correct its name; one with capitals needs double quotes, as in SQL."
            raise self.preflight_error(Fault(cause, fix))
        return Table(*found)

    def published(self, db: Connection, table: Table) -> bool:
        """Whether the publication carries every change, to every row and column of the table."""
        return bool(
            db.execute(
                "SELECT 1 FROM pg_publication JOIN pg_publication_tables USING (pubname) "
                "WHERE (pubname, schemaname, tablename) = (%s, %s, %s) "
                "AND pubinsert AND pubupdate AND pubdelete AND pubtruncate "
                # Row filters and column lists are new in PostgreSQL 15.
                "AND NOT EXISTS (SELECT FROM pg_publication_rel r, to_jsonb(r) its "
                "WHERE (prpubid, prrelid) = (pg_publication.oid, %s) "
                "AND coalesce(its ->> 'prqual', its ->> 'prattrs') IS NOT NULL)",
                [self.slot_name, table.schema, table.name, table.oid],
            ).fetchone()
        )

    def omits_generated_columns(self, db: Connection) -> bool:
        """Needs PostgreSQL 18 or later."""
        query = "SELECT 1 FROM pg_publication WHERE pubname = %s AND pubgencols = 'n'"
        return bool(db.execute(query, [self.slot_name]).fetchone())


@contextmanager
def _session(connect: Callable[[], Connection], section: str) -> Iterator[Connection]:
    try:
        with connect() as db:
            yield db
    except psycopg.Error as error:
        raise HooklineError(f"{section}: {explain(error)}") from None


def _union(fields: frozenset[str] | None, others: frozenset[str] | None) -> frozenset[str] | None:
    return None if fields is None or others is None else fields | others
