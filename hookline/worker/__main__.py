"""One tuned worker process: `python -m hookline.worker POOL SLOTS QUEUE...`."""

import os
import sys

if sys.argv[1] == "gevent":
    # Before anything imports socket, ssl or threading.
    from gevent import monkey

    monkey.patch_all()
    # Celery then keeps each task's request in a `threading.local`, which gevent has compiled.
    os.environ["USE_FAST_LOCALS"] = "1"

from hookline.worker.process import run

sys.exit(run(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
