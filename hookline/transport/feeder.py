"""Keeps a worker process supplied with leases, and keeps those leases alive."""

import logging
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from celery.worker import state as worker_state

from hookline.errors import StoreUnavailable
from hookline.ledger import leasing
from hookline.ledger.calls import new_token
from hookline.ledger.connect import client
from hookline.ledger.keys import key
from hookline.ledger.leasing import Lease
from hookline.ledger.records import Queue
from hookline.targets.editions import edition
from hookline.targets.limits import publish_limits

logger = logging.getLogger("hookline.worker")

MOST_PER_CALL = 200
#: Payload bytes in flight. Past the first figure, only lanes that hold less than LIGHT get more.
PLENTY_BYTES, MOST_BYTES, LIGHT = 32 << 20, 256 << 20, 256 << 10
#: A lane may hold this many times the slots that it leaves free, and the last slot goes only to a
#: lane that holds none. So lanes that hang leave room for the rest.
SHARE = 4
#: Seconds between looks at Redis when no wake-up comes, and between renewals.
POLL, RENEWAL = 0.5, 1.0


class Feeder:
    """One per process. It outlives Celery's reconnections, as the attempts in flight do."""

    def __init__(self) -> None:
        self.name = ""
        #: When Redis last answered a renewal, on the monotonic clock.
        self._renewed_at = time.monotonic()
        #: Offered each lease first. Returns True if it will run the task without Celery's help.
        self.shortcut: Callable[[Lease], bool] = lambda lease: False
        self._consumers: dict[str, Callable[[Lease], None]] = {}
        self._slots: Callable[[], int] = lambda: 0
        self._held: dict[bytes, Lease] = {}
        self._held_by_lane: Counter[str] = Counter()
        self._bytes_by_lane: Counter[str] = Counter()
        self._token = new_token()
        self._short_of_room = False
        self._next_look = 0.0
        self._counting = threading.Lock()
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
        self._wake.set()
        if not self.name:
            self._renewed_at = time.monotonic()
            self.name = f"{socket.gethostname()}:{os.getpid()}:{new_token()[:4]}"
            for loop in (self._feed, self._listen, self._renew):
                threading.Thread(target=loop, name=f"hookline{loop.__name__}", daemon=True).start()

    def stop_serving(self, *queues: str) -> None:
        """Returns once every lease already asked for has been handed over."""
        with self._feeding:
            for queue in queues:
                self._consumers.pop(queue, None)

    def let_go(self, name: bytes) -> None:
        with self._counting:
            if (lease := self._held.pop(name, None)) is None:
                return
            lane = lease.record.lane
            self._bytes_by_lane[lane] -= lease.record.size
            self._held_by_lane[lane] -= 1
            if not self._held_by_lane[lane]:
                self._held_by_lane.pop(lane)
                self._bytes_by_lane.pop(lane)
        if self._short_of_room:
            self._short_of_room = False
            self._wake.set()

    def _feed(self) -> None:
        while True:
            self._wake.clear()
            self._next_look = float("inf")
            try:
                with self._feeding:
                    wait = self._take_batch()
            except StoreUnavailable:
                wait = POLL  # the same token again, in case only the reply was lost
            except Exception:
                logger.warning("could not lease work", exc_info=True)
                self._token, wait = new_token(), POLL
            if wait > 0:
                self._next_look = time.monotonic() + min(wait, POLL)
                self._wake.wait(min(wait, POLL))

    def _take_batch(self) -> float:
        """Leases what there is room for. Returns the seconds until it is worth trying again."""
        if not self._consumers or worker_state.should_stop is not None:
            return POLL
        with self._counting:
            free, size = self._slots() - len(self._held), self._bytes_by_lane.total()
            share = SHARE * (free - 1)
            lanes = self._held_by_lane.items() if len(self._held) > share else ()
            crowded = [lane for lane, held in lanes if held > share]
            if size >= PLENTY_BYTES:
                crowded += [lane for lane, held in self._bytes_by_lane.items() if held >= LIGHT]
            is_full = free <= 0 or size >= MOST_BYTES
            self._short_of_room = is_full or bool(crowded)
        if is_full:
            return POLL
        leases, wait = leasing.lease(
            self.name,
            list(self._consumers),
            min((free + 1) // 2, MOST_PER_CALL),
            token=self._token,
            max_bytes=max(PLENTY_BYTES - size, LIGHT),
            crowded=crowded,
        )
        self._token = new_token()
        with self._counting:
            for lease in leases:
                self._held[lease.name] = lease
                self._held_by_lane[lease.record.lane] += 1
                self._bytes_by_lane[lease.record.lane] += lease.record.size
        for lease in leases:
            try:
                if not self.shortcut(lease):
                    self._consumers[lease.queue](lease)
            except Exception:
                logger.warning("could not start %r", lease, exc_info=True)
                self.let_go(lease.name)
        return wait

    def _listen(self) -> None:
        """Wakes the feeder when work falls due before it would next have looked."""
        while True:
            with suppress(redis.RedisError, OSError), client().pubsub() as channel:
                channel.subscribe(*(key("wake", queue) for queue in Queue))
                connection: Any = channel.connection
                while True:
                    try:
                        # Not `get_message`, which polls before it reads: that is slow on gevent.
                        kind, *message = connection.read_response(disconnect_on_error=False)
                    except redis.TimeoutError:
                        channel.ping()
                    else:
                        if kind == b"message" and self._is_news(*message):
                            self._wake.set()
            time.sleep(POLL)

    def _is_news(self, channel: bytes, milliseconds: bytes) -> bool:
        queue = channel.rpartition(b":")[2].decode()
        wait = int(float(milliseconds)) / 1000
        return (
            queue in self._consumers and wait < POLL and time.monotonic() + wait < self._next_look
        )

    def _renew(self) -> None:
        failing = False
        while True:
            try:
                queues, leases = list(self._consumers), list(self._held)
                if not leasing.renew(self.name, queues, leases, edition()):
                    publish_limits()
                self._renewed_at, failing = time.monotonic(), False
            except Exception as error:
                if not failing:
                    logger.warning("cannot renew leases: %s", error)
                failing = True
            time.sleep(RENEWAL)


feeder = Feeder()
