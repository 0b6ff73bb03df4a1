"""Explaining why a pending delivery has not been attempted yet."""

import math

from hookline.destinations.lookup import name_of, target_of
from hookline.destinations.unknown import UNKNOWN_GRACE
from hookline.ledger import current_ledger, leases
from hookline.ledger.gaps import current_gaps
from hookline.ledger.records import Lane, Record, SlowedUrl, as_time
from hookline.pipeline.outcome import SHORTAGE
from hookline.settings import Target

_NO_ATTEMPTS = "It spends no attempts meanwhile."


def next_actions(records: list[Record]) -> dict[str, str]:
    """By ref, the next action for each of these pending deliveries."""
    if not records:
        return {}
    ledger = current_ledger()
    now, seen = ledger.now(), ledger.workers.last_served()
    served = {queue for queue, at in seen.items() if now - at <= leases.LEASE_TIME}
    if not ledger.workers.live(now):
        served.clear()  # a queue's first event also marks it as seen
    lanes = {id: ledger.lanes.get(id) for id in {record.lane for record in records}}
    return {
        record.ref: _next_action(record, lane, target_of(lane.id), now, lane.queue in served)
        for record in records
        if (lane := lanes[record.lane])
    }


def _next_action(
    record: Record, lane: Lane, target: Target | None, now: int, has_worker: bool
) -> str:
    if target is None and 0 in (current_gaps() or ()):
        return "Unknown, since its settings are in the first shard, which does not answer."
    if target is None:
        return (
            f"These settings do not have {record.lane}. It is held until a worker has its "
            f"settings, and becomes a dead letter if none does for {UNKNOWN_GRACE / 60:g} minutes."
        )
    if lane.disabled:
        return "Its destination is disabled, so it becomes a dead letter unless it is in flight."
    if lane.paused:
        return f"It is held by a pause. Run `hookline resume {name_of(record.lane)}`."
    if record.is_blocked:
        return "None: it waits for an earlier event with its ordering key."
    if lane.open_until:
        return "None yet: it is held, and spends no attempts, until its destination recovers."
    due_at, url = record.due_at or now, lane.urls.get(record.destination, SlowedUrl())
    for who, until in ("its URL", url.held_until), (record.lane, lane.held_until):
        if until and until > max(now, due_at):
            return f"None yet: {who} asked us to wait until {_at(until)}. {_NO_ATTEMPTS}"
    if (last := record.last_attempt) and last.reason == SHORTAGE:
        return f"Raise the workers' limits, as with `ulimit -n`: {last.error}. {_NO_ATTEMPTS}"
    if due_at > now:
        if due_at > record.started_at:
            return "None yet: it will be retried."
        return f"None yet: it is scheduled for {_at(due_at)}."
    waits = "None yet: it will be retried." if record.used else "None yet: it is queued."
    if not has_worker:
        return f"{waits} No worker serves its queue: start one with `hookline worker`."
    return f"{waits} {_limit(lane, url, target)}".strip()


def _limit(lane: Lane, url: SlowedUrl, target: Target | None) -> str:
    if not lane.fresh + lane.retry:
        return "An attempt is under way."
    rate_limit = target.rate_limit if target else None
    if (pace := min(url.pace or math.inf, lane.pace or math.inf)) < (rate_limit or math.inf):
        return f"The receiver asked us to slow down, so it gets {pace:.3g} attempts a second."
    if target and lane.in_flight >= target.concurrency:
        return f"All {target.concurrency} attempts that `concurrency` allows are in flight."
    if rate_limit:
        return f"`rate_limit` allows {rate_limit:.3g} attempts a second."
    if lane.timing_out:
        return "Its destination is timing out, so it gets only the slots that others can spare."
    if lane.id.tenant:
        return "It waits for a free slot, within its tenant's share of slots and its rate limit."
    return "It waits for a free slot in a worker."


def _at(milliseconds: int) -> str:
    return f"{as_time(milliseconds):%Y-%m-%d %H:%M:%S} UTC"
