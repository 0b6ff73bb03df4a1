"""Finding lanes whose work is late. A late event never becomes a dead letter, so this pages."""

import random

from hookline import settings
from hookline.destinations.lookup import policy_of, target_of
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.lanes import WAITING_SETS
from hookline.ledger.records import Queue
from hookline.settings.values import format_duration

#: How many events are checked at the front of each waiting set, since their policies may differ.
SAMPLE = 5


def possibly_late(queue: Queue, due_by: int, count: int) -> list[LaneId]:
    """Up to `count` lanes that may be late. If there are more, each call takes a random part."""
    shortest = min(policy.max_elapsed for policy in settings.current().policies.values())
    lanes = current_ledger().lanes
    total = lanes.count_due(queue, due_by - round(shortest * 1000))
    start = random.randrange(0, total, count) if total else 0
    found = lanes.oldest_due(queue, min(count, total), start) if total else []
    return [lane for lane, _ in found if not lane.tenant]  # a tenant's trouble pages no one


def why_late(id: LaneId, now: int, share: float = 1) -> str | None:
    """Why the lane is late, or None.

    It is late if an event has been due for longer than `share` times its `max_elapsed`.
    """
    ledger = current_ledger()
    if (lane := ledger.lanes.get(id)) is None or lane.oldest is None:
        return None
    target = target_of(id)
    refs = [ref for which in WAITING_SETS for ref in ledger.lanes.waiting(id, which, 0, SAMPLE)]
    for record in ledger.deliveries.get_many(refs):
        allowed = policy_of(record, target).max_elapsed
        if now - max(record.due_at or now, lane.oldest) > allowed * share * 1000:
            return (
                f"events for {id} are past their deadline of {format_duration(allowed)} and "
                f"still waiting, with {lane.pending:,} pending"
            )
    return None
