"""Documents written a second to OpenSearch from a backlog, and one event's time when idle."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from benchmarks.contenders import worker_commands
from benchmarks.harness.engine import Index
from benchmarks.harness.load import post_all
from benchmarks.harness.measures import Figures, Row, delays
from benchmarks.harness.rig import Rig, http
from benchmarks.scenarios.inbound import start_server

#: Each is timed for three seconds or more, which takes in several of the index's refreshes.
COUNTS = {"hookline": 70_000, "celery": 2500, "bulk": 260_000}
#: For each Celery process. More would only queue inside OpenSearch.
SLOTS = 32


def _start_workers(rig: Rig, contender: str) -> None:
    for argv in worker_commands(contender, SLOTS):
        rig.start(argv)


def _rate(rig: Rig, index: Index, count: int) -> Figures:
    """By OpenSearch's own count, from a fifth of the documents to the last."""

    def reach(goal: int) -> tuple[int, float]:
        def check() -> int:
            return written if (written := index.writes()) >= goal else 0

        return rig.until(check, f"{goal:,} writes", interval=0.1), time.perf_counter()

    (first, began), (last, ended) = reach(count // 5), reach(count)
    rig.until(lambda: index.documents() == count, f"{count:,} documents", interval=0.2)
    return {"per_second": (last - first) / (ended - began)}


def throughput(rig: Rig, contender: str) -> Figures:
    _warm_up(contender, rig.scale)
    return _drain(rig, contender)


@cache
def _warm_up(contender: str, scale: float) -> None:
    """Until it has seen a contender's own traffic, the JVM spends up to half a core compiling."""
    with Rig(scale) as rig:
        _drain(rig, contender)


def _drain(rig: Rig, contender: str) -> Figures:
    index, count = Index(rig), rig.scaled(COUNTS[contender])
    if contender == "bulk":
        with ThreadPoolExecutor(1) as pool:
            pool.submit(index.write, list(index.bulks(range(count))))
            return _rate(rig, index, count)
    post_all(start_server(rig, contender, index.engine, index.name), range(count))
    _start_workers(rig, contender)
    return _rate(rig, index, count)


def latency(rig: Rig, contender: str) -> Figures:
    index = Index(rig)
    port = start_server(rig, contender, index.engine, index.name)
    _start_workers(rig, contender)

    def time_to_write(number: int) -> float:
        time.sleep(0.02)
        began, url = time.perf_counter(), f"{index.url}/_doc/p{number}"
        post_all(port, [number])
        rig.until(lambda: http.head(url).ok, "a document", interval=0.002)
        return time.perf_counter() - began

    warm = 10
    return delays([time_to_write(number) for number in range(warm + rig.scaled(100))][warm:])


ROWS = [
    Row("indexing", "Events indexed", list(COUNTS), throughput),
    Row("indexing-idle", "Request to document, idle", ["hookline"], latency),
]
