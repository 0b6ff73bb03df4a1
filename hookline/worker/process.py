"""Setting up and running one tuned worker process."""

import atexit
import gc
import os
import resource
import socket
import sys
from collections.abc import Sequence

from celery import signals

from hookline import settings
from hookline.errors import SettingsError
from hookline.ledger import journal
from hookline.tasks.app import app
from hookline.tracing.switch import spans
from hookline.worker.logs import TransitionWriter, log_as_json


def run(pool: str, slots: int, queues: Sequence[str]) -> int:
    try:
        settings.current()
    except SettingsError as error:
        print(error, file=sys.stderr)
        return os.EX_CONFIG
    signals.setup_logging.connect(lambda **_: log_as_json(), weak=False)
    # Each slot may hold a socket, and kept-alive connections hold more.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
    if pool == "gevent":
        import gevent

        gevent.config.track_greenlet_tree = False
        journal.emit = writer = TransitionWriter(gevent.get_hub().loop.run_callback)
        atexit.register(writer.flush)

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
