"""An attempt at an event whose route leads to a destination.

It only queues the event there. The destination's own lane then sends it, so its pause, limits,
retries and dead letters cover forwarded events like any others.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from hookline.batching import Batcher
from hookline.errors import InvalidDestination, InvalidEvent
from hookline.inbound.stored import read_request
from hookline.ledger import current_ledger
from hookline.ledger.records import AcceptResult, Envelope, Record
from hookline.pipeline.decode import Undecodable
from hookline.pipeline.headers import check_content_type, check_headers
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.enqueue import refusal_of, store
from hookline.sending.forwarded_id import forwarded_id
from hookline.sending.prepare import EncodedEvent, Options, address, check_event_id, fill, shaped
from hookline.sending.publish import TYPE_HEADER
from hookline.settings import Sender


@cache
def _batcher(shard: int) -> Batcher[EncodedEvent, AcceptResult]:
    """One for each shard, so that one in trouble holds up only its own destinations."""
    return Batcher(store, most=100)


def forward(record: Record, route: Sender, body: bytes) -> Outcome:
    try:
        event = forwarded(record, route, body)
    except (InvalidDestination, InvalidEvent) as error:
        return Outcome.refused("forward", str(error))
    if event[0].is_filtered:
        note = f"left out by the filter of {route.destination}"
        return Outcome(StatusClass.SUCCESS, reason="ignored", note=note)
    result = _batcher(current_ledger().shards.number_of(event[0].lane))(event)
    refusal = refusal_of(event[0], result)
    if result is AcceptResult.FULL:
        return Outcome(
            StatusClass.SERVER, reason="backlog", error=str(refusal), no_effect=True, outage=True
        )
    if refusal:
        return Outcome.refused("forward", str(refusal))
    reason = "applied" if result is AcceptResult.STORED else "repeat"
    note = f"forwarded to {route.destination} as {event[0].event_id}"
    return Outcome(StatusClass.SUCCESS, reason=reason, note=note)


def forwarded(record: Record, route: Sender, body: bytes) -> EncodedEvent:
    """The event as its destination gets it. Raises InvalidDestination or InvalidEvent."""
    try:
        type = read_request(record, route, body)[1].type
    except Undecodable:  # any signed bytes can be forwarded
        type = record.event_type
    # The body was decompressed on arrival, so a stored Content-Encoding no longer applies.
    ours = {"content-encoding": None, "hookline-sender": record.lane.sender_name, TYPE_HEADER: type}
    content_type = "application/octet-stream"
    with suppress(InvalidEvent):
        content_type = check_content_type(record.content_type)
    entry, destination = address(route.destination or "", check_event_id(forwarded_id(record)))
    options = Options(
        headers=_sendable({**record.headers, **ours}),
        content_type=content_type,
        ordering_key=record.ordering_key,
    )
    fill(entry, body, options)
    entry.event_type = type
    if not route.keep_payloads:
        entry.envelope = entry.envelope or Envelope()
        entry.envelope.keep_payload = False
    return shaped((entry, body), destination) if destination else (entry, body)


def _sendable(headers: Mapping[str, str | None]) -> dict[str, str]:
    """Leaves out those that belong to our own request, or that a header cannot carry."""
    sendable: dict[str, str] = {}
    for name, value in headers.items():
        with suppress(InvalidEvent):
            sendable |= check_headers({name: value}) if value else {}
    return sendable
