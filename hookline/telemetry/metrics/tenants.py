"""Metrics by tenant, for the busiest few.

They are all gauges. A sum of its lanes' counters would fall whenever a tenant removed one.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client.core import Metric

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.records import Lane
from hookline.telemetry.metrics.families import gauge

#: Tenants that get series of their own.
MAX_LABELLED = 50
_SUMS = {
    "pending": "Deliveries that have not ended.",
    "in_flight": "Attempts being made.",
    "bytes": "About how much of Redis's memory its deliveries hold.",
    "failing_destinations": "Enabled destinations that have failed since their last success.",
    "disabled_destinations": "Destinations that are disabled.",
}


def tenant_metrics(lanes: Sequence[Lane], now: int) -> Iterator[Metric]:
    numbers: dict[str, Counter[str]] = defaultdict(Counter)
    for lane in (lane for lane in lanes if not lane.removed):
        own = numbers[lane.id.tenant or ""]
        own["pending"] += lane.pending
        own["in_flight"] += lane.in_flight
        own["bytes"] += lane.bytes
        own["failing_destinations"] += bool(lane.failing_since and not lane.disabled)
        own["disabled_destinations"] += bool(lane.disabled)
        own["accepted"] += lane.accepted
        own["overdue"] = max(own["overdue"], now - (lane.oldest or now))
    chosen = heapq.nlargest(
        MAX_LABELLED, numbers, key=lambda id: (numbers[id]["pending"], numbers[id]["accepted"], id)
    )
    try:
        yield gauge("tenants", "Tenants.", [], [(current_ledger().tenants.count(),)])
    except StoreUnavailable as error:
        current_ledger().shards.do_without_first(error)
    for name, help in _SUMS.items():
        yield gauge(f"tenant_{name}", help, ["tenant"], [(id, numbers[id][name]) for id in chosen])
    yield gauge(
        "tenant_oldest_overdue_seconds",
        "How long its oldest event has been due.",
        ["tenant"],
        [(id, numbers[id]["overdue"] / 1000) for id in chosen],
    )
