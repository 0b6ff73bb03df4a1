"""`publish`: one event, encoded once, for every destination that subscribes to its type."""

import time
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Unpack

from hookline.destinations.stored import EVENT_TYPE, StoredDestination
from hookline.destinations.subscriptions import subscribers
from hookline.errors import HooklineError, InvalidEvent, StoreUnavailable
from hookline.ledger import LaneId
from hookline.ledger.records import AcceptResult, Entry, Envelope, Queue, Record
from hookline.paging import alarms
from hookline.sending.enqueue import BATCH_EVENTS, refusal_of, store
from hookline.sending.prepare import EncodedEvent, Options, check_event_id, fill
from hookline.sending.result import Sent
from hookline.sending.shaping import Payload, shape

TYPE_HEADER = "webhook-event-type"
_UNADDRESSED = LaneId.destination("")


@dataclass(frozen=True, slots=True)
class Published:
    #: The event id, the same at every destination.
    id: str
    #: The destinations that have the event. It is empty if none subscribes.
    destinations: tuple[str, ...]
    _lanes: tuple[LaneId, ...] = field(default=(), repr=False, compare=False)

    def get(self, timeout: float | None = None, *, propagate: bool = True) -> dict[str, Record]:
        """Waits for every delivery to end. Raises DeliveryFailed unless all were delivered."""
        began, records = time.monotonic(), {}
        deliveries = {lane.name: Sent(self.id, lane.text) for lane in self._lanes}
        for name, sent in deliveries.items():
            left = None if timeout is None else max(timeout - (time.monotonic() - began), 0)
            records[name] = sent.get(left, propagate=False)
        if propagate:
            for name, record in records.items():
                deliveries[name].check(record)
        return records


class PartialPublish(HooklineError):
    """Some subscribers did not get the event. Publishing it again under the same id is safe."""

    def __init__(self, published: Published, refused: dict[str, HooklineError]) -> None:
        super().__init__(published, refused)
        self.published, self.refused = published, refused

    def __str__(self) -> str:
        return (
            f"{self.published.id} is queued for {len(self.published.destinations):,} destinations "
            f"but not for {len(self.refused):,}. The first: {next(iter(self.refused.values()))}"
        )


def publish(event_type: str, payload: object, **options: Unpack[Options]) -> Published:
    """Queues an event for each subscriber. It takes the options of `send_webhook.delay`.

    One that is disabled, or whose filter says no, is left out. If any other refuses it, the rest
    still get it, and PartialPublish says which are which.
    """
    return publish_prepared(*prepare_typed(event_type, payload, **options))


def publish_prepared(model: Entry, body: bytes) -> Published:
    events, refused = fan_out(model, body)
    queued: list[LaneId] = []
    # Batches are limited by count and not by bytes, since each sends the payload only once.
    for start in range(0, len(events), BATCH_EVENTS):
        batch = events[start : start + BATCH_EVENTS]
        try:
            answers = store(batch, each_shard=True)
        except StoreUnavailable as error:
            if not queued:
                raise error.about(model.event_id) from None
            refused |= {entry.lane.name: error for entry, _ in events[start:]}
            break
        for (entry, _), answer in zip(batch, answers, strict=True):
            if answer is AcceptResult.DISABLED:
                continue
            if refusal := refusal_of(entry, answer):
                refused[entry.lane.name] = refusal
            else:
                queued.append(entry.lane)
    published = Published(model.event_id, tuple(lane.name for lane in queued), tuple(queued))
    if refused:
        raise PartialPublish(published, refused)
    return published


async def apublish(event_type: str, payload: object, **options: Unpack[Options]) -> Published:
    """`publish`, without blocking the event loop."""
    from hookline.sending.async_enqueue import in_thread  # asyncio is slow to import

    return await in_thread(lambda: publish(event_type, payload, **options))


def fan_out(model: Entry, body: bytes) -> tuple[list[EncodedEvent], dict[str, HooklineError]]:
    """Returns an event for each subscriber that takes it, and the errors of those that fail."""
    try:
        wanted = subscribers(model.event_type or "")
    except StoreUnavailable as error:
        alarms.cannot_store(error)
        raise
    payload = Payload.of(model, body)
    events: list[EncodedEvent] = []
    refused: dict[str, HooklineError] = {}
    for lane, subscriber in wanted.items():
        entry, own_body = addressed(model, lane, subscriber.max_backlog), body
        if isinstance(subscriber, StoredDestination):
            # Its URL is filled in at the attempt, so that no customer can make `publish` raise.
            if (condition := subscriber.fields.get("filter")) is not None:
                entry.is_filtered = not payload.meets_untrusted(condition)
        elif subscriber.reads_payloads:
            try:
                own_body = shape(entry, payload, subscriber)
            except HooklineError as error:
                refused[lane.name] = error
                continue
        if not entry.is_filtered:
            events.append((entry, own_body))
    return events, refused


def prepare_typed(
    event_type: str, payload: object, event_id: object = None, **options: Any
) -> EncodedEvent:
    if not isinstance(event_type, str) or not EVENT_TYPE.fullmatch(event_type):
        raise InvalidEvent(
            'the event type must be like "invoice.paid": up to 200 of A-Z a-z 0-9 _ . : / -'
        )
    entry, body = fill(
        Entry("", check_event_id(event_id), _UNADDRESSED, Queue.WEBHOOKS, 0), payload, options
    )
    envelope = entry.envelope = entry.envelope or Envelope()
    headers: Mapping[str, str] = envelope.headers or {}
    if TYPE_HEADER in map(str.lower, headers):
        raise InvalidEvent(f"publish sets the header {TYPE_HEADER} itself; leave it out")
    envelope.headers = {**headers, TYPE_HEADER: str.__str__(event_type)}
    entry.event_type = str.__str__(event_type)
    return entry, body


def addressed(model: Entry, lane: LaneId, max_backlog: int) -> Entry:
    entry = copy(model)
    entry.destination, entry.lane = lane.text, lane
    entry.max_backlog = max_backlog
    return entry
