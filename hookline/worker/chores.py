"""The periodic work. Every worker offers to do it, so any one of them is enough."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from hookline.drift import periodic
from hookline.errors import StoreUnavailable
from hookline.ledger import changing, journal, leasing
from hookline.ledger.calls import write
from hookline.ledger.keys import key
from hookline.sending import foreign
from hookline.targets.editions import workers_agree
from hookline.targets.limits import publish_limits
from hookline.targets.lookup import reread_settings, revision
from hookline.tasks import alarms
from hookline.transport.feeder import feeder
from hookline.worker import heartbeat, patrol

logger = logging.getLogger("hookline.worker")

#: Seconds without Redis before a worker pages.
OUTAGE_PATIENCE = 60


class Chore(NamedTuple):
    #: Returns True to be run again at once.
    work: Callable[[], bool | None]
    every: float
    #: Whether one worker does it for all.
    shared: bool = True


class Chores:
    def __init__(self) -> None:
        self._published: object = None
        self._swept: object = None

    def start(self) -> None:
        self._publish()  # before the first lease
        for chore in (
            Chore(self.follow_settings, 1, shared=False),
            Chore(watch_redis, 1, shared=False),
            Chore(reclaim_leases, 1, shared=False),
            Chore(foreign.adopt_waiting, 0.5, shared=False),
            Chore(changing.expire, 1),
            Chore(patrol.bury_overdue, 1),
            Chore(patrol.replay_recovered, 1),
            Chore(alarms.watch_for_stall, 5),
            Chore(heartbeat.ping, 30),
            Chore(periodic.run_due, 1, shared=False),
        ):
            threading.Thread(target=_repeat, args=(chore,), daemon=True).start()

    def follow_settings(self) -> None:
        reread_settings()
        self._publish()
        if not workers_agree():
            self._swept = None
        elif self._swept != self._published:
            patrol.bury_removed()
            self._swept = self._published

    def _publish(self) -> None:
        if (now := revision()) != self._published:
            publish_limits()
            self._published = now


def watch_redis() -> None:
    if feeder.silence < OUTAGE_PATIENCE:
        alarms.can_store()
        return
    try:
        write()  # it may be this process that was away, as on a laptop that slept
    except StoreUnavailable as error:
        alarms.cannot_store(error)


def reclaim_leases() -> bool:
    records, more = leasing.reclaim()
    for record in records:
        journal.announce("reclaimed", record)
    return more


def _is_our_turn(chore: Chore) -> bool:
    name, life = key("turn", chore.work.__name__), round(chore.every * 900)
    return bool(write(("SET", name, feeder.name, "NX", "PX", life))[0])


def _repeat(chore: Chore) -> None:
    while True:
        time.sleep(min(chore.every, 1))
        try:
            if not chore.shared or (feeder.is_serving and _is_our_turn(chore)):
                while chore.work() and feeder.is_serving:
                    time.sleep(0.001)
        except StoreUnavailable:
            pass  # the feeder has said so
        except Exception:
            logger.warning("the chore %s failed", chore.work.__name__, exc_info=True)
