"""Erased rows that no relay may send: those that were out of reach, or that it had already read.

The ledger remembers such an erasure under a subject, which names the recipient and the event id.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from hookline.isolation import is_isolated
from hookline.ledger import current_ledger
from hookline.ledger.erasures import Erasures
from hookline.sending.outbox.rows import Event, TenantName
from hookline.sending.prepare import EncodedEvent


def event_subject(event_id: str, destination: str = "") -> str:
    """`destination` is a lane's name or one URL's `Record.destination`. Empty stands for all."""
    return f"{destination}|{event_id}"


def tenant_subject(name: str, message_id: str = "") -> str:
    """`name` is an id or a uid. An empty `message_id` stands for all."""
    return f"tenant:{name}|{message_id}"


def are_erased(events: Sequence[Event | None]) -> list[bool | None]:
    """An erasure covers the rows that were written before it. None if one may be forgotten."""
    if is_isolated():
        return [False] * len(events)
    subjects = [_subjects_of(event) if event else () for event in events]
    wanted = {each for own in subjects for each in own}
    times, forgotten_until = current_ledger().erasures.for_outboxes(wanted)

    def is_erased(written_at: int, own: Collection[str]) -> bool | None:
        if any(times.get(each, -1) >= written_at for each in own):
            return True
        return None if forgotten_until >= written_at else False

    return [
        is_erased(event.entry.written_at or 0, own) if event else False
        for event, own in zip(events, subjects, strict=True)
    ]


def unless_erased(event: Event | None, entries: Sequence[EncodedEvent]) -> Sequence[EncodedEvent]:
    """The entries that stand for a row, such that Redis drops them if it is erased meanwhile."""
    if event is None:
        return entries
    (first, body), *rest = entries
    guard = Erasures.guard(_subjects_of(event), event.entry.written_at or 0)
    return [(replace(first, unless_erased=guard), body), *rest]


def _subjects_of(event: Event) -> set[str]:
    entry = event.entry
    if isinstance(event.to, TenantName):
        return {tenant_subject(event.to.name, id) for id in ("", entry.event_id)}
    names = (
        [event.only or ""] if event.to == "subscribers" else [entry.destination, entry.lane.name]
    )
    return {event_subject(entry.event_id, name) for name in ("", *names)}
