"""A tenant's messages: each is stored, with a delivery for every destination that takes it."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

import msgspec

from hookline.destinations.lookup import reread_settings
from hookline.destinations.tenants import TenantState, tenant_cache
from hookline.errors import (
    BacklogFull,
    EventConflict,
    HooklineError,
    InvalidEvent,
    StoreUnavailable,
)
from hookline.ledger.records import AcceptResult, Entry, as_time
from hookline.paging import alarms
from hookline.sending.enqueue import BATCH_BYTES, BATCH_EVENTS, store
from hookline.sending.prepare import EncodedEvent, new_event_id, postpone
from hookline.sending.publish import addressed, prepare_typed
from hookline.tenants.accounts import Account, is_name, require_archive
from hookline.tenants.filters import Candidate
from hookline.tenants.rules import CHANNEL, MAX_CHANNELS

#: The start of the message ids that Hookline makes.
ID_PREFIX = "msg_"


class Options(TypedDict, total=False):
    event_id: str | int | UUID | None
    #: With no `event_id`, the id is derived from this.
    idempotency_key: str | None
    channels: Collection[str] | None
    eta: datetime | None
    headers: Mapping[str, str] | None
    content_type: str | None
    ordering_key: str | int | UUID | None


class Published(msgspec.Struct, frozen=True):
    id: str
    event_type: str
    channels: tuple[str, ...]
    created_at: datetime
    #: Those that this call queued it for.
    destinations: tuple[str, ...]
    #: True if the tenant already had this message. Nothing was queued again.
    is_duplicate: bool
    #: Those that subscribe, but are disabled. `recover` sends it to them later.
    refused: tuple[str, ...]


class Draft(NamedTuple):
    """A message that has been checked and encoded."""

    account: Account
    entry: Entry
    body: bytes
    #: For a test event, the name of its one destination.
    only: str | None = None


def draft(account: Account, event_type: str, payload: object, options: Mapping[str, Any]) -> Draft:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r} for a tenant's message")
    rest = dict(options)
    key, channels, eta = (rest.pop(name, None) for name in ("idempotency_key", "channels", "eta"))
    if not (has_id := rest.get("event_id") is not None):
        rest["event_id"] = _new_id(key)
    entry, body = prepare_typed(event_type, payload, **rest)
    if has_id and key is not None and entry.envelope:
        entry.envelope.request = digest_of_key(key)
    postpone(entry, None, eta)
    entry.channels = _checked_channels(channels) if channels else None
    return Draft(account, entry, body)


def publish(message: Draft) -> Published:
    [result] = publish_each([message])
    if isinstance(result, Exception):
        raise result
    return result


def publish_each(drafts: Sequence[Draft]) -> list[Published | Exception]:
    """Stores the messages of any tenants, in two round trips for most batches."""
    replies: dict[int, Published | Exception] = {}
    groups: dict[int, list[EncodedEvent]] = {}
    for place, found in enumerate(events_of_each(drafts)):
        if isinstance(found, HooklineError):
            replies[place] = found
        else:
            groups[place] = found
    try:
        for places in _batches(groups):
            events = [event for place in places for event in groups[place]]
            answers = iter(store(events, each_shard=True))
            for place in places:
                replies[place] = _reply([(entry, next(answers)) for entry, _ in groups[place]])
    except StoreUnavailable as error:
        replies = {place: error.about(drafts[place].entry.event_id) for place in groups} | replies
    return [replies[place] for place in range(len(drafts))]


def events_of_each(drafts: Sequence[Draft]) -> list[list[EncodedEvent] | HooklineError]:
    """What to store for each message, or why it cannot be. It reads all their tenants at once."""
    reread_settings()
    require_archive()
    names, outage = {d.account.name for d in drafts if is_name(d.account.name)}, None
    try:
        states = tenant_cache.latest_of(names)
    except StoreUnavailable as error:
        states, outage = {name: tenant_cache.verified(name) for name in names}, error
        if not all(states.values()):
            alarms.cannot_store(error)
        if not any(states.values()):
            raise
    groups: list[list[EncodedEvent] | HooklineError] = []
    for message in drafts:
        try:
            found = states.get(message.account.name) if is_name(message.account.name) else None
            if outage and found is None:
                raise type(outage)(*outage.args)
            groups.append(_events_of(message, message.account.accept(found, to_write=True)))
        except HooklineError as error:
            groups.append(error)
    return groups


def _events_of(message: Draft, state: TenantState) -> list[EncodedEvent]:
    """The message's own record, and then its deliveries."""
    model, body = message.entry, message.body
    candidate = Candidate(model.event_type or "", model.channels or (), body)
    deliveries = [
        (addressed(model, state.lanes[name], it.max_backlog), body)
        for name, it in state.destinations.items()
        if (name == message.only if message.only else candidate.is_for(it))
    ]
    record = copy(model)
    record.destination, record.lane, record.max_backlog = state.messages.text, state.messages, 1
    record.deliveries, record.is_test = len(deliveries), message.only is not None
    return [(record, body), *deliveries]


