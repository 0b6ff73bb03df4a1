"""From enqueue to arrival, with nothing else to do."""

import time

from benchmarks.harness.measures import Figures, Row, delays
from benchmarks.harness.producer import fill, trickle
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.deliveries import start_workers

#: Events that are not counted: they open connections and import what is imported late.
WARM = 20


def time_to_arrive(rig: Rig, receiver: Receiver, contender: str, count: int, gap: float) -> Figures:
    """The workers have been started, and the destination d0 answers at once."""
    rig.call(fill, contender=contender, count=WARM)
    receiver.wait_for(WARM)
    time.sleep(1)  # for the slower worker to start too
    sent = rig.call(trickle, contender=contender, count=WARM + count, gap=gap)
    arrived = receiver.log(2 * WARM + count)["delivered"]
    return delays([arrived[event_id] - at for event_id, at in sent.items()][WARM:])


def measure(rig: Rig, contender: str) -> Figures:
    receiver = Receiver(rig)
    rig.configure(receiver.destinations(["d0"]))
    start_workers(rig, contender)
    return time_to_arrive(rig, receiver, contender, rig.scaled(300), gap=0.01)


ROWS = [
    Row("latency", "Enqueue to arrival, idle", ["hookline", "celery", "celery-prefork"], measure)
]
