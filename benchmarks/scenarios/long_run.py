"""10,000,000 events through a 1 GB Redis, and the pages of the archive that they leave behind.

The pages are timed after the first 10,000 events, and again after all of them.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import click

from benchmarks.contenders import program
from benchmarks.harness.archive import (
    SQLITE,
    archive_bytes,
    check_archived,
    marks,
    seconds_behind,
    use_archive,
)
from benchmarks.harness.measures import Figures, Row, largest_rss_mb, median_ms
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import PATIENCE, InvalidRound, Rig
from benchmarks.scenarios.deliveries import start_workers
from benchmarks.scenarios.size import view_times
from hookline import PartialSend, operations, publish, send_many
from hookline.ledger import current_ledger
from hookline.ledger.records import Queue
from hookline.operations import LogFilter
from tests.support.waiting import free_port

EVENTS, FEW = 10_000_000, 10_000
DESTINATIONS, BATCH, TYPED = 10, 500, 100
#: The sender waits while this many events are pending.
MOST_PENDING = 1500
#: The job, the type, the time and the cursor choose among the oldest rows.
LOGS = [
    "log",
    *(f"log --{by}" for by in ("destination", "job", "type", "state", "until", "cursor")),
]
VIEWS = [
    "/",
    "/log",
    "/log?destination=d1",
    "/log?job=job-0",
    "/log?event_type=rare",
    "/log?destination=d1&state=dead",
    "/destination?name=d1",
    "/event?id=e-00000007",
    "/search?q=e-0000",
    "/job?name=job-0",
]
PAGES = LOGS + VIEWS


def send(start: int, stop: int, seconds: float | None = None) -> tuple[int, int]:
    """Returns the number at which it stopped, and how many events were refused: 0 or 1."""
    began, stats = time.monotonic(), current_ledger().stats
    for first in range(start, stop, BATCH):
        now = time.monotonic()
        if seconds is not None and now > began + seconds:
            return first, 0
        while stats.totals()[Queue.WEBHOOKS]["pending"] >= MOST_PENDING:
            if time.monotonic() > now + PATIENCE:
                raise InvalidRound(f"deliveries stopped after about {first:,} events")
            time.sleep(0.03)
        job = None if first % FEW >= FEW // 10 else f"job-{first // FEW}"
        events = (
            {"destination": f"d{n % DESTINATIONS}", "payload": {"order": n}}
            | {"event_id": f"e-{n:08}", "source_job": job}
            for n in range(first, min(first + BATCH, stop))
        )
        try:
            send_many(events)
        except PartialSend as stopped:
            return first + len(stopped.stored), 1
    return stop, 0


def send_first(count: int) -> None:
    for n in range(count - TYPED, count):
        publish("rare", {"order": n}, event_id=f"e-{n:08}")
    send(0, count - TYPED)


def log_times(until: float) -> Figures:
    """`until` is when the first events had all been accepted."""
    early = LogFilter(until=datetime.fromtimestamp(until, UTC))
    cursor = operations.log(early).next_cursor
    pages = [
        lambda: operations.log(),
        lambda: operations.log(LogFilter(destination="d1")),
        lambda: operations.log(LogFilter(job="job-0")),
        lambda: operations.log(LogFilter(event_type="rare")),
        lambda: operations.log(LogFilter(state="dead")),
        lambda: operations.log(early),
        lambda: operations.log(cursor=cursor),
    ]
    turns = [[median_ms(page, 3) for page in pages] for _ in range(40)]
    return dict(zip(LOGS, map(statistics.median, zip(*turns, strict=True)), strict=True))


def measure(rig: Rig, contender: str) -> Figures:
    few, redis = max(rig.scaled(FEW), 2 * BATCH), rig.redis.client()
    # Without rewrites, Redis's log would take several times as much disk as the archive.
    rewrites = ("auto-aof-rewrite-percentage", 100, "auto-aof-rewrite-min-size", "2gb")
    redis.config_set("maxmemory", "1gb", *rewrites)
    receiver, port = Receiver(rig), free_port()
    names = (f"d{n}" for n in range(DESTINATIONS))
    rig.configure(receiver.destinations(names) + receiver.destinations(["typed"], 'events = ["*"]'))
    use_archive(rig, SQLITE)
    workers = start_workers(rig, "hookline")
    rig.serve(program("hookline", f"console --port {port}"), port)
    rig.call(send_first, count=few)
    until = time.time()

    def page_times(count: int, size: str) -> Figures:
        receiver.check(count)
        check_archived(rig, count)
        times = rig.call(log_times, until=until) | view_times(port, VIEWS, turns=15)
        return {f"{size} {page}": ms for page, ms in times.items()} | {f"{size} rows": count}

    figures, began = page_times(few, "few"), time.monotonic()
    rss, used, behind = list[float](), list[float](), list[float]()
    own_rss: list[float] = []  # without the archiver, which may be larger and hide their growth
    with ThreadPoolExecutor(1) as pool:
        stop = max(rig.scaled(EVENTS), 2 * few)
        sending = pool.submit(rig.call, send, start=few, stop=stop, seconds=rig.time_limit)
        while not (rss and sending.done()):
            time.sleep(1)
            rss.append(largest_rss_mb(workers))
            own_rss.append(max(worker.memory_info().rss for worker in workers) / 1e6)
            used.append(redis.info("memory")["used_memory"] / 1e6)
            behind.append(seconds_behind(rig))
            if len(rss) % 30 == 0:
                click.echo(
                    f"  {time.monotonic() - began:5.0f} s: {marks(rig):,} archived, "
                    f"{behind[-1]:.1f} s behind, Redis {used[-1]:.0f} MB, worker {rss[-1]:.0f} MB"
                )
    count, refused = sending.result()
    rate = (count - few) / (time.monotonic() - began)
    return (figures | page_times(count, "many")) | {
        "refused": refused,
        "per_second": rate,
        "redis_mb": max(used),
        "behind_ms": max(behind) * 1e3,
        "rss_mb": max(rss),
        "added_mb": max(max(mb) - max(mb[: len(mb) // 10 + 1]) for mb in (rss, own_rss)),
        "row_bytes": rig.call(archive_bytes) / count,
    }


ROWS = [Row("long-run", "10,000,000 events, and their pages", ["hookline"], measure, once=True)]