def _batches(groups: Mapping[int, list[EncodedEvent]]) -> Iterator[list[int]]:
    """A message is never split between two calls, so it is stored whole or not at all."""
    places: list[int] = []
    events = size = 0
    for place, group in groups.items():
        places.append(place)
        events, size = events + len(group), size + len(group[0][1])
        if events >= BATCH_EVENTS or size >= BATCH_BYTES:
            yield places
            places, events, size = [], 0, 0
    if places:
        yield places


def _reply(answers: list[tuple[Entry, AcceptResult]]) -> Published | Exception:
    (record, answer), *deliveries = answers
    if answer is AcceptResult.UNAVAILABLE:
        return StoreUnavailable(record.outage).about(record.event_id)
    if answer is AcceptResult.CONFLICT:
        return EventConflict(
            f"there is already a message {record.event_id} with another payload; give this one "
            "an id or idempotency key of its own"
        )
    if answer is AcceptResult.FULL:
        over_share = deliveries[0][0].exceeded_share
        cause = "hold all the memory that it may use (max_bytes)" if over_share else "have no room"
        return BacklogFull(
            f"the waiting deliveries of the tenant {record.lane.tenant} {cause}, so "
            f"{record.event_id} was not stored; send it again later, and see what waits with "
            f"`hookline tenants show {record.lane.tenant}`"
        )
    is_new = answer is AcceptResult.STORED
    queued = [entry.lane.name for entry, its in deliveries if its is AcceptResult.STORED]
    refused = [entry.lane.name for entry, its in deliveries if its is not AcceptResult.STORED]
    return Published(
        record.event_id,
        record.event_type or "",
        record.channels or (),
        as_time(record.accepted_at or 0),
        tuple(queued),
        not is_new,
        tuple(refused) if is_new else (),
    )


def _new_id(idempotency_key: object) -> str:
    if idempotency_key is None:
        return ID_PREFIX + new_event_id().partition("_")[2]
    return ID_PREFIX + digest_of_key(idempotency_key)


def digest_of_key(idempotency_key: object) -> str:
    if not isinstance(idempotency_key, str) or not idempotency_key:
        raise InvalidEvent("idempotency_key must be text, and not empty")
    key = idempotency_key.encode(errors="surrogatepass")
    return hashlib.sha256(key).hexdigest()[:32]


def _checked_channels(channels: object) -> tuple[str, ...]:
    if (
        not isinstance(channels, list | tuple | set | frozenset)
        or len(channels) > MAX_CHANNELS
        or not all(isinstance(each, str) and CHANNEL.fullmatch(each) for each in channels)
    ):
        raise InvalidEvent(
            f"channels must be a list of up to {MAX_CHANNELS} names, each up to 128 of "
            "A-Z a-z 0-9 _ . : -"
        )
    return tuple(dict.fromkeys(map(str.__str__, channels)))
