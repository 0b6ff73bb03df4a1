"""The outbox relay's process: `python -m hookline.worker.relay OWNER`. A worker starts it.

It is not part of the worker, since a database's calls would block every attempt in flight. It needs
no orderly stop, because it may be killed at any point.
"""

import logging
import sys
import threading
import time
from contextlib import suppress

from hookline import settings
from hookline.destinations.lookup import reread_settings
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.paging.conditions import set_condition
from hookline.sending.outbox.conditions import (
    ANYONE,
    RELAYING,
    UNREADABLE,
    in_database,
    note_watching,
)
from hookline.sending.outbox.databases import configured_tables
from hookline.sending.outbox.polling import PAUSE, Poller
from hookline.sending.outbox.table import Table
from hookline.telemetry.logs import log_as_json
from hookline.worker.relaying import NOTHING_TO_RELAY, relay_role

logger = logging.getLogger("hookline.outbox")

#: Milliseconds after which another worker takes over from a relay that has gone silent.
_ROLE_TIME = 5000
#: Seconds between two looks at a database that is not in use, since a migration may change that.
_RECHECK_AFTER = 2


class DatabaseRelay(threading.Thread):
    """Each database has a thread, so one that hangs holds up no other."""

    def __init__(self, table: Table) -> None:
        super().__init__(daemon=True)
        self._table = table
        self._trouble: str | None = None
        self._last_ok_at = time.monotonic()
        self._has_worked = False
        #: True if the database turned out to have no outbox.
        self.is_idle = False
        #: True at first, since an earlier relay may have left the condition open.
        self._may_have_paged = True

    def run(self) -> None:
        poller, is_in_use = Poller(self._table), False
        while True:
            trouble, pause = None, 1.0
            try:
                if is_in_use := is_in_use or self._table.is_in_use():
                    pause = 0 if poller.step() else PAUSE
                else:
                    pause = _RECHECK_AFTER
                self.is_idle = not is_in_use
            except StoreUnavailable:
                pass  # workers page about Redis
            except Exception as error:
                is_ours = isinstance(error, HooklineError)
                trouble, is_in_use = str(error) if is_ours else type(error).__name__, False
                if trouble != self._trouble:
                    logger.warning("rows are not being relayed: %s", trouble, exc_info=not is_ours)
            self._trouble = trouble
            if not trouble:
                self._last_ok_at, self._has_worked = time.monotonic(), True
            time.sleep(pause)

    def report(self) -> None:
        """Another thread calls this, because a call to the database may never return."""
        note_watching(self._table, _ROLE_TIME)
        condition = in_database(UNREADABLE, self._table)
        if (
            time.monotonic() - self._last_ok_at
            > settings.current().outbox.late_after + _RECHECK_AFTER
        ):
            self._may_have_paged = True
            set_condition(condition, self._trouble or f"{self._table.name} does not answer")
        elif self._may_have_paged and self._has_worked:
            set_condition(condition, None)
            self._may_have_paged = False


def main(owner: str) -> int:
    log_as_json()
    try:
        role, tables = relay_role(), configured_tables()
    except HooklineError as error:
        logger.error("the outbox cannot be relayed: %s", error)
        return 1
    log_as_json()  # Django's set-up may have replaced it
    relays = [DatabaseRelay(table) for table in tables]
    for relay in relays:
        relay.start()
    while role and relays and role == relay_role():
        with suppress(StoreUnavailable):
            # The role only saves work, since two relays do no harm. One that loses it stops.
            if not current_ledger().roles.hold(role, owner, _ROLE_TIME):
                break
            if not all(relay.is_idle for relay in relays):
                current_ledger().roles.hold(RELAYING, ANYONE, _ROLE_TIME)
            for relay in relays:
                relay.report()
        time.sleep(1)
        reread_settings()
    return 0 if relays else NOTHING_TO_RELAY


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
