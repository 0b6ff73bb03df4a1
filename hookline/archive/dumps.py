"""Every row of the archive, for a backup. Rows read from one kind of database fit the other."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from hookline.archive.database import Database
from hookline.archive.tables import erasures, metadata, summary

#: Rows at a time. It is small because a row may hold a large payload.
_BATCH = 100


class Rows(NamedTuple):
    table: str
    #: The values of each are in the order of the table's columns.
    rows: list[Any]


class Dumps:
    def __init__(self, db: Database) -> None:
        self._db = db

    @contextmanager
    def snapshot(self, meanwhile: Callable[[], object]) -> Iterator[Iterator[Rows]]:
        """The rows as they are during the call to `meanwhile`. Writers wait only for that call."""
        with self._db.reading() as connection:
            if self._db.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            with self._db.writing():
                connection.execute(sa.select(summary)).all()  # the first read fixes the snapshot
                meanwhile()
            yield self._rows(connection)

    def _rows(self, connection: sa.Connection) -> Iterator[Rows]:
        for table in metadata.sorted_tables:
            result = connection.execute(sa.select(table).execution_options(yield_per=_BATCH))
            for rows in result.partitions():
                yield Rows(str(table.name), list(map(tuple, rows)))

    def replace_all(self, batches: Iterable[Rows]) -> None:
        """In one transaction. The archive takes the id of the one that was backed up.

        Its list of erasures is only added to, so that the caller can carry them out again.
        """
        inserts = {name: table.insert() for name, table in metadata.tables.items()}
        inserts[erasures.name] = self._db.insert(erasures).on_conflict_do_nothing()
        with self._db.writing() as connection:
            for table in metadata.sorted_tables:
                if table is not erasures:
                    connection.execute(table.delete())
            for table_name, rows in batches:
                self._db.run_many(inserts[table_name], list(map(tuple, rows)))
