"""Celery's task events for the attempts that take the worker's fast path.

Flower spends more time on an attempt's events than a worker does on the attempt, so under load it
is shown a sample. Failures have rate limits of their own, which successes cannot use up.
"""

import atexit
import logging
import os
import threading
import time
from collections import deque
from typing import Any

from celery.events import Event, get_exchange
from celery.exceptions import Retry
from celery.utils.time import utcoffset
from kombu import Producer

from hookline.ledger.leases import Lease
from hookline.telemetry.task_view import shown_call, task_id

logger = logging.getLogger("hookline.worker")

FLUSH_EVERY = 0.25
#: How many events may wait to be sent to Redis. Past this, the oldest are dropped.
MAX_WAITING = 10_000


class RateLimiter:
    """Allows `burst` at once, and then `rate` a second."""

    def __init__(self, burst: int, rate: int) -> None:
        self._step, self._window = 1 / rate, burst / rate
        self._spent_until = -float("inf")

    def take(self) -> bool:
        now = time.monotonic()
        spent_until = max(self._spent_until, now - self._window) + self._step
        if spent_until > now:
            return False
        self._spent_until = spent_until
        return True


class Feed:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._first_attempts, self._retries, self._deaths = (
            RateLimiter(250, 25),
            RateLimiter(1000, 25),
            RateLimiter(1000, 25),
        )
        self._waiting: deque[dict[str, Any]] = deque(maxlen=MAX_WAITING)
        self._producer: Producer | None = None
        self._flushing = threading.Lock()
        threading.Thread(target=self._keep_flushing, name="hookline-feed", daemon=True).start()
        atexit.register(self.flush)

    @property
    def is_wanted(self) -> bool:
        """Flower turns task events on when it starts."""
        events = self._consumer.event_dispatcher
        return bool(events and events.enabled and (not events.groups or "task" in events.groups))

    def begin(self, lease: Lease) -> bool:
        """True if the attempt is shown from its start."""
        if shown := (self._retries if lease.record.tries else self._first_attempts).take():
            self._add_start(lease, time.time())
        return shown

    def end(self, lease: Lease, started_at: float, shown: bool, ending: object) -> None:
        """`ending` is what the task returned or raised."""
        if not shown:
            limiter = self._retries if isinstance(ending, Retry) else self._deaths
            if not (isinstance(ending, Exception) and limiter.take()):
                return
            self._add_start(lease, started_at)
        if isinstance(ending, Retry):
            self._add("task-retried", lease, exception=repr(ending.exc), traceback=None)
        elif isinstance(ending, Exception):
            self._add("task-failed", lease, exception=repr(ending), traceback=None)
        else:
            self._add(
                "task-succeeded", lease, result=repr(ending), runtime=time.time() - started_at
            )

    def _add_start(self, lease: Lease, at: float) -> None:
        call = shown_call(lease)
        self._add("task-received", lease, timestamp=at, retries=lease.record.tries, **call)
        self._add("task-started", lease, timestamp=at)

    def _add(self, kind: str, lease: Lease, **fields: object) -> None:
        clock, hostname = self._consumer.app.clock.forward(), self._consumer.hostname
        origin = {"hostname": hostname, "pid": os.getpid(), "utcoffset": utcoffset()}
        self._waiting.append(Event(kind, uuid=task_id(lease), clock=clock, **origin, **fields))

    def _keep_flushing(self) -> None:
        while True:
            time.sleep(FLUSH_EVERY)
            self.flush()

    def flush(self) -> None:
        """No attempt waits for this, and a batch that Redis does not take is tried again."""
        with self._flushing:
            if not (batch := list(self._waiting)):
                return
            self._waiting.clear()
            try:
                self._publish(batch)
            except Exception as error:
                logger.debug("could not send task events: %s", error)
                self._waiting = deque([*batch, *self._waiting], maxlen=MAX_WAITING)

    def _publish(self, batch: list[dict[str, Any]]) -> None:
        if self._producer is None:
            connection = self._consumer.app.connection_for_write(connect_timeout=1)
            self._producer = Producer(connection, get_exchange(connection), serializer="json")
        self._producer.publish(batch, routing_key="task.multi")
