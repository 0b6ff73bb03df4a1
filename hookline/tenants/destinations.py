"""`tenant.destinations`: where one tenant's messages go."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from hookline import settings
from hookline.archive.query import Query
from hookline.destinations.limits import limits_of
from hookline.destinations.manage import check_name, check_policy, new_secret, retiring_after
from hookline.destinations.stored import validated
from hookline.destinations.tenants import StoredTenantDestination, TenantEndpoint, TenantState
from hookline.errors import (
    AlreadyExists,
    DestinationDisabled,
    InvalidDestination,
    LimitReached,
    NotFound,
)
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.audit import CUSTOMER
from hookline.ledger.records import Lane, State, as_time
from hookline.operations.kept import recent_archive
from hookline.pipeline.urls import parse_url
from hookline.tenants import event_types, publishing, recovery
from hookline.tenants.accounts import Account, save
from hookline.tenants.history import milliseconds
from hookline.tenants.pages import Page, check_page
from hookline.tenants.rules import DestinationKeys, checked

TEST_EVENT_TYPE = "test"
#: The keys that are not among those of a [destinations.NAME] table.
_OWN_KEYS = ("uid", "description", "metadata", "channels", "filter")

_Edit = Callable[[TenantState], tuple[str, StoredTenantDestination | None]]


class TenantDestination(msgspec.Struct, frozen=True, kw_only=True):
    """A destination as its tenant sees it. The URL and headers may hold the tenant's secrets."""

    name: str
    uid: str | None
    url: str
    description: str
    metadata: dict[str, str]
    events: tuple[str, ...]
    channels: tuple[str, ...]
    filter: str | None
    headers: dict[str, str]
    rate_limit: float | None
    timeout: float
    concurrency: int
    policy: str
    svix_headers: bool
    disabled: bool
    #: "gone" after a 410, "failing" after five days with no success, or "manual".
    disabled_reason: str | None
    disabled_at: datetime | None
    #: When the last of its earlier secrets stops signing.
    overlap_ends: datetime | None
    created_at: datetime
    updated_at: datetime

    def __repr__(self) -> str:
        return f"TenantDestination({self.name!r}, {parse_url(self.url).origin!r})"


class Stats(msgspec.Struct, frozen=True):
    """Deliveries by state. Those that are being sent are not among the pending."""

    delivered: int
    pending: int
    sending: int
    dead: int
    discarded: int
    succeeded_at: datetime | None
    failed_at: datetime | None


