"""What happened over the last day, from the ledger's counts by the minute."""

from collections import Counter
from datetime import datetime

import msgspec

from hookline.ledger import reading
from hookline.ledger.connect import reaching_redis
from hookline.ledger.journal import as_time
from hookline.ledger.keys import key

_MINUTE = 60_000


class Period(msgspec.Struct):
    start: datetime
    #: Deliveries that succeeded: outbound, and inbound.
    sent: int
    processed: int
    #: Attempts that failed, and deliveries that became dead letters.
    failed: int
    died: int


def activity(periods: int, minutes: int) -> list[Period]:
    """The latest `periods` of `minutes` each, oldest first. The last one is still running."""
    last = reading.now() // _MINUTE // minutes
    starts = [(last - back) * minutes for back in reversed(range(periods))]
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for minute in range(starts[0], starts[-1] + minutes):
            pipe.hgetall(key("minute", str(minute)))
        stored = pipe.execute()
    found = []
    for place, start in enumerate(starts):
        sums: Counter[str] = Counter()
        for counts in stored[place * minutes : (place + 1) * minutes]:
            for field, count in counts.items():
                queue, _, result = field.decode().partition(":")
                if result == "delivered":
                    result = "sent" if queue == "webhooks" else "processed"
                if queue != "dead_letter":
                    sums[result] += int(count)
        at = as_time(start * _MINUTE)
        found.append(Period(at, sums["sent"], sums["processed"], sums["failed"], sums["dead"]))
    return found
