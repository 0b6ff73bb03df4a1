"""Rows, and the arithmetic of their figures."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import psutil

from benchmarks.harness.rig import Rig

Figures = dict[str, float]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    contenders: Sequence[str]
    #: One round of one contender.
    measure: Callable[[Rig, str], Figures]
    #: True if a round takes a minute or more, and has samples enough of its own. It then runs once,
    #: however many rounds are asked for.
    once: bool = False


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * share) - 1]


def delays(seconds: Sequence[float]) -> Figures:
    return {"p50_ms": percentile(seconds, 0.5) * 1e3, "p99_ms": percentile(seconds, 0.99) * 1e3}


def median_ms(action: Callable[[], object], times: int) -> float:
    """After one run that is not counted, which fills caches."""
    taken = []
    for _ in range(times + 1):
        began = time.perf_counter()
        action()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken[1:]) * 1e3


def _families(parents: Iterable[psutil.Process]) -> list[psutil.Process]:
    return [one for parent in parents for one in (parent, *parent.children(recursive=True))]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return float(sum(sum(one.cpu_times()[:2]) for one in _families(processes)))


def largest_rss_mb(processes: Iterable[psutil.Process]) -> float:
    return float(max(one.memory_info().rss for one in _families(processes)) / 1e6)
