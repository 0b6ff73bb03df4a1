"""One attempt, outbound or inbound: act, decide, and record the result in one transition."""

import logging
import random
import traceback
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, NoReturn, Protocol

import msgspec
from celery import Task
from celery.exceptions import Retry as CeleryRetry

from hookline.batching import Batcher, Submission
from hookline.destinations.lookup import policy_of, reread_settings, target_of
from hookline.destinations.unknown import wait_for_redis, wait_for_settings
from hookline.errors import HooklineError, SettingsError, StoreUnavailable
from hookline.http.open_files import shortage_in
from hookline.http.pool import pool
from hookline.http.response import short_of
from hookline.ledger import current_ledger
from hookline.ledger.leases import Lease, Result, store_failure
from hookline.ledger.records import Record
from hookline.paging.wording import describe_outcome
from hookline.pipeline.decide import OUT_OF_BUDGET, Dead, Delivered, decide, hold_for
from hookline.pipeline.outcome import SHORTAGE, Outcome, StatusClass
from hookline.settings import Policy, Target
from hookline.tasks.app import app
from hookline.tasks.recording import recorder_of
from hookline.telemetry.tracing import spans

logger = logging.getLogger("hookline.worker")
#: Does the work of an attempt, given its lease, its destination or sender, and the payload.
#: If a batch is to do that work, it returns what to submit.
Action = Callable[[Lease, Any, bytes], Outcome | Submission[Outcome]]
#: Seconds that a fetch of payloads waits for the previous one, which may be of very large payloads.
_FETCH_LINGER = 0.01


class AttemptFailed(Exception):
    """How Celery and Flower see an attempt that did not deliver. Its text is safe to show."""


class FastRequest(Protocol):
    """What worker/fast_path.py gives a task in the place of Celery's request."""

    lease: Lease

    def finish(self, result: Result) -> None:
        """Returns at once. The worker keeps the lease and its slot until the result is recorded."""


fast_request: ContextVar[FastRequest | None] = ContextVar("fast_request", default=None)


class LedgerTask(Task):  # type: ignore[misc]
    """Each way for a task to end is one ledger transition."""

    # Celery logs an expected exception quietly, and a host's Sentry client ignores it.
    throws = (AttemptFailed, StoreUnavailable)

    @property
    def lease(self) -> Lease:
        lease: Lease | None = getattr(fast_request.get() or self.request, "lease", None)
        if lease is None:
            raise HooklineError(f"{self.name} runs only in a worker; queue it with .delay()")
        return lease

    def deliver(self, outcome: Outcome | None = None) -> str:
        self._finish(self.lease.result("delivered", outcome))
        return "delivered"

    def retry(
        self, *, countdown: float, outcome: Outcome | None = None, hold: float = 0
    ) -> NoReturn:
        """Records the outcome and sets the due time together. `hold` delays the whole lane.

        With no outcome, no attempt is spent.
        """
        self._finish(self.lease.result("retry", outcome, wait=countdown, hold=hold))
        raise CeleryRetry(exc=AttemptFailed(_summary(outcome)), when=round(countdown, 3))

    def dead_letter(self, cause: str, outcome: Outcome | None = None, hold: float = 0) -> NoReturn:
        self._finish(self.lease.result("dead", outcome, cause=cause, hold=hold))
        raise AttemptFailed(f"dead letter ({cause}): {_summary(outcome)}")

    def _finish(self, result: Result) -> None:
        # A span must stay open until it has the fields of the transition.
        if (request := fast_request.get()) and spans() is None:
            request.finish(result)
        else:
            recorder_of(self.lease.shard)((self.lease, result, copy_context()))


def _summary(outcome: Outcome | None) -> str:
    if outcome is None:
        return "no attempt was made"
    return describe_outcome(outcome.status_class, outcome.status, outcome.reason)


def ledger_task(name: str, base: type[LedgerTask] = LedgerTask) -> Callable[..., Any]:
    """Registers a task on Hookline's app alone."""
    decorator: Callable[..., Any] = app.task(
        name=f"hookline.{name}", base=base, bind=True, shared=False, lazy=False
    )
    return decorator


def _read_bodies(records: list[Record]) -> list[bytes | None]:
    return current_ledger().deliveries.bodies(records)


