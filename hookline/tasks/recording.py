"""Recording and logging how attempts ended. Attempts that end together share one call to Redis."""

import logging
import time

from hookline.batching import Batcher
from hookline.errors import StoreUnavailable
from hookline.ledger import ScriptFailed, current_ledger, transitions
from hookline.ledger.leases import Lease, Result
from hookline.ledger.records import Record
from hookline.paging import script_faults

logger = logging.getLogger("hookline.worker")

_TRANSITIONS = {"delivered": "delivered", "retry": "retrying", "dead": "dead"}


def _finish(results: list[Result]) -> list[Record | None]:
    """Waits out any outage, because dropping a result would repeat its attempt."""
    while True:
        try:
            return current_ledger().leases.finish(results)
        except ScriptFailed as error:
            script_faults.report(error)
            return [None] * len(results)  # any lease that is left runs out
        except StoreUnavailable:
            time.sleep(0.1)


def _record(ended: list[tuple[Lease, Result]]) -> list[None]:
    records = _finish([result for _, result in ended])
    for (lease, result), record in zip(ended, records, strict=True):
        if record:
            transitions.log_transition(_TRANSITIONS[result.verdict], record, lease.record.envelope)
        else:
            logger.info("%r came too late to count, or was set aside", lease)
    return [None] * len(ended)


#: Takes a lease with its result.
recorder = Batcher(_record, most=200)
