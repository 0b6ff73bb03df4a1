"""Telling the ledger each lane's limits, so that they hold across all workers."""

from hookline import settings
from hookline.ledger import changing
from hookline.ledger.records import PAGES_LANE, Limits, Queue
from hookline.settings import Sender, Target
from hookline.targets.internal import internal_senders
from hookline.targets.lookup import SENDER, destination_names, queue_of, target_of


def limits_of(target: Target) -> Limits:
    keep = settings.current().retention
    if isinstance(target, Sender):
        # An inbound event's record is its dedup mark.
        keep = max(keep, target.dedup_ttl)
    return Limits(
        queue_of(target), target.concurrency, round(keep * 1000), target.breaker, target.rate_limit
    )


def publish_limits() -> None:
    now = settings.current()
    lanes = [*destination_names(), *(SENDER + name for name in now.senders | internal_senders())]
    limits = {lane: limits_of(target) for lane in lanes if (target := target_of(lane))}
    limits[PAGES_LANE] = Limits(Queue.DEAD_LETTER, concurrency=10, keep=0)
    # Last, since workers take this entry as the sign that all are there.
    limits["*"] = limits_of(now.urls)
    limits["*"].group_wait = round(now.paging.group_wait * 1000)
    changing.configure(limits)
