"""How each destination and sender is doing."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from hookline.destinations.lookup import lane_meant_by, name_of
from hookline.destinations.routes import by_sender, total_of
from hookline.ledger import current_ledger
from hookline.ledger.records import Lane, Queue
from hookline.operations.deliveries import optional_time
from hookline.operations.jobs import StateCounts
from hookline.operations.names import configured_lanes

#: Milliseconds. A lane is "behind" if it is overdue for longer than this, and "throttled" if it had
#: a 429 more recently than this.
_RECENT = 60_000


class Health(StrEnum):
    """Worst first."""

    #: Its breaker is open.
    DOWN = "down"
    #: Its latest attempt failed, and events wait or are dead.
    FAILING = "failing"
    #: A sender whose latest request was turned away.
    REFUSED = "refused"
    THROTTLED = "throttled"
    PAUSED = "paused"
    DISABLED = "disabled"
    BEHIND = "behind"
    #: It works now, but has dead letters.
    DEAD_LETTERS = "dead letters"
    OK = "ok"
    #: It has had no events.
    IDLE = "idle"


_RANK = {health: rank for rank, health in enumerate(Health)}


class DestinationHealth(StateCounts, kw_only=True):
    name: str
    health: Health
    #: Pending deliveries that wait for a retry, and those that are being attempted.
    retrying: int
    in_flight: int
    oldest_overdue_seconds: float
    last_accepted_at: datetime | None
    last_success_at: datetime | None
    last_failure_at: datetime | None


class SenderHealth(DestinationHealth, kw_only=True):
    """`name` has no "sender:" before it. A sender's counts include those of its routes."""

    #: Requests that added no event: repeats, those refused for good, and those answered with a 503.
    duplicate: int
    rejected: int
    deferred: int
    #: Requests that no route took, and events that an index left out.
    ignored: int
    #: Delivered events that took effect, that had an older version, and that had the same version.
    applied: int
    stale: int
    repeat: int


def health_by_lane(
    now: int, limit: int | None
) -> tuple[list[DestinationHealth], list[SenderHealth], int]:
    """Up to `limit` destinations and all senders, worst first, and how many destinations exist.

    Each sender is followed by its named routes.
    """
    refused = current_ledger().senders.refusal_counts()
    stored = list(current_ledger().lanes.all())
    lanes, is_left_out = {lane.id: lane for lane in stored}, current_ledger().shards.is_left_out
    for id in configured_lanes():
        if id not in lanes and not is_left_out(id):
            lanes[id] = Lane(id=id, queue=Queue.WEBHOOKS)
    ranked = sorted(
        lanes.values(),
        key=lambda n: (_RANK[_health(n, now)], -n.dead, -n.pending, -n.accepted, n.id.text),
    )
    outbound = [lane for lane in ranked if not lane.id.is_inbound]
    rows = [
        _sender(name, own, refused, now)
        for name, own in by_sender(stored).items()
        if not is_left_out(own[0].id)
    ]
    rows.sort(
        key=lambda r: (_RANK[r[0].health], -r[0].dead, -r[0].pending, -r[0].accepted, r[0].name)
    )
    senders = [row for each in rows for row in each]
    shown = [
        DestinationHealth(name=name_of(lane.id), **_shared(lane, now)) for lane in outbound[:limit]
    ]
    return shown, senders, len(outbound)


def health_of(name: str) -> DestinationHealth:
    """`name` is as in `Delivery.destination`. For a sender, it returns a SenderHealth."""
    lane = lane_meant_by(name)
    now, state = (
        current_ledger().now(),
        current_ledger().lanes.get(lane) or Lane(id=lane, queue=Queue.WEBHOOKS),
    )
    if lane.is_inbound and lane.route_name:
        return _route(state, now)
    if lane.is_inbound:
        return routes_of(lane.name)[0]
    return DestinationHealth(name=name, **_shared(state, now))


def routes_of(sender: str) -> list[SenderHealth]:
    """The sender's totals, and then each of its named routes."""
    ledger = current_ledger()
    stored = ledger.lanes.get_many(ledger.lanes.of_sender(sender))
    lanes = by_sender(stored).get(sender, [])
    return _sender(sender, lanes, ledger.senders.refusal_counts(), ledger.now())


def overdue_seconds(due_at: int | None, now: int) -> float:
    return max(now - due_at, 0) / 1000 if due_at else 0.0


def _sender(
    name: str, lanes: list[Lane], refused: dict[str, dict[str, int]], now: int
) -> list[SenderHealth]:
    total, own = total_of(name, lanes), refused.get(name, {})
    row = _route(total, now)
    row.health = min(
        (_health(lane, now) for lane in lanes), key=_RANK.__getitem__, default=row.health
    )
    row.rejected, row.deferred = own.get("rejected", 0), own.get("deferred", 0)
    row.ignored += own.get("ignored", 0)
    refused_last = own.get("last_at", 0) > (total.accepted_at or 0)
    if refused_last and row.health in (Health.OK, Health.IDLE):
        row.health = Health.REFUSED
    named = sorted((lane for lane in lanes if lane.id.route_name), key=lambda lane: lane.id.text)
    return [row, *(_route(lane, now) for lane in named)]


def _route(lane: Lane, now: int) -> SenderHealth:
    """Requests are rejected and deferred before they reach a route."""
    tallies = ("duplicate", "ignored", "applied", "stale", "repeat")
    fields = _shared(lane, now)
    fields |= {name: lane.tally.get(name, 0) for name in tallies}
    return SenderHealth(name=lane.id.name, rejected=0, deferred=0, **fields)


def _shared(lane: Lane, now: int) -> dict[str, Any]:
    return {name: getattr(lane, name) for name in StateCounts.__struct_fields__} | {
        "health": _health(lane, now),
        "retrying": lane.retry,
        "in_flight": lane.in_flight,
        "oldest_overdue_seconds": overdue_seconds(lane.oldest, now),
        "last_accepted_at": optional_time(lane.accepted_at),
        "last_success_at": optional_time(lane.succeeded_at),
        "last_failure_at": optional_time(lane.failed_at),
    }


def _health(lane: Lane, now: int) -> Health:
    failed_at = lane.failed_at or 0
    if lane.paused:
        return Health.PAUSED
    if lane.disabled:
        return Health.DISABLED
    if lane.open_until:
        return Health.DOWN
    if lane.pending and ((lane.held_until or 0) > now or (lane.pace and now - failed_at < _RECENT)):
        return Health.THROTTLED
    if failed_at > (lane.succeeded_at or 0) and (lane.retry or lane.dead):
        return Health.FAILING
    if lane.oldest and now - lane.oldest > _RECENT:
        return Health.BEHIND
    if lane.dead:
        return Health.DEAD_LETTERS
    return Health.OK if lane.accepted else Health.IDLE
