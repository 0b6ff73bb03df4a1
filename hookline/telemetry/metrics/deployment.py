"""Metrics of the whole deployment. They cover every destination, however many there are."""

from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import Metric

from hookline.ledger import current_ledger
from hookline.ledger.gaps import current_gaps
from hookline.ledger.records import EVENT_QUEUES, Lane, Queue
from hookline.ledger.stats import QueueStats
from hookline.pipeline.outcome import StatusClass
from hookline.telemetry.metrics.families import counter, gauge, histogram

#: The ledger rounds durations up to a power of two, so only these bounds are exact.
_SECONDS = [2**power / 1000 for power in range(18)]
_DEPTHS = (1, 2, 3, 4, 5, 6, 8, 10, 20, 50)


def deployment_metrics(lanes: Sequence[Lane], now: int) -> Iterator[Metric]:
    stats, totals = current_ledger().stats.by_queue(), current_ledger().stats.totals()
    if not current_gaps():
        yield from _counters(stats, totals)
        yield from _histograms(stats)
    yield from _gauges(lanes, totals, now)


def _counters(
    stats: Mapping[str, QueueStats], totals: dict[Queue, dict[str, int]]
) -> Iterator[Metric]:
    # Not by queue: a sender that changes from handler to index takes its count with it.
    inbound = totals[Queue.INDEXES]["accepted"] + totals[Queue.HANDLERS]["accepted"]
    yield counter(
        "accepted",
        "Events stored.",
        ["direction"],
        [("outbound", totals[Queue.WEBHOOKS]["accepted"]), ("inbound", inbound)],
    )
    yield counter(
        "attempts",
        "Attempts, by status class.",
        ["queue", "status_class"],
        [(q, c, stats[q].tally[c]) for q in EVENT_QUEUES for c in StatusClass],
    )
    for name, tally, help in (
        ("deaths", "died", "Times that a delivery became a dead letter."),
        ("duplicates", "duplicate", "Repeats of an event id that dedup caught."),
        ("dedup_misses", "repeat", "Repeats that only the version guard caught."),
    ):
        rows = [(q, stats[q].tally[tally]) for q in EVENT_QUEUES]
        yield counter(name, help, ["queue"], rows)


def _histograms(stats: Mapping[str, QueueStats]) -> Iterator[Metric]:
    seconds = {q: {ms / 1000: n for ms, n in stats[q].durations.items()} for q in EVENT_QUEUES}
    yield histogram(
        "attempt_duration_seconds",
        "How long attempts took. On the indexes queue, an attempt is an index write.",
        _SECONDS,
        {q: (seconds[q], stats[q].duration_sum / 1000) for q in EVENT_QUEUES},
    )
    depths = {q: {float(depth): n for depth, n in stats[q].depths.items()} for q in EVENT_QUEUES}
    yield histogram(
        "retry_depth",
        "Attempts that a delivery had used when it was delivered or died.",
        _DEPTHS,
        {q: (seen, sum(depth * n for depth, n in seen.items())) for q, seen in depths.items()},
    )


def _gauges(
    lanes: Sequence[Lane], totals: dict[Queue, dict[str, int]], now: int
) -> Iterator[Metric]:
    yield gauge(
        "pending",
        "Deliveries that have not ended. On the dead_letter queue, pages not yet sent.",
        ["queue"],
        [(queue, totals[queue]["pending"]) for queue in Queue],
    )
    yield gauge(
        "dead_letters",
        "Dead letters that are neither replayed nor discarded.",
        ["queue"],
        [(queue, totals[queue]["dead"]) for queue in EVENT_QUEUES],
    )
    due = {queue: dict(current_ledger().lanes.oldest_due(queue)).values() for queue in Queue}
    yield gauge(
        "oldest_overdue_seconds",
        "How long the oldest unpaused event has been due and waiting.",
        ["queue"],
        [(queue, (now - min([now, *times])) / 1000) for queue, times in due.items()],
    )
    workers, incidents = (
        len(current_ledger().workers.live(now)),
        current_ledger().incidents.count_open(),
    )
    for name, number, help in (
        ("workers", workers, "Worker processes seen in the last ten seconds."),
        ("open_incidents", incidents, "Unresolved incidents."),
        ("in_flight", sum(lane.in_flight for lane in lanes), "Attempts being made."),
        ("open_breakers", sum(bool(lane.open_until) for lane in lanes), "Open breakers."),
        ("pauses", sum(lane.paused for lane in lanes), "Paused destinations and senders."),
    ):
        yield gauge(name, help, [], [(number,)])
