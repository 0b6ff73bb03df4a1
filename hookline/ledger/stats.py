"""The counters that transitions keep. Reading them costs the same however large the ledger is."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from hookline.ledger.records import EVENT_QUEUES, Queue
from hookline.ledger.shards import Subject

_STATES = ("delivered", "pending", "dead", "discarded")


@dataclass
class QueueStats:
    """Running counts of one queue."""

    #: As in `Lane.tally`.
    tally: Counter[str] = field(default_factory=Counter)
    #: Attempts by their milliseconds, rounded up to a power of two; and the sum of those times.
    durations: Counter[int] = field(default_factory=Counter)
    duration_sum: int = 0
    #: Ended deliveries by the attempts that they had used.
    depths: Counter[int] = field(default_factory=Counter)


class Stats(Subject):
    def totals(self) -> dict[Queue, dict[str, int]]:
        """Deliveries by queue and state, and all that were "accepted".

        The `dead_letter` queue counts notices, not events.
        """
        stored, totals = self._shards.counters("totals"), {}
        for queue in Queue:
            counts = {state: stored[f"{queue}:{state}"] for state in _STATES}
            archived = stored["archived"] if queue is Queue.WEBHOOKS else 0
            totals[queue] = {"accepted": sum(counts.values()) + archived, **counts}
        return totals

    def archived(self) -> int:
        """Tenants' dead letters that have left Redis. `totals` counts them only as accepted."""
        return self._shards.counters("totals")["archived"]

    def queue_lengths(self) -> dict[Queue, int]:
        """What each Celery queue holds: pending events, or for `dead_letter` all dead letters."""
        totals = self.totals()
        lengths = {queue: totals[queue]["pending"] for queue in EVENT_QUEUES}
        return lengths | {Queue.DEAD_LETTER: sum(totals[queue]["dead"] for queue in Queue)}

    def by_queue(self) -> defaultdict[str, QueueStats]:
        found: defaultdict[str, QueueStats] = defaultdict(QueueStats)
        for name, number in self._shards.counters("stats").items():
            match name.split(":", 2):
                case ["tally", queue, what]:
                    found[queue].tally[what] = number
                case ["time", queue, milliseconds]:
                    found[queue].durations[int(milliseconds)] = number
                case ["time_sum", queue]:
                    found[queue].duration_sum = number
                case ["depth", queue, attempts]:
                    found[queue].depths[int(attempts)] = number
        return found

    def by_minute(self, minutes: Iterable[int]) -> list[dict[tuple[Queue, str], int]]:
        """For each minute since 1970: by queue, the "delivered", the "failed" and the "dead"."""
        sums = {minute: Counter[tuple[Queue, str]]() for minute in minutes}
        for rows in self._shards.gather(
            lambda db: db.pipeline(("HGETALL", db.key("minute", each)) for each in sums)
        ):
            for total, row in zip(sums.values(), rows, strict=True):
                total.update({_queue_and_result(name): int(n) for name, n in row.items()})
        return list(map(dict, sums.values()))


def _queue_and_result(name: bytes) -> tuple[Queue, str]:
    queue, _, result = name.decode().partition(":")
    return Queue(queue), result
