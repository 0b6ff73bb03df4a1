"""What the outbox pages about. Each database has conditions of its own."""

import hashlib

from msgspec.structs import replace

from hookline import settings
from hookline.ledger import current_ledger
from hookline.ledger.records import Incident
from hookline.paging.conditions import Condition, set_condition
from hookline.sending.outbox.rows import age_of
from hookline.sending.outbox.table import Table
from hookline.settings.values import format_duration

#: Roles that any number of processes share. They show that rows are being written and relayed.
WRITING, RELAYING, ANYONE = "outbox-writer", "outbox-relay", "anyone"
_WATCHING = "outbox-database"

HOW_TO_RELAY = (
    "Run the workers with DJANGO_SETTINGS_MODULE set or, for SQLAlchemy, with the database in "
    "[outbox] urls."
)
NO_RELAY = Condition(
    name="outbox-no-relay", headline="No worker relays the outbox", next_action=HOW_TO_RELAY
)
UNREADABLE = Condition(
    name="outbox-down",
    headline="An outbox cannot be relayed",
    next_action="Let the workers read and write its table. Its rows wait there.",
)
NOT_RELAYED = Condition(
    name="outbox-late",
    headline="Committed events are not being relayed",
    next_action=f"{HOW_TO_RELAY} They must be as new as the application.",
)
HELD = Condition(
    name="outbox-held",
    headline="Committed events wait for room",
    next_action="Let the destination catch up, or raise its limit. They then go by themselves.",
    command="hookline status",
)


def in_database(condition: Condition, table: Table) -> Condition:
    """A condition for this database alone, so that a healthy one resolves no other's incident."""
    return replace(condition, name=f"{condition.name}-{_digest_of(table)}")


def _digest_of(table: Table) -> str:
    return hashlib.sha256(table.name.encode()).hexdigest()[:6]


def note_watching(table: Table, milliseconds: int) -> None:
    current_ledger().roles.hold(f"{_WATCHING}-{_digest_of(table)}", ANYONE, milliseconds)


def unwatched_incidents() -> list[Incident]:
    """The open incidents about a database that no relay watches any more."""
    ledger = current_ledger()
    return [
        incident
        for incident in ledger.incidents.current_like(UNREADABLE.name, HELD.name)
        if not ledger.roles.is_held(f"{_WATCHING}-{incident.cause.rpartition('-')[2]}")
    ]


def why_not_relayed(table: Table) -> str | None:
    head = table.first_new()
    if head and (age := age_of(head.written_at)) > settings.current().outbox.late_after:
        return f"a row of the outbox in {table.name} has waited for {format_duration(age)}"
    return None


def watch_new_rows(table: Table) -> None:
    set_condition(in_database(NOT_RELAYED, table), why_not_relayed(table))
