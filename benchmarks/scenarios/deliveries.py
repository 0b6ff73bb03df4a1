"""Deliveries a second from a backlog, with one factor varied at a time."""

from dataclasses import dataclass

import psutil

from benchmarks.contenders import (
    IN_FLIGHT,
    MAX_ATTEMPTS,
    NAMES,
    PROCESSES,
    RETRY_WAIT,
    worker_commands,
)
from benchmarks.harness.archive import WatchedArchive
from benchmarks.harness.measures import Figures, Row, cpu_seconds, largest_rss_mb
from benchmarks.harness.producer import fill
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import Rig, python
from hookline.worker.launch import SLOTS

#: The deliveries that are timed, chosen so that each contender takes about three seconds. An
#: archive gets longer, to show whether it keeps up.
TIMED = {"hookline": 42_000, "hookline-sqlite": 60_000, "bullmq": 27_000, "taskiq": 12_000}
TIMED |= {"dramatiq": 7000, "celery": 3000, "aiohttp": 42_000}
#: The deliveries left when the clock stops: as many as its workers can hold, prefetch included.
LEFT = {"hookline": 2000, "bullmq": 2000, "taskiq": 2500, "dramatiq": 3000, "celery": 4000}
LEFT |= {"aiohttp": IN_FLIGHT}
#: The deliveries before the clock starts. V8 takes this long to compile BullMQ's hot code.
WARM_UP = {"bullmq": 15_000}
#: The least with an archive, whose archiver starts after the workers and then has to catch up.
ARCHIVE_WARM_UP = 40_000
#: Seconds by which an archive may trail. Any more is added to the time of the round.
ARCHIVE_SLACK = 1


def start_workers(rig: Rig, contender: str) -> list[psutil.Process]:
    return [rig.start(argv) for argv in worker_commands(contender)]


def workers_are_up(rig: Rig) -> bool:
    """Whether all of Hookline's have reported to the ledger."""
    return bool(rig.redis.client().zcard("hookline:workers") == PROCESSES)


def retry_policy(wait: float) -> str:
    waits = f"schedule = [{wait}]\njitter = 0"
    return f"[policies.default]\nmax_attempts = {MAX_ATTEMPTS}\n{waits}\n"


