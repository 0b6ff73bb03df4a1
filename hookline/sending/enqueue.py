"""Storing events in the ledger, one or many, and saying why when that fails."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hookline import settings
from hookline.destinations.deployment import check_producer
from hookline.errors import (
    BacklogFull,
    DestinationDisabled,
    EventConflict,
    HooklineError,
    InvalidEvent,
    PartialSend,
    StoreUnavailable,
)
from hookline.ledger import current_ledger, transitions
from hookline.ledger.records import AcceptResult, Entry
from hookline.paging import alarms
from hookline.sending.prepare import EncodedEvent, Options, prepare
from hookline.sending.provenance import is_from_outcome
from hookline.sending.result import Sent

#: The limits of one script call. They keep it to a few milliseconds of Redis's time.
BATCH_EVENTS, BATCH_BYTES = 250, 1 << 20
#: The results after which the ledger has the event.
IN_LEDGER = (AcceptResult.STORED, AcceptResult.DUPLICATE)


def store(events: Sequence[tuple[Entry, bytes]], **options: Any) -> list[AcceptResult]:
    """Stores outbound or inbound events. `options` are those of `Deliveries.accept`.

    It also pages if Redis is down or work has stalled, since no worker may be running to do so.
    """
    now = settings.current()
    if is_from_outcome():
        # New events were marked as they were prepared, since a batch may have several callers.
        for entry, _ in events:
            entry.from_outcome |= entry.previous is not None
    try:
        check_producer(now)
        accepted = current_ledger().deliveries.accept(
            events, replicas=now.wait_for_replicas, **options
        )
    except StoreUnavailable as error:
        alarms.cannot_store(error)
        raise
    results = accepted.results
    if len(results) > 1 and AcceptResult.UNAVAILABLE in results:
        lost = events[results.index(AcceptResult.UNAVAILABLE)][0]
        alarms.cannot_store(StoreUnavailable(lost.outage))
    else:
        alarms.can_store()
    if accepted.unattended:
        alarms.in_background(alarms.watch_for_stall)
    if transitions.is_logged():
        stored = AcceptResult.STORED
        for (entry, _), result in zip(events, results, strict=False):
            if result is stored:
                transitions.log_accepted(entry)
    return results


def enqueue(event: EncodedEvent, *, token: str | None = None) -> Sent:
    entry = event[0]
    try:
        [result] = store([event], token=token)
    except StoreUnavailable as error:
        raise error.about(entry.event_id) from None
    if refusal := refusal_of(entry, result):
        raise refusal
    return Sent(entry.event_id, entry.destination)


def send_many(events: Iterable[Mapping[str, Any]]) -> list[str]:
    """Queues events in bulk and returns their ids. Each is a dict of `delay()`'s arguments.

    If it stops part-way, it raises PartialSend, whose `stored` lists the ids that are queued.
    """
    return enqueue_all(map(_prepare_dict, events))


def enqueue_all(events: Iterable[EncodedEvent]) -> list[str]:
    stored: list[str] = []
    also_stored: dict[int, str] = {}
    in_doubt: dict[int, str] = {}
    upcoming = _ReadAhead(batches(events, each_shard=True))
    try:
        while batch := upcoming.take():
            start = len(stored)
            try:
                results = store(
                    batch, each_shard=True, stop_at_refusal=True, meanwhile=upcoming.read
                )
            except StoreUnavailable:
                in_doubt = {n: event[0].event_id for n, event in enumerate(batch, start)}
                raise
            for (entry, _), result in zip(batch, results, strict=False):
                if refusal := refusal_of(entry, result):
                    for n, its in enumerate(results[len(stored) - start :], len(stored)):
                        if its in IN_LEDGER:
                            also_stored[n] = batch[n - start][0].event_id
                        elif its is AcceptResult.UNAVAILABLE:
                            in_doubt[n] = batch[n - start][0].event_id
                    raise refusal
                stored.append(entry.event_id)
    except Exception as error:
        why = error if isinstance(error, HooklineError) else f"{type(error).__name__} in the input"
        later = f" and {len(also_stored)} later ones" if also_stored else ""
        message = f"stored the first {len(stored)} events{later}, then stopped: {why}"
        if in_doubt:
            message += (
                f"; {len(in_doubt)} more may be stored, so retry those by the ids in in_doubt"
            )
        raise PartialSend(message, stored, also_stored, in_doubt) from error
    return stored


class _ReadAhead:
    """Lets the next batch be encoded while Redis stores this one. An error is raised later."""

    def __init__(self, source: Iterator[Sequence[EncodedEvent]]) -> None:
        self._source = source
        self._next: Sequence[EncodedEvent] | Exception | None = None

    def read(self) -> Sequence[EncodedEvent] | Exception:
        if self._next is None:
            try:
                self._next = next(self._source, ())
            except Exception as error:
                self._next = error
        return self._next

    def take(self) -> Sequence[EncodedEvent]:
        batch, self._next = self.read(), None
        if isinstance(batch, Exception):
            raise batch
        return batch


def _prepare_dict(event: Mapping[str, Any]) -> EncodedEvent:
    try:
        return prepare(**event)
    except TypeError:
        keys = ", ".join(Options.__annotations__)
        raise InvalidEvent(
            f"each event must be a dict with destination and payload, and no other keys but: {keys}"
        ) from None


def batches(
    events: Iterable[EncodedEvent], *, each_shard: bool = False
) -> Iterator[Sequence[EncodedEvent]]:
    """Splits events into batches. If the input raises, the events before that are still yielded.

    With `each_shard`, a batch keeps growing until one shard's part of it is large enough to be
    worth a call.
    """
    batch: list[EncodedEvent] = []
    size, limit, by_shard = 0, BATCH_EVENTS, Counter[int]()
    try:
        for event in events:
            batch.append(event)
            size += len(event[1])
            if len(batch) < limit and size < BATCH_BYTES:
                continue
            if (
                each_shard
                and size < BATCH_BYTES
                and (shards := current_ledger().shards).are_several
            ):
                by_shard.update(shards.number_of(entry.lane) for entry, _ in batch[-BATCH_EVENTS:])
                if max(by_shard.values()) <= BATCH_EVENTS // 2:
                    limit += BATCH_EVENTS
                    continue
            yield batch
            batch, size, limit, by_shard = [], 0, BATCH_EVENTS, Counter()
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def refusal_of(entry: Entry, result: AcceptResult) -> HooklineError | None:
    if result in IN_LEDGER:
        return None
    if result is AcceptResult.UNAVAILABLE:
        return StoreUnavailable(entry.outage).about(entry.event_id)
    if result is AcceptResult.CONFLICT:
        return EventConflict(
            f"{entry.event_id} was already sent to {entry.lane} with other bytes, which the "
            "receiver may have acted on; give the new payload a new event_id"
        )
    if result is AcceptResult.DISABLED:
        return DestinationDisabled(
            f"{entry.lane} is disabled, so {entry.event_id} was not queued; enable it first"
        )
    if result is AcceptResult.FULL and entry.exceeded_share:
        return BacklogFull(
            f"the pending and dead events of the tenant {entry.lane.tenant} hold as much memory "
            f"as it may use (max_bytes), so {entry.event_id} was not queued for {entry.lane}"
        )
    if result is AcceptResult.FULL and entry.lacked_memory:
        return BacklogFull(
            f"Redis is short of memory, and the pending and dead events of {entry.lane} hold too "
            f"much of it, so {entry.event_id} was not queued; see `hookline status`"
        )
    if result is AcceptResult.FULL:
        return BacklogFull(
            f"{entry.lane} already has {entry.max_backlog:,} pending events (max_backlog), so "
            f"{entry.event_id} was not queued; see why with `hookline status`"
        )
    return HooklineError(f"{entry.event_id} was not queued, since an earlier event was refused")
