"""Talking to SQLite or PostgreSQL: connections, transactions, errors and bulk statements."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakSet

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from hookline.archive.tables import REVISION, VERSION_TABLE, Name, summary
from hookline.errors import ArchiveUnavailable, SettingsError
from hookline.isolation import refuse_if_isolated
from hookline.settings.archive import POSTGRESQL_LIMITS, check_archive_url, sqlite_path

#: Seconds that a writer waits for the lock, and for which a stalled writer may hold it.
LOCK_TIMEOUT = 20
#: Names PostgreSQL's lock for migrations, which run before there is a row to lock.
_MIGRATION_LOCK = int.from_bytes(b"hookline") >> 1
#: Multi-row inserts are faster, because SQLite keeps its position in each index between rows.
_ROWS_PER_INSERT = 50

_PRAGMAS = (
    "journal_mode = WAL",
    # Redis drops its copy after our commit, so the commit has to be on the disk.
    "synchronous = FULL",
    "cache_size = -32000",
    # A longer log lets one checkpoint write an index page once for many commits.
    "wal_autocheckpoint = 8000",
    f"journal_size_limit = {2**26}",
    # Pages that are free may hold dropped payloads.
    "secure_delete = ON",
)


class Database:
    def __init__(self, url: str) -> None:
        try:
            check_archive_url(url)
            #: None for PostgreSQL.
            self.path = sqlite_path(url)
            self._engine = _sqlite_engine(self.path) if self.path else _postgresql_engine(url)
        except (ValueError, sa.exc.ArgumentError):
            raise SettingsError(
                "archive.url must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"
            ) from None
        address = self._engine.url
        #: Safe to show.
        self.name = str(self.path or f"the PostgreSQL database {address.database}")
        self._writing: ContextVar[sa.Connection | None] = ContextVar("writing", default=None)
        self._compiled: dict[sa.ClauseElement, str] = {}
        _databases.add(self)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Inside `writing`, it is that transaction."""
        refuse_if_isolated("the archive")
        if connection := self._writing.get():
            yield connection
            return
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error, OSError) as error:
            # SQLAlchemy's own message would quote the statement, and a later line the values.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise ArchiveUnavailable(f"the archive, {self.name}, is unavailable: {cause}") from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, during which no other process writes. An inner one joins the outer."""
        if connection := self._writing.get():
            yield connection
            return
        with self._transaction(sa.select(summary.c.id).with_for_update()) as connection:
            yield connection

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        """As `writing`, and it first brings the tables up to date."""
        from alembic import command, config, util

        lock = sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK))
        with self._transaction(lock) as connection:
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "hookline.archive:migrations")
            try:
                command.upgrade(options, "head")
            except util.CommandError:
                raise ArchiveUnavailable(
                    f"the archive, {self.name}, was written by a newer Hookline; upgrade this one"
                ) from None
            yield connection

    @contextmanager
    def _transaction(self, postgresql_lock: sa.Executable) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(postgresql_lock)
            token = self._writing.set(connection)
            try:
                yield connection
            finally:
                self._writing.reset(token)
            connection.commit()

    def is_up_to_date(self) -> bool:
        with self.reading() as connection:
            if not sa.inspect(connection).has_table(VERSION_TABLE):
                return False
            version = sa.table(VERSION_TABLE, sa.column("version_num"))
            return bool(connection.scalar(sa.select(version)) == REVISION)

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can say what to do on a conflict."""
        return sqlite.insert(table) if self.path else postgresql.insert(table)

    def run_many(self, statement: sa.ClauseElement, rows: Sequence[tuple[Any, ...]]) -> None:
        """Runs a long-lived statement for each row, whose values are in the statement's order.

        The rows go straight to the driver: SQLAlchemy would cost more for each than the database.
        """
        if not rows:
            return
        if (text := self._compiled.get(statement)) is None:
            text = self._compiled[statement] = str(statement.compile(self._engine))
        with self.writing() as connection:
            connection.exec_driver_sql(text, rows)

    def insert_many(self, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Each row has a value for every column, in the table's order."""
        size = _ROWS_PER_INSERT
        if grouped := len(rows) // size * size if self.path else 0:
            groups = [tuple(chain(*rows[n : n + size])) for n in range(0, grouped, size)]
            self.run_many(_insert_of(table, size), groups)
        self.run_many(_insert_of(table, 1), rows[grouped:])

    def is_among(
        self, column: sa.ColumnElement[Any], values: Collection[str] | Collection[int]
    ) -> sa.ColumnElement[bool]:
        """IN, for thousands of values. They are one parameter, since each would be slow to bind."""
        if not self.path:
            kind = sa.Text() if isinstance(column.type, Name) else column.type
            return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(kind)))
        each = sa.func.json_each(msgspec.json.encode(list(values)).decode()).table_valued("value")
        return column.in_(sa.select(each.c.value))

    def next_id(self, table: sa.Table) -> int:
        with self.writing() as connection:
            return int(connection.scalar(sa.select(sa.func.max(table.c.id))) or 0) + 1

    def add_to_size(self, size: int) -> None:
        with self.writing() as connection:
            connection.execute(summary.update().values(size=summary.c.size + size))

    def summary(self) -> sa.Row[Any]:
        with self.reading() as connection:
            return connection.execute(sa.select(summary)).one()

    def pragma(self, text: str) -> Any:
        """For SQLite. Returns the first value of its answer, if it has one."""
        with self.reading() as connection:
            driver: Any = connection.connection.driver_connection
            rows = driver.execute(f"PRAGMA {text}").fetchall()
            return rows[0][0] if rows and rows[0] else None

    def empty_log(self, wait: float) -> None:
        """For SQLite. It gives up if others are still using the log after `wait` seconds."""
        with self.reading() as connection:
            driver: Any = connection.connection.driver_connection
            driver.execute(f"PRAGMA busy_timeout = {round(wait * 1000)}")
            try:
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                driver.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")