@dataclass(frozen=True)
class Backlog:
    latency: float = 0.05
    #: None gives each event a realistic payload of its own.
    size: int | None = 1000
    destinations: int = 1
    origins: int = 1
    tls: bool = False
    fail_every: int = 0
    appendfsync: str = "everysec"
    #: In place of TIMED, the same for every contender.
    timed: int = 0
    #: Of TIMED, for a row in which every contender is slower.
    share: float = 1
    #: Hookline's setting for each destination. None leaves the default, and 0 shares out IN_FLIGHT.
    concurrency: int | None = 0
    #: In place of WARM_UP, the same for every contender.
    warm_up: int = 0
    #: In place of LEFT, the same for every contender.
    left: int = 0

    def __call__(self, rig: Rig, contender: str) -> Figures:
        receiver = self.prepare(rig)
        kind = contender.partition("-")[2]
        archive = WatchedArchive(rig, kind) if kind else None
        self.fill(rig, contender)
        return self.drain(rig, contender, receiver, self.start(rig, contender), archive)

    def counts(self, rig: Rig, contender: str) -> tuple[int, int, int]:
        """The deliveries at which the clock starts and stops, and all of them."""
        timed = rig.scaled(self.timed or TIMED[contender] * self.share)
        warm_up = self.warm_up or WARM_UP.get(contender, IN_FLIGHT)
        if contender.partition("-")[2]:
            warm_up = max(warm_up, ARCHIVE_WARM_UP)
        first = rig.scaled(warm_up) + timed // 10
        left = rig.scaled(self.left or LEFT[contender.partition("-")[0]])
        return first, first + timed, first + timed + left

    def prepare(self, rig: Rig) -> Receiver:
        receiver = Receiver(rig, self.latency, self.fail_every, self.tls, self.origins)
        names = (f"d{n}" for n in range(self.destinations))
        limit = self.concurrency or IN_FLIGHT // self.destinations
        share = "" if self.concurrency is None else f"concurrency = {limit}"
        policy = retry_policy(RETRY_WAIT) if self.fail_every else ""
        rig.configure(policy + receiver.destinations(names, share))
        return receiver

    def fill(self, rig: Rig, contender: str) -> None:
        if contender != "aiohttp":
            shape = {"size": self.size, "destinations": self.destinations}
            rig.call(fill, contender=contender, count=self.counts(rig, contender)[2], **shape)
        rig.redis.client().config_set("appendfsync", self.appendfsync)

    def start(self, rig: Rig, contender: str) -> list[psutil.Process]:
        if contender == "aiohttp":
            shape = self.counts(rig, contender)[2], self.size, self.destinations
            module = "benchmarks.contenders.with_aiohttp"
            return [rig.start(python(module, n, *shape)) for n in range(PROCESSES)]
        return start_workers(rig, contender)

    def drain(
        self,
        rig: Rig,
        contender: str,
        receiver: Receiver,
        workers: list[psutil.Process],
        archive: WatchedArchive | None = None,
    ) -> Figures:
        first, last, total = self.counts(rig, contender)
        redis = [psutil.Process(rig.redis.pid)]

        def cpu() -> Figures:
            seconds = archive.cpu(workers) if archive else {}
            own = cpu_seconds(workers) - seconds.get("archiver_us", 0)
            return {"worker_us": own, "redis_us": cpu_seconds(redis), **seconds}

        began, before = receiver.wait_for(first), cpu()
        rss = largest_rss_mb(workers)
        count, after = max(receiver.wait_for(last) - began, 1), cpu()
        rss = max(rss, largest_rss_mb(workers))
        log = receiver.log(total)
        times = sorted(log["delivered"].values())
        overdue = max(archive.behind - ARCHIVE_SLACK, 0) if archive else 0
        return {
            "per_second": (last - first) / (times[last - 1] - times[first - 1] + overdue),
            **{name: (after[name] - before[name]) / count * 1e6 for name in after},
            "rss_mb": rss,
            "connections": log["connections"],
            **(archive.check(total) if archive else {}),
        }


def _shared_among(rig: Rig, destinations: str) -> Figures:
    """The same 100,000 events, and limits under which even ten destinations keep workers full."""
    limit = PROCESSES * SLOTS // 10
    backlog = Backlog(destinations=int(destinations), timed=88_000, concurrency=limit)
    return backlog(rig, "hookline")


# The clock runs once the connections are open, and while every destination still has a backlog.
_HEADLINE = Backlog(
    size=None,
    destinations=100,
    origins=100,
    tls=True,
    concurrency=None,
    warm_up=30_000,
    left=15_000,
)
#: Dramatiq and stock Celery are far behind these in the base case, so they run only there.
LEADERS = ["hookline", "bullmq", "taskiq"]
ROWS = [
    Row(
        "deliveries-headline",
        "Defaults, TLS, 100 origins, distinct payloads",
        [*LEADERS, "hookline-sqlite"],
        _HEADLINE,
    ),
    Row("deliveries", "1 KB, 50 ms, HTTP, 1 destination", list(NAMES), Backlog()),
    Row("deliveries-0ms", "Receiver at 0 ms", LEADERS, Backlog(latency=0)),
    Row(
        "deliveries-500ms",
        "Receiver at 500 ms",
        LEADERS,
        Backlog(latency=0.5, timed=6000, warm_up=IN_FLIGHT),
    ),
    Row("deliveries-tls", "TLS", LEADERS, Backlog(tls=True, warm_up=15_000)),
    Row("deliveries-200b", "200 B", LEADERS, Backlog(size=200)),
    Row("deliveries-100kb", "100 KB", LEADERS, Backlog(size=100_000, share=0.3, warm_up=2000)),
    Row("deliveries-spread", "1,000 destinations", LEADERS, Backlog(destinations=1000)),
    Row("deliveries-failing", "20% of answers are 500", LEADERS, Backlog(fail_every=5, share=0.6)),
    Row("deliveries-always", "appendfsync always", LEADERS, Backlog(appendfsync="always")),
    Row("destinations", "10,000 against 10", ["10", "10000"], _shared_among),
]
