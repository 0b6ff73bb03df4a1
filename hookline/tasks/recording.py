"""Recording and logging how attempts ended. Attempts that end together share one call to Redis."""

import logging
import time
from functools import cache, partial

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

Ended = tuple[Lease, Result]


def _record(ended: list[Ended]) -> None:
    """Raises StoreUnavailable only if trying again may help."""
    records: list[Record | None]
    try:
        records = current_ledger().leases.finish([result for _, result in ended])
    except ScriptFailed as error:
        script_faults.report(error)
        records = [None] * len(ended)  # any lease that is left runs out
    for (lease, result), record in zip(ended, records, strict=True):
        if record:
            transitions.log_transition(_TRANSITIONS[result.verdict], record, lease.record.envelope)
        else:
            logger.info("%r came too late to count, or was set aside", lease)


def _record_at_last(ended: list[Ended]) -> list[None]:
    """Waits out any outage, because dropping a result would repeat its attempt."""
    while True:
        try:
            _record(ended)
            return [None] * len(ended)
        except StoreUnavailable:
            time.sleep(0.1)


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
    if current_ledger().shards.count == 1:
        return patient
    return Batcher(partial(_record_or_leave, patient), most=_BATCH, turns=_turns())
