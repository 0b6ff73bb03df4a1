"""A healthy destination beside 100,000 events for 20 that hang, all with default settings."""

from benchmarks.contenders import TIMEOUT
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.producer import fill
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.deliveries import start_workers
from benchmarks.scenarios.latency import time_to_arrive

HANGING, GAP = 20, 0.02


def measure(rig: Rig, contender: str) -> Figures:
    receiver = Receiver(rig)
    rig.configure(receiver.destinations(["d0", *(f"hang{n}" for n in range(HANGING))]))
    count = rig.scaled(100_000)
    rig.call(fill, contender=contender, count=count, destinations=HANGING, prefix="hang")
    start_workers(rig, contender)
    rig.until(receiver.hanging, "requests to hang")
    # Long enough to take in the moment when all the hanging attempts time out.
    figures = time_to_arrive(rig, receiver, contender, rig.scaled(TIMEOUT / GAP), GAP)
    return figures | {"hanging": receiver.hanging()}


ROWS = [Row("isolation", "A healthy destination beside 20 that hang", ["hookline"], measure)]
