"""`hookline resend` from an SQLite archive, from the process's start to its exit.

No worker runs. The payloads are orders of about 1 KB that all differ.
"""

import time

from benchmarks.contenders import program
from benchmarks.harness.archive import SQLITE, use_archive
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.producer import fill
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.api import pending
from tests.support.archive import archive_now, deliver_all

#: The events that a filter picks, and those that are named by id.
SIZES = {"small": (100, 1), "large": (30_000, 1000)}


def add_delivered(count: int, named: int) -> None:
    fill("hookline", count, size=None)
    fill("hookline", named, size=None, prefix="n")
    deliver_all()
    archive_now()


def _seconds(rig: Rig, arguments: str) -> float:
    began = time.perf_counter()
    rig.run(program("hookline", f"resend --yes {arguments}"))
    return time.perf_counter() - began


def measure(rig: Rig, size: str) -> Figures:
    rig.configure(Receiver(rig).destinations(["d0", "n0"]))
    use_archive(rig, SQLITE)
    count, named = map(rig.scaled, SIZES[size])
    rig.call(add_delivered, count=count, named=named)
    by_id = _seconds(rig, " ".join(f"n-{n}" for n in range(named)))
    # Last, because with no worker the next command would first archive what this one changes.
    by_filter = _seconds(rig, "--destination d0")
    if (queued := rig.call(pending)) != count + named:
        raise InvalidRound(f"{queued} events were queued again, of {count + named}")
    return {"filter_ms": by_filter * 1e3, "per_second": count / by_filter, "named_ms": by_id * 1e3}


ROWS = [Row("resend", "Sending delivered events again", list(SIZES), measure)]
