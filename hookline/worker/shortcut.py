"""Runs tasks on gevent without Celery's message, request and tracer, which cost more than a POST.

A task takes Celery's full path whenever something is watching that path: always if a task signal
has a listener, and as far as a budget allows while Flower has turned task events on.
"""

import logging
import time
from typing import Any

import gevent
from celery import signals
from celery.app.task import Context
from celery.exceptions import Retry
from celery.worker.state import task_accepted, task_ready
from gevent.queue import SimpleQueue

from hookline.ledger.leasing import Lease
from hookline.transport.feeder import feeder
from hookline.transport.messages import TASK_NAMES, shown_args, task_id

logger = logging.getLogger("hookline.worker")

#: Attempts that one process shows to Flower: in a burst, and then a second.
EVENT_BURST, EVENT_RATE = 500, 25
_SIGNALS = [getattr(signals, name) for name in signals.__all__ if name.startswith("task_")]
_ATTEMPT_SIGNALS = [s for s in _SIGNALS if s is not signals.task_sent]


class _Request:
    """As much of a Celery request as `inspect` needs."""

    __slots__ = ("__weakref__", "hostname", "id", "lease", "name", "time_start")

    def __init__(self, lease: Lease, hostname: str) -> None:
        self.lease, self.hostname, self.time_start = lease, hostname, time.time()
        self.id, self.name = task_id(lease), TASK_NAMES[lease.queue]

    def info(self, safe: bool = False) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "type": self.name,
            "args": shown_args(self.lease),
            "kwargs": {},
            "hostname": self.hostname,
            "time_start": self.time_start,
            "acknowledged": False,
            "delivery_info": {"routing_key": self.lease.queue},
            "worker_pid": None,
        }


class Shortcut:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._tasks = dict(consumer.app.tasks)
        # Greenlets are kept for the next lease, since each new one maps a fresh stack.
        self._leases = SimpleQueue()
        self._spare = 0
        self._budget_at = -float("inf")
        consumer.timer.call_repeatedly(0.25, self._flush_events)

    @classmethod
    def install(cls, consumer: Any) -> None:
        if not isinstance(feeder.shortcut, cls):
            feeder.shortcut = cls(consumer)
        if consumer.event_dispatcher:
            consumer.event_dispatcher.buffer_group = {"task"}

    def __call__(self, lease: Lease) -> bool:
        if self._is_watched(lease):
            return False
        self._leases.put(lease)
        if self._spare:
            self._spare -= 1
        else:
            gevent.spawn_raw(self._work)
        return True

    def _is_watched(self, lease: Lease) -> bool:
        for signal in _ATTEMPT_SIGNALS:
            if signal.receivers:
                return True
        events = self._consumer.event_dispatcher
        if not events or not events.enabled or (events.groups and "task" not in events.groups):
            return False
        # Retries are what an operator looks for, so they may overdraw the budget by as much again.
        now, burst = time.monotonic(), EVENT_BURST / EVENT_RATE
        spent_until = max(self._budget_at, now - burst) + 1 / EVENT_RATE
        if spent_until > (now + burst if lease.record.tries else now):
            return False
        self._budget_at = spent_until
        return True

    def _flush_events(self) -> None:
        if events := self._consumer.event_dispatcher:
            events.flush()

    def _work(self) -> None:
        while True:
            self._run(self._leases.get())
            self._spare += 1

    def _run(self, lease: Lease) -> None:
        request = _Request(lease, self._consumer.hostname)
        task = self._tasks[request.name]
        task_accepted(request)
        task.request_stack.push(Context(id=request.id, lease=lease))
        try:
            task.run()
        except (Retry, *task.throws):
            pass
        except Exception:
            logger.warning("%r failed", lease, exc_info=True)
        finally:
            task.request_stack.pop()
            task_ready(request)
            feeder.let_go(lease.name)
