"""Telling when a row was written by the ledger's clock, which dates erasures and endings.

The application may have no Redis when it writes a row, and be gone when that is relayed. So the
database dates the row, and the relay measures the database's clock and Redis's against its own.
"""

import time
from functools import lru_cache

from hookline.ledger import Ledger, current_ledger

#: Milliseconds since the epoch. SQLite needs no such thing, as its users share one machine.
POSTGRESQL_NOW = "CAST(FLOOR(EXTRACT(EPOCH FROM clock_timestamp()) * 1000) AS bigint)"


def local_now() -> int:
    return time.time_ns() // 10**6


def lead_of(reading: int, asked_at: int) -> int:
    """How far ahead of this machine's a clock is, whose reading has just come back.

    It is the least that the round trip allows, so clocks that agree get no correction.
    """
    return min(max(reading - local_now(), 0), reading - asked_at)


def ledger_lead() -> int:
    """It asks Redis at most once a second."""
    return _measure(current_ledger(), int(time.monotonic()))


@lru_cache(maxsize=1)
def _measure(ledger: Ledger, second: int) -> int:
    asked_at = local_now()
    return lead_of(ledger.now(), asked_at)
