"""Metrics by destination, by sender and by route.

Each series is one lane's own number. There is no series for "the rest": it would fall whenever a
lane left it. The deployment's metrics count the rest instead.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse

from prometheus_client.core import Metric

from hookline import settings
from hookline.destinations.lookup import name_of
from hookline.destinations.routes import by_sender, total_of
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.gaps import current_gaps
from hookline.ledger.records import Lane, Queue
from hookline.pipeline.outcome import StatusClass
from hookline.telemetry.metrics.families import counter, gauge

#: Destinations that get series of their own.
MAX_LABELLED = 200
_COUNTERS = {
    "accepted": "Events stored.",
    "duplicates": "Repeats of an event id that dedup caught.",
    "deaths": "Times that a delivery became a dead letter.",
}
_GAUGES = {
    "pending": "Deliveries that have not ended.",
    "dead_letters": "Dead letters that are neither replayed nor discarded.",
    "oldest_overdue_seconds": "How long its oldest event has been due. 0 while it is paused.",
    "paused": "1 while it is paused.",
    "breaker_open": "1 while its breaker is open.",
}


def destination_metrics(lanes: Sequence[Lane], now: int) -> Iterator[Metric]:
    in_file = set(map(LaneId.destination, settings.current().destinations))
    every = {lane.id: lane for lane in lanes if lane.queue is Queue.WEBHOOKS}
    # Series that start at 0 let Prometheus see their first increase.
    unused = filterfalse(current_ledger().shards.is_left_out, in_file - every.keys())
    every |= {id: Lane(id=id, queue=Queue.WEBHOOKS) for id in unused}
    # Lifetime counts change rank slowly, so the chosen ones seldom change between scrapes.
    chosen = heapq.nsmallest(
        MAX_LABELLED,
        every.values(),
        key=lambda lane: (lane.id not in in_file, -lane.accepted, lane.id.text),
    )
    yield gauge(
        "unlabelled_destinations",
        "Destinations that only the deployment's metrics count.",
        [],
        [(len(every) - len(chosen),)],
    )
    named = {name_of(lane.id): lane for lane in chosen}
    yield from _shared("destination", named, now)
    rows = [(name, bool(lane.disabled)) for name, lane in named.items()]
    yield gauge("destination_disabled", "1 while it is disabled.", ["destination"], rows)


def sender_metrics(lanes: Sequence[Lane], now: int) -> Iterator[Metric]:
    now_in_use = settings.current()
    is_left_out = current_ledger().shards.is_left_out
    grouped = {name: own for name, own in by_sender(lanes).items() if not is_left_out(own[0].id)}
    named = {name: total_of(name, grouped[name]) for name in now_in_use.senders if name in grouped}
    yield from _shared("sender", named, now)
    routes = {
        lane.id.name: lane
        for each in grouped.values()
        for lane in each
        if (lane.id.route_name or lane.id.is_outcomes)
        and (lane.id.name in now_in_use.routes or lane.pending or lane.dead)
    }
    yield from _shared("route", routes, now)
    refusals = current_ledger().senders.refusal_counts()
    with_refusals = {} if 0 in (current_gaps() or ()) else named  # the first shard counts them
    yield counter(
        "sender_refusals",
        "Requests turned away: rejected for good, or deferred with a 503.",
        ["sender", "outcome"],
        [
            (name, outcome, refusals.get(name, {}).get(outcome, 0))
            for name in with_refusals
            for outcome in ("rejected", "deferred")
        ],
    )
    yield counter(
        "sender_ignored",
        "Requests that no route took, and events that an index left out.",
        ["sender"],
        [
            (name, refusals.get(name, {}).get("ignored", 0) + lane.tally.get("ignored", 0))
            for name, lane in with_refusals.items()
        ],
    )
    for name, tally, help in (
        ("applied", "applied", "Events that took effect."),
        ("stale", "stale", "Events skipped because a newer version had come first."),
        ("dedup_misses", "repeat", "Repeats that only the version guard caught."),
    ):
        rows = [(sender, lane.tally.get(tally, 0)) for sender, lane in named.items()]
        yield counter(f"sender_{name}", help, ["sender"], rows)
        rows = [(route, lane.tally.get(tally, 0)) for route, lane in routes.items()]
        yield counter(f"route_{name}", help, ["route"], rows)
    yield gauge(
        "sender_last_accepted_timestamp_seconds",
        "When its latest event was stored. Absent until the first one.",
        ["sender"],
        [(name, lane.accepted_at / 1000) for name, lane in named.items() if lane.accepted_at],
    )


def _numbers(lane: Lane, now: int) -> dict[str, float]:
    return {
        "accepted": lane.accepted,
        "duplicates": lane.tally.get("duplicate", 0),
        "deaths": lane.tally.get("died", 0),
        "pending": lane.pending,
        "dead_letters": lane.dead,
        "oldest_overdue_seconds": max(now - (lane.oldest or now), 0) / 1000,
        "paused": lane.paused,
        "breaker_open": bool(lane.open_until),
    }


def _shared(label: str, lanes: Mapping[str, Lane], now: int) -> Iterator[Metric]:
    yield counter(
        f"{label}_attempts",
        "Attempts, by status class.",
        [label, "status_class"],
        [(name, c, lane.tally.get(c, 0)) for name, lane in lanes.items() for c in StatusClass],
    )
    numbers = {name: _numbers(lane, now) for name, lane in lanes.items()}
    for family, helps in ((counter, _COUNTERS), (gauge, _GAUGES)):
        for metric, help in helps.items():
            rows = [(name, own[metric]) for name, own in numbers.items()]
            yield family(f"{label}_{metric}", help, [label], rows)
