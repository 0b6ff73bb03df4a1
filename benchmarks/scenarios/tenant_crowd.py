"""One tenant's healthy endpoint, as 1,000 endpoints of another tenant begin to hang.

Both have the default limits, but for the number of destinations. The timing starts before the
crowd's events come, and goes on through several rounds of timeouts.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import hookline
from benchmarks.contenders import TIMEOUT
from benchmarks.harness.events import SECRET, payload
from benchmarks.harness.measures import Figures, Row, delays
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.crowds import GAP, ROUNDS_OF_TIMEOUTS
from benchmarks.scenarios.deliveries import start_workers, workers_are_up
from benchmarks.scenarios.latency import WARM

ENDPOINTS, MESSAGES = 1000, 10
SETTINGS = f"""
[archive]
url = "sqlite:///archive.sqlite"
[tenants]
allow_networks = ["127.0.0.0/8"]
max_destinations = {ENDPOINTS}
"""


def add_endpoints(tenant: str, url: str, names: list[str]) -> None:
    for name in names:
        hookline.tenant(tenant).destinations.add(name, f"{url}/{name}", secret=SECRET)


def publish(tenant: str, count: int, gap: float) -> dict[str, float]:
    """By event id, the time just before it was published."""
    handle, value, sent = hookline.tenant(tenant), payload(), {}
    for n in range(count):
        sent[f"{tenant}-{n}"] = time.monotonic()
        handle.publish("order.paid", value, event_id=f"{tenant}-{n}")
        time.sleep(gap)
    return sent


def measure(rig: Rig, _: str) -> Figures:
    receiver = Receiver(rig)
    rig.configure(SETTINGS)
    start_workers(rig, "hookline")
    rig.until(lambda: workers_are_up(rig), "the workers")
    hanging = [f"hang{n}" for n in range(rig.scaled(ENDPOINTS))]
    rig.call(add_endpoints, tenant="crowd", url=receiver.url, names=hanging)
    rig.call(add_endpoints, tenant="healthy", url=receiver.url, names=["d0"])

    count = WARM + rig.scaled(ROUNDS_OF_TIMEOUTS * TIMEOUT / GAP)
    with ThreadPoolExecutor() as background:
        trickling = background.submit(rig.call, publish, tenant="healthy", count=count, gap=GAP)
        receiver.wait_for(WARM)
        rig.call(publish, tenant="crowd", count=MESSAGES, gap=0)
        rig.until(receiver.hanging, "requests to hang")
        if trickling.done():
            raise InvalidRound("the healthy tenant had finished before any attempt hung")
        sent = trickling.result()
    held, arrived = receiver.hanging(), receiver.log(count)["delivered"]
    figures = delays([arrived[event_id] - at for event_id, at in sent.items()][WARM:])
    return figures | {"hanging": held}


ROWS = [
    Row(
        "tenant-crowd",
        "A tenant beside another's 1,000 that hang",
        ["hookline"],
        measure,
        once=True,
    )
]