class Destinations:
    """Every method but `add` also takes a uid as `name`."""

    def __init__(self, account: Account) -> None:
        self._account = account

    def add(self, name: str, url: str, *, secret: str | None = None, **keys: Any) -> str:
        """Returns its signing secret, a new one by default."""
        check_name(name)
        secret, disabled = new_secret() if secret is None else secret, _pop_disabled(keys)
        added = _stored(keys | {"url": url}, secret, {})

        def create(state: TenantState) -> tuple[str, StoredTenantDestination]:
            if state.name_of(name):
                raise AlreadyExists(f"there is already a destination {name!r}")
            limit = state.stored.limits.max_destinations
            limit = settings.current().tenants.max_destinations if limit is None else limit
            if len(state.destinations) >= limit:
                raise LimitReached(f"the limit is {limit:,} destinations; remove one first")
            return name, added

        self._update("add", create, disabled, origin=parse_url(url).origin)
        return secret

    def change(self, name: str, **keys: Any) -> TenantDestination:
        """Sets these keys, or resets those given as None. Pending deliveries use the new values."""
        changed, disabled = ", ".join(sorted(keys)), _pop_disabled(keys)

        def merge(state: TenantState) -> tuple[str, StoredTenantDestination]:
            old = state.destinations[found := name_in(state, name)]
            return found, _stored(_keys_of(old) | keys, old.secret, old.still_retiring())

        state, found = self._update("change", merge, disabled, keys=changed)
        return _describe_all(state, [found])[0]

    def change_headers(self, name: str, changes: Mapping[str, str | None]) -> None:
        """Sets these headers and keeps the others. None removes one. Names match in any case."""
        replaced = set(map(str.lower, changes))
        added = {header: value for header, value in changes.items() if value is not None}

        def merge(state: TenantState) -> tuple[str, StoredTenantDestination]:
            old = state.destinations[found := name_in(state, name)]
            headers = old.destination().headers.items()
            kept = {key: value.reveal() for key, value in headers if key.lower() not in replaced}
            keys = _keys_of(old) | {"headers": kept | added}
            return found, _stored(keys, old.secret, old.still_retiring())

        self._update("change", merge, keys="headers")

    def rotate_secret(
        self, name: str, secret: str | None = None, *, overlap: float | str | timedelta = "24h"
    ) -> str:
        """Returns the new secret. Earlier secrets keep signing too, for at most `overlap` more."""
        new = new_secret() if secret is None else secret

        def rotate(state: TenantState) -> tuple[str, StoredTenantDestination]:
            old = state.destinations[found := name_in(state, name)]
            return found, _stored(_keys_of(old), new, retiring_after(old, new, overlap))

        self._update("rotate", rotate)
        return new

    def remove(self, name: str) -> None:
        """Its pending deliveries end, and a destination that takes its name inherits nothing."""
        self._update("remove", lambda state: (name_in(state, name), None))

    def disable(self, name: str) -> None:
        self.change(name, disabled=True)

    def enable(self, name: str) -> None:
        self.change(name, disabled=False)

    def get(self, name: str) -> TenantDestination:
        state = self._account.view()
        return _describe_all(state, [name_in(state, name)])[0]

    def get_many(self, names: Iterable[str]) -> dict[str, TenantDestination]:
        """By name, those that exist."""
        state = self._account.view()
        found = [name for name in map(state.name_of, names) if name]
        return dict(zip(found, _describe_all(state, found), strict=True))

    def secret(self, name: str) -> str:
        state = self._account.view()
        return state.destinations[name_in(state, name)].secret

    def list_page(
        self, limit: int = 50, cursor: str | None = None, descending: bool = False
    ) -> Page[TenantDestination]:
        """In the order in which they were added."""
        check_page(limit, cursor, is_number=True)
        state, sign = self._account.view(), -1 if descending else 1
        order = sorted((sign * lane.generation, name) for name, lane in state.lanes.items())
        names = [name for place, name in order if cursor is None or place > sign * int(cursor)]
        cursors = [str(state.lanes[name].generation) for name in names[:limit]]
        last = cursors[-1] if len(names) > limit else None
        return Page(_describe_all(state, names[:limit]), last, cursors)

    def stats(
        self, name: str, since: datetime | None = None, until: datetime | None = None
    ) -> Stats:
        """Counts the archived deliveries that were accepted in this period."""
        state = self._account.view()
        id = state.lanes[name_in(state, name)]
        period = Query(tenant=state.scope, since=milliseconds(since), until=milliseconds(until))
        counts = recent_archive("a tenant's statistics").log.counts(replace(period, lanes=[id]))
        lane = current_ledger().lanes.get(id)
        sending = min(lane.in_flight if lane else 0, counts[State.PENDING])
        return Stats(
            counts[State.DELIVERED],
            counts[State.PENDING] - sending,
            sending,
            counts[State.DEAD],
            counts[State.DISCARDED],
            as_time(lane.succeeded_at) if lane and lane.succeeded_at else None,
            as_time(lane.failed_at) if lane and lane.failed_at else None,
        )

    def send_test(
        self, name: str, event_type: str | None = None, payload: object = None
    ) -> publishing.Published:
        """A message for this destination alone, whatever it subscribes to.

        The payload is by default the catalogue's example for the type.
        """
        state = self._account.read()
        found = enabled_name_in(state, name)
        if payload is None:
            examples = event_types.get(event_type).examples if event_type else ()
            payload = examples[0] if examples else {"test": True}
        pinned = Account(state.stored.id, state.stored.generation)
        message = publishing.draft(pinned, event_type or TEST_EVENT_TYPE, payload, {})
        return publishing.publish(message._replace(only=found))

    def recover(
        self,
        name: str,
        since: datetime,
        until: datetime | None = None,
        *,
        failed: bool = True,
        missed: bool = True,
    ) -> recovery.Recovery:
        """Queues its dead letters again, and the messages that it subscribes to but never got."""
        state = self._account.read()
        found = enabled_name_in(state, name)
        is_customer = (self._account.actor or "").startswith(CUSTOMER)
        with recovery.one_at_a_time(state) if is_customer else nullcontext():
            done = recovery.recover(state, found, since, until, failed=failed, missed=missed)
        count = done.failed + done.missed
        self._account.audit("destinations recover", state, destination=found, count=count)
        return done

    def _update(
        self, action: str, edit: _Edit, disabled: bool | None = None, **details: Any
    ) -> tuple[TenantState, str]:
        ledger, saved = current_ledger(), None
        while saved is None:  # compare and swap: start again if the tenant changed first
            state = self._account.read(to_write=action == "add")
            name, new = edit(state)
            old, stored = state.destinations.get(name), state.stored
            if old is None:
                stored = replace(stored, added=stored.added + 1)
            generation = old.generation if old else stored.added
            lane = LaneId.destination(name, generation, state.scope)
            if new:
                if new.uid and state.name_of(new.uid) not in (None, name):
                    raise AlreadyExists(f"there is already a destination {new.uid!r}")
                check_policy(new, old)
                new.generation, new.updated_at = generation, ledger.now()
                new.created_at = old.created_at if old else new.updated_at
                # Store the limits first, so that they apply to its first deliveries too.
                ledger.lanes.set_limits({lane: limits_of(new.destination())})
            saved = save(state, stored, {name: new})
        if new is None:
            ledger.lanes.retire({lane: True})
            ledger.deployment.note_unknown(lane, ledger.now())  # so that workers end its backlog
        elif disabled is not None:
            ledger.lanes.set_disabled(lane, disabled)
        self._account.audit(f"destinations {action}", saved, destination=name, **details)
        return saved, name


