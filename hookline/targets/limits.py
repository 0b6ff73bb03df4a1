"""Telling the ledger each lane's limits, so that they hold across all workers."""

from hookline import settings
from hookline.ledger import changing
from hookline.ledger.calls import write
from hookline.ledger.keys import key
from hookline.ledger.records import PAGES_LANE, Limits, Queue
from hookline.settings import Sender, Target
from hookline.targets.added import FORMAT
from hookline.targets.internal import internal_senders
from hookline.targets.lookup import SENDER, queue_of
from hookline.targets.registry import registry


def limits_of(target: Target) -> Limits:
    keep = settings.current().retention
    if isinstance(target, Sender):
        # An inbound event's record is its dedup mark.
        keep = max(keep, target.dedup_ttl)
    return Limits(
        queue_of(target), target.concurrency, round(keep * 1000), target.breaker, target.rate_limit
    )


_published: dict[str, Limits] = {}


def publish_limits() -> None:
    """Sends only what has changed since this process last did, unless Redis has lost them."""
    global _published
    now = settings.current()
    targets: dict[str, Target] = {
        name: added.destination() for name, added in registry.latest().items() if added.v <= FORMAT
    }
    targets |= now.destinations
    targets |= {SENDER + name: each for name, each in (now.senders | internal_senders()).items()}
    limits = {lane: limits_of(target) for lane, target in targets.items()}
    limits[PAGES_LANE] = Limits(Queue.DEAD_LETTER, concurrency=10, keep=0)
    # Last, since workers take this entry as the sign that all are there.
    limits["*"] = limits_of(now.urls)
    limits["*"].group_wait = round(now.paging.group_wait * 1000)
    known = _published if write(("HEXISTS", key("limits"), "*"))[0] else {}
    changing.configure({lane: its for lane, its in limits.items() if known.get(lane) != its})
    _published = limits
