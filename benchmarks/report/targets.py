"""What Hookline must reach, and its goals, as they are printed at the end of a run."""

import math
import operator
from typing import NamedTuple

from benchmarks.harness.results import Results
from benchmarks.report import tables
from benchmarks.scenarios.api import LISTS
from benchmarks.scenarios.crowds import CROWDS
from benchmarks.scenarios.isolation import ONSETS
from benchmarks.scenarios.long_run import PAGES
from benchmarks.scenarios.size import COMMANDS, VIEWS

_HOLDS = {
    "above": operator.gt,
    "at least": operator.ge,
    "under": operator.lt,
    "at most": operator.le,
}

Bound = tuple[str, float]


class Target(NamedTuple):
    title: str
    value: float
    unit: str
    must: Bound | None
    goal: Bound | None = None

    def verdict(self, bound: Bound | None) -> str:
        if bound is None:
            return ""
        words, limit = bound
        text = f"{words} {limit:,.10g}{self.unit}"
        return f"{text}: {'met' if _HOLDS[words](self.value, limit) else '**missed**'}"


def _worst(values: list[float]) -> float:
    return math.nan if any(map(math.isnan, values)) else max(values)


def table(results: Results) -> str:
    """Only what has been measured."""
    rows = [
        (it.title, tables.number(it.value, it.unit), it.verdict(it.must), it.verdict(it.goal))
        for it in _targets(results)
        if not math.isnan(it.value)
    ]
    return tables.table(["Path", "Measured", "Must reach", "Goal"], rows)


