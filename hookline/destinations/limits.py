"""Telling the ledger each lane's limits, so that they hold across all workers."""

import math

from hookline import settings
from hookline.destinations.deployment import bind
from hookline.destinations.lookup import internal_senders, queue_of
from hookline.destinations.registry import registry
from hookline.destinations.routes import former_routes
from hookline.destinations.stored import FORMAT, StoredDestination
from hookline.destinations.tenants import StoredTenant
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import Limits, OutcomeRoute, Queue, Share
from hookline.settings import Destination, Sender, Settings, Target


def limits_of(target: Target) -> Limits:
    keep = settings.current().retention
    if isinstance(target, Sender):
        # An inbound event's mark is what detects a duplicate, so it must last for `dedup_ttl`.
        keep = max(keep, target.dedup_ttl)
    limits = Limits(
        queue_of(target), target.concurrency, round(keep * 1000), target.breaker, target.rate_limit
    )
    limits.keep_payloads = target.keep_payloads and (settings.current().has_archive or None)
    if isinstance(target, Destination) and target.disable_after:
        limits.disable_after = math.ceil(target.disable_after * 1000)
    return limits


def publish_tenant_limits(tenant: StoredTenant) -> None:
    """The limits that a tenant's lanes share are stored on its lane of messages."""
    own, keep = tenant.limits, round(settings.current().retention * 1000)
    share = Share(own.max_slots, own.rate_limit, own.max_bytes)
    limits = Limits(Queue.WEBHOOKS, concurrency=1, keep=keep, share=share)
    current_ledger().lanes.set_limits({LaneId.messages(tenant.scope): limits})


def _outcome_routes(now: Settings) -> dict[str, list[OutcomeRoute]]:
    by_type: dict[str, list[OutcomeRoute]] = {}
    for name, route in now.routes.items():
        if (lane := LaneId.sender(name)).is_outcomes:
            for type in route.types:
                stored = OutcomeRoute(lane, queue_of(route), bool(route.filter))
                by_type.setdefault(type, []).append(stored)
    return by_type


def _all_limits(
    now: Settings, added: dict[str, StoredDestination]
) -> tuple[dict[LaneId, Limits], Limits]:
    """By lane, and the default."""
    limits = {
        LaneId.destination(name, it.generation): limits_of(it.destination())
        for name, it in added.items()
        if it.v <= FORMAT
    }
    limits |= {LaneId.destination(name): limits_of(it) for name, it in now.destinations.items()}
    senders = now.routes | internal_senders()
    limits |= {LaneId.sender(name): limits_of(it) for name, it in senders.items()}
    limits[PAGES_LANE] = Limits(Queue.DEAD_LETTER, concurrency=10, keep=0)
    default = limits_of(now.urls)
    default.group_wait = round(now.paging.group_wait * 1000)
    default.share = Share(now.tenants.max_slots, now.tenants.rate_limit, int(now.tenants.max_bytes))
    default.outcome_routes = _outcome_routes(now) or None
    return limits, default


#: What this process last published: by lane, and the default.
_published: tuple[dict[LaneId, Limits], Limits | None] = {}, None
#: The settings that this process last recorded in the ledger.
_bound: Settings | None = None


def publish_limits() -> None:
    """Stores the limits that changed since the last call, or all of them if Redis has lost them."""
    global _published, _bound
    now, lanes = settings.current(), current_ledger().lanes
    try:
        added = registry.latest()
    except StoreUnavailable:
        if current_ledger().shards.are_several:
            # The other shards need not wait for the first to follow the settings file.
            _published = {}, None
            lanes.set_limits(*_all_limits(now, {}))
        raise
    limits, default = _all_limits(now, added)
    known, known_default = _published if lanes.has_limits() else ({}, None)
    if now is not _bound or not known:
        bind()
        limits |= {lane: limits_of(route) for lane, route in former_routes().items()}
        _bound = now
    changed = {lane: its for lane, its in limits.items() if known.get(lane) != its}
    _published = {}, None  # in case only some of the shards take them
    lanes.set_limits(changed, None if default == known_default else default)
    _published = limits, default
