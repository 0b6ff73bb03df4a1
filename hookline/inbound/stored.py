"""From a stored record back to the request that it came in."""

from types import MappingProxyType
from typing import Any

import msgspec

from hookline.inbound.event import Event
from hookline.inbound.identity import event_type
from hookline.ledger.records import Record, as_time
from hookline.pipeline.decode import Parser, decode
from hookline.search.expressions import Request
from hookline.settings import Sender


def read_request(
    record: Record, route: Sender, body: bytes, parse: Parser = msgspec.json.decode
) -> tuple[Any, Request]:
    """The decoded body, and what else expressions may read. Raises Undecodable."""
    data, headers = decode(record.content_type, body, parse), record.headers
    type = record.event_type or event_type(route, headers, data)
    return data, Request(type, headers, as_time(record.created_at))


def as_event(record: Record, body: bytes, data: Any, request: Request) -> Event:
    return Event(
        sender=record.lane.sender_name,
        route=record.lane.route_name,
        id=record.event_id,
        type=request.type,
        data=data,
        body=body,
        headers=MappingProxyType(request.headers),
        attempt=record.tries + 1,
        received_at=request.received_at,
    )
