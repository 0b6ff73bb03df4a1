"""What PostgreSQL's catalog shows of the changes that its stream leaves out.

The stream names no rows for a TRUNCATE, for a partition that is attached, detached or dropped, or
for an ALTER TABLE. Each of those changes a table's files, partitions or columns.
"""

import msgspec

from hookline.ledger import current_ledger
from hookline.search.cdc.source import CdcSource, Table
from hookline.search.sources.postgres import Connection

#: The storage of a table or partition that has been seen only in the stream.
UNKNOWN = ""

# pg_partition_tree() would wait for the lock of a long ALTER TABLE. `xmin` tells a partition that
# was detached and attached again.
_STORAGE = """
WITH RECURSIVE tree(oid, attached) AS (
    SELECT %s::oid, ''
    UNION ALL
    SELECT inhrelid, pg_inherits.xmin::text FROM pg_inherits JOIN tree ON inhparent = tree.oid
)
SELECT oid, relfilenode || ':' || attached FROM tree JOIN pg_class USING (oid)
"""
_COLUMNS = (
    "SELECT attname, format('%%s %%s %%s', attnum, atttypid, atttypmod) FROM pg_attribute "
    "WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)


class Layout(msgspec.Struct):
    #: The oids of the followed tables, with that of the documents' own table first.
    tables: list[int]
    #: By the oid of each table and partition, a text that changes when its rows are replaced.
    storage: dict[int, str]
    #: For each table, the place and type of each column that documents may be made from.
    columns: list[dict[str, str]]

    @property
    def column_names(self) -> set[str]:
        return {name for columns in self.columns for name in columns}

    def may_have_lost_rows(self, later: "Layout") -> bool:
        """A table with no partitions loses rows only by a TRUNCATE, which the stream reports."""
        return any(
            later.storage.get(oid) != storage
            for oid, storage in self.storage.items()
            if storage == UNKNOWN or oid not in self.tables
        )


def read_layout(source: CdcSource, db: Connection, tables: list[Table]) -> Layout:
    layout = Layout([], {}, [])
    for table in tables:
        # Another table may have taken its name.
        [(oid,)] = db.execute("SELECT coalesce(to_regclass(%s)::oid, %s)", [table.sql, table.oid])
        columns = dict(db.execute(_COLUMNS, [oid]).fetchall())
        read = columns if source.query else source.columns_read(table, list(columns))
        layout.tables.append(oid)
        layout.storage |= dict(db.execute(_STORAGE, [oid]).fetchall())
        layout.columns.append({name: columns[name] for name in read})
    return layout


def known_layout(source: CdcSource, db: Connection, tables: list[Table]) -> Layout:
    """Returns the layout that the index agrees with. The first call takes the present one."""
    if stored := current_ledger().indexes.layout(source.index):
        return msgspec.json.decode(stored, type=Layout)
    save_layout(source.index, layout := read_layout(source, db, tables))
    return layout


def save_layout(index: str, layout: Layout) -> None:
    current_ledger().indexes.set_layout(index, msgspec.json.encode(layout).decode())


def is_awaited(db: Connection, layout: Layout) -> bool:
    """True if a statement is waiting for an exclusive lock on a table or partition."""
    query = (
        "SELECT FROM pg_locks JOIN pg_database d ON d.oid = database "
        "WHERE datname = current_database() AND NOT granted AND mode = 'AccessExclusiveLock' "
        "AND relation = ANY (%s::oid[])"
    )
    return db.execute(query, [list(layout.storage)]).rowcount > 0


def is_empty(db: Connection, oid: int) -> bool:
    return db.execute("SELECT pg_relation_size(%s::oid) = 0", [oid]).fetchone() == (True,)
