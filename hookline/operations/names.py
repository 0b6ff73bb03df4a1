"""From what an operator types to the lane that it means."""

from contextlib import suppress
from typing import TypeVar

from hookline import settings
from hookline.destinations.lookup import destination_names, lane_meant_by, lane_of, target_of
from hookline.destinations.routes import is_within, lanes_within
from hookline.destinations.tenants import tenant_cache
from hookline.errors import HooklineError, NotFound
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import Entry, Record
from hookline.pipeline.spelling import nearest
from hookline.pipeline.urls import parse_url

_Addressed = TypeVar("_Addressed", Record, Entry)


def configured_lanes() -> list[LaneId]:
    now = settings.current()
    destinations = filter(None, map(lane_of, destination_names()))
    return [*destinations, *map(LaneId.sender, now.senders | now.routes)]


def lane_named(name: str) -> LaneId:
    """`name` is a destination, a URL or its origin, a sender or "SENDER/ROUTE", even a removed one.

    Where a destination and a sender share a name, the sender is "sender:NAME". Where a name has
    been used again, its earlier owners are "NAME@1", "NAME@2" and so on. A tenant's destination is
    "TENANT/NAME".
    """
    if "://" in name:
        return _call_time_origin(name)
    for lane in (lane_meant_by(name), LaneId.sender(name)):
        could_be_set = lane.kind is not LaneKind.SYSTEM
        if (
            lane != PAGES_LANE
            and not lane.is_messages
            and (
                (could_be_set and target_of(lane))
                or current_ledger().lanes.get(lane)
                or (lane.kind is LaneKind.SENDER and not lane.route_name and lanes_within(lane))
            )
        ):
            return lane
    is_route = LaneId.sender(name.removeprefix("sender:")).sender_name in settings.current().senders
    if "/" in name and not is_route:  # not repeated, as it may hold a URL's path
        raise NotFound("that is no destination or sender; a URL starts with https:// or http://")
    known = {*configured_lanes(), *(lane.id for lane in current_ledger().lanes.all())}
    near = nearest(name, (lane.name for lane in sorted(known, key=str)))
    hint = f"; the nearest is {near!r}" if near else "; `hookline status` lists them"
    raise NotFound(f"there is no destination or sender {name[:100]!r}{hint}")


def within_tenant(tenant: str | None, destination: str | None) -> tuple[str, str | None]:
    """The scope to look in, and the destination's full name, which includes any tenant.

    The scope is the operator's, which is empty, unless either argument names a tenant.
    """
    if tenant is None:
        return lane_meant_by(destination).scope if destination else "", destination
    if (found := tenant_cache.latest(tenant)) is None:
        raise NotFound(f"there is no tenant {tenant[:100]!r}")
    if destination is None:
        return found.scope, None
    own_name = found.name_of(destination)
    lane = found.lanes[own_name] if own_name else lane_meant_by(destination)
    if lane.scope != found.scope:
        raise NotFound(f"the tenant {found.stored.id} has no such destination")
    return found.scope, lane.text


def _call_time_origin(url: str) -> LaneId:
    """Refuses a named destination's URL, since pausing its origin would hold nothing."""
    origin, owners = parse_url(url).origin, []
    if current_ledger().lanes.get(LaneId.origin(origin)) is None:
        for name, destination in settings.current().destinations.items():
            with suppress(HooklineError):  # an operator's shell may lack the workers' variables
                owners += [name] * (parse_url(destination.url.reveal()).origin == origin)
    if owners:
        raise NotFound(
            f"no URL at {origin} was passed at call time; "
            f"name the destination instead: {', '.join(owners[:5])}"
        )
    return LaneId.origin(origin)


def one_url(name: str) -> str | None:
    """The `Record.destination` of a full URL. None for a name or an origin, which mean a lane.

    Many customers can share an origin, so naming one's URL must not discard another's events.
    """
    if "://" not in name:
        return None
    url = parse_url(name)
    return None if url.target == "/" else f"url:{url.digest}"


def sent_to(name: str, records: list[_Addressed]) -> list[_Addressed]:
    lane, url = lane_named(name), one_url(name)
    return [r for r in records if is_within(r.lane, lane) and url in (None, r.destination)]
