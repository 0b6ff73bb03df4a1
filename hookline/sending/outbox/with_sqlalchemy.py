"""The outbox on SQLAlchemy's sessions and engines, sync or async."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import PurePath
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.util import await_only

from hookline.errors import InvalidEvent, SettingsError
from hookline.isolation import is_isolated
from hookline.sending.outbox.after_commit import send_now
from hookline.sending.outbox.clocks import POSTGRESQL_NOW
from hookline.sending.outbox.relay import directly
from hookline.sending.outbox.rows import KEY_LENGTH, TABLE, Row
from hookline.sending.outbox.table import Result, Table
from hookline.settings.archive import POSTGRESQL_LIMITS, sqlite_path


def add_outbox_table(metadata: sa.MetaData) -> sa.Table:
    """Declares the outbox's table, so that `create_all` and Alembic's autogenerate create it."""
    return sa.Table(
        TABLE,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("format_version", sa.SmallInteger, nullable=False),
        sa.Column("held_for", sa.String(KEY_LENGTH), nullable=False),
        sa.Column("ordering_key", sa.String(KEY_LENGTH)),
        sa.Column("written_at", sa.BigInteger, nullable=False, default=sa.text(POSTGRESQL_NOW)),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
        sa.Index("hookline_outbox_held_for", "held_for", "id"),
        sa.Index("hookline_outbox_ordering_key", "ordering_key", "id"),
        schema=sa.BLANK_SCHEMA,
        # Without this SQLite uses an id again, and a slow relay would delete the new row.
        sqlite_autoincrement=True,
    )


class _Base(orm.DeclarativeBase):
    pass


class OutboxRow(_Base):
    """What a session is given for each event. Name it in `binds` if the session has no `bind`."""

    __table__ = add_outbox_table(_Base.metadata)


class SqlAlchemyTable(Table):
    how_to_create = "call hookline.sqlalchemy.add_outbox_table(metadata), and migrate"

    def __init__(self, engine: sa.Engine, connection: sa.Connection | None = None) -> None:
        self._engine, self._connection = engine, connection
        url = engine.url
        place = f" at {url.host}:{url.port}" if url.port else f" at {url.host}" * bool(url.host)
        self.name = f"the database {PurePath(url.database or '').name}{place}"
        self.is_postgresql = engine.dialect.name == "postgresql"

    def run(self, sql: str, **values: Any) -> Result:
        # A lone statement saves the round trips of BEGIN and COMMIT.
        with self._connected(autocommit=self.is_postgresql) as connection:
            # Each holds its rows' ids, and would push the application's statements from the cache.
            options = {"compiled_cache": None}
            result = connection.execute(sa.text(sql), values, execution_options=options)
            return Result(result.all(), 0) if result.returns_rows else Result((), result.rowcount)

    def transaction(self) -> AbstractContextManager[object]:
        return self._connected(autocommit=False)

    @contextmanager
    def _connected(self, *, autocommit: bool) -> Iterator[sa.Connection]:
        outer = self._connection
        try:
            if outer:
                yield outer
                return
            with self._engine.connect() as self._connection:
                if autocommit:
                    self._connection.execution_options(isolation_level="AUTOCOMMIT")
                yield self._connection
                self._connection.commit()
        except (sa.exc.SQLAlchemyError, OSError) as error:
            raise self.unavailable(getattr(error, "orig", None) or error) from None
        finally:
            self._connection = outer


class _TableWithOwnEngine(SqlAlchemyTable):
    def close(self) -> None:
        self._engine.dispose()


def table_at(url: str) -> Table:
    """Opens the table for a worker. The URL may name the application's async driver."""
    try:
        address, options = sa.make_url(url), {}
        if address.get_backend_name() in ("postgresql", "postgres"):
            # A server that has vanished must not hold the relay for ever. `ssl` is asyncpg's word.
            own = {"sslmode" if key == "ssl" else key: it for key, it in address.query.items()}
            address = address.set(drivername="postgresql+psycopg", query=POSTGRESQL_LIMITS | own)
            # A prepared statement would keep the plan that suited an empty table.
            options = {"prepare_threshold": None}
        elif address.get_backend_name() == "sqlite":
            address = sa.URL.create(
                "sqlite", database=str(sqlite_path(f"sqlite:///{address.database}"))
            )
        return _TableWithOwnEngine(
            sa.create_engine(address, connect_args=options, hide_parameters=True)
        )
    except (ValueError, sa.exc.ArgumentError):
        raise SettingsError(
            "outbox.urls: each must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"
        ) from None
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"outbox.urls: the driver {error.name} is not installed; for PostgreSQL, "
            "pip install 'hookline[postgres]'"
        ) from None


def add(row: Row, using: Any) -> None:
    """It does no I/O, so an async session needs no `await`. The session's flush writes the row."""
    session = using() if hasattr(using, "session_factory") else using  # a scoped session
    session = getattr(session, "sync_session", session)
    if not isinstance(session, orm.Session):
        raise InvalidEvent(
            "using must be the alias of a Django database or a SQLAlchemy session, "
            f"not {type(using).__name__}"
        )
    if "hookline" not in session.info:
        session.info["hookline"] = _Hooks(session)
    hooks, values = session.info["hookline"], row._asdict()
    if hooks.is_postgresql:
        del values["written_at"]
    session.add(mapped := OutboxRow(**values))
    hooks.added.append((mapped, row.ordering_key))


class _Hooks:
    """What one session does after a commit."""

    def __init__(self, session: orm.Session) -> None:
        try:
            bind = session.get_bind(sa.inspect(OutboxRow))
        except sa.exc.UnboundExecutionError:
            raise SettingsError(
                "this session does not know which database has the outbox; "
                "add hookline.sqlalchemy.OutboxRow to its `binds`"
            ) from None
        self.is_postgresql = bind.dialect.name == "postgresql"
        self.added: list[tuple[OutboxRow, str | None]] = []
        self._has_committed = False
        sa.event.listen(session, "after_commit", self._note_commit)
        sa.event.listen(session, "after_transaction_end", self._send_added)

    def _note_commit(self, session: orm.Session) -> None:
        self._has_committed = not session.in_nested_transaction()

    def _send_added(self, session: orm.Session, transaction: orm.SessionTransaction) -> None:
        """The session has given its connection back by now, so a pool of one is enough."""
        if transaction.parent is not None:
            return
        added, self.added = self.added if self._has_committed else [], []
        self._has_committed = False
        written = {id[0]: key for row, key in added if (id := sa.inspect(row).identity)}
        if not written:
            return
        bind = session.get_bind(sa.inspect(OutboxRow))
        # A session that has joined a connection's transaction has not really committed anything.
        # Test suites do that, and expect to see what would have been sent.
        joined = bind if isinstance(bind, sa.Connection) and bind.in_transaction() else None
        if joined is None or is_isolated():
            run = _off_the_loop if bind.dialect.is_async else directly
            send_now(SqlAlchemyTable(bind.engine, joined), written, run)


def _off_the_loop(work: Callable[[], Any]) -> Any:
    from hookline.sending.async_enqueue import in_thread

    return await_only(in_thread(work))
