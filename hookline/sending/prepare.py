"""Checking and encoding an event, once, before anything is stored."""

import math
import os
import re
import time
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict
from uuid import UUID

from msgspec.structs import replace

from hookline import settings
from hookline.destinations.lookup import destination_names, find_destination, reread_settings
from hookline.errors import InvalidDestination, InvalidEvent, StoreUnavailable
from hookline.ledger import LaneId
from hookline.ledger.records import Entry, Envelope, Queue
from hookline.paging import alarms
from hookline.pipeline.encode import encode
from hookline.pipeline.headers import check_headers
from hookline.pipeline.spelling import nearest
from hookline.pipeline.urls import parse_url
from hookline.sending.provenance import is_from_outcome
from hookline.settings import Destination
from hookline.settings.load import refused_change
from hookline.telemetry.tracing import current_trace

MAX_NAME_LENGTH = 200
LONGEST_COUNTDOWN = timedelta(days=3650)

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_WEBHOOKS = Queue.WEBHOOKS  # An enum's members are slow to look up.

#: An event that has been checked, with the bytes of its payload.
EncodedEvent = tuple[Entry, bytes]


class Options(TypedDict, total=False):
    """What every way of sending takes besides the payload."""

    event_id: str | int | UUID | None
    source_job: str | None
    headers: Mapping[str, str] | None
    content_type: str | None
    policy: str | None
    ordering_key: str | int | UUID | None


def prepare(destination: str, payload: object, **options: Any) -> EncodedEvent:
    return prepare_with(destination, payload, options)


def prepare_with(destination: str, payload: object, options: Any) -> EncodedEvent:
    """`prepare` for a dict of options, which it may change. Passing keywords on is slow."""
    entry, target = address(destination, check_event_id(options.pop("event_id", None)))
    event = fill(entry, payload, options)
    return shaped(event, target) if target and target.reads_payloads else event


def prepare_named(
    name: str, payload: object, *, event_id: object = None, **options: Any
) -> EncodedEvent:
    """Like `prepare`, without looking the destination up. `look_up` finishes the job."""
    entry = Entry(name, check_event_id(event_id), LaneId.destination(name), Queue.WEBHOOKS, 0)
    return fill(entry, payload, options)


def look_up(event: EncodedEvent) -> EncodedEvent:
    named, body = event
    to, target = address(named.destination, named.event_id)
    entry = replace(named, destination=to.destination, lane=to.lane, max_backlog=to.max_backlog)
    return shaped((entry, body), target) if target and target.reads_payloads else (entry, body)


def shaped(event: EncodedEvent, destination: Destination) -> EncodedEvent:
    from hookline.sending.shaping import Payload, shape  # Most processes never need it.

    return event[0], shape(event[0], Payload.of(*event), destination)


def fill(entry: Entry, payload: object, options: Mapping[str, Any]) -> EncodedEvent:
    """Completes an entry that has its address and id."""
    content_type = _apply_options(entry, **options) if options else None
    entry.from_outcome = is_from_outcome()
    if trace := current_trace():
        entry.envelope = entry.envelope or Envelope()
        entry.envelope.trace = trace
    body, entry.content_type = encode(payload, content_type, settings.current().max_payload)
    return entry, body


def _apply_options(
    entry: Entry,
    /,
    *,
    source_job: object = None,
    headers: Mapping[str, str] | None = None,
    content_type: str | None = None,
    policy: str | None = None,
    ordering_key: object = None,
    **unknown: object,
) -> str | None:
    """Returns the content type, which `encode` checks."""
    if unknown:
        name = min(unknown)
        raise TypeError(f"there is no option {name!r}{_nearest(name, Options.__annotations__)}")
    if source_job is not None:
        entry.job = _label("source_job", source_job)
    if ordering_key is not None:
        entry.ordering_key = _label("ordering_key", ordering_key)
    if policy is not None:
        entry.policy = _policy(policy)
    if headers is not None:
        entry.envelope = entry.envelope or Envelope()
        entry.envelope.headers = check_headers(headers) or None
    return content_type


