"""The state of the whole deployment. It reads counters, never records, so size costs nothing."""

from datetime import datetime

import msgspec

from hookline import settings
from hookline.ledger import current_ledger
from hookline.ledger.leases import LEASE_TIME
from hookline.ledger.records import EVENT_QUEUES, Queue, as_time
from hookline.operations.health import (
    DestinationHealth,
    SenderHealth,
    health_by_lane,
    overdue_seconds,
)
from hookline.operations.incidents import IncidentSummary, leading_incidents
from hookline.operations.jobs import StateCounts
from hookline.operations.memory import MemoryStatus, memory_status
from hookline.operations.partial import whats_missing


class QueueStatus(msgspec.Struct):
    name: Queue
    pending: int
    #: Whether a live worker takes from it.
    served: bool
    oldest_overdue_seconds: float


class Status(StateCounts, kw_only=True):
    #: Tenants' dead letters that have moved to the archive. They are not among the `dead`.
    archived: int = 0
    environment: str
    at: datetime
    #: How long the oldest unpaused event has been due, or 0.
    oldest_overdue_seconds: float
    #: "host:pid:token" of each worker process that has sent a recent heartbeat.
    workers: list[str]
    queues: list[QueueStatus]
    #: Each count is of all. Each list holds only the newest or the worst.
    open_incidents: int
    incidents: list[IncidentSummary]
    destination_count: int
    destinations: list[DestinationHealth]
    senders: list[SenderHealth]
    #: None if Redis's ACL denies INFO.
    memory: MemoryStatus | None
    #: Within `partial_view`: what all this leaves out, because shards are down.
    missing: str | None = None


def status(limit: int | None = 20) -> Status:
    """`limit` cuts the lists of destinations and of incidents. None lists them all."""
    now, totals = current_ledger().now(), current_ledger().stats.totals()
    queues = queue_statuses(now)
    destinations, senders, destination_count = health_by_lane(now, limit)
    open_incidents = current_ledger().incidents.count_open()
    return Status(
        **{
            n: sum(totals[queue][n] for queue in EVENT_QUEUES)
            for n in StateCounts.__struct_fields__
        },
        archived=current_ledger().stats.archived(),
        environment=settings.current().environment,
        at=as_time(now),
        oldest_overdue_seconds=max(
            queue.oldest_overdue_seconds for queue in queues if queue.name in EVENT_QUEUES
        ),
        workers=current_ledger().workers.live(now),
        queues=queues,
        open_incidents=open_incidents,
        incidents=leading_incidents(open_incidents if limit is None else limit),
        destination_count=destination_count,
        destinations=destinations,
        senders=senders,
        memory=memory_status(),
        missing=whats_missing(),
    )


def queue_statuses(now: int) -> list[QueueStatus]:
    totals, seen = current_ledger().stats.totals(), current_ledger().workers.last_served()
    # The first event of a queue also marks it as seen, to start the clock of the stall alarm.
    anyone = bool(current_ledger().workers.live(now))
    return [
        QueueStatus(
            name=queue,
            pending=totals[queue]["pending"],
            served=anyone and now - seen.get(queue, 0) <= LEASE_TIME,
            oldest_overdue_seconds=max(
                (overdue_seconds(at, now) for _, at in current_ledger().lanes.oldest_due(queue)),
                default=0.0,
            ),
        )
        for queue in Queue
    ]
