"""Setting up and running one tuned worker process."""

import atexit
import gc
import logging
import os
import signal
import socket
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from celery import signals
from celery.apps import worker as celery_worker
from celery.exceptions import SecurityWarning

from hookline import settings
from hookline.errors import SettingsError
from hookline.http import open_files
from hookline.http.pool import pool as idle_connections
from hookline.ledger import transitions
from hookline.tasks.app import app
from hookline.telemetry.logs import TransitionWriter, as_line, log_as_json, stdout
from hookline.telemetry.tracing import spans


def _say(message: str, *_: object) -> None:
    """Celery's shutdown notices. They come from a signal handler, where `logging` may deadlock."""
    stdout.write(as_line("celery.worker", logging.INFO, message))


def _quit_in_a_greenlet(**_: object) -> None:
    """Celery's handler of SIGQUIT waits for Redis and for the feeder.

    A handler runs in whichever greenlet it interrupts. That may be the hub, which cannot wait, or
    the very one that it has to wait for.
    """
    import gevent

    handler, loop = signal.getsignal(signal.SIGQUIT), gevent.get_hub().loop
    signal.signal(signal.SIGQUIT, partial(loop.run_callback_threadsafe, gevent.spawn, handler))


def run(pool: str, slots: int, queues: Sequence[str]) -> int:
    try:
        settings.current()
    except SettingsError as error:
        print(error, file=sys.stderr)
        return os.EX_CONFIG
    signals.setup_logging.connect(lambda **_: log_as_json(), weak=False)
    celery_worker.safe_say = _say
    # Celery warns root about pickle, which this worker never accepts.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # Each slot may hold a socket, and kept-alive connections hold more.
    open_files.raise_limit()
    idle_connections.fit_to_limit()
    if pool == "gevent":
        import gevent

        gevent.config.track_greenlet_tree = False
        transitions.emit = writer = TransitionWriter(gevent.get_hub().loop.run_callback)
        atexit.register(writer.flush)
        signals.worker_ready.connect(_quit_in_a_greenlet, weak=False)

    app.set_current()
    worker = app.Worker(
        hostname=f"hookline-{os.getpid()}@{socket.gethostname()}",
        pool_cls=pool,
        concurrency=slots,
        queues=list(queues),
        quiet=True,
    )
    spans()  # now, so that no attempt waits for the SDK to load
    # Attempts make little cyclic garbage, but each collection walks every one in flight.
    gc.freeze()
    gc.set_threshold(20_000)
    worker.start()
    return int(worker.exitcode or 0)
