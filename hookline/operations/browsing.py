"""Finding things by name, and the lists behind one destination, sender or storm."""

from contextlib import suppress
from typing import Literal

import msgspec

from hookline.errors import InvalidDestination, NotFound
from hookline.inbound.refusals import Refusal
from hookline.ledger import reading
from hookline.ledger.connect import reaching_redis
from hookline.ledger.journal import as_time
from hookline.ledger.keys import key
from hookline.ledger.records import PAGES_LANE
from hookline.operations.deliveries import Delivery, TurnedAway, describe, show
from hookline.operations.health import (
    DestinationHealth,
    SenderHealth,
    health_by_lane,
)
from hookline.operations.incidents import IncidentSummary, get_incident, list_incidents
from hookline.operations.jobs import job_counts
from hookline.operations.names import lane_named
from hookline.targets.lookup import SENDER, destination_named, target_of

Kind = Literal["event", "job", "incident", "destination"]


def search(text: str) -> list[Kind]:
    """The kinds of thing that have exactly this id or name."""
    kinds: list[Kind] = []
    with suppress(NotFound):
        show(text)
        kinds.append("event")
    with suppress(NotFound):
        job_counts(text)
        kinds.append("job")
    with suppress(NotFound):
        get_incident(text)
        kinds.append("incident")
    # Not `lane_named`: on a miss, it compares the text with every name to suggest one.
    if text != PAGES_LANE and (
        destination_named(text) or target_of(SENDER + text) or reading.lane(text)
    ):
        kinds.append("destination")
    elif "://" in text:
        with suppress(InvalidDestination, NotFound):
            kinds += ["destination"] if reading.lane(lane_named(text)) else []
    return kinds


def health_page(limit: int, offset: int) -> tuple[list[DestinationHealth], list[SenderHealth], int]:
    """Some destinations and all senders, worst first, and how many destinations exist."""
    destinations, senders, count = health_by_lane(reading.now(), offset + limit)
    return destinations[offset:], senders, count


def waiting(lane: str, limit: int) -> list[Delivery]:
    """The deliveries that are next in turn, retries first."""
    refs = [*reading.waiting(lane, "retry", 0, limit), *reading.waiting(lane, "fresh", 0, limit)]
    return describe(reading.records(refs[:limit]))


def latest_refusals(sender: str, limit: int) -> list[tuple[str | None, TurnedAway]]:
    """Newest first, each with the delivery id that it claimed."""
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for kind in ("rejected", "deferred"):
            pipe.lrange(key("refused", kind, sender), 0, limit - 1)
        found = [msgspec.msgpack.decode(p, type=Refusal) for log in pipe.execute() for p in log]
    latest = sorted(found, key=lambda refusal: -refusal.at)[:limit]
    return [(r.claimed_id, TurnedAway(r.sender, as_time(r.at), r.kind, r.reason)) for r in latest]


def incidents_of(storm: IncidentSummary, limit: int) -> list[IncidentSummary]:
    """The latest of the incidents that share a storm's page."""
    with reaching_redis() as redis:
        later = redis.zcount(key("incidents"), f"({storm.last_at.timestamp() * 1000:.0f}", "+inf")
    nearby = list_incidents(include_resolved=True, limit=limit, offset=later)
    return [incident for incident in nearby if incident.storm == storm.id]