def name_in(state: TenantState, name_or_uid: str) -> str:
    if not isinstance(name_or_uid, str) or (name := state.name_of(name_or_uid)) is None:
        raise NotFound(f"there is no destination {str(name_or_uid)[:100]!r}")
    return name


def enabled_name_in(state: TenantState, name_or_uid: str) -> str:
    name = name_in(state, name_or_uid)
    if _describe_all(state, [name])[0].disabled:
        raise DestinationDisabled(f"{name} is disabled; enable it first")
    return name


def _pop_disabled(keys: dict[str, Any]) -> bool | None:
    if "disabled" not in keys:
        return None
    if not isinstance(disabled := keys.pop("disabled") or False, bool):
        raise InvalidDestination("disabled: must be true or false")
    return disabled


def _keys_of(it: StoredTenantDestination) -> dict[str, Any]:
    it.destination()  # this raises for a newer format, whose unknown fields would be dropped
    return it.fields | {key: getattr(it, key) for key in _OWN_KEYS}


def _stored(
    keys: Mapping[str, Any], secret: str, retiring: dict[str, float]
) -> StoredTenantDestination:
    fields = checked(DestinationKeys, keys, InvalidDestination).as_dict()
    own = {key: fields.pop(key) for key in _OWN_KEYS}
    common = validated(fields, secret, retiring, TenantEndpoint)
    return StoredTenantDestination(**msgspec.structs.asdict(common), **own)


def _describe_all(state: TenantState, names: list[str]) -> list[TenantDestination]:
    lanes = current_ledger().lanes.get_many([state.lanes[name] for name in names])
    by_name = {lane.id.name: lane for lane in lanes}
    return [_describe(name, state.destinations[name], by_name.get(name)) for name in names]


def _describe(name: str, it: StoredTenantDestination, lane: Lane | None) -> TenantDestination:
    model, ends = it.destination(), max(it.still_retiring().values(), default=None)
    return TenantDestination(
        name=name,
        uid=it.uid,
        url=model.url.reveal(),
        description=it.description,
        metadata=dict(it.metadata),
        events=it.events,
        channels=it.channels,
        filter=it.filter,
        headers={header: value.reveal() for header, value in model.headers.items()},
        rate_limit=model.rate_limit,
        timeout=model.timeout,
        concurrency=model.concurrency,
        policy=model.policy,
        svix_headers=model.svix_headers,
        disabled=bool(lane and lane.disabled),
        disabled_reason=lane.disabled if lane else None,
        disabled_at=as_time(lane.disabled_at) if lane and lane.disabled_at else None,
        overlap_ends=as_time(round(ends * 1000)) if ends else None,
        created_at=as_time(it.created_at),
        updated_at=as_time(it.updated_at),
    )
