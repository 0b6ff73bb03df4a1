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
from hookline.ledger.leases import Lease, Result
from hookline.ledger.records import Record
from hookline.paging import script_faults

logger = logging.getLogger("hookline.worker")

_TRANSITIONS = {"delivered": "delivered", "retry": "retrying", "dead": "dead"}
#: Seconds for which one shard's results wait for another's call to end.
_PATIENCE = 0.05
_BATCH = 200

#: The context is that of a task that waits. Its transition is logged there, where its span is.
Ended = tuple[Lease, Result, Context | None]
_Reply = TypeVar("_Reply")


def _record(ended: list[Ended]) -> None:
    """Raises StoreUnavailable only if trying again may help."""
    records: list[Record | None]
    try:
        records = current_ledger().leases.finish([result for _, result, _ in ended])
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


def _at_last(call: Callable[[], _Reply]) -> _Reply:
    """Waits out any outage, because dropping a result would repeat its attempt."""
    while True:
        try:
            return call()
        except StoreUnavailable:
            time.sleep(0.1)


def _record_at_last(ended: list[Ended]) -> list[None]:
    _at_last(partial(_record, ended))
    return [None] * len(ended)


def _record_or_leave(overdue: Batcher[Ended, None], ended: list[Ended]) -> list[None]:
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
    """With all shards' calls going at once, each would carry only a few results."""
    return Turns(_PATIENCE)


@cache
def recorder_of(shard: int) -> Batcher[Ended, None]:
    """It takes a lease of that shard with its result."""
    patient = Batcher(_record_at_last, most=_BATCH)
    if _at_last(lambda: current_ledger().shards.count) == 1:  # a pool's child connects only now
        return patient
    return Batcher(partial(_record_or_leave, patient), most=_BATCH, turns=_turns())
