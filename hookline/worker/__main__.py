"""One tuned worker process: `python -m hookline.worker POOL SLOTS QUEUE...`."""

import sys

if sys.argv[1] == "gevent":
    # Before anything imports socket, ssl or threading.
    from gevent import monkey

    monkey.patch_all()

from hookline.worker.process import run

sys.exit(run(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
