"""Recording and logging how attempts ended. Attempts that end together share one call to Redis."""

import logging
import time
from collections.abc import Callable
from contextvars import Context
from functools import cache, partial
from typing import TypeVar

from hookline.batching import Batcher, Turns
from hookline.errors import StoreUnavailable
from hookline.ledger import ScriptFailed, current_ledger, transitions
from hookline.ledger.leases import Lease, Offer, Result
from hookline.ledger.records import Record
from hookline.paging import script_faults

logger = logging.getLogger("hookline.worker")

_TRANSITIONS = {"delivered": "delivered", "retry": "retrying", "dead": "dead"}
#: Seconds for which one shard's results wait for another's call to end.
_MAX_WAIT = 0.05
_BATCH = 320

#: A finished attempt. If its task waits for the recording, the context is that task's, so that the
#: transition is logged inside the task's span.
Ended = tuple[Lease, Result, Context | None]
_Reply = TypeVar("_Reply")


def _no_offer(shard: int) -> Offer | None:
    return None


#: The fast path puts its feeder's method here. A pool's child has no feeder.
offer_for: Callable[[int], Offer | None] = _no_offer


def _record(ended: list[Ended]) -> None:
    """Raises StoreUnavailable only if trying again may help."""
    records: list[Record | None]
    try:
        results = [result for _, result, _ in ended]
        records = current_ledger().leases.finish(results, offer_for(ended[0][0].shard))
    except ScriptFailed as error:
        script_faults.report(error)
        records = [None] * len(ended)  # any lease that is left runs out
    for (lease, result, context), record in zip(ended, records, strict=True):
        name, envelope = _TRANSITIONS[result.verdict], lease.record.envelope
        if not record:
            logger.info("%r came too late to count, or was set aside", lease)
        elif context is None:
            transitions.log_transition(name, record, envelope)
        else:
            context.run(transitions.log_transition, name, record, envelope)


def _retry_until_stored(call: Callable[[], _Reply]) -> _Reply:
    """Waits out any outage, because dropping a result would repeat its attempt."""
    while True:
        try:
            return call()
        except StoreUnavailable:
            time.sleep(0.1)


def _record_waiting(ended: list[Ended]) -> list[None]:
    _retry_until_stored(partial(_record, ended))
    return [None] * len(ended)


def _record_or_defer(overdue: Batcher[Ended, None], ended: list[Ended]) -> list[None]:
    """Results that wait for a shard that is down must not hold slots that other shards can use."""
    try:
        _record(ended)
    except StoreUnavailable:
        for each in ended:
            overdue.submit(each, _log_fault)
    return [None] * len(ended)


def _log_fault(fault: Exception | None) -> None:
    if fault:
        logger.warning("could not record an attempt", exc_info=fault)


@cache
def _turns() -> Turns:
    """Shards record one at a time. If they all did at once, each call would carry few results."""
    return Turns(_MAX_WAIT)


@cache
def recorder_of(shard: int) -> Batcher[Ended, None]:
    """The batcher that records the results of this shard's leases."""
    waiting = Batcher(_record_waiting, most=_BATCH)
    # A pool's child connects only now.
    if _retry_until_stored(lambda: current_ledger().shards.count) == 1:
        return waiting
    return Batcher(partial(_record_or_defer, waiting), most=_BATCH, turns=_turns())
