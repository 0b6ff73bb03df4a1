"""One scenario a file. Each has `ROWS`."""

from importlib import import_module

from benchmarks.harness.measures import Row

_SCENARIOS = [
    "deliveries",
    "cluster",
    "flower",
    "isolation",
    "crowds",
    "tenant_crowd",
    "enqueue",
    "outbox",
    "latency",
    "lateness",
    "inbound",
    "api",
    "portal",
    "resend",
    "startup",
    "size",
    "archiving",
    "long_run",
    # Last, because OpenSearch stays up once it has started.
    "marks",
    "indexing",
    "reconcile",
    "reindex",
]


def rows() -> list[Row]:
    return [row for name in _SCENARIOS for row in import_module(f"{__name__}.{name}").ROWS]
