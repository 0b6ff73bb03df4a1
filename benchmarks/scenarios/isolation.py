"""A healthy destination beside 100,000 events for 20 that hang, all with default settings."""

from benchmarks.contenders import TIMEOUT
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.producer import fill, fill_in_turn
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.deliveries import start_workers, workers_are_up
from benchmarks.scenarios.latency import time_to_arrive

HANGING, GAP = 20, 0.02
ONSETS = ["together", "in-turn"]


def measure(rig: Rig, onset: str) -> Figures:
    receiver = Receiver(rig)
    rig.configure(receiver.destinations(["d0", *(f"hang{n}" for n in range(HANGING))]))
    backlog = {"count": rig.scaled(100_000), "destinations": HANGING, "prefix": "hang"}
    if onset == "together":
        rig.call(fill, contender="hookline", **backlog)
    start_workers(rig, "hookline")
    if onset == "in-turn":
        rig.until(lambda: workers_are_up(rig), "the workers")
        rig.call(fill_in_turn, **backlog)
    rig.until(receiver.hanging, "requests to hang")
    # Long enough to take in the moment when all the hanging attempts time out.
    figures = time_to_arrive(rig, receiver, "hookline", rig.scaled(TIMEOUT / GAP), GAP)
    return figures | {"hanging": receiver.hanging()}


ROWS = [Row("isolation", "A healthy destination beside 20 that hang", ONSETS, measure, once=True)]
