"""A destination that has succeeded before, and a new one, as a crowd of others begins to hang.

All have default settings. The timing starts before the crowd's events come, and goes on through
several rounds of timeouts.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.contenders import TIMEOUT
from benchmarks.harness.events import SECRET, payload
from benchmarks.harness.measures import Figures, Row, delays, largest_rss_mb
from benchmarks.harness.producer import module_of, trickle
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import ROOT, InvalidRound, Rig
from benchmarks.scenarios.deliveries import start_workers, workers_are_up
from benchmarks.scenarios.latency import WARM

GAP, ROUNDS_OF_TIMEOUTS = 0.05, 4


class Crowd(NamedTuple):
    destinations: int
    events_each: int
    size: int = 1000
    #: True if it is their names that hang, in a stand-in for the resolver.
    in_dns: bool = False
    #: True if each has succeeded before, so that nothing tells it from the healthy one at first.
    was_healthy: bool = False


CROWDS = {
    "5000": Crowd(5000, 10),
    "5000-were-healthy": Crowd(5000, 10, was_healthy=True),
    "payloads": Crowd(30, 1, size=25 << 20),
    "names": Crowd(1000, 10, in_dns=True),
}


def send(names: list[str], each: int, size: int, label: str) -> float:
    """Returns the time at which the last was accepted."""
    value = payload(size) if size < 10_000 else {"note": "x" * (size - 20)}
    events = ((name, value, f"{label}-{name}-{n}") for name in names for n in range(each))
    module_of("hookline").send_all(events)
    return time.monotonic()


def measure(rig: Rig, name: str) -> Figures:
    crowd, receiver = CROWDS[name], Receiver(rig)
    hanging = [f"hang{n}" for n in range(rig.scaled(crowd.destinations))]
    if crowd.in_dns:
        rig.env["PYTHONPATH"] += os.pathsep + str(ROOT / "tests/support/local_dns")
        hosts = {n: f"{n}.hang.test" for n in hanging} | {"d0": "d0.test", "new": "new.test"}
        rig.configure(
            "".join(
                f'[destinations.{n}]\nurl = "{receiver.url.replace("127.0.0.1", host)}/{n}"\n'
                f'secrets = ["{SECRET}"]\n'
                for n, host in hosts.items()
            )
        )
    else:
        rig.configure(receiver.destinations(["d0", "new", *hanging]))
    workers = start_workers(rig, "hookline")
    rig.until(lambda: workers_are_up(rig), "the workers")
    proven = [*(hanging if crowd.was_healthy else []), "d0"]
    rig.call(send, names=proven, each=1, size=1000, label="warm")
    receiver.wait_for(len(proven))

    count = WARM + rig.scaled(ROUNDS_OF_TIMEOUTS * TIMEOUT / GAP)
    with ThreadPoolExecutor() as background:
        trickling = background.submit(rig.call, trickle, contender="hookline", count=count, gap=GAP)
        receiver.wait_for(len(proven) + WARM)
        rig.call(send, names=hanging, each=crowd.events_each, size=crowd.size, label="crowd")
        new_at = rig.call(send, names=["new"], each=1, size=1000, label="first")
        if not rig.redis.client().zcard("hookline:leases"):
            raise InvalidRound("no attempt is hanging")
        sent = trickling.result()
    arrived = receiver.log(len(proven) + count + 1)["delivered"]
    figures = delays([arrived[event_id] - at for event_id, at in sent.items()][WARM:])
    first_try = max(arrived["first-new-0"] - new_at, 0)
    return figures | {"new_ms": first_try * 1e3, "rss_mb": largest_rss_mb(workers)}


ROWS = [
    Row("crowds", "Healthy destinations beside crowds that hang", list(CROWDS), measure, once=True)
]
