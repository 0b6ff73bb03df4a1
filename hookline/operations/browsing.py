"""Finding things by name, and the lists behind one destination or sender."""

from contextlib import suppress
from typing import Literal, NamedTuple

from hookline import settings
from hookline.destinations.lookup import destination_named, lane_meant_by, target_of
from hookline.destinations.routes import lanes_within
from hookline.errors import (
    ArchiveUnavailable,
    InvalidDestination,
    NotFound,
    SettingsError,
    StoreUnavailable,
)
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.dead_letters import Group
from hookline.ledger.gaps import current_gaps
from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import as_time
from hookline.operations.deliveries import AttemptMade, Delivery, RefusedRequest, describe, show
from hookline.operations.delivery_log import LogFilter, log
from hookline.operations.health import (
    DestinationHealth,
    SenderHealth,
    health_by_lane,
)
from hookline.operations.incidents import get_incident
from hookline.operations.jobs import job_counts
from hookline.operations.names import lane_named

Kind = Literal["event", "job", "incident", "destination"]


def search(text: str) -> list[Kind]:
    """The kinds of thing that have exactly this id or name."""
    kinds: list[Kind] = []
    # What Redis knows must still be found while the archive is down.
    with suppress(NotFound, ArchiveUnavailable, SettingsError):
        show(text)
        kinds.append("event")
    if _is_job(text):
        kinds.append("job")
    with suppress(NotFound):
        get_incident(text)
        kinds.append("incident")
    try:
        kinds += ["destination"] if _is_destination(text) else []
    except StoreUnavailable:
        if not (kinds and current_gaps()):
            raise
    return kinds


def _is_destination(text: str) -> bool:
    # Not `lane_named`: on a miss, it compares the text with every name to suggest one.
    lane = lane_meant_by(text)
    if lane != PAGES_LANE and (
        destination_named(text)
        or target_of(sender := lane if lane.is_inbound else LaneId.sender(text))
        or sender.name in settings.current().senders
        or current_ledger().lanes.get(lane)
    ):
        return True
    if lane.kind is LaneKind.ORIGIN:
        with suppress(InvalidDestination, NotFound):
            return bool(current_ledger().lanes.get(lane_named(text)))
    return False


def _is_job(name: str) -> bool:
    with suppress(NotFound):
        job_counts(name)
        return True
    with suppress(ArchiveUnavailable, SettingsError):
        return bool(log(LogFilter(job=name), limit=1).deliveries)
    return False


def near_misses(text: str) -> list[str]:
    """Existing ids and names that differ from this text only in case or in surrounding quotes."""
    bare = text.strip("\"'`<>,;. ")
    now = settings.current()
    names = [*now.destinations, *now.senders, *now.routes]
    spellings = [bare, bare.lower(), bare.upper(), bare.capitalize(), bare.title()]
    spellings += [name for name in names if name.lower() == bare.lower()]
    return [other for other in dict.fromkeys(spellings) if other and search(other)]


def health_page(limit: int, offset: int) -> tuple[list[DestinationHealth], list[SenderHealth], int]:
    """Some destinations and all senders, worst first, and how many destinations exist."""
    destinations, senders, count = health_by_lane(current_ledger().now(), offset + limit)
    return destinations[offset:], senders, count


class Waiting(NamedTuple):
    deliveries: list[Delivery]
    #: The length of the whole list, and for each ref how many deliveries are blocked behind it.
    total: int
    behind: dict[str, int]


def waiting(
    lane: LaneId, limit: int, offset: int = 0, *, ordering_key: str | None = None
) -> Waiting:
    """The deliveries that may be tried next, retries first, or those blocked by an ordering key."""
    ledger = current_ledger()
    if ordering_key:
        [total] = ledger.lanes.count_blocked([(lane, ordering_key)])
        blocked = ledger.lanes.blocked(lane, ordering_key, offset, limit)
        return Waiting(describe(ledger.deliveries.get_many(blocked)), total, {})
    states = list(filter(None, map(ledger.lanes.get, lanes_within(lane))))
    refs, total = list[str](), 0
    for which in ("retry", "fresh"):
        for state in states:
            if len(refs) < limit:
                refs += ledger.lanes.waiting(state.id, which, max(offset - total, 0), limit)
            total += getattr(state, which)
    records = ledger.deliveries.get_many(refs[:limit])
    heads = {r.ref: (r.lane, r.ordering_key) for r in records if r.ordering_key}
    behind = dict(zip(heads, ledger.lanes.count_blocked(heads.values()), strict=True))
    return Waiting(describe(records), total, behind)


def latest_answer(incident_id: str) -> AttemptMade | None:
    """The newest attempt at an incident's destination that a few reads can find.

    It looks at the incident's latest letter, the lane's latest dead letter, and the first and last
    of the lane's retries.
    """
    ledger = current_ledger()
    if not (incident := ledger.incidents.get(incident_id)) or not (lane := incident.lane):
        return None
    died = ledger.dead_letters.find(Group("lane", lane.text), 1, newest_first=True)
    refs = [
        *filter(None, [incident.example]),
        *(ref for ref, _ in died),
        *ledger.lanes.waiting(lane, "retry", 0, 10),
        *ledger.lanes.waiting(lane, "retry", -1, 1),
    ]
    attempts = [d.attempts[-1] for d in describe(ledger.deliveries.get_many(refs)) if d.attempts]
    return max(attempts, key=lambda attempt: attempt.at, default=None)


def latest_refusals(sender: str, limit: int) -> list[tuple[str | None, RefusedRequest]]:
    """Newest first, each with the delivery id that it claimed.

    Ignored requests come last and have a limit of their own, so that they never hide a fault.
    """
    logged = current_ledger().senders.latest_refusals([sender], limit)
    latest = [refusal for refusal in logged if refusal.kind != "ignored"][:limit]
    latest += [refusal for refusal in logged if refusal.kind == "ignored"]
    return [
        (r.claimed_id, RefusedRequest(r.sender, as_time(r.at), r.kind, r.reason)) for r in latest
    ]