def _targets(results: Results) -> list[Target]:
    of = results.median

    def ours(row: str, figure: str = "per_second") -> float:
        return of(row, "hookline", figure)

    def against(row: str, peer: str, figure: str = "per_second") -> float:
        return ours(row, figure) / of(row, peer, figure)

    def cpu(destinations: str) -> float:
        return sum(of("destinations", destinations, part) for part in ("worker_us", "redis_us"))

    def large(figure: str) -> float:
        return of("size", "large", figure)

    def least(limit: float) -> Bound:
        return "at least", limit

    def most(limit: float) -> Bound:
        return "at most", limit

    def under(limit: float) -> Bound:
        return "under", limit

    many = of("enqueue", "hookline-many") / of("enqueue", "celery")
    idle = _worst([against("latency", peer, "p99_ms") for peer in ("celery", "celery-prefork")])
    growth = _worst([large(each) / of("size", "small", each) for each in COMMANDS + VIEWS])
    workers = [(row, "hookline") for row in results.rows if row.startswith("deliveries")]
    rss = _worst([of(*each, "rss_mb") for each in [*workers, ("destinations", "10000")]])
    flower = 100 * (1 - ours("deliveries-flower") / ours("deliveries"))
    added = large("rss_mb") - of("size", "small", "rss_mb")
    scan = ours("reconcile", "scan_per_second")
    pages = [(ours("long-run", f"many {page}"), ours("long-run", f"few {page}")) for page in PAGES]
    # fmt: off
    return [
        Target("Headline row against BullMQ", against("deliveries-headline", "bullmq"),
               "x", ("above", 1), least(1.5)),
        Target("Deliveries/s against BullMQ", against("deliveries", "bullmq"),
               "x", least(1.3), least(1.6)),
        Target("The same with the archive keeping up",
               of("deliveries", "hookline-sqlite") / of("deliveries", "bullmq"),
               "x", least(1), least(1.25)),
        Target("Over TLS, against Taskiq", against("deliveries-tls", "taskiq"),
               "x", least(2), least(2.5)),
        Target("At 100 KB, against Taskiq", against("deliveries-100kb", "taskiq"),
               "x", least(2), least(2.5)),
        Target("Redis CPU per delivery", ours("deliveries", "redis_us"), " µs", most(40), most(25)),
        Target("The busiest of three nodes' share of Redis's CPU",
               of("cluster", "three", "busiest_percent"), "%", most(40)),
        Target("Three nodes' CPU together, against one Redis",
               of("cluster", "three", "redis_us") / of("cluster", "one", "redis_us"),
               "x", most(1.3)),
        Target("Deliveries/s against Taskiq", against("deliveries", "taskiq"),
               "x", ("above", 1), least(2)),
        Target("Deliveries/s against stock Celery", against("deliveries", "celery"), "x", least(5)),
        Target("`delay()` against stock Celery", against("enqueue", "celery"), "x", least(2)),
        Target("`delay()` against Dramatiq", against("enqueue", "dramatiq"),
               "x", least(1), least(1.5)),
        Target("`send_many` against stock `delay()`", many, "x", least(8), least(15)),
        Target("Idle p99 to arrival against stock Celery's best", idle, "x", most(1), most(0.5)),
        Target("A retry's p99 lateness at half load", ours("lateness", "p99_ms"),
               " ms", most(100), most(20)),
        Target("Inbound requests/s against the plain handler", against("inbound", "celery"),
               "x", least(3), least(6)),
        Target("Inbound requests/s with one named route, against none",
               of("inbound-routes", "1") / of("inbound-routes", "0"), "x", least(0.95)),
        Target("Inbound requests/s with three routes, against none",
               of("inbound-routes", "3") / of("inbound-routes", "0"), "x", least(0.5)),
        Target("Messages/s accepted by one API process", ours("api"), "", least(4000)),
        Target("A message's cost with 10,000 tenants and 10,000,000 rows, against 10 tenants",
               ours("api-tenants", "cost"), "x", most(1.2)),
        Target("Slowest list of the API at that size",
               _worst([ours("api-tenants", path) for path in LISTS]), " ms", under(100)),
        Target("Events indexed/s against a task per document", against("indexing", "celery"),
               "x", least(8)),
        Target("Events indexed/s against bare `_bulk`", against("indexing", "bulk"),
               "x", least(0.25), least(0.5)),
        Target("Idle p99 from request to document", ours("indexing-idle", "p99_ms"),
               " ms", most(100)),
        Target("Import and first `delay()` against stock Celery",
               against("startup", "celery", "delay_ms"), "x", most(1), most(0.7)),
        Target("`hookline status` against stock Celery", against("startup", "celery", "status_ms"),
               "x", most(1.5), most(1)),
        Target("Throughput lost to Flower", flower, "%", most(25)),
        Target("A worker's memory, base case", ours("deliveries", "rss_mb"), " MB", under(120)),
        Target("The largest worker in any row of deliveries", rss, " MB", None, under(120)),
        Target("A healthy destination's p99 beside 20 that hang",
               _worst([of("isolation", onset, "p99_ms") for onset in ONSETS]), " ms", under(1000)),
        Target("A proven destination's p99 beside any crowd that hangs",
               _worst([of("crowds", crowd, "p99_ms") for crowd in CROWDS]), " ms", under(1000)),
        Target("A tenant's p99 beside another with 1,000 endpoints that hang",
               of("tenant-crowd", "hookline", "p99_ms"), " ms", under(1000)),
        Target("A new destination's first attempt beside any crowd",
               _worst([of("crowds", crowd, "new_ms") for crowd in CROWDS]) / 1000, " s", most(60)),
        Target("CPU per delivery, 10,000 destinations against 10",
               cpu("10000") / cpu("10"), "x", most(1)),
        Target("Worst command or view, 1,000,000 records against 1,000", growth, "x", most(2)),
        Target("Slowest view at 1,000,000 records", _worst([large(view) for view in VIEWS]),
               " ms", under(200)),
        Target("Worker memory added by 1,000,000 waiting retries", added, " MB", under(20)),
        Target("Redis memory per delivered event, at 1,000,000", ours("marks", "bytes_per_event"),
               " B", most(64)),
        Target("Redis memory per indexed event, at 1,000,000",
               ours("marks-indexed", "bytes_per_event"), " B", most(64)),
        Target("Events through a 1 GB Redis, with none refused", ours("long-run", "many rows"),
               "", least(10_000_000)),
        Target("Worker memory added after the first tenth of them", ours("long-run", "added_mb"),
               " MB", under(10)),
        Target("Slowest page of the log or the console after them",
               _worst([many for many, _ in pages]), " ms", most(100)),
        Target("Worst such page, against its time at 10,000 rows",
               _worst([many / few for many, few in pages]), "x", most(2)),
        Target("Deliveries/s with SQLite, against no archive",
               of("archive", "sqlite") / of("archive", "none"), "x", least(0.8)),
        Target("How far SQLite is behind at that rate", of("archive", "sqlite", "behind_ms"),
               " ms", most(1000)),
        Target("Longest Redis command at 1,000,000 records", large("slowest_ms"), " ms", most(20)),
        Target("Reconcile from JSON Lines against a bare scan", ours("reconcile") / scan,
               "x", least(0.4)),
        Target("Reconcile from CSV against a bare scan", ours("reconcile", "csv_per_second") / scan,
               "x", least(0.4)),
        Target("Reconcile's memory", ours("reconcile", "rss_mb"), " MB", under(200)),
        Target("Reindex against the engine's `_reindex`",
               ours("reindex") / ours("reindex", "engine_per_second"), "x", least(0.5)),
    ]
    # fmt: on
