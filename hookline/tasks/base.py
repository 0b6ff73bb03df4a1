"""The task class. Each way for a task to end is one ledger transition."""

import logging
import time
from collections.abc import Callable
from typing import Any, NoReturn

from celery import Task
from celery.exceptions import Retry

from hookline.batcher import Batcher
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import journal, leasing
from hookline.ledger.leasing import Lease, Result
from hookline.ledger.records import Record
from hookline.pipeline.outcome import Outcome
from hookline.tasks.app import app

logger = logging.getLogger("hookline.worker")


class AttemptFailed(Exception):
    """How Celery and Flower see an attempt that did not deliver. Its text is safe to show."""


def _record_results(results: list[Result]) -> list[Record | None]:
    """Outlasts any outage, since a result that is dropped means an attempt is repeated."""
    while True:
        try:
            return leasing.finish(results)
        except StoreUnavailable:
            time.sleep(0.1)


_record = Batcher(_record_results, most=200)


class LedgerTask(Task):  # type: ignore[misc]
    # Celery logs an expected exception quietly, and a host's Sentry client ignores it.
    throws = (AttemptFailed, StoreUnavailable)

    @property
    def lease(self) -> Lease:
        lease: Lease | None = getattr(self.request, "lease", None)
        if lease is None:
            raise HooklineError(f"{self.name} runs only in a worker; queue it with .delay()")
        return lease

    def deliver(self, outcome: Outcome | None = None) -> str:
        lease = self.lease
        self._finish("delivered", lease, lease.result("delivered", outcome))
        return "delivered"

    def retry(
        self, *, countdown: float, outcome: Outcome | None = None, hold: float = 0
    ) -> NoReturn:
        """Records the outcome and sets the due time together. `hold` delays the whole lane.

        With no outcome, no attempt is spent.
        """
        lease = self.lease
        self._finish("retrying", lease, lease.result("retry", outcome, wait=countdown, hold=hold))
        raise Retry(exc=AttemptFailed(_summary(outcome)), when=round(countdown, 3))

    def dead_letter(self, cause: str, outcome: Outcome | None = None, hold: float = 0) -> NoReturn:
        lease = self.lease
        self._finish("dead", lease, lease.result("dead", outcome, cause=cause, hold=hold))
        raise AttemptFailed(f"dead letter ({cause}): {_summary(outcome)}")

    def _finish(self, transition: str, lease: Lease, result: Result) -> None:
        if record := _record(result):
            journal.announce(transition, record, lease.record.envelope)
        else:
            logger.info("%r came too late to count", lease)


def _summary(outcome: Outcome | None) -> str:
    if outcome is None:
        return "no attempt was made"
    return f"{outcome.status_class} {outcome.status or outcome.reason or ''}".strip()


def ledger_task(name: str, base: type[LedgerTask] = LedgerTask) -> Callable[..., Any]:
    """Registers a task on Hookline's app alone."""
    decorator: Callable[..., Any] = app.task(
        name=f"hookline.{name}", base=base, bind=True, shared=False, lazy=False
    )
    return decorator