@cache
def _fetcher_of(shard: int) -> Batcher[Record, bytes | None]:
    """Batches the fetches, so that each attempt at a large payload needs no Redis connection."""
    return Batcher(_read_bodies, most=64, threads=4, linger=_FETCH_LINGER)


class Unfinished(msgspec.Struct, gc=False):
    """What a task on the fast path returns if a batch is to give its attempt's outcome.

    The fast path submits the item and calls `finish` with the reply. Keeping a greenlet waiting for
    each item would cost a quarter of the worker's CPU time.
    """

    task: LedgerTask
    lease: Lease
    policy: Policy
    submission: Submission[Outcome]

    def finish(self, reply: object) -> str:
        if isinstance(reply, Exception):
            outcome = _outcome_of(reply, self.lease)
        else:
            outcome = self.submission.read(reply)
        return _conclude(self.task, self.lease, self.policy, outcome)


def attempt(task: LedgerTask, action: Action) -> str | Unfinished:
    if (tracing := spans()) is None:
        return _attempt(task, task.lease, action)
    with tracing.around(task.lease):
        return _attempt(task, task.lease, action)


def _attempt(task: LedgerTask, lease: Lease, action: Action) -> str | Unfinished:
    target, policy = _settings_for(task, lease)
    if lease.record.used >= policy.max_attempts:  # lost workers have spent the budget
        task.dead_letter(OUT_OF_BUDGET)
    outcome = _act(action, lease, target)
    if isinstance(outcome, Submission):
        return Unfinished(task, lease, policy, outcome)
    return _conclude(task, lease, policy, outcome)


def _conclude(task: LedgerTask, lease: Lease, policy: Policy, outcome: Outcome) -> str:
    if outcome.reason == SHORTAGE:
        pool.clear()

    number, elapsed = lease.record.used + 1, lease.elapsed()
    decision = decide(outcome, policy, attempt=number, elapsed=elapsed, chance=random.random())
    if isinstance(decision, Delivered):
        return task.deliver(outcome)
    hold = hold_for(outcome, policy)
    if isinstance(decision, Dead):
        task.dead_letter(decision.cause, outcome, hold=hold)
    return task.retry(countdown=decision.wait, outcome=outcome, hold=min(hold, decision.wait))


def _settings_for(task: LedgerTask, lease: Lease) -> tuple[Target | None, Policy]:
    """The lane's settings, or None if its destination or sender is gone, and the event's policy.

    While Redis is down, or an unknown name may only be new, the event is queued again without
    spending an attempt.
    """
    reread_settings()
    record, wait = lease.record, None
    try:
        if (target := target_of(record.lane)) or (wait := wait_for_settings(record.lane)) is None:
            return target, policy_of(record, target)
    except StoreUnavailable:
        pass
    return task.retry(countdown=wait or wait_for_redis())


def _act(action: Action, lease: Lease, target: Target | None) -> Outcome | Submission[Outcome]:
    """Whatever goes wrong becomes an outcome, so every attempt ends in a transition."""
    if target is None:
        return Outcome.refused("removed", f"{lease.record.lane} has been removed")
    try:
        body = _fetcher_of(lease.shard)(lease.record) if lease.body is None else lease.body
        if body is None:
            return Outcome.refused("erased", "its payload is gone")
        outcome = action(lease, target, body)
        # Celery's own path and a span both need the attempt to end within the task's call.
        if isinstance(outcome, Submission) and not (fast_request.get() and spans() is None):
            return outcome.wait()
        return outcome
    except Exception as error:
        return _outcome_of(error, lease)


def _outcome_of(error: Exception, lease: Lease) -> Outcome:
    if code := shortage_in(error):
        return short_of(code, sent=True).outcome(0)
    if isinstance(error, SettingsError):
        return Outcome.refused("settings", str(error)[:300])
    if isinstance(error, StoreUnavailable):
        return store_failure(error)
    # An exception's message may quote a payload or a URL; its type and frames cannot.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.warning("%s in %r\n%s", type(error).__name__, lease, frames)
    summary = f"a fault in Hookline: {type(error).__name__}"
    return Outcome(StatusClass.UNKNOWN, reason="fault", error=summary)
