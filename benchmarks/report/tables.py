"""The results as Markdown tables."""

import math
from collections.abc import Iterable, Sequence

from benchmarks import scenarios
from benchmarks.contenders import NAMES
from benchmarks.harness.results import Results
from benchmarks.scenarios.archiving import ARCHIVES
from benchmarks.scenarios.cluster import LAYOUTS
from benchmarks.scenarios.deliveries import LEADERS
from benchmarks.scenarios.long_run import PAGES
from benchmarks.scenarios.size import COMMANDS, VIEWS

_PEERS = ["bullmq", "taskiq", "dramatiq", "celery"]
_MAIN_ROWS = ["deliveries-headline", "deliveries"]
_PATHS = [
    ("Enqueue: Hookline `delay()`", "enqueue", "hookline", "per_second"),
    ("Enqueue: Hookline `send_many`", "enqueue", "hookline-many", "per_second"),
    ("Enqueue: Dramatiq `send()`", "enqueue", "dramatiq", "per_second"),
    ("Enqueue: stock Celery `delay()`", "enqueue", "celery", "per_second"),
    ("A transaction that sends nothing", "outbox", "transaction", "bare_ms"),
    ("The same, followed by `delay()`", "outbox", "transaction", "delay_ms"),
    ("The same, with `delay_on_commit()`", "outbox", "transaction", "outbox_ms"),
    ("Relayed from an outbox of 5,000 rows", "outbox", "small", "per_second"),
    ("Relayed from an outbox of 200,000 rows", "outbox", "large", "per_second"),
    ("Idle, to arrival: Hookline", "latency", "hookline", "p99_ms"),
    ("Idle, to arrival: stock Celery, gevent", "latency", "celery", "p99_ms"),
    ("Idle, to arrival: stock Celery, prefork", "latency", "celery-prefork", "p99_ms"),
    ("Beside 20 that hang together, to arrival", "isolation", "together", "p99_ms"),
    ("Beside 20 that hang in turn, to arrival", "isolation", "in-turn", "p99_ms"),
    ("Beside 5,000 that hang, to arrival", "crowds", "5000", "p99_ms"),
    ("Beside 5,000 that were healthy and hang", "crowds", "5000-were-healthy", "p99_ms"),
    ("Beside 30 that hang with 25 MiB payloads", "crowds", "payloads", "p99_ms"),
    ("Beside 1,000 names that hang", "crowds", "names", "p99_ms"),
    ("A new destination beside 5,000 that hang", "crowds", "5000", "new_ms"),
    ("A tenant beside another's 1,000 that hang", "tenant-crowd", "hookline", "p99_ms"),
    ("A retry's lateness", "lateness", "hookline", "p99_ms"),
    ("The load at which lateness was measured", "lateness", "hookline", "load"),
    ("Deliveries with Flower: stock Celery", "deliveries-flower", "celery", "per_second"),
    ("Deliveries to 10 destinations", "destinations", "10", "per_second"),
    ("Deliveries to 10,000 destinations", "destinations", "10000", "per_second"),
    ("Inbound: `hookline receive`", "inbound", "hookline", "per_second"),
    ("Inbound: one named route", "inbound-routes", "1", "per_second"),
    ("Inbound: three routes", "inbound-routes", "3", "per_second"),
    ("Inbound: the plain handler", "inbound", "celery", "per_second"),
    ("Messages: `hookline api`", "api", "hookline", "per_second"),
    ("Messages: the same, with 10,000 tenants", "api-tenants", "hookline", "per_second"),
    ("The portal's slowest page, with 100 rows", "portal", "small", "slowest_ms"),
    ("The same, with a million rows and 50 endpoints", "portal", "large", "slowest_ms"),
    ("`hookline resend` of one event", "resend", "small", "named_ms"),
    ("`hookline resend` of 1,000 event ids", "resend", "large", "named_ms"),
    ("Resent by a filter, of 30,000", "resend", "large", "per_second"),
    ("Indexed: Hookline", "indexing", "hookline", "per_second"),
    ("Indexed: a stock Celery task per document", "indexing", "celery", "per_second"),
    ("Indexed: bare `_bulk`", "indexing", "bulk", "per_second"),
    ("Idle, request to document", "indexing-idle", "hookline", "p99_ms"),
    ("Reconciled from JSON Lines", "reconcile", "hookline", "per_second"),
    ("Reconciled from CSV", "reconcile", "hookline", "csv_per_second"),
    ("Scanned, and nothing more", "reconcile", "hookline", "scan_per_second"),
    ("Reindexed: `hookline reindex`", "reindex", "hookline", "per_second"),
    ("Reindexed: the engine's `_reindex`", "reindex", "hookline", "engine_per_second"),
    ("Import and first `delay()`: Hookline", "startup", "hookline", "delay_ms"),
    ("Import and first `delay()`: stock Celery", "startup", "celery", "delay_ms"),
    ("`hookline status`", "startup", "hookline", "status_ms"),
    ("`celery inspect ping`", "startup", "celery", "status_ms"),
]
_UNITS = {"p99_ms": " ms at p99", "new_ms": " ms", "delay_ms": " ms", "status_ms": " ms"}
_UNITS |= {"bare_ms": " ms", "outbox_ms": " ms", "slowest_ms": " ms", "named_ms": " ms"}


def number(value: float, unit: str = "") -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}{unit}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def _cell(results: Results, row: str, contender: str, figure: str, unit: str = "") -> str:
    if None in results.rows.get(row, {}).get(contender, []):
        return "invalid"
    return number(results.median(row, contender, figure), unit)


def _ratio(value: float) -> str:
    return f"**{number(value, 'x')}, behind**" if value < 1 else number(value, "x")


