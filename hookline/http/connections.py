"""uvicorn's HTTP protocol, with deadlines for clients and a limit on their number.

uvicorn by itself waits for ever for a request, so silent clients could use up every descriptor.
"""

import asyncio
import logging
import resource
from collections import Counter, OrderedDict
from functools import cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

logger = logging.getLogger("hookline.http")

#: Seconds that a client has for a request's headers, and then for its body. The second is a little
#: longer than the endpoint's own limit for a large body, so that the client gets that answer.
HEADER_TIME, BODY_TIME = 10.0, 65.0
MAX_HEADER_BYTES = 128 * 1024
MAX_CONNECTIONS = 4096
#: The least seconds between two log lines about closed connections.
_REPORT_EVERY = 60


class _Clients:
    """The connections of one process that are waiting for their client to send or read."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 4 * MAX_CONNECTIONS
        if 0 <= soft < wanted:
            soft = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        # The other descriptors are for Redis, uploads' files, and connections still being accepted.
        self.capacity = MAX_CONNECTIONS if soft < 0 else min(MAX_CONNECTIONS, soft * 2 // 5)
        #: Each with its deadline. The one that has been silent for longest is first.
        self.awaited: OrderedDict[Connection, float] = OrderedDict()
        self._closed: Counter[str] = Counter()
        self._loop, self._report_at = loop, 0.0
        loop.call_soon(self._close_overdue)

    def close(self, connection: "Connection", why: str | None) -> None:
        self.awaited.pop(connection, None)
        connection.connections.discard(connection)
        connection.transport.abort()
        if why:
            self._closed[why] += 1

    def close_most_silent(self) -> None:
        """Frees a place. A real request arrives quickly, so it is never the longest silent."""
        why = f"had been silent the longest when all {self.capacity:,} places were taken"
        self.close(next(iter(self.awaited)), why)

    def _close_overdue(self) -> None:
        self._loop.call_later(1, self._close_overdue)
        now = self._loop.time()
        for connection in [each for each, deadline in self.awaited.items() if deadline < now]:
            self.close(connection, None if connection.is_idle else "took too long over a request")
        if self._closed and now >= self._report_at:
            counts = "; ".join(f"{count:,} that {why}" for why, count in self._closed.items())
            logger.warning("closed connections: %s", counts)
            self._closed.clear()
            self._report_at = now + _REPORT_EVERY


_clients_on = cache(_Clients)


class Connection(HttpToolsProtocol):
    # CPython looks attributes up more slowly past 30 of them, and uvicorn nearly has that many.
    __slots__ = (
        "_clients",
        "_header_bytes",
        "_idle_time",
        "_is_mid_request",
        "_time_for_part",
        "is_idle",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._clients = _clients_on(self.loop)
        self._idle_time = max(self.timeout_keep_alive, BODY_TIME)
        #: True between an answer and the next request.
        self.is_idle = False
        self._is_mid_request = False
        #: Bytes read since the current request's headers began. None at any other time.
        self._header_bytes: int | None = None
        #: Seconds for the part of a request that has just begun. Most requests arrive in one read,
        #: so the deadline is set only if that part is still unfinished afterwards.
        self._time_for_part = 0.0

    def _await_client(self, seconds: float) -> None:
        self._clients.awaited[self] = self.loop.time() + seconds
        self._time_for_part = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_client(HEADER_TIME)
        if len(self.connections) > self._clients.capacity:
            self._clients.close_most_silent()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._clients.awaited.pop(self, None)

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            if self._header_bytes > MAX_HEADER_BYTES:
                return self._clients.close(self, "sent headers without end")
            self._header_bytes += len(data)
        super().data_received(data)
        if self._time_for_part:
            self._await_client(self._time_for_part)
        if self in self._clients.awaited:
            self._clients.awaited.move_to_end(self)
        return None

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.is_idle, self._is_mid_request, self._header_bytes = False, True, 0
        self._time_for_part = HEADER_TIME

    def on_headers_complete(self) -> None:
        self._header_bytes, self._time_for_part = None, BODY_TIME
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_mid_request = False
        if self.cycle.response_complete:  # it was answered before its body had arrived
            self._await_next_request()
        elif not self.flow.write_paused:
            self._time_for_part = 0
            self._clients.awaited.pop(self, None)

    def on_response_complete(self) -> None:
        if self._is_mid_request or self.pipeline or self.transport.is_closing():
            return super().on_response_complete()
        # Our deadline takes the place of the timer that uvicorn would start for each request.
        self._await_next_request()
        return self.flow.resume_reading() if self.flow.read_paused else None

    def pause_writing(self) -> None:
        """The client is not reading its answer."""
        super().pause_writing()
        self._await_client(BODY_TIME)

    def _await_next_request(self) -> None:
        # uvicorn's own timer for this is cancelled by any byte, even one that begins no request.
        self.is_idle = True
        self._await_client(self._idle_time)