@cache
def _insert_of(table: sa.Table, rows: int) -> sa.Insert:
    values: list[dict[str, Any]] = [
        {c.name: sa.bindparam(f"{c.name}_{n}") for c in table.c} for n in range(rows)
    ]
    # OR FAIL skips SQLite's statement journal. On an error the whole transaction is rolled back.
    return table.insert().prefix_with("OR FAIL", dialect="sqlite").values(values)


def _sqlite_engine(path: Path) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)  # it holds payloads, and SQLite gives its other files the same mode
        connection = sqlite3.connect(
            path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        if not path.stat().st_size:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    return sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.QueuePool,
        pool_use_lifo=True,
        max_overflow=-1,
        hide_parameters=True,
    )


def _postgresql_engine(url: str) -> sa.Engine:
    address = sa.make_url(url).set(drivername="postgresql+psycopg")
    address = address.set(query=POSTGRESQL_LIMITS | dict(address.query))
    try:
        engine = sa.create_engine(
            address, paramstyle="format", pool_pre_ping=True, hide_parameters=True
        )
    except ModuleNotFoundError:
        raise SettingsError(
            "a PostgreSQL archive needs its driver: pip install 'hookline[postgres]'"
        ) from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_TIMEOUT + 5}s'")
        connection.execute(f"SET idle_in_transaction_session_timeout = '{LOCK_TIMEOUT}s'")
        # Every query has an index. A young table's statistics would hide that from the planner.
        connection.execute("SET enable_seqscan = off; SET jit = off")
        connection.commit()

    return engine


def _forget_connections() -> None:
    """A forked child must not use its parent's connections."""
    for database in _databases:
        database._engine.dispose(close=False)


_databases: WeakSet[Database] = WeakSet()
os.register_at_fork(after_in_child=_forget_connections)
