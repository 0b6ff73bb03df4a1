"""How late a retry arrives, while new events come at half the rate that can be delivered."""

from benchmarks.contenders import IN_FLIGHT
from benchmarks.harness.measures import Figures, Row, delays
from benchmarks.harness.producer import fill, stream
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.deliveries import Backlog, retry_policy, start_workers

WAIT, FAIL_EVERY, SECONDS = 0.5, 20, 5


def measure(rig: Rig, contender: str) -> Figures:
    with Rig(rig.scale) as other:
        rate = Backlog(fail_every=FAIL_EVERY)(other, contender)["per_second"] / 2
    receiver = Receiver(rig, latency=0.05, fail_every=FAIL_EVERY)
    rig.configure(retry_policy(WAIT) + receiver.destinations(["d0"], f"concurrency = {IN_FLIGHT}"))
    start_workers(rig, contender)
    warm, count = rig.scaled(2000), rig.scaled(rate * SECONDS)
    rig.call(fill, contender=contender, count=warm)
    earlier = len(receiver.log(warm)["retry_gaps"])
    kept = rig.call(stream, contender=contender, count=count, rate=rate)
    gaps = receiver.log(warm + count)["retry_gaps"][earlier:]
    if not gaps or kept < rate * 0.9:
        raise InvalidRound(f"{len(gaps)} retries, at {kept:.0f} events/s in place of {rate:.0f}")
    return delays([gap - WAIT for gap in gaps]) | {"load": kept}


ROWS = [Row("lateness", "A retry's lateness at half load", ["hookline"], measure)]
