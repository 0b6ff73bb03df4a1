"""Erasing an event's payload from both stores."""

from hookline.archive.erasing import finish_erasing
from hookline.destinations.lookup import forwards_to, name_of
from hookline.errors import NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import Record
from hookline.operations import audit
from hookline.operations.deliveries import Delivery, describe, records_of
from hookline.operations.kept import kept_records
from hookline.operations.names import lane_named, one_url, sent_to
from hookline.sending.forwarded_id import forwarded_id
from hookline.sending.outbox.erased import event_subject
from hookline.sending.outbox.erasing import WaitingRows
from hookline.sending.outbox.rows import Event, TenantName


def erase(
    event_id: str, destination: str | None = None, *, actor: str | None = None
) -> list[Delivery]:
    """Drops an event's payload, call-time URL, headers and response excerpts, for good.

    It also erases the copies of a received event that routes have forwarded. The history stays.
    Deliveries that had not ended, and dead letters, are discarded. If the archive cannot be
    reached, it raises ArchiveUnavailable and leaves the rest to the archiver.

    Rows that wait in an outbox are deleted first. They are not deliveries yet, so none is returned.
    If this process cannot reach an outbox, the relay deletes its rows instead of sending them. That
    holds even when NotFound is raised.
    """
    had_rows = waiting_rows(event_id, destination).erase()
    try:
        records = records_of(event_id, destination)
    except NotFound:
        if not had_rows:
            raise
        audit.record("erase", {"filter": {"event_id": event_id}, "count": had_rows}, actor)
        return []
    if tenant := records[0].lane.tenant:
        raise NotFound(
            f"a tenant's message is erased whole; use --tenant {tenant} in place of this"
        )
    event_id, ledger = records[0].event_id, current_ledger()
    refs = {record.ref for record in records}
    copies = _forwarded_copies(records, destination)

    def erase_in_redis() -> None:
        ledger.deliveries.erase(list(refs))
        for each in {None if destination is None else record.destination for record in records}:
            ledger.changes.request_erasure(event_id, each)
        for id, to in copies:
            live = ledger.deliveries.of_event(id)
            ledger.deliveries.erase([copy.ref for copy in live if to in (None, copy.destination)])
            ledger.changes.request_erasure(id, to)

    erase_in_redis()
    chosen = {"destination": name_of(records[0].lane)} if destination else {}
    audit.record("erase", {"filter": {"event_id": event_id} | chosen, "count": len(refs)}, actor)
    finish_erasing(event_id, erase_in_redis)
    erased = [record for record in kept_records(event_id) if record.ref in refs]
    for id, to in copies:
        erased += [copy for copy in kept_records(id) if to in (None, copy.destination)]
    return describe(erased)


def waiting_rows(event_id: str, destination: str | None) -> WaitingRows:
    def is_meant(event: Event) -> bool:
        if event.entry.event_id != event_id or isinstance(event.to, TenantName):
            return False
        if destination is None or event.to == "subscribers":
            return destination in (None, event.only)
        return bool(sent_to(destination, [event.entry]))

    def subjects() -> list[str]:
        name = destination and (one_url(destination) or lane_named(destination).name)
        return [event_subject(event_id, name or "")]

    def is_shared(event: Event) -> bool:
        return event.entry.event_id == event_id and event.to == "subscribers" and not event.only

    return WaitingRows("event_id", event_id, is_meant, subjects, is_shared if destination else None)


def _forwarded_copies(records: list[Record], named: str | None) -> list[tuple[str, str | None]]:
    """The id and destination of each copy that there may be.

    Unless one route is named, the destination is None, for all: a route may have led elsewhere.
    """
    is_one_route = named is not None and bool(lane_named(named).route_name)
    copies: dict[tuple[str, str | None], None] = {}
    for record in records:
        if not record.lane.is_inbound:
            continue
        if not is_one_route:
            copies[forwarded_id(record), None] = None
        elif to := forwards_to(record.lane):
            copies[forwarded_id(record), to.text] = None
    return list(copies)
