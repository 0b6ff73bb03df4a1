"""A new process's time to queue one event, and to report on a running system."""

import sys
from contextlib import suppress

from benchmarks.contenders import celery, program
from benchmarks.harness.measures import Figures, Row, median_ms
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.deliveries import start_workers, workers_are_up
from benchmarks.scenarios.enqueue import check_stored

TIMES = 5
FIRST_DELAY = {
    "hookline": "from hookline import send_webhook; send_webhook.delay('d0', {})",
    "celery": """
import os, celery
@celery.Celery(broker=os.environ["BENCH_REDIS"]).task(name="deliver")
def deliver(destination, payload): pass
deliver.delay("d0", {})
""",
}


def measure(rig: Rig, contender: str) -> Figures:
    rig.configure(Receiver(rig).destinations(["d0"]))
    delay_ms = median_ms(lambda: rig.run([sys.executable, "-c", FIRST_DELAY[contender]]), TIMES)
    check_stored(rig, contender, TIMES + 1)
    rig.redis.client().delete("celery")  # The workers below have no task of that name.

    # `celery status` always waits a second for more replies. A ping to one worker does not.
    ping = celery("inspect ping --destination w0@bench")
    status = program("hookline", "status") if contender == "hookline" else ping
    start_workers(rig, contender)
    rig.until(lambda: _is_up(rig, contender, status), "the workers")
    return {"delay_ms": delay_ms, "status_ms": median_ms(lambda: rig.run(status), TIMES)}


def _is_up(rig: Rig, contender: str, status: list[str]) -> bool:
    if contender == "hookline":
        return workers_are_up(rig)
    with suppress(InvalidRound):
        return "pong" in rig.run(status)
    return False


ROWS = [Row("startup", "Start-up", list(FIRST_DELAY), measure)]
