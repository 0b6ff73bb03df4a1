"""Storing outbound events, one or many, and saying why when that fails."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hookline.errors import BacklogFull, EventConflict, HooklineError, InvalidEvent, PartialSend
from hookline.ledger.accepting import Answer, Entry
from hookline.sending.prepare import Options, Prepared, prepare
from hookline.sending.store import store

#: The most that one script call takes, which keeps it to a few milliseconds of Redis's time.
BATCH_EVENTS, BATCH_BYTES = 250, 1 << 20


def enqueue(event: Prepared, *, token: str | None = None) -> str:
    [answer] = store([event], token=token)
    if refusal := refusal_of(event[0], answer):
        raise refusal
    return event[0].event_id


def send_many(events: Iterable[Mapping[str, Any]]) -> list[str]:
    """Queues events in bulk and returns their ids. Each is a dict of `delay()`'s arguments.

    If it stops part-way, it raises PartialSend, whose `stored` lists the ids that are queued.
    """
    return enqueue_all(map(_prepare_dict, events))


def enqueue_all(events: Iterable[Prepared]) -> list[str]:
    stored: list[str] = []
    upcoming = _ReadAhead(batches(events))
    try:
        while batch := upcoming.take():
            answers = store(batch, stop_at_refusal=True, meanwhile=upcoming.read)
            for (entry, _), answer in zip(batch, answers, strict=False):
                if refusal := refusal_of(entry, answer):
                    raise refusal
                stored.append(entry.event_id)
    except Exception as error:
        why = error if isinstance(error, HooklineError) else f"{type(error).__name__} in the input"
        message = f"stored the first {len(stored)} events, then stopped: {why}"
        raise PartialSend(message, stored) from error
    return stored


class _ReadAhead:
    """Lets the next batch be encoded while Redis stores this one. An error waits for its turn."""

    def __init__(self, source: Iterator[Sequence[Prepared]]) -> None:
        self._source = source
        self._next: Sequence[Prepared] | Exception | None = None

    def read(self) -> Sequence[Prepared] | Exception:
        if self._next is None:
            try:
                self._next = next(self._source, ())
            except Exception as error:
                self._next = error
        return self._next

    def take(self) -> Sequence[Prepared]:
        batch, self._next = self.read(), None
        if isinstance(batch, Exception):
            raise batch
        return batch


def _prepare_dict(event: Mapping[str, Any]) -> Prepared:
    try:
        return prepare(**event)
    except TypeError:
        keys = ", ".join(Options.__annotations__)
        raise InvalidEvent(
            f"each event must be a dict with destination and payload, and no other keys but: {keys}"
        ) from None


def batches(events: Iterable[Prepared]) -> Iterator[Sequence[Prepared]]:
    """If the input fails, the events before the failure are still yielded."""
    batch: list[Prepared] = []
    size = 0
    try:
        for event in events:
            batch.append(event)
            size += len(event[1])
            if len(batch) == BATCH_EVENTS or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def refusal_of(entry: Entry, answer: Answer) -> HooklineError | None:
    if answer is Answer.CONFLICT:
        return EventConflict(
            f"{entry.event_id} was already sent to {entry.lane} with other bytes, which the "
            "receiver may have acted on; give the new payload a new event_id"
        )
    if answer is Answer.FULL:
        return BacklogFull(
            f"{entry.lane} already has {entry.max_backlog:,} pending events (max_backlog), so "
            f"{entry.event_id} was not queued; see why with `hookline status`"
        )
    return None
