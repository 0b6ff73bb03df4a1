"""Keeps a worker process supplied with leases, and keeps those leases alive."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from celery.worker import state as worker_state

from hookline.destinations.limits import publish_limits
from hookline.destinations.lookup import settings_digest
from hookline.errors import StoreUnavailable
from hookline.http import open_files
from hookline.ledger import LaneId, ScriptFailed, current_ledger, new_token
from hookline.ledger.leases import Lease, read_scripts
from hookline.locks import BriefLock
from hookline.paging import script_faults
from hookline.worker.capacity import PAUSE, Capacity

logger = logging.getLogger("hookline.worker")

#: Seconds between polls of Redis when no wake-up comes, and between renewals of the leases.
POLL, RENEWAL = 0.5, 1.0


class Feeder:
    """One per process. It outlives Celery's reconnections, as the attempts in flight do."""

    def __init__(self) -> None:
        self.name = ""
        #: When Redis last answered a renewal, on the monotonic clock.
        self._renewed_at = time.monotonic()
        #: Offered each lease first. Returns True if it will run the task without Celery's help.
        self.fast_path: Callable[[Lease], bool] = lambda lease: False
        self._consumers: dict[str, Callable[[Lease], None]] = {}
        self._slots: Callable[[], int] = lambda: 0
        self._most_slots = 0
        self._held: dict[bytes, Lease] = {}
        self._capacity = Capacity()
        self._token = new_token()
        self._is_full = False
        self._next_poll = 0.0
        self._counting = BriefLock()
        self._feeding = threading.Lock()
        self._wake = threading.Event()

    @property
    def is_serving(self) -> bool:
        return bool(self._consumers)

    @property
    def is_idle(self) -> bool:
        return not self._held

    @property
    def silence(self) -> float:
        """Seconds since Redis last answered a renewal."""
        return time.monotonic() - self._renewed_at

    def serve(self, queue: str, deliver: Callable[[Lease], None], slots: Callable[[], int]) -> None:
        self._consumers[queue], self._slots = deliver, slots
        self._most_slots = open_files.most_connections()
        self._wake.set()
        if not self.name:
            read_scripts()
            if self._most_slots < slots():
                logger.warning(
                    "the limit on open files leaves room for %d attempts at a time; "
                    "raise it (ulimit -n) to %d to use all %d slots",
                    *(self._most_slots, open_files.limit_for(slots()), slots()),
                )
            self._renewed_at = time.monotonic()
            self.name = f"{socket.gethostname()}:{os.getpid()}:{new_token()[:4]}"
            for loop in (self._feed, self._listen, self._renew):
                threading.Thread(target=loop, name=f"hookline{loop.__name__}", daemon=True).start()

    def stop_serving(self, *queues: str) -> None:
        """Returns once every lease already asked for has been handed over."""
        with self._feeding:
            for queue in queues:
                self._consumers.pop(queue, None)

    def release(self, name: bytes) -> None:
        with self._counting:
            if (lease := self._held.pop(name, None)) is None:
                return
            seconds = time.monotonic() - lease.leased_at_local
            self._capacity.release(_holder_of(lease), lease.record.size, seconds, lease.standing)
        if self._is_full:
            self._is_full = False
            self._wake.set()

    def _feed(self) -> None:
        while True:
            self._wake.clear()
            self._next_poll = float("inf")
            try:
                with self._feeding:
                    wait = self._take_batch()
            except ScriptFailed as error:
                script_faults.report(error)
                wait = POLL
            except StoreUnavailable:
                wait = POLL  # the same token again, in case only the reply was lost
            except Exception:
                logger.warning("could not lease work", exc_info=True)
                self._token, wait = new_token(), POLL
            if wait > 0:
                self._next_poll = time.monotonic() + min(wait, POLL)
                self._wake.wait(min(wait, POLL))

    def _take_batch(self) -> float:
        """Leases work for the free slots. Returns the seconds until it is worth trying again."""
        if not self._consumers or worker_state.should_stop is not None:
            return POLL
        with self._counting:
            limits = self._capacity.offer(min(self._slots(), self._most_slots), time.monotonic())
            self._is_full = limits is None or limits.is_wary or bool(limits.skip_lanes)
        if limits is None:
            return PAUSE
        leases, wait = current_ledger().leases.grant(
            self.name,
            list(self._consumers),
            limits.leases,
            token=self._token,
            per_lane=limits.per_lane,
            max_bytes=limits.max_bytes,
            skip_lanes=limits.skip_lanes,
            first_lanes=limits.first_lanes,
            only_first=limits.only_first,
            allowances=limits.allowances,
            is_wary=limits.is_wary,
        )
        self._token = new_token()
        with self._counting:
            for lease in leases:
                self._held[lease.name] = lease
                self._capacity.take(_holder_of(lease), lease.record.size, lease.standing)
        for lease in leases:
            try:
                if not self.fast_path(lease):
                    self._consumers[lease.queue](lease)
            except Exception:
                logger.warning("could not start %r", lease, exc_info=True)
                self.release(lease.name)
        return wait

    def _listen(self) -> None:
        """Wakes the feeder when work falls due before it would next have looked."""
        while True:
            with suppress(StoreUnavailable, OSError):
                for queue, wait in current_ledger().leases.wake_ups():
                    is_sooner = wait < POLL and time.monotonic() + wait < self._next_poll
                    if is_sooner and queue in self._consumers:
                        self._wake.set()
            time.sleep(POLL)

    def _renew(self) -> None:
        failing = False
        while True:
            try:
                queues, leases = list(self._consumers), list(self._held)
                if not current_ledger().leases.renew(self.name, queues, leases, settings_digest()):
                    publish_limits()
                self._renewed_at, failing = time.monotonic(), False
            except Exception as error:
                if not failing:
                    logger.warning("cannot renew leases: %s", error)
                failing = True
            time.sleep(RENEWAL)


def _holder_of(lease: Lease) -> LaneId:
    """Whose share of this worker it uses. All of a tenant's lanes count as one."""
    lane = lease.record.lane
    return lane.messages_lane if lane.scope else lane


feeder = Feeder()
