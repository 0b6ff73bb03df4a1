"""Checks that tables can be followed. Each fault comes with the SQL or command that fixes it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hookline.errors import SettingsError
from hookline.search.cdc.source import CdcSource, Fault, Table
from hookline.search.change import InvalidChange
from hookline.search.sources.postgres import Connection, explain

import psycopg  # isort: skip  (after sources.postgres, which says how to install it)

#: Matches a table and all its partitions as `c`.
_WITH_PARTITIONS = (
    "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE (c.oid = %(oid)s OR c.oid IN (SELECT relid FROM pg_partition_tree(%(oid)s::oid)))"
)
_STORED, _VIRTUAL = "s", "v"


def faults(source: CdcSource, db: Connection, tables: list[Table]) -> list[Fault]:
    return [*prerequisites(source, db, tables), *_set_up(source, db, tables)]


def prerequisites(source: CdcSource, db: Connection, tables: list[Table]) -> list[Fault]:
    """Returns the faults that `--setup` cannot fix: they need a database or settings change."""
    found = list(_server(db))
    for table in tables:
        columns = _columns(db, table)
        found += _identity(source, db, table, columns)
        found += _unlogged_rows(db, table)
        if source.query:
            found += _id_columns(source, db, table, columns)
        else:
            found += _document_columns(source, db, table, columns)
    if source.query:
        found += _query(source, tables[0], _columns(db, tables[0]))
    return found


def warnings(source: CdcSource, db: Connection, tables: list[Table]) -> Iterator[Fault]:
    """Yields what may be intended, and so stops nothing."""
    if (slot := source.slot(db)) and slot.could_fail_over:
        yield Fault(
            f"the slot {source.slot_name} would not outlive a failover",
            f"Stop its followers, and run `hookline cdc {source.index} --setup`.",
        )
    if source.query is None:
        return
    with source.query_session() as reader:
        [(plan,)] = reader.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {source.query.text}".encode())
    scanned = list(_scanned(plan))
    schemas, names = [schema for schema, _ in scanned], [name for _, name in scanned]
    others = db.execute(
        "SELECT DISTINCT root::text FROM unnest(%s::text[], %s::text[]) read(schema, name), "
        "to_regclass(format('%%I.%%I', schema, name)) own, "
        "coalesce(pg_partition_root(own), own) root WHERE root::oid <> ALL (%s::oid[]) ORDER BY 1",
        [schemas, names, [table.oid for table in tables]],
    )
    for (name,) in others:
        yield Fault(
            f"the source's query reads {name}, whose changes are not followed",
            f"If it changes, add [cdc.{source.index}.joined.{json.dumps(name)}].",
        )


def _scanned(plan: Any) -> Iterator[tuple[str, str]]:
    """Yields the schema and name of each table in a query's plan."""
    if isinstance(plan, dict):
        if "Relation Name" in plan:
            yield plan["Schema"], plan["Relation Name"]
        plan = list(plan.values())
    for part in plan if isinstance(plan, list) else ():
        yield from _scanned(part)


def _server(db: Connection) -> Iterator[Fault]:
    [(level,)] = db.execute("SHOW wal_level")
    if level != "logical":
        yield Fault(
            f"wal_level is {level}",
            "Run `ALTER SYSTEM SET wal_level = logical;` and restart PostgreSQL. "
            "On a managed service, turn on logical replication.",
        )


