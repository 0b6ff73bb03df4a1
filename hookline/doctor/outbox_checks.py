"""Doctor's checks of the transactional outbox: that its table exists, and that it is relayed."""

from collections.abc import Iterator

from hookline import settings
from hookline.doctor.finding import Finding
from hookline.ledger import LaneId, current_ledger
from hookline.sending.outbox import conditions
from hookline.sending.outbox.databases import configured_tables
from hookline.sending.outbox.rows import NEW, age_of
from hookline.sending.outbox.table import OutboxUnavailable, Table
from hookline.settings.values import format_duration

#: The most lanes with held rows that are reported for one database.
_LANES_SHOWN = 10


def findings() -> Iterator[Finding]:
    tables, unused = configured_tables(), []
    for table in tables:
        try:
            if table.is_in_use():
                yield from list(_waiting(table)) or [
                    Finding("outbox", "ok", f"nothing is late in {table.name}")
                ]
            else:
                unused.append(table)
        except OutboxUnavailable as error:
            yield Finding("outbox", "problem", str(error), conditions.UNREADABLE.next_action)
    if tables and unused == tables:
        summary = "no database that can be written has the outbox's table"
        yield Finding("outbox", "problem", summary, f"To create it, {tables[0].how_to_create}.")
    roles = current_ledger().roles
    if (tables or roles.is_held(conditions.WRITING)) and not roles.is_held(conditions.RELAYING):
        yield Finding("outbox", "problem", "no worker relays it", conditions.HOW_TO_RELAY)


def _waiting(table: Table) -> Iterator[Finding]:
    if why := conditions.why_not_relayed(table):
        yield Finding("outbox", "problem", why, conditions.NOT_RELAYED.next_action)
    lane = NEW
    for _ in range(_LANES_SHOWN):
        if (head := table.first_held_after(lane)) is None:
            return
        lane, age = head.held_for, age_of(head.written_at)
        yield Finding(
            "outbox",
            "problem" if age > settings.current().outbox.late_after else "warning",
            f"events for {LaneId.parse(lane)} have waited for room in {table.name} for "
            + format_duration(age),
            conditions.HELD.next_action,
        )
