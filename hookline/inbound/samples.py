"""A sample event as its sender would post it, and what its routes would make of it.

Nothing here needs Redis or a search engine.
"""

import time
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from uuid import uuid4

import msgspec

from hookline import settings
from hookline.errors import HooklineError, InvalidEvent, NotFound
from hookline.http.client import request
from hookline.inbound.answers import Answers
from hookline.inbound.forwarding import forwarded
from hookline.inbound.identity import Identifier, event_type
from hookline.inbound.indexing import map_request
from hookline.inbound.routing import Matcher, Router
from hookline.inbound.signing import label, sign
from hookline.inbound.stored import read_request
from hookline.ledger.records import Record, State
from hookline.pipeline.decode import FORM, Undecodable, decode, is_form
from hookline.pipeline.outcome import Outcome
from hookline.pipeline.signature import Headers
from hookline.pipeline.spelling import nearest
from hookline.pipeline.text import showable
from hookline.search.change import UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.mapping import Mapping
from hookline.settings import Sender


class Sample(NamedTuple):
    """A request that is not signed yet."""

    name: str
    sender: Sender
    #: By lower-case name.
    headers: dict[str, str]
    body: bytes


class Write(msgspec.Struct):
    action: Literal["write", "delete", "refetch"]
    id: str
    version: Version | None
    document: Document | None


class RoutePreview(msgspec.Struct):
    #: "shop" for a sender's own route, or "shop/orders".
    route: str
    #: Such as "index products".
    to: str
    matches: bool
    #: For an index. There are none if its `filter` leaves the event out.
    writes: list[Write] = []
    #: For a destination: the id that it would get. None if its `filter` leaves the event out.
    forwarded_as: str | None = None
    #: Why the event would be a dead letter.
    error: str | None = None


class Answer(msgspec.Struct):
    status: int
    is_accepted: bool
    text: str
    #: The delivery id, if the sender gives one, and the routes that take it by our own settings.
    id: str | None
    routes: list[str]
    is_handshake: bool


def sample(
    name: str,
    body: bytes,
    *,
    type: str | None = None,
    id: str | None = None,
    headers: Headers | None = None,
) -> Sample:
    """Puts `type` and `id` where this sender gives them. Raises NotFound or InvalidEvent."""
    senders = settings.current().senders
    if (sender := senders.get(name)) is None:
        near = nearest(name, senders)
        hint = f"the nearest is {near!r}" if near else f"see {settings.settings_path()}"
        raise NotFound(f"there is no sender {name[:100]!r}; {hint}")
    sends_forms = any(each.signs_form for each in sender.provider.signatures)
    own = {"content-type": FORM if sends_forms and is_form(FORM, body) else "application/json"}
    own |= label(sender, id=id or str(uuid4()), type=type)
    own |= {header.lower(): value for header, value in (headers or {}).items()}
    data = None
    with suppress(Undecodable):
        data = decode(own["content-type"], body)
    if type and event_type(sender, own, data) != showable(type):
        raise InvalidEvent(f"{name} gives no event type in a header; its body must say the type")
    if id and Identifier(sender).identify(own, body).delivery_id != showable(id):
        raise InvalidEvent(f"{name} gives no delivery id in a header; its body must say the id")
    return Sample(name, sender, own, body)


def post(sample: Sample, url: str, private_key: str | None = None) -> Answer:
    """Signs it with the sender's secret or `private_key`, and posts it once."""
    name, sender, headers, body = sample
    url, signed = sign(name, sender, headers, body, url, private_key)
    response = request("POST", url, body=body, headers=signed, timeout=30)
    if isinstance(response, Outcome):
        raise HooklineError(
            f"the endpoint did not answer: {response.error}; start `hookline up` or "
            "`hookline receive`, or name its address with --url"
        )
    is_handshake = _is_handshake(sample)
    return Answer(
        response.status,
        200 <= response.status < 300,
        response.body[:500].decode(errors="replace"),
        None if is_handshake else Identifier(sender).identify(headers, body).delivery_id,
        [] if is_handshake else list(records_of(sample)),
        is_handshake,
    )


def _is_handshake(sample: Sample) -> bool:
    data = Identifier(sample.sender).identify(sample.headers, sample.body).data
    return data is not None and Answers(sample.sender).to_handshake(data, None) is not None


def records_of(sample: Sample) -> dict[str, Record]:
    """By route: the record that the endpoint would store for it."""
    name, sender, headers, body = sample
    if _is_handshake(sample):
        raise InvalidEvent(f"this is {name}'s test of the endpoint, which no route gets")
    identity, now = Identifier(sender).identify(headers, body), round(time.time() * 1000)
    return {
        entry.lane.name: Record(
            destination=entry.destination,
            event_id=entry.event_id,
            lane=entry.lane,
            state=State.PENDING,
            created_at=now,
            content_type=entry.content_type,
            envelope=entry.envelope,
            event_type=entry.event_type,
        )
        for entry in Router(name, sender).entries(identity, headers, body)
    }


def preview(sample: Sample) -> list[RoutePreview]:
    """One for each of the sender's routes. It calls transforms, but no handler or `fetch`."""
    records, previews = records_of(sample), []
    for name, route in sample.sender.by_route(sample.name).items():
        previews.append(found := RoutePreview(name, route.feeds or "", name in records))
        try:
            if found.matches:
                _fill(found, records[name], route, sample.body)
        except InvalidChange as error:
            found.error = f"{error}: {error.excerpt}" if error.excerpt else str(error)
        except (InvalidEvent, Undecodable) as error:
            found.error = str(error)
    return previews


def _fill(found: RoutePreview, record: Record, route: Sender, body: bytes) -> None:
    if route.handler or (record.envelope and record.envelope.undecided):
        Matcher(found.route, route).takes(*read_request(record, route, body))  # for its error
    if route.index:
        mapping = Mapping(route.index, settings.current().indexes[route.index])
        found.writes = [_write(change) for change in map_request(mapping, record, route, body)]
    elif route.destination:
        entry, _ = forwarded(record, route, body)
        found.forwarded_as = None if entry.is_filtered else entry.event_id


def _write(change: Change) -> Write:
    action: Any = "delete" if change.deleted else "refetch" if change.is_thin else "write"
    version = None if change.version == UNVERSIONED else change.version
    return Write(action, change.id, version, change.document)
