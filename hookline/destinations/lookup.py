"""Finding the destination, sender or defaults that govern a lane, as the settings are now."""

import json
import logging
import secrets
import time
from collections.abc import Collection
from functools import lru_cache

from hookline import settings
from hookline.destinations.policies import policy_named
from hookline.destinations.registry import registry
from hookline.destinations.routes import successor_of
from hookline.destinations.tenants import tenant_cache
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.records import Queue, Record
from hookline.settings import Destination, Policy, Sender, Settings, Target
from hookline.settings.outline import section_digests
from hookline.settings.values import NAME

logger = logging.getLogger("hookline.settings")
_read_at = 0.0
_last_error = ""
#: The sections whose secrets this process uses. One that only enqueues needs none.
needed_sections: list[str] = []


def sections_for(queues: Collection[str]) -> list[str]:
    """The sections whose secrets a worker on these queues uses."""
    needs = {
        Queue.WEBHOOKS: ["destinations", "urls"],
        Queue.INDEXES: ["indexes"],
        Queue.DEAD_LETTER: ["paging"],
    }
    return [section for queue, named in needs.items() if queue in queues for section in named]


def reread_settings(older_than: float = 1.0) -> None:
    """Loads the settings if they changed. Invalid ones are logged once and not used."""
    global _read_at, _last_error
    if time.monotonic() - _read_at < older_than:
        return
    _read_at = time.monotonic()
    try:
        settings.refresh(needed_sections)
        _last_error = ""
    except SettingsError as error:
        if str(error) != _last_error:
            _last_error = str(error)
            logger.warning("keeping the last good settings: %s", error)


def revision() -> object:
    """A value that changes whenever the settings of any destination or sender may have changed."""
    return settings.current(), registry.recent()


def destination_named(name: str) -> Destination | None:
    """Looks in the settings first, so Redis is read only for a name that is not there."""
    found = _lane_and_destination(name)
    return found[1] if found else None


def destination_names() -> list[str]:
    try:
        return list({**settings.current().destinations, **registry.recent()})
    except StoreUnavailable as error:
        current_ledger().shards.do_without_first(error)
        return list(settings.current().destinations)


def lane_of(name: str) -> LaneId | None:
    """The lane of the destination that has this name now."""
    if name in settings.current().destinations:
        return LaneId.destination(name)
    added = registry.recent().get(name)
    return LaneId.destination(name, added.generation) if added else None


def forwards_to(lane: LaneId) -> LaneId | None:
    """The lane of the destination that a route forwards to. None for any other lane."""
    route = target_of(lane) if lane.is_inbound else None
    return lane_of(route.destination) if isinstance(route, Sender) and route.destination else None


def find_destination(name: str) -> tuple[LaneId, Destination] | None:
    """Like `target_of`, it reads the settings and the registry again before returning None."""
    if found := _lane_and_destination(name):
        return found
    _reload(LaneId.destination(name))
    return _lane_and_destination(name)


def _lane_and_destination(name: str) -> tuple[LaneId, Destination] | None:
    if (in_file := settings.current().destinations.get(name)) is not None:
        return LaneId.destination(name), in_file
    added = registry.recent().get(name)
    return (LaneId.destination(name, added.generation), added.destination()) if added else None


def lane_meant_by(name: str) -> LaneId:
    """The inverse of `name_of`. A destination's plain name means its latest generation.

    "acme/orders" is a tenant's destination, unless a sender has the name "acme".
    """
    lane, (owner, slash, own_name) = LaneId.parse(name), name.partition("/")
    if slash and NAME.fullmatch(owner) and owner not in settings.current().senders:
        tenant = tenant_cache.recent(owner)
        return tenant.lanes.get(own_name, lane) if tenant else lane
    if lane.scope or lane.kind is not LaneKind.DESTINATION or name != lane.name:
        return lane
    return lane_of(name) or LaneId.destination(
        name, current_ledger().destinations.latest_generation(name) or 1
    )


def name_of(lane: LaneId) -> str:
    """What an operator calls the lane: "acme", or "acme@1" once that name has been used again."""
    try:
        return lane.label if lane_meant_by(lane.label) == lane else lane.exact_label
    except StoreUnavailable as error:
        current_ledger().shards.do_without_first(error)
        return lane.exact_label


def _find(lane: LaneId) -> Target | None:
    if lane.tenant:
        tenant = tenant_cache.recent(lane.tenant)
        return it.destination() if tenant and (it := tenant.destination_of(lane)) else None
    # Only a destination's lane has a plain name for its text.
    if (in_file := (now := settings.current()).destinations.get(lane.text)) is not None:
        return in_file
    if lane.kind is LaneKind.SENDER:
        return now.routes.get(lane.name) or successor_of(lane)
    if lane.kind is LaneKind.DESTINATION:
        added = registry.recent().get(lane.name)
        return added.destination() if added and added.generation == lane.generation else None
    if lane.kind is LaneKind.INTERNAL_SENDER:
        return internal_senders().get(lane.name) or now.routes.get(lane.name)
    return now.urls


def target_of(lane: LaneId) -> Target | None:
    """The lane's settings, or None if its destination or sender has been removed.

    An unknown name may be new, so the settings and the registry are read again before returning
    None. Raises StoreUnavailable if it may be a run-time destination and Redis cannot answer.
    """
    try:
        if (target := _find(lane)) is not None:
            return target
        _reload(lane)
        return _find(lane)
    except StoreUnavailable as error:
        current_ledger().shards.do_without_first(error)
        return None


def _reload(lane: LaneId) -> None:
    reread_settings(older_than=0)
    if lane.tenant:
        tenant_cache.latest(lane.tenant)
    elif lane.kind is LaneKind.DESTINATION and lane.text not in settings.current().destinations:
        registry.latest()


def queue_of(target: Target) -> Queue:
    if isinstance(target, Sender):
        return Queue.HANDLERS if target.handler else Queue.INDEXES
    return Queue.WEBHOOKS


def policy_of(record: Record, target: Target | None) -> Policy:
    """The event's own policy, else its target's."""
    own = policy_named(record.policy) if record.policy else None
    return own or policy_for(target)


def policy_for(target: Target | None) -> Policy:
    named = policy_named(target.policy) if target else None
    return named or settings.current().policies["default"]


def owner_of(target: Target | None) -> str:
    now = settings.current()
    index = now.indexes.get(target.index or "") if isinstance(target, Sender) else None
    return (
        (target.owner if target else None) or (index.owner if index else None) or now.paging.owner
    )


def internal_senders() -> dict[str, Sender]:
    """The built-in senders of change capture and reconcile, by names such as "cdc:products"."""
    return _internal_senders_of(settings.current())


@lru_cache(maxsize=1)
def _internal_senders_of(now: Settings) -> dict[str, Sender]:
    # Nobody knows this secret, so no request can pass as one of theirs.
    common = {"scheme": "standard", "secrets": [secrets.token_hex()]}
    return {
        f"{writer}:{name}": Sender.parse(common, index=name, owner=index.owner)
        for name, index in now.indexes.items()
        for writer in ("cdc", "reconcile")
    }


def settings_digest() -> str:
    """What a worker reports of its settings, for doctor to compare."""
    return _digest_of(settings.current())


@lru_cache(maxsize=1)
def _digest_of(now: Settings) -> str:
    return json.dumps(section_digests(now))
