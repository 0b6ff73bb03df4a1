"""A webhook receiver that misbehaves as it is told to.

with ScriptedReceiver() as receiver:
    url = receiver.script("/orders", 500, Reply(429, headers={"Retry-After": "1"}), HANG_UP, 200)
"""

import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPException, parse_headers, responses
from io import BufferedReader
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any, Self


@dataclass(frozen=True)
class Reply:
    #: None closes the connection without an answer.
    status: int | None = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | str = b""
    #: Seconds before the answer. None waits until the client gives up.
    delay: float | None = 0
    #: Seconds between the bytes of the head, and of the body.
    drip_headers: float = 0
    drip_body: float = 0
    #: Repeat the body until the client gives up.
    endless: bool = False
    #: Close the connection afterwards, without saying so.
    close: bool = False


#: With these two, the receiver acts on the event but the client gets no response.
HANG = Reply(None, delay=None)
HANG_UP = Reply(None)


@dataclass
class Request:
    method: str
    #: Without the query.
    path: str
    query: str
    #: Names are looked up in any case.
    headers: Message
    body: bytes
    event_id: str | None
    #: Unix time of arrival.
    time: float
    #: The client's port, which tells one connection from another.
    client_port: int
    #: What was answered, if anything.
    status: int | None = None


Step = int | Reply | Callable[[Request], int | Reply]


class ScriptedReceiver:
    """Listens on the loopback interface from when it is made until it is closed."""

    def __init__(self, *, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        self._tls = tls
        self._scripts: dict[str, tuple[tuple[Step, ...], Counter[str | None]]] = {}
        self._requests: list[Request] = []
        self._acted_on: set[tuple[str, str]] = set()
        self._connections: set[socket.socket] = set()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._server = _Server(port, self._serve)
        self.port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def url(self, path: str = "/") -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}{path}"

    def script(self, path: str, *steps: Step) -> str:
        """Answer each event's requests with these steps in turn, and return the path's URL.

        The last step repeats. Scripting a path again starts every event afresh, and a path with
        no script answers 200.
        """
        self._scripts[path.partition("?")[0]] = (steps or (200,), Counter())
        return self.url(path)

    @property
    def requests(self) -> list[Request]:
        with self._changed:
            return list(self._requests)

    @property
    def effects(self) -> Counter[str]:
        """How often each Idempotency-Key was acted on, by a receiver that deduplicates per path.

        A request is acted on if it gets a 2xx, or no answer.
        """
        with self._changed:
            return Counter(key for _, key in self._acted_on)

    def wait_for(self, count: int, timeout: float = 30) -> list[Request]:
        """The requests, once there are at least `count`."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._requests) >= count, timeout):
                raise TimeoutError(f"{len(self._requests)} of {count} requests in {timeout}s")
            return list(self._requests)

    def _serve(self, connection: socket.socket, address: tuple[str, int]) -> None:
        with suppress(OSError, HTTPException, ValueError):  # Clients may leave at any point.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._connections.add(connection)
            with connection, connection.makefile("rb") as stream:
                while not self._closed.is_set() and (request := _read(stream, address[1])):
                    if not self._answer(connection, self._reply_to(request)):
                        break
        self._connections.discard(connection)

    def _reply_to(self, request: Request) -> Reply:
        with self._changed:
            steps, counts = self._scripts.get(request.path) or ((200,), Counter())
            step = steps[min(counts[request.event_id], len(steps) - 1)]
            counts[request.event_id] += 1
        answer = step(request) if callable(step) else step
        reply = Reply(answer) if isinstance(answer, int) else answer
        request.status = reply.status
        with self._changed:
            self._requests.append(request)
            if reply.status is None or 200 <= reply.status < 300:
                key = request.headers["Idempotency-Key"] or f"no key #{len(self._requests)}"
                self._acted_on.add((request.path, key))
            self._changed.notify_all()
        return reply

    def _answer(self, connection: socket.socket, reply: Reply) -> bool:
        """True if the connection stays open."""
        if reply.delay is None:
            connection.recv(1)
        elif reply.delay:
            self._closed.wait(reply.delay)
        if reply.status is None:
            return False
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        length = {} if reply.endless else {"Content-Length": str(len(body))}
        lines = [f"HTTP/1.1 {reply.status} {responses.get(reply.status, 'Scripted')}"]
        lines += [f"{name}: {value}" for name, value in {**length, **reply.headers}.items()]
        self._write(connection, "\r\n".join([*lines, "", ""]).encode(), reply.drip_headers)
        self._write(connection, body, reply.drip_body)
        while reply.endless and not self._closed.is_set():
            self._write(connection, body or b"x" * 4096, reply.drip_body)
        return not reply.close

    def _write(self, connection: socket.socket, data: bytes, drip: float) -> None:
        if not drip:
            connection.sendall(data)
            return
        for byte in data:
            connection.sendall(bytes([byte]))
            self._closed.wait(drip)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, port: int, serve: Callable[[socket.socket, tuple[str, int]], None]) -> None:
        super().__init__(("127.0.0.1", port), BaseRequestHandler)
        self._serve = serve

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._serve(request, client_address)


def _read(stream: BufferedReader, client_port: int) -> Request | None:
    """The next request, or None if the client left before the end of one."""
    if not (line := stream.readline(65536)):
        return None
    method, target, _ = line.decode().split()
    headers = parse_headers(stream)
    length = int(headers["Content-Length"] or 0)
    if len(body := stream.read(length)) < length:
        return None
    path, _, query = target.partition("?")
    event_id = headers["webhook-id"] or headers["Idempotency-Key"]
    return Request(method, path, query, headers, body, event_id, time.time(), client_port)
