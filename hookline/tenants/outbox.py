"""Tenants' messages in the transactional outbox."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import asdict

from hookline.destinations.tenants import TenantState
from hookline.errors import ArchiveUnavailable, HooklineError, InvalidTenant
from hookline.ledger.records import Entry
from hookline.sending.outbox.erased import tenant_subject
from hookline.sending.outbox.erasing import WaitingRows
from hookline.sending.outbox.on_commit import on_commit
from hookline.sending.outbox.parts import TenantEvents
from hookline.sending.outbox.rows import Event, TenantName
from hookline.tenants.accounts import Account, is_name, require_archive
from hookline.tenants.publishing import Draft, events_of_each, publish


def publish_on_commit(message: Draft, using: object) -> str:
    require_archive()
    if not is_name(name := message.account.name):
        raise InvalidTenant(f"{str(name)[:100]!r} cannot be a tenant's id or uid")
    event = Event(message.entry, TenantName(**asdict(message.account)))
    return on_commit(event, message.body, using, partial(publish, message))


def events_of(messages: Sequence[tuple[TenantName, Entry, bytes]]) -> list[TenantEvents]:
    """Each name comes back with its generation, so a held row never reaches a later tenant."""
    drafts = [Draft(Account(**asdict(name)), entry, body) for name, entry, body in messages]
    try:
        found = events_of_each(drafts)
    except ArchiveUnavailable as error:
        return [error] * len(drafts)
    return [
        events if isinstance(events, HooklineError) else (_exact_name(events[0][0]), events)
        for events in found
    ]


def _exact_name(record: Entry) -> TenantName:
    id, _, generation = record.lane.scope.partition("@")
    return TenantName(id, int(generation))


def erase_messages(state: TenantState) -> None:
    """Erases the tenant's outbox rows, which could otherwise reach a later tenant with its id."""
    for name in filter(None, (state.stored.id, state.stored.uid)):
        WaitingRows("name", name, partial(_is_for, state), partial(_subjects, state, "")).erase()


def waiting_message(state: TenantState, message_id: str) -> WaitingRows:
    def is_meant(event: Event) -> bool:
        return event.entry.event_id == message_id and _is_for(state, event)

    return WaitingRows("event_id", message_id, is_meant, partial(_subjects, state, message_id))


def _subjects(state: TenantState, message_id: str) -> list[str]:
    names = filter(None, (state.stored.id, state.stored.uid))
    return [tenant_subject(name, message_id) for name in names]


def _is_for(state: TenantState, event: Event) -> bool:
    return (
        isinstance(event.to, TenantName)
        and event.to.name in (state.stored.id, state.stored.uid)
        and event.to.generation in (None, state.stored.generation)
    )
