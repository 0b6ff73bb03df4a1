"""One attempt, outbound or inbound: claim, act, decide, and one transition."""

import logging
import random
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hookline.batcher import Batcher
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import reading
from hookline.ledger.leasing import Lease
from hookline.pipeline.decide import OUT_OF_BUDGET, Dead, Retry, decide, hold_for
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings import Target
from hookline.targets.editions import workers_agree
from hookline.targets.lookup import policy_of, reread_settings, target_of
from hookline.tasks.base import LedgerTask
from hookline.tracing.switch import spans

logger = logging.getLogger("hookline.worker")

#: Does the work of an attempt, given its lease, its destination or sender, and the payload.
Action = Callable[[Lease, Any, bytes], Outcome]

# Otherwise each attempt at a large payload would open a connection to Redis of its own.
_fetch = Batcher(reading.bodies, most=16, threads=4)


def attempt(task: LedgerTask, action: Action) -> str:
    if (tracing := spans()) is None:
        return _attempt(task, task.lease, action)
    with tracing.around(task.lease):
        return _attempt(task, task.lease, action)


def _attempt(task: LedgerTask, lease: Lease, action: Action) -> str:
    target = _target(task, lease)
    policy = policy_of(lease.record, target)
    number = lease.record.used + 1
    if number > policy.max_attempts:  # lost workers have spent the budget
        task.dead_letter(OUT_OF_BUDGET)

    outcome = _act(action, lease, target)

    elapsed = lease.elapsed()
    match decide(outcome, policy, attempt=number, elapsed=elapsed, chance=random.random()):
        case Retry(wait):
            task.retry(countdown=wait, outcome=outcome, hold=min(hold_for(outcome, policy), wait))
        case Dead(cause):
            task.dead_letter(cause, outcome, hold=hold_for(outcome, policy))
    return task.deliver(outcome)


def _target(task: LedgerTask, lease: Lease) -> Target | None:
    """None if it has been removed. While that is in doubt, the event goes back untried."""
    reread_settings()
    with suppress(StoreUnavailable):
        if (target := target_of(lease.record.lane)) or workers_agree():
            return target
    return task.retry(countdown=1)


def _act(action: Action, lease: Lease, target: Target | None) -> Outcome:
    """Whatever goes wrong becomes an outcome, so every attempt ends in a transition."""
    if target is None:
        return _refused("removed", f"{lease.record.lane} has been removed")
    try:
        body = _fetch(lease.record) if lease.body is None else lease.body
        if body is None:
            return _refused("erased", "its payload is gone")
        return action(lease, target, body)
    except SettingsError as error:
        return _refused("settings", str(error)[:300])
    except StoreUnavailable as error:
        return Outcome(StatusClass.UNKNOWN, reason="redis", error=str(error)[:300])
    except Exception as error:
        # An exception's message may quote a payload or a URL; its type and frames cannot.
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.warning("%s in %r\n%s", type(error).__name__, lease, frames)
        summary = f"a fault in Hookline: {type(error).__name__}"
        return Outcome(StatusClass.UNKNOWN, reason="fault", error=summary)


def _refused(reason: str, error: str) -> Outcome:
    return Outcome(StatusClass.CONTRACT, reason=reason, error=error, no_effect=True)