def _columns(db: Connection, table: Table) -> dict[str, str]:
    """Each column's name, with how it is generated, or "" if it is not."""
    query = (
        "SELECT attname, attgenerated::text FROM pg_attribute "
        "WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
    return dict(db.execute(query, [table.oid]).fetchall())


def sent_columns(db: Connection, table: Table) -> list[str]:
    return _sent(db, _columns(db, table))


def _sent(db: Connection, columns: dict[str, str]) -> list[str]:
    kinds = ("", _STORED) if publishes_generated_columns(db) else ("",)
    return [name for name, generated in columns.items() if generated in kinds]


def publishes_generated_columns(db: Connection) -> bool:
    return db.info.server_version >= 180000


def _identity(
    source: CdcSource, db: Connection, table: Table, columns: dict[str, str]
) -> Iterator[Fault]:
    identities = db.execute(
        "SELECT format('ALTER TABLE %%I.%%I REPLICA IDENTITY', nspname, relname), "
        "relreplident = 'f', ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute "
        "ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1]) "
        "WHERE indrelid = c.oid AND indimmediate AND CASE relreplident "
        "WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) "
        f"{_WITH_PARTITIONS} AND relkind <> 'f' ORDER BY 1",
        {"oid": table.oid},
    ).fetchall()
    virtual = next((name for name, kind in columns.items() if kind == _VIRTUAL), None)
    # A deleted row's version stops a late webhook, so it is asked for wherever it can be had.
    key_will_do = source.query and (virtual or not table.version_column)
    lacking = [
        alter
        for alter, is_full, key in identities
        if not (is_full or (key_will_do and key and table.id_columns <= set(key)))
    ]
    if virtual and (lacking or any(is_full for _, is_full, _ in identities)):
        yield Fault(
            f"{table.sql} has the virtual generated column {virtual}, and PostgreSQL refuses every "
            "UPDATE and DELETE of such a table while it is published with REPLICA IDENTITY FULL",
            "Drop the column, or add it again as STORED. Or give the index a `source` query, and "
            f"run `ALTER TABLE {table.sql} REPLICA IDENTITY DEFAULT;` with a primary key that "
            "holds the document's id.",
            "rows",
        )
    elif lacking:
        what = "neither a deleted row's version nor large unchanged values"
        if key_will_do:
            what = f"no earlier value of {', '.join(sorted(table.id_columns))}"
        fix = f"As its owner, run `{' '.join(f'{alter} FULL;' for alter in lacking)}`"
        yield Fault(f"{table.sql} logs {what}", fix, "rows")


def _unlogged_rows(db: Connection, table: Table) -> Iterator[Fault]:
    """Finds rows that a SELECT from the table returns, but that its publication leaves out."""
    parts = db.execute(
        f"SELECT c.oid::regclass::text {_WITH_PARTITIONS} "
        "AND (relkind = 'f' OR relpersistence <> 'p') ORDER BY 1",
        {"oid": table.oid},
    )
    for (name,) in parts:
        cause = f"the partition {name} is unlogged or foreign, so PostgreSQL sends none of its rows"
        yield Fault(cause, "Make it an ordinary logged table, or detach it.", "rows")
    children = db.execute(
        "SELECT inhrelid::regclass::text FROM pg_inherits JOIN pg_class ON oid = inhrelid "
        "WHERE inhparent = %s AND NOT relispartition ORDER BY 1",
        [table.oid],
    )
    for (name,) in children:
        cause = f"{name} inherits from {table.sql}, and its rows are not followed"
        yield Fault(cause, "Use declarative partitions in place of inheritance.", "rows")


def _document_columns(
    source: CdcSource, db: Connection, table: Table, columns: dict[str, str]
) -> Iterator[Fault]:
    sent = _sent(db, columns)
    for name in source.cdc.columns:
        if name not in columns:
            fix = f"Correct `columns`; it has: {', '.join(columns)}."
            yield Fault(f"{table.sql} has no column {name}", fix, "rows")
    usable = [name for name in source.cdc.columns or sent if name in sent]
    for name in source.columns_read(table, list(columns)):
        if name not in sent:
            cause = f"the column {name} is generated, so PostgreSQL does not send it"
            fix = "Give the index a `source` query, through which documents are then read"
            if name in (source.filter_fields or ()):
                yield Fault(cause, f"{fix}.")
            else:
                listed = json.dumps(usable, ensure_ascii=False)
                yield Fault(cause, f"{fix}, or leave it out with `columns = {listed}`", "rows")
    yield from _mapping(source, sent, usable)


def _id_columns(
    source: CdcSource, db: Connection, table: Table, columns: dict[str, str]
) -> Iterator[Fault]:
    sent = _sent(db, columns)
    if missing := sorted(table.id_columns - set(sent)):
        yield Fault(
            f"{table.sql} sends no column {missing[0]} to find its documents by",
            f"Set its `id_column` or `id_query`; it sends: {', '.join(sent)}.",
        )
    elif table.id_query:
        with source.query_session() as reader:
            try:
                trial = f"SELECT FROM (\n{table.id_query}\n) AS ids LIMIT 0"
                reader.execute(trial.encode(), dict.fromkeys(table.id_columns))
            except psycopg.ProgrammingError as error:
                cause = f"the `id_query` of {table.sql} fails: {explain(error)}"
                yield Fault(cause, "Correct it. A column of the changed row is written %(name)s.")


def _query(source: CdcSource, table: Table, columns: dict[str, str]) -> Iterator[Fault]:
    selected = list(source.query_columns)
    yield from _mapping(source, selected, selected)
    indexed = source.mapping.rows.document_fields
    for name in selected if source.cdc.columns else ():
        is_indexed = indexed is None or name in indexed
        if is_indexed and name in columns and name not in source.cdc.columns:
            yield Fault(
                f"the source's query selects {name} of {table.sql}, which `columns` leaves out",
                "Documents are read through that query, so take it out there, or remove `columns`.",
            )


def _mapping(source: CdcSource, present: list[str], usable: list[str]) -> Iterator[Fault]:
    mapping, section = source.mapping, f"[indexes.{source.index}]"
    try:
        mapping.rows.check_columns(present)
        with suppress(InvalidChange):
            mapping.rows.keeps(dict.fromkeys(present))
    except SettingsError as error:
        cause, _, fix = str(error).partition("; set ")
        yield Fault(cause, f"Set {fix}.")
    parts = {"id": (mapping.id_in_row, mapping.row_id)}
    if mapping.versioned:
        parts["version"] = mapping.version_in_row, mapping.row_version
    for part, (own, in_document) in parts.items():
        fix = f"Set `row_{part}` in {section} to one of: {', '.join(usable)}."
        if part == "version":
            fix += " If the rows have no version, set `versioned = false` there."
        if own is None:
            yield Fault(f"the index does not show where a row has its {part}", fix)
        elif not any(not e.path or e.path[0] in usable for e in (own, in_document) if e):
            yield Fault(f"the rows have no column {own.text} for their {part}", fix)


def _set_up(source: CdcSource, db: Connection, tables: list[Table]) -> Iterator[Fault]:
    name, fix = source.slot_name, f"Run {source.repair_commands}."
    if (slot := source.slot(db)) is None:
        yield Fault(f"the slot {name} is missing", fix)
    elif slot.lost:
        yield Fault(f"the slot {name} is lost: PostgreSQL has removed WAL that it needed", fix)
    for table in tables if slot and not slot.lost else ():
        if not source.published(db, table):
            cause = f"the publication {name} does not carry all changes to {table.sql}"
            yield Fault(cause, fix, "stream" if table is tables[0] else "rows")
    if publishes_generated_columns(db) and source.omits_generated_columns(db):
        for table in tables:
            if _STORED in _columns(db, table).values():
                cause = (
                    f"the publication {name} leaves out the generated columns of {table.sql}, so "
                    "PostgreSQL may refuse every UPDATE and DELETE there"
                )
                yield Fault(cause, f"Run `hookline cdc {source.index} --setup`.", "rows")
