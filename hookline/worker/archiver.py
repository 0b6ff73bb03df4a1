"""The archiver's process: `python -m hookline.worker.archiver OWNER`. A worker starts it.

It is not part of the worker, since a database's calls would block every attempt in flight.
"""

import gc
import logging
import signal
import sys
import threading
import time
from contextlib import suppress
from itertools import count

from hookline.archive import find_archive
from hookline.archive.archive import Archive
from hookline.archive.connect import close_archive
from hookline.archive.copying import ARCHIVER, catch_up, copy_batch
from hookline.archive.pruning import Pruner
from hookline.destinations.lookup import reread_settings
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.paging.conditions import Condition, set_condition
from hookline.telemetry.logs import log_as_json
from hookline.worker.archiving import ROLE_TIME

logger = logging.getLogger("hookline.archive")

#: Milliseconds. Newer changes wait, so that most deliveries are copied only once, after they end.
MIN_AGE = 250
#: Seconds between the starts of two batches, unless more are waiting. Larger batches cost less.
PAUSE = 0.33
#: Seconds that a stopping archiver spends on the last changes. The next one copies the rest.
LAST_COPY = 2
#: Seconds for which copying may fail before that pages. A database's failover takes less.
PAGE_AFTER = 300
#: Batches between two full garbage collections.
FULL_COLLECTION_STEPS = 1000

ARCHIVE_DOWN = Condition(
    name="archive-down",
    headline="The archive cannot be written",
    next_action="Bring its database back. Deliveries go on, and their history waits in Redis.",
)


class Archiver:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self.is_stopping = False
        self._pruner: tuple[Archive, Pruner] | None = None
        self._trouble: str | None = None
        self._copied_at = time.monotonic()
        #: True at first, since an earlier archiver may have left the condition open.
        self._may_have_paged = True

    def run(self) -> None:
        threading.Thread(target=self._hold_role, daemon=True).start()
        for step in count():
            if self.is_stopping:
                break
            # SQLAlchemy leaves a few cycles in each batch, and now there is little else to walk.
            gc.collect(1 if step % FULL_COLLECTION_STEPS else 2)
            next_at = time.monotonic() + PAUSE
            try:
                more = self._step()
            except HooklineError as error:
                self._report(str(error))
                close_archive()  # the deployment may have another one by now
                time.sleep(1)
                continue
            self._report(None)
            if not more:
                time.sleep(max(next_at - time.monotonic(), 0))
        with suppress(HooklineError):
            current_ledger().roles.give_up(ARCHIVER, self._owner)
            if archive := find_archive():
                catch_up(archive, LAST_COPY)
        close_archive()

    def _step(self) -> bool:
        reread_settings()
        if (archive := find_archive()) is None:
            self.is_stopping = True
            return True
        if self._pruner is None or self._pruner[0] is not archive:
            self._pruner = archive, Pruner(archive)
        # Pruning comes first, because a full archive cannot copy.
        return self._pruner[1].step() | copy_batch(archive, MIN_AGE)

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            logger.warning("changes wait in Redis, and are not being archived: %s", trouble)
        elif self._trouble and not trouble:
            logger.info("changes are being archived again")
        self._trouble = trouble
        if not trouble:
            self._copied_at = time.monotonic()
        is_down = time.monotonic() - self._copied_at > PAGE_AFTER
        if is_down or (self._may_have_paged and not trouble):
            with suppress(StoreUnavailable):  # workers page about Redis
                set_condition(ARCHIVE_DOWN, trouble)
                self._may_have_paged = is_down

    def _hold_role(self) -> None:
        """The role only saves work, since two archivers do no harm. One that loses it stops."""
        while not self.is_stopping:
            with suppress(StoreUnavailable):
                if not current_ledger().roles.hold(ARCHIVER, self._owner, ROLE_TIME):
                    self.is_stopping = True
            time.sleep(1)


def main(owner: str) -> None:
    log_as_json()
    archiver = Archiver(owner)
    signal.signal(signal.SIGTERM, lambda *_: setattr(archiver, "is_stopping", True))
    # A batch makes thousands of objects, and a collection during it would walk them all.
    gc.freeze()
    gc.set_threshold(200_000)
    archiver.run()


if __name__ == "__main__":
    main(sys.argv[1])
