"""Creates and drops a replication slot and its publication.

A slot is never created automatically, as that would hide the changes made while there was none.
"""

from collections.abc import Iterator
from contextlib import suppress

from hookline.errors import StoreUnavailable
from hookline.search.cdc import registry
from hookline.search.cdc.layout import known_layout
from hookline.search.cdc.preflight import prerequisites, publishes_generated_columns, warnings
from hookline.search.cdc.source import CdcSource, Fault, SlotSource, Table
from hookline.search.sources.postgres import Connection

from psycopg import errors  # isort: skip  (after sources.postgres, which says how to install it)


def set_up(source: CdcSource) -> Iterator[str]:
    """Creates whatever is missing or lost, and yields a description of each step."""
    name = source.slot_name
    with source.session() as db:
        tables = source.tables(db)
        if faults := prerequisites(source, db, tables):
            raise source.preflight_error(*faults)
        slot = source.slot(db)
        # A slot that is older than its publication fails at the first change between the two.
        if slot and (slot.lost or not _has_publication(source, db)):
            _drop_slot(source, db)
            slot = None
            yield f"Dropped the unusable slot {name}."
        if not _is_published(source, db, tables):
            _publish(source, db, tables)
            yield f"Published {', '.join(table.sql for table in tables)} as {name}."
        try:
            if slot is None:
                _create_slot(source, db)
                yield f"Created the slot {name}."
            elif slot.could_fail_over and not slot.active:
                with source.connect_to_stream(db) as stream:
                    stream.execute(f'ALTER_REPLICATION_SLOT "{name}" (FAILOVER true)'.encode())
                yield f"Marked the slot {name} to outlive a failover."
        except errors.InsufficientPrivilege:
            raise source.preflight_error(may_not_replicate(db)) from None
        with suppress(StoreUnavailable):  # the first follower does the same
            registry.remember(source)
            known_layout(source, db, tables)
        for warning in warnings(source, db, tables):
            yield f"Warning: {warning.cause}. {warning.fix}"


def drop(source: SlotSource) -> Iterator[str]:
    with source.session() as db:
        if source.slot(db):
            _drop_slot(source, db)
            yield f"Dropped the slot {source.slot_name}."
        if _has_publication(source, db):
            statement = f'DROP PUBLICATION "{source.slot_name}";'
            _as_owner(source, db, statement)
            yield f"Dropped the publication {source.slot_name}."


def may_not_replicate(db: Connection) -> Fault:
    [(role,)] = db.execute("SELECT quote_ident(current_user)")
    return Fault(
        f"the role {role} may not replicate",
        f"Run `ALTER ROLE {role} REPLICATION;` or, on RDS, `GRANT rds_replication TO {role};`",
    )


def _has_publication(source: SlotSource, db: Connection) -> bool:
    query = "SELECT 1 FROM pg_publication WHERE pubname = %s"
    return bool(db.execute(query, [source.slot_name]).fetchone())


def _is_published(source: CdcSource, db: Connection, tables: list[Table]) -> bool:
    others = db.execute(
        "SELECT 1 FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid "
        "WHERE pubname = %s AND prrelid <> ALL (%s::oid[])",
        [source.slot_name, [table.oid for table in tables]],
    ).fetchone()
    if others or (publishes_generated_columns(db) and source.omits_generated_columns(db)):
        return False
    return all(source.published(db, table) for table in tables)


def _publish(source: CdcSource, db: Connection, tables: list[Table]) -> None:
    publication = f'PUBLICATION "{source.slot_name}"'
    options = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
    if publishes_generated_columns(db):
        # Without this, a stored generated column makes PostgreSQL refuse the table's own updates
        # and deletes. It is set even if there is none, for one that is added later.
        options += ", publish_generated_columns = stored"
    listed = ", ".join(dict.fromkeys(f"ONLY {table.sql}" for table in tables))
    statement = f"CREATE {publication} FOR TABLE {listed} WITH ({options});"
    if _has_publication(source, db):
        statement = f"ALTER {publication} SET TABLE {listed}; ALTER {publication} SET ({options});"
    _as_owner(source, db, statement)


def _create_slot(source: CdcSource, db: Connection) -> None:
    [(is_standby,)] = db.execute("SELECT pg_is_in_recovery()")
    failover = ", failover => true" if db.info.server_version >= 170000 and not is_standby else ""
    query = f"SELECT pg_create_logical_replication_slot(%s, 'pgoutput'{failover})"
    db.execute(query.encode(), [source.slot_name])


def _as_owner(source: SlotSource, db: Connection, statement: str) -> None:
    try:
        db.execute(statement.encode())
    except errors.InsufficientPrivilege:
        fix = f"As the table's owner, run `{statement}` and then this command again."
        raise source.preflight_error(
            Fault("this role may not change the publication", fix)
        ) from None


def _drop_slot(source: SlotSource, db: Connection) -> None:
    try:
        db.execute("SELECT pg_drop_replication_slot(%s)", [source.slot_name])
    except errors.ObjectInUse:
        fix = f"Stop `hookline cdc {source.index}`, and the workers that run it, first."
        raise source.preflight_error(
            Fault(f"the slot {source.slot_name} is being followed", fix)
        ) from None
