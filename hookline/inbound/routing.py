"""Which of a sender's routes take a request, and the record that each of them gets."""

import os
import re
from datetime import UTC, datetime
from fnmatch import translate
from typing import Any

from hookline import settings
from hookline.destinations.lookup import queue_of
from hookline.inbound.identity import Identifier, Identity, event_type
from hookline.ledger import LaneId
from hookline.ledger.records import Entry, Envelope
from hookline.pipeline.decode import Undecodable, decode
from hookline.pipeline.headers import MAX_CONTENT_TYPE
from hookline.pipeline.signature import Headers
from hookline.search.change import InvalidChange
from hookline.search.expressions import Expression, Request
from hookline.settings import Sender
from hookline.settings.code import headers_in


class Matcher:
    """Decides which events one route takes. `name` and `route` are as in `Settings.routes`."""

    def __init__(self, name: str, route: Sender) -> None:
        patterns = "|".join(map(translate, route.types))
        self.types = re.compile(patterns) if patterns else None
        self.filter = Expression(route.filter, f"the filter of {name}") if route.filter else None

    def takes(self, data: Any, request: Request) -> bool:
        """Raises InvalidChange if its filter fails on this event."""
        return self.takes_type(request.type) and (
            self.filter is None or self.filter.holds(data, request)
        )

    def takes_type(self, type: str | None) -> bool:
        return self.types is None or self.types.match(type or "") is not None


class _Route:
    """All that the endpoint needs of one route, worked out once."""

    def __init__(self, name: str, route: Sender) -> None:
        self.lane, self.queue = LaneId.sender(name), queue_of(route)
        self.feeds, self.matcher = route.feeds, Matcher(name, route)
        self.identifier = Identifier(route) if route.entity else None
        self.takes_all, self.max_backlog = not (route.types or route.filter), route.max_backlog
        index = settings.current().indexes.get(route.index or "")
        expressions = [route.filter, route.entity, route.version]
        expressions += index.event_expressions if index else []
        provider = route.provider
        wanted = (*provider.type_headers, *provider.kept_headers, *route.keep_headers)
        credentials = {signature.header for signature in provider.signatures}
        self.kept_headers = [
            name for name in (*wanted, *headers_in(*expressions)) if name not in credentials
        ]


class Router:
    """Build one per `Sender` and keep it. No request makes it raise."""

    def __init__(self, name: str, sender: Sender) -> None:
        self._sender, self._address = sender, LaneId.sender(name).text
        self._dedup = sender.dedup
        self._routes = [_Route(*each) for each in sender.by_route(name).items()]
        self._reads_body = any(r.identifier or r.matcher.filter for r in self._routes)
        self._reads_type = any(r.matcher.types for r in self._routes)

    def entries(self, identity: Identity, headers: Headers, body: bytes) -> list[Entry]:
        """One for each route that takes the request. They are stored together or not at all."""
        type, fingerprint, data = identity.event_type, identity.fingerprint, identity.data
        is_readable = True
        if data is None and (self._reads_body or (self._reads_type and type is None)):
            try:
                data = decode(headers.get("content-type"), body)
                type = event_type(self._sender, headers, data)
            except Undecodable:
                is_readable = False
        request = Request(type, headers, datetime.now(UTC)) if self._reads_body else None
        event_id = identity.delivery_id or f"evt_{os.urandom(12).hex()}"
        # The suffix keeps apart the refs of requests that share a delivery id but are separate.
        if not self._dedup:
            fingerprint = os.urandom(8).hex()
        suffix = f"#{fingerprint}" if fingerprint else ""
        content_type = headers.get("content-type", "application/json")[:MAX_CONTENT_TYPE]
        entries: list[Entry] = []
        for route in self._routes:
            verdict = route.takes_all or _verdict(route.matcher, type, data, request, is_readable)
            if verdict is False:
                continue
            kept = {}
            for name in route.kept_headers:
                if name in headers:
                    kept[name] = headers[name]
            undecided, identifier = verdict is None, route.identifier
            entry = Entry(
                # The first record's key names the sender and not its route, so that a duplicate
                # is detected even after the routes have been changed.
                (route.lane.text if entries else self._address) + suffix,
                event_id,
                route.lane,
                route.queue,
                route.max_backlog,
                ordering_key=identifier.entity_of(data, request) if identifier else None,
                content_type=content_type,
                envelope=Envelope(headers=kept, undecided=undecided) if kept or undecided else None,
                once=True,
                event_type=type,
                feeds=route.feeds,
            )
            entries.append(entry)
        if len(entries) > 1:
            entries[0].together = len(entries) - 1
        return entries


def _verdict(
    matcher: Matcher, type: str | None, data: Any, request: Request | None, is_readable: bool
) -> bool | None:
    """Returns None if the route cannot tell. It then gets the event, so that it is not lost."""
    if not is_readable and type is None and matcher.types:
        return None
    if not matcher.takes_type(type):
        return False
    if matcher.filter is None:
        return True
    try:
        return matcher.filter.holds(data, request) if is_readable else None
    except InvalidChange:
        return None