def postpone(entry: Entry, countdown: float | timedelta | None, eta: datetime | None) -> None:
    if countdown is not None and eta is not None:
        raise InvalidEvent("give countdown or eta, not both")
    if eta is not None:
        if not isinstance(eta, datetime) or eta.utcoffset() is None:
            raise InvalidEvent("eta must be a datetime with a time zone, such as datetime.now(UTC)")
        entry.eta = math.ceil(eta.timestamp() * 1000)
    elif countdown is not None:
        seconds = countdown.total_seconds() if isinstance(countdown, timedelta) else countdown
        if not isinstance(seconds, int | float) or not seconds <= LONGEST_COUNTDOWN.total_seconds():
            raise InvalidEvent("countdown must be a number of seconds, up to ten years")
        entry.countdown = math.ceil(max(seconds, 0) * 1000)


def address(destination: str, event_id: str) -> tuple[Entry, Destination | None]:
    """A new entry, and its destination's settings. A call-time URL has none."""
    if not isinstance(destination, str):
        raise InvalidDestination(
            f"the destination must be a name or a URL, not {type(destination).__name__}"
        )
    if not _NAME.fullmatch(destination):
        url, limit = parse_url(destination), settings.current().urls.max_backlog
        envelope = Envelope(url=str(destination))
        lane = LaneId.origin(url.origin)
        to = f"url:{url.digest}"
        return Entry(to, event_id, lane, Queue.WEBHOOKS, limit, envelope=envelope), None
    reread_settings()  # A new filter or body must not wait for this process to restart.
    try:
        found = find_destination(destination)
    except StoreUnavailable as error:
        alarms.cannot_store(error)
        raise StoreUnavailable(
            f"{destination!r} is not in the settings, and cannot be looked up: {error}"
        ) from None
    if found is None:
        fix = refused_change() or f"add it to {settings.settings_path()}, or pass a URL"
        raise InvalidDestination(
            f"there is no destination {destination!r}{_nearest(destination, destination_names())}; "
            + fix
        )
    lane, target = found
    return Entry(lane.text, event_id, lane, _WEBHOOKS, target.max_backlog), target


def _text(what: str, value: object) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool) or not (isinstance(value, UUID) or hasattr(value, "__index__")):
        raise InvalidEvent(f"{what} must be text, an integer or a UUID, not {type(value).__name__}")
    return str(value)


def new_event_id() -> str:
    """A time prefix, which repeats every 12 days, and 76 random bits.

    The prefix makes the ids of one second neighbours in the archive's index, so a batch of them
    rewrites a few pages and not one page each.
    """
    return f"evt_{int(time.time()) & 0xFFFFF:05x}{os.urandom(10).hex()[1:]}"


def is_event_id(value: object) -> bool:
    return (
        isinstance(value, str)
        and 0 < len(value) <= MAX_NAME_LENGTH
        and value.isascii()
        and value.isprintable()
        and " " not in value
    )


def check_event_id(value: object) -> str:
    if value is None:
        return new_event_id()
    if not is_event_id(text := value if type(value) is str else _text("event_id", value)):
        raise InvalidEvent(
            f"event_id goes into a header, so it must be 1 to {MAX_NAME_LENGTH} ASCII letters, "
            f"digits or punctuation, with no spaces: {text[:40]!r} is not"
        )
    return text


def _label(what: str, value: object) -> str:
    text = _text(what, value)
    if not (0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()):
        raise InvalidEvent(f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters")
    return text


def _policy(name: str) -> str:
    if (name := _text("policy", name)) not in settings.current().policies:
        reread_settings(older_than=0)
    if name not in (known := settings.current().policies):
        raise InvalidEvent(f"there is no policy {name[:100]!r}{_nearest(name, known)}")
    return name


def _nearest(name: str, known: Iterable[str]) -> str:
    return f" (did you mean {near!r}?)" if (near := nearest(name, known)) else ""
