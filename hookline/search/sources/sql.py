"""A query on PostgreSQL or SQLite, streamed and read-only."""

import sqlite3
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Any

from hookline.errors import SettingsError
from hookline.search.change import Document
from hookline.search.sources import SourceError
from hookline.search.sources.cells import reader_of, with_fraction
from hookline.settings.paths import settings_folder
from hookline.settings.source import Source

if TYPE_CHECKING:
    from hookline.search.sources.postgres import Connection

_PAGE = 2000
_POSTGRES, _SQLITE = ("postgresql", "postgres"), "sqlite"


class SqlSource:
    """Runs a source's query.

    `table` is its section of the settings. `timeout` limits connecting and finding rows by id.
    `keys` are the columns of the id and version, whose whole numbers stay whole.
    """

    def __init__(
        self, table: str, source: Source, timeout: float, keys: Collection[str] = ()
    ) -> None:
        assert source.url and source.query
        self._table, self._url, self._types, self._keys = table, source.url, source.types, keys
        self.text, self._timeout = source.query.strip().rstrip(";"), timeout
        self._whole_seconds = max(2, round(timeout))

    @property
    def is_postgres(self) -> bool:
        return self._address()[0] != _SQLITE

    def select(self, clause: str) -> str:
        """The query as the subquery `source`, followed by `clause`."""
        return f"SELECT * FROM (\n{self.text}\n) AS source {clause}"

    def rows(self) -> Generator[Document, None, None]:
        """Yields every row from one snapshot."""
        with self._cursor(self.text, None) as cursor:
            yield from self._documents(cursor)

    def rows_with(self, column: str, value: str) -> list[Document]:
        with self._cursor(self.select(f'WHERE source."{column}"'), value) as cursor:
            return list(self._documents(cursor))

    def columns(self) -> list[str]:
        with self._cursor(self.select("LIMIT 0"), None) as cursor:
            return [column[0] for column in cursor.description]

    def connect(self) -> "Connection":
        """Connects to a source on PostgreSQL."""
        from hookline.search.sources.postgres import connect  # first: it says what to install

        # isort: split
        import psycopg

        try:
            url, setting = f"postgresql://{self._address()[1]}", f"{self._table}.url"
            connection = connect(url, setting, connect_timeout=str(self._whole_seconds))
        except psycopg.Error:
            # The driver's message is dropped, because it quotes parts of the URL.
            raise SourceError(
                f"cannot connect to PostgreSQL; check that it is up, and {self._table}.url"
            ) from None
        connection.read_only = True
        return connection

    @contextmanager
    def transaction(self, connection: "Connection") -> Iterator[None]:
        """A read-only transaction, in which each statement is limited to the timeout."""
        with connection.transaction():
            self._limit_statements(connection)
            yield

    def _limit_statements(self, connection: "Connection") -> None:
        connection.execute(f"SET LOCAL statement_timeout = {self._whole_seconds * 1000}")

    def rows_in(self, connection: "Connection", column: str, ids: Iterable[str]) -> list[Document]:
        """As `rows_with`, for several ids on an open connection. Raises psycopg.Error."""
        listed = ", ".join(_literal(connection, id) for id in ids)
        query = self.select(f'WHERE source."{column}" IN ({listed})')
        return list(self._documents(connection.execute(query.encode())))

    def _address(self) -> tuple[str, str]:
        scheme, _, rest = self._url.reveal().partition("://")
        scheme = scheme.partition("+")[0].lower()  # SQLAlchemy names a driver there
        if scheme not in (*_POSTGRES, _SQLITE):
            raise SettingsError(f"{self._table}.url must start with postgresql:// or sqlite:///")
        return scheme, rest

    def _cursor(self, query: str, value: str | None) -> AbstractContextManager[Any]:
        """With a `value`, the query ends with the column that must equal it."""
        return (self._postgres if self.is_postgres else self._sqlite)(query, value)

    def _documents(self, cursor: Any) -> Iterator[Document]:
        names = [column[0] for column in cursor.description or ()]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise SourceError(f"{self._table}.query has two columns {twice!r}; rename one")
        fractional = []
        if self.is_postgres:
            from hookline.search.sources.postgres import has_any_scale

            result = cursor.pgresult
            fractional = [
                name
                for place, name in enumerate(names)
                if has_any_scale(result.ftype(place), result.fmod(place)) and name not in self._keys
            ]
        while page := cursor.fetchmany(_PAGE):
            rows = [dict(zip(names, row, strict=True)) for row in page]
            for name in fractional:
                for row in rows:
                    row[name] = with_fraction(row[name])
            yield from self._typed(rows)

    def _typed(self, rows: Iterable[Document]) -> Iterator[Document]:
        readers = [(name, reader_of(kind)) for name, kind in self._types.items()]
        for row in rows:
            for name, read in readers:
                if isinstance(value := row.get(name), str | int) and value != "":
                    try:
                        row[name] = read(str(value))
                    except ValueError as error:
                        raise SourceError(f"{self._table}.types: a {name!r} {error}") from None
            yield row

    @contextmanager
    def _sqlite(self, query: str, value: str | None) -> Iterator[Any]:
        path = (settings_folder() / self._address()[1].removeprefix("/")).resolve()
        wanted: tuple[object, ...] = ()
        if value is not None:
            # SQLite does not coerce a value compared with a computed column, so try both types.
            is_integer = value.removeprefix("-").isdecimal() and len(value) < 19
            query, wanted = f"{query} IN (?, ?)", (value, int(value) if is_integer else value)
        if not path.is_file():
            raise SourceError(
                f"{self._table}.url names no file; write sqlite:///relative.db or sqlite:////abs.db"
            )
        try:
            uri = f"{path.as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, self._timeout, uri=True)) as connection:
                yield connection.execute(query, wanted)
        except sqlite3.Error as error:
            raise self._failure(error, str(error)) from None

    @contextmanager
    def _postgres(self, query: str, value: str | None) -> Iterator[Any]:
        connection = self.connect()
        import psycopg

        try:
            with closing(connection):
                connection.autocommit = False
                if value is not None:
                    self._limit_statements(connection)
                    query += f" = {_literal(connection, value)}"
                with connection.cursor("hookline") as cursor:
                    try:
                        cursor.execute(query.encode())
                    except psycopg.DataError:
                        if value is None:
                            raise
                        # An id such as "abc" cannot be in a column of integers.
                        connection.rollback()
                        yield connection.execute("SELECT WHERE false")
                    else:
                        yield cursor
        except psycopg.Error as error:
            raise self._failure(error, error.diag.message_primary) from None

    def _failure(self, error: Exception, said: str | None) -> SourceError:
        return SourceError(f"{self._table}.query failed with {type(error).__name__}", said)


def _literal(connection: "Connection", value: str) -> str:
    """A bare literal takes the type of the column beside it, so the column's index is used."""
    from psycopg.sql import Literal

    return Literal(value).as_string(connection)
