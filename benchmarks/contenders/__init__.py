"""The contenders, and how each one's workers are started.

Each with_NAME module is what a user of that queue would write. It has `send()`, or `send_all()`
where there is a quicker way to queue many.
"""

import gc
import os
import sys
from functools import cache
from pathlib import Path

PROCESSES = 2
#: Requests that a contender may have in flight, over all its processes.
IN_FLIGHT = 1000
SLOTS = IN_FLIGHT // PROCESSES
#: Seconds, for every contender.
TIMEOUT, RETRY_WAIT = 15, 0.1
MAX_ATTEMPTS = 30

NAMES = {
    "hookline": "Hookline",
    "hookline-sqlite": "Hookline, with its archive",
    "bullmq": "BullMQ",
    "taskiq": "Taskiq",
    "dramatiq": "Dramatiq",
    "celery": "Stock Celery",
    "aiohttp": "aiohttp, no queue",
}


@cache
def url_of(destination: str) -> str:
    """The destinations d0, d1 and so on take the receiver's origins in turn."""
    origins = os.environ["BENCH_ORIGINS"].split()
    return f"{origins[int(destination[1:]) % len(origins)]}/{destination}"


def calm_collector() -> None:
    """Hookline's workers do this, so the peers' do too."""
    gc.freeze()
    gc.set_threshold(20_000)


def program(name: str, arguments: str) -> list[str]:
    return [str(Path(sys.executable).with_name(name)), *arguments.split()]


def celery(arguments: str) -> list[str]:
    return program("celery", f"-A {__name__}.with_celery {arguments}")


def worker_commands(contender: str, slots: int = SLOTS) -> list[list[str]]:
    """`slots` is how many requests each of a peer's processes has in flight."""
    quiet = "--without-gossip --without-mingle --without-heartbeat --loglevel WARNING"
    match contender:
        case "hookline" | "hookline-sqlite" | "hookline-postgresql":
            from hookline.worker.launch import gevent_command

            return [gevent_command()] * PROCESSES
        case "bullmq":
            from benchmarks.contenders.with_bullmq import worker_command

            return [worker_command(slots)] * PROCESSES
        case "celery":
            options = f"--pool gevent --concurrency {slots} {quiet}"
            return [celery(f"worker --hostname w{n}@bench {options}") for n in range(PROCESSES)]
        case "celery-prefork":
            return [celery(f"worker --pool prefork --concurrency {PROCESSES} {quiet}")]
        case "dramatiq":
            options = f"--processes {PROCESSES} --threads {slots}"
            return [program("dramatiq-gevent", f"{__name__}.with_dramatiq {options}")]
        case "taskiq":
            options = f"--workers {PROCESSES} --max-async-tasks {slots} --max-prefetch {slots}"
            options += " --no-parse --log-level WARNING"
            return [program("taskiq", f"worker {__name__}.with_taskiq:broker {options}")]
    raise ValueError(f"{contender} has no workers")