def delivery_rows() -> dict[str, str]:
    """Their titles, by name."""
    return {row.name: row.title for row in scenarios.rows() if row.name.startswith("deliveries")}


def headline(results: Results) -> str:
    """The headline row and the base case, with every contender that runs in them."""
    rows = [
        (title, *(_cell(results, row, name, "per_second") for row in _MAIN_ROWS))
        for name, title in NAMES.items()
    ]
    for ours in ("hookline", "hookline-sqlite"):
        for peer in ("bullmq", "taskiq"):
            ratios = (results.median(row, ours) / results.median(row, peer) for row in _MAIN_ROWS)
            rows.append((f"{NAMES[ours]} ÷ {NAMES[peer]}", *map(_ratio, ratios)))
    for name in LEADERS:
        opened = (_cell(results, row, name, "connections") for row in _MAIN_ROWS)
        rows.append((f"Connections that {NAMES[name]} opened", *opened))
    return table(["Deliveries/s", *(delivery_rows()[row] for row in _MAIN_ROWS)], rows)


def deliveries(results: Results) -> str:
    rows, peers = [], LEADERS[1:]
    for row, title in delivery_rows().items():
        if row not in _MAIN_ROWS:
            rates = (_cell(results, row, name, "per_second") for name in LEADERS)
            ratios = (results.median(row, "hookline") / results.median(row, p) for p in peers)
            rows.append((title, *rates, *map(_ratio, ratios)))
    names = [NAMES[name] for name in LEADERS]
    return table(["Deliveries/s", *names, *(f"÷ {name}" for name in names[1:])], rows)


def costs(results: Results) -> str:
    rows = []
    for name in ["hookline", *_PEERS]:
        rates = results.values("deliveries", name, "per_second") or [math.nan]
        worker, redis, rss = (
            results.median("deliveries", name, each) for each in ("worker_us", "redis_us", "rss_mb")
        )
        redis = redis or math.nan  # too short a round for the kernel to count
        spread = f"{number(min(rates))} to {number(max(rates))}"
        figures = number(worker, " µs"), number(redis, " µs"), number(rss, " MB")
        rows.append((NAMES[name], spread, *figures, number(1e6 / redis), number(worker / redis)))
    heads = ["Deliveries/s, all rounds", "Worker CPU", "Redis CPU", "Largest process"]
    return table(["", *heads, "Deliveries/s of one Redis", "Workers that it feeds"], rows)


def paths(results: Results) -> str:
    rows = [
        (title, _cell(results, row, contender, figure, _UNITS.get(figure, "/s")))
        for title, row, contender, figure in _PATHS
    ]
    return table(["Path", "Median of the rounds"], rows)


def size(results: Results) -> str:
    figures = [(f"`hookline {command}`", command, " ms") for command in COMMANDS]
    figures += [(f"Console `{view}`", view, " ms") for view in VIEWS]
    figures += [
        ("Largest worker", "rss_mb", " MB"),
        ("Redis memory per event, with its 200 B payload", "bytes_per_event", " B"),
        ("Longest Redis command", "slowest_ms", " ms"),
    ]
    rows = [
        (title, *(_cell(results, "size", each, figure, unit) for each in ("small", "large")))
        for title, figure, unit in figures
    ]
    return table(["Waiting retries", "1,000", "1,000,000"], rows)


def archive(results: Results) -> str:
    figures = [
        ("Deliveries/s", "per_second", ""),
        ("Worker CPU", "worker_us", " µs"),
        ("Redis CPU", "redis_us", " µs"),
        ("Archiver CPU", "archiver_us", " µs"),
        ("PostgreSQL CPU", "database_us", " µs"),
        ("Archive behind, when the clock stops", "behind_ms", " ms"),
        ("Size of a row, with its payload", "row_bytes", " B"),
    ]
    rows = [
        (title, *(_cell(results, "archive", each, figure, unit) for each in ARCHIVES))
        for title, figure, unit in figures
    ]
    return table(["", *ARCHIVES.values()], rows)


def cluster(results: Results) -> str:
    figures = [
        ("Redis CPU per delivery, all nodes together", "redis_us", " µs"),
        *((f"Of that, node {n}", f"node_{n}_us", " µs") for n in (1, 2, 3)),
        ("The busiest node's share", "busiest_percent", "%"),
        ("Redis CPU to accept an event with `send_many`", "accept_us", " µs"),
        ("Deliveries/s, with all nodes on this machine", "per_second", ""),
    ]
    rows = [
        (title, *(_cell(results, "cluster", each, figure, unit) for each in LAYOUTS))
        for title, figure, unit in figures
    ]
    return table(["1,000 destinations", *LAYOUTS.values()], rows)


def long_run(results: Results) -> str:
    figures = [
        ("Events sent, delivered and archived", "many rows", ""),
        ("Their rate", "per_second", "/s"),
        ("Redis's memory, at most", "redis_mb", " MB"),
        ("Archive behind, at most", "behind_ms", " ms"),
        ("Largest worker or archiver", "rss_mb", " MB"),
        ("Size of a row", "row_bytes", " B"),
    ]
    rows = [(title, _cell(results, "long-run", "hookline", *rest)) for title, *rest in figures]
    return table(["Through a 1 GB Redis", "Measured"], rows)


def pages(results: Results) -> str:
    def cells(figure: str, unit: str = "") -> list[str]:
        sizes = ("few", "many")
        return [_cell(results, "long-run", "hookline", f"{size} {figure}", unit) for size in sizes]

    rows = [(f"{'Console ' * page.startswith('/')}`{page}`", *cells(page, " ms")) for page in PAGES]
    return table(["Rows in the archive", *cells("rows")], rows)
