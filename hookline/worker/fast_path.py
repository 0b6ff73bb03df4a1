"""Runs tasks on gevent without Celery's message, request and tracer, which cost more than a POST.

While a task signal has a listener, every task takes Celery's full path instead.
"""

import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gevent
from celery import signals
from celery.exceptions import Retry
from celery.worker.state import active_requests, all_total_count, requests, total_count
from greenlet import getcurrent, greenlet

from hookline.ledger.leases import Lease, Result
from hookline.tasks import recording
from hookline.tasks.attempt import Unfinished, fast_request
from hookline.telemetry.flower.feed import Feed
from hookline.telemetry.task_view import TASK_NAMES, shown_args, task_id
from hookline.worker.feeder import feeder

logger = logging.getLogger("hookline.worker")

_SIGNALS = [getattr(signals, name) for name in signals.__all__ if name.startswith("task_")]
_ATTEMPT_SIGNALS = [s for s in _SIGNALS if s is not signals.task_sent]


class _Request:
    """As much of a Celery request as `inspect` and a cold shutdown need.

    It is active from when it is made until its result has been recorded. Its task does not wait for
    that, which saves waking its greenlet once more.
    """

    __slots__ = (
        "__weakref__", "eventer", "has_result", "hostname", "id", "lease", "name", "task",
        "time_start",
    )  # fmt: skip
    acknowledged = False

    def __init__(self, lease: Lease, task: Any, hostname: str) -> None:
        self.lease, self.task, self.hostname = lease, task, hostname
        self.id, self.name, self.time_start = task_id(lease), task.name, time.time()
        self.has_result = False
        # Celery's `task_accepted` and `task_ready` do the same, and more that only its pools need.
        requests[self.id] = self
        active_requests.add(self)

    def finish(self, result: Result) -> None:
        recording.recorder_of(self.lease.shard).submit((self.lease, result, None), self.end)
        self.has_result = True

    def end(self, fault: Exception | None = None) -> None:
        if fault:
            logger.warning("could not record %r", self.lease, exc_info=fault)
        requests.pop(self.id, None)
        active_requests.discard(self)
        feeder.release(self.lease.name)

    def cancel(self, *_: object, **__: object) -> None:
        """The process is about to end, and then the lease runs out."""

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


class FastPath:
    def __init__(self, consumer: Any) -> None:
        self._hostname = consumer.hostname
        self._tasks = {queue: consumer.app.tasks.get(name) for queue, name in TASK_NAMES.items()}
        self._feed = Feed(consumer)
        self._sends_events = False
        self._reported: set[str] = set()
        # Greenlets are kept for the next lease, since each new one maps a fresh stack. The latest
        # to finish goes first: its memory is still in the processor's cache.
        self._spare: list[Any] = []
        self._hub = gevent.get_hub()
        #: Leases that the hub has yet to start.
        self._due: list[Lease] = []

    @classmethod
    def install(cls, consumer: Any) -> None:
        if not isinstance(feeder.fast_path, cls):
            feeder.fast_path, recording.offer_for = cls(consumer), feeder.offer_for

    def __call__(self, lease: Lease) -> bool:
        if not self._due:  # the first of a batch
            if self._has_listener():
                return False
            self._hub.loop.run_callback(self._start_due)
        self._due.append(lease)
        return True

    def _has_listener(self) -> bool:
        signal = next((signal for signal in _ATTEMPT_SIGNALS if signal.receivers), None)
        if signal and signal.name not in self._reported:
            self._reported.add(signal.name)
            logger.warning(
                "Celery's %s signal has a listener, so attempts leave the fast path "
                "and take Celery's own, which costs more CPU",
                signal.name,
            )
        return signal is not None

    def _start_due(self) -> None:
        """Runs in the hub, to which each attempt switches back as soon as it has to wait."""
        due, self._due = self._due, []
        self._sends_events = self._feed.is_wanted
        total_count.update([TASK_NAMES[lease.queue] for lease in due])
        all_total_count[0] += len(due)
        for lease in due:
            try:
                (self._spare.pop() if self._spare else greenlet(self._work)).switch(lease)
            except BaseException:
                # As for any callback: the hub logs it, or passes an exit on to the main greenlet.
                self._hub.handle_error(lease, *sys.exc_info())

    def _work(self, lease: Lease) -> None:
        this = getcurrent()
        while True:
            self._run(lease)
            del lease  # an idle greenlet must not keep a payload
            self._spare.append(this)
            lease = self._hub.switch()

    def _run(self, lease: Lease) -> None:
        task = self._tasks[lease.queue]
        shown = self._feed.begin(lease) if self._sends_events else None
        self._step(_Request(lease, task, self._hostname), shown, task.run)

    def _step(
        self, request: _Request, shown: bool | None, step: Callable[..., object], *reply: object
    ) -> None:
        """Runs a task, or the rest of one whose batch has replied.

        `shown` is what the feed said when the task began, or None if no events are wanted.
        """
        before, is_submitted = fast_request.set(request), False
        try:
            try:
                ending = step(*reply) if reply else step()  # a plain call is much quicker
            except Exception as error:
                ending = _safe_to_show(error, request)
            if type(ending) is Unfinished:
                feeder.note_batched(request.lease.name)
                rest = partial(self._step, request, shown, ending.finish)
                ending.submission.batcher.submit(ending.submission.item, rest)
                is_submitted = True
            elif shown is not None:
                self._feed.end(request.lease, request.time_start, shown, ending)
        finally:
            fast_request.reset(before)
            if not (request.has_result or is_submitted):
                request.end()


def _safe_to_show(error: Exception, request: _Request) -> Exception:
    if isinstance(error, (Retry, *request.task.throws)):
        return error.with_traceback(None)
    logger.warning("%r failed", request.lease, exc_info=error)
    return RuntimeError(f"a fault in Hookline: {type(error).__name__}")
