"""The receiver that does the counting: `python -m benchmarks.harness.receiver_process OPTIONS`.

It is as cheap as can be, because it shares the cores with what is measured. A path that starts
with /hang is never answered, unless the event's id starts with "warm". On the control port, /COUNT
answers once that many distinct events have had a 200, /log answers with all that was seen, and
/ports with the port of each origin.
"""

import asyncio
import json
import socket
import ssl
import sys
import time
from contextlib import suppress
from typing import Any

import httptools
import uvloop

from benchmarks.harness.events import signature

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"
FAILED = b"HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n"
CHECK_EVERY = 100


class Tally:
    def __init__(self, latency: float, fail_every: int) -> None:
        self.latency, self.fail_every = latency, fail_every
        self.requests = self.badly_signed = self.hanging = self.connections = 0
        self.ports: list[int] = []
        #: By event id, when it first had a 200, on the clock that all processes share.
        self.delivered: dict[bytes, float] = {}
        self.failed_at: dict[bytes, float] = {}
        #: Seconds from each 500 to that event's next request.
        self.retry_gaps: list[float] = []
        self.awaited, self.reached = 0, asyncio.Event()

    async def control(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (request := await reader.read(4096)):
            writer.close()  # Only a check that it listens.
            return
        path = request.split()[1][1:]
        reply: dict[str, Any] = {"badly_signed": self.badly_signed, "hanging": self.hanging}
        if path == b"log":
            reply["delivered"] = {id.decode(): at for id, at in self.delivered.items()}
            reply["retry_gaps"] = self.retry_gaps
            reply["connections"] = self.connections
        elif path == b"ports":
            reply["ports"] = self.ports
        elif len(self.delivered) < int(path):
            self.awaited, self.reached = int(path), asyncio.Event()
            await self.reached.wait()
        reply["count"] = len(self.delivered)
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(reply).encode())
        await writer.drain()
        writer.close()


class Connection(asyncio.Protocol):
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.headers: dict[bytes, bytes] = {}
        self.chunks: list[bytes] = []
        self.on_body = self.chunks.append
        self.parser = httptools.HttpRequestParser(self)
        self.later = asyncio.get_running_loop().call_later

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.tally.connections += 1

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self.url = url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_message_complete(self) -> None:
        tally, event_id = self.tally, self.headers[b"webhook-id"]
        if tally.requests % CHECK_EVERY == 0:
            timestamp = self.headers[b"webhook-timestamp"].decode()
            expected = signature(event_id.decode(), timestamp, b"".join(self.chunks))
            tally.badly_signed += self.headers.get(b"webhook-signature") != expected.encode()
        self.chunks.clear()
        tally.requests += 1
        if failed_at := tally.failed_at.pop(event_id, None):
            tally.retry_gaps.append(time.monotonic() - failed_at)
        fails = bool(tally.fail_every) and tally.requests % tally.fail_every == 0
        if self.url.startswith(b"/hang") and not event_id.startswith(b"warm"):
            tally.hanging += 1
        elif tally.latency:
            self.later(tally.latency, self.answer, event_id, fails)
        else:
            self.answer(event_id, fails)

    def answer(self, event_id: bytes, fails: bool) -> None:
        if self.transport.is_closing():
            return
        tally, now = self.tally, time.monotonic()
        self.transport.write(FAILED if fails else OK)
        (tally.failed_at if fails else tally.delivered).setdefault(event_id, now)
        if len(tally.delivered) == tally.awaited:
            tally.reached.set()


async def serve(
    origins: int, control: int, latency: float, fail_every: int, pem: str | None
) -> None:
    tally, tls = Tally(latency, fail_every), None
    if pem:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pem)
    loop, starting = asyncio.get_running_loop(), set()

    def accept_all(listener: socket.socket) -> None:
        """uvloop takes one a turn, so a burst could outwait its timeout while turns are long."""
        with suppress(BlockingIOError):
            while True:
                accepted = listener.accept()[0]
                start = loop.connect_accepted_socket(lambda: Connection(tally), accepted, ssl=tls)
                starting.add(task := loop.create_task(start))
                task.add_done_callback(starting.discard)

    for _ in range(origins):
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.setblocking(False)
        loop.add_reader(listener, accept_all, listener)
        tally.ports.append(listener.getsockname()[1])
    await (await asyncio.start_server(tally.control, "127.0.0.1", control)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(**json.loads(sys.argv[1])))
