"""Finding the lanes of a sender's routes, including routes that were renamed or removed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from hookline import settings
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.records import Lane, Queue
from hookline.settings import Sender, Settings

_SUMMED = ("accepted", "pending", "delivered", "dead", "discarded", "fresh", "retry", "in_flight")
_LATEST = ("accepted_at", "succeeded_at", "failed_at", "open_until")


def is_within(lane: LaneId, named: LaneId) -> bool:
    """Whether `lane` is meant by `named`. A sender stands for all its routes."""
    if lane.kind is LaneKind.SENDER and named.kind is LaneKind.SENDER and not named.route_name:
        return lane.sender_name == named.name
    return lane == named


def lanes_within(named: LaneId) -> list[LaneId]:
    """For a sender, the lanes of its present and former routes. For anything else, its own."""
    if named.kind is not LaneKind.SENDER or named.route_name:
        return [named]
    stored = current_ledger().lanes.of_sender(named.name)
    lanes = dict.fromkeys([*map(LaneId.sender, settings.current().routes), *stored])
    return [lane for lane in lanes if is_within(lane, named)]


def by_sender(lanes: Iterable[Lane]) -> dict[str, list[Lane]]:
    """The stored lanes of each sender, and an empty one for each route that has none yet."""
    found = {lane.id: lane for lane in lanes if lane.id.is_inbound}
    for id in map(LaneId.sender, settings.current().routes):
        found.setdefault(id, Lane(id=id, queue=Queue.INDEXES))
    grouped: dict[str, list[Lane]] = {}
    for id, lane in found.items():
        grouped.setdefault(id.sender_name, []).append(lane)
    return grouped


def total_of(sender: str, lanes: Sequence[Lane]) -> Lane:
    """One sender's lanes, added up. It is paused, or has an open breaker, if any of them does."""
    total = Lane(id=LaneId.sender(sender), queue=Queue.INDEXES)
    for name in _SUMMED:
        setattr(total, name, sum(getattr(lane, name) for lane in lanes))
    for name in _LATEST:
        times = filter(None, (getattr(lane, name) for lane in lanes))
        setattr(total, name, max(times, default=None))
    total.paused = any(lane.paused for lane in lanes)
    total.oldest = min((lane.oldest for lane in lanes if lane.oldest), default=None)
    for lane in lanes:
        for name, count in lane.tally.items():
            total.tally[name] = total.tally.get(name, 0) + count
    return total


def successor_of(lane: LaneId) -> Sender | None:
    """The route that takes over a lane whose own route is no longer in the settings.

    It is a route of the same sender with the same handler, index or destination. The lane's events
    are tried under its settings, so renaming a route leaves none of them stuck.
    """
    now = settings.current()
    if (sender := now.senders.get(lane.sender_name)) is None:
        return None
    known = _successors(now)
    if lane not in known and (state := current_ledger().lanes.get(lane)):
        routes = [now.routes[name] for name in sender.by_route(lane.sender_name)]
        feeds = state.feeds or _only_feed(routes, state.queue)
        known[lane] = next((route for route in routes if route.feeds == feeds), None)
    return known.get(lane)


def _only_feed(routes: Sequence[Sender], queue: Queue) -> str | None:
    """Infers what a lane feeds when it has not stored that, if there is only one candidate."""
    is_handled = queue is Queue.HANDLERS
    feeds = {route.feeds for route in routes if (route.handler if is_handled else route.index)}
    return feeds.pop() if len(feeds) == 1 else None


def names_of(route: Sender) -> list[str]:
    """The route's name, and those of the lanes that it has taken over."""
    now = settings.current()
    own = [name for name, each in now.routes.items() if each is route]
    former = (_former_routes_of(now, LaneId.sender(name).sender_name) for name in own)
    return own + [lane.name for found in former for lane, each in found.items() if each is route]


@lru_cache(maxsize=1024)
def _former_routes_of(now: Settings, sender: str) -> dict[LaneId, Sender]:
    return _with_successors(current_ledger().lanes.of_sender(sender))


def former_routes() -> dict[LaneId, Sender]:
    """The stored lanes that have no route of their name, but have a successor."""
    return _with_successors(lane.id for lane in current_ledger().lanes.all(only_reachable=True))


def _with_successors(lanes: Iterable[LaneId]) -> dict[LaneId, Sender]:
    routes = settings.current().routes
    former = (id for id in lanes if id.kind is LaneKind.SENDER and id.name not in routes)
    return {id: route for id in former if (route := successor_of(id))}


@lru_cache(maxsize=1)
def _successors(now: Settings) -> dict[LaneId, Sender | None]:
    """The cache of `successor_of`. New settings start with an empty one."""
    return {}
