"""Our transport adapter for requests: one deadline, a bounded answer, no redirects or cookies."""

import io
import socket
import time
from functools import lru_cache
from typing import Any

import requests
from requests.adapters import BaseAdapter

from hookline.http.bursts import MAX_REQUEST
from hookline.http.connect import Connection, ConnectOptions, connect, is_forwarded
from hookline.http.pool import pool
from hookline.http.response import Failure, RawResponse, explain, timed_out
from hookline.http.watchdog import watchdog
from hookline.pipeline.headers import header_lines
from hookline.pipeline.urls import Url, parse_url

DEFAULT_HEADERS = {"User-Agent": "Hookline", "Accept": "*/*", "Accept-Encoding": "identity"}
RESENT = "sent again on a new connection, as the kept-alive one had closed"
_ONE_WRITE = 262144  # Bytes. Below this, copying the body costs less than a second write.


class Adapter(BaseAdapter):
    """`send` is the interface of requests. Webhooks call `exchange`, which is faster."""

    def __init__(self, options: ConnectOptions, max_response_bytes: int) -> None:
        super().__init__()
        self._options = options
        self._max_bytes = max_response_bytes

    def send(  # type: ignore[override]  # TLS and proxies come from ConnectOptions.
        self, request: requests.PreparedRequest, *, timeout: float, **_: Any
    ) -> requests.Response:
        """Raises Failure unless a whole response arrives. The body must be bytes."""
        body = request.body or b""
        assert isinstance(body, bytes)
        response = self.exchange(
            str(request.method),
            parse_url(str(request.url)),
            header_lines(DEFAULT_HEADERS, {k: str(v) for k, v in request.headers.items()}),
            body,
            time.monotonic() + timeout,
        )
        content = response.body(self._max_bytes + 1)
        if not response.complete or len(content) > self._max_bytes:
            error = f"the answer was cut short, too slow or over {self._max_bytes:,} bytes"
            raise Failure("incomplete", error, sent=True)
        whole = requests.Response()
        whole.request, whole.status_code = request, response.status
        whole.headers.update(response.headers)
        whole.raw = io.BytesIO(content)
        return whole

    def close(self) -> None:
        pool.clear()

    def exchange(
        self, method: str, url: Url, lines: str, body: bytes, deadline: float
    ) -> RawResponse:
        """Send checked header lines and a body. Raises Failure unless a status comes back."""
        head = f"{method} {self._target(url)}Host: {url.authority}\r\n{lines}\r\n".encode()
        key = self, url.origin
        if (kept := pool.take(key)) is None:
            return self._exchange_on(
                connect(url, self._options, deadline), key, head, body, deadline
            )
        # Use the pooled connection without checking that it is open, which costs a system call. If
        # it has closed, the request is sent again on a new one.
        try:
            response = self._exchange_on(kept, key, head, body, deadline)
            if response.status != 408 or response.reusable:  # some send a 408 as they close
                return response
        except Failure as failure:
            if failure.reason == "timeout":
                raise
        try:
            response = self._exchange_on(
                connect(url, self._options, deadline), key, head, body, deadline
            )
        except Failure as failure:
            failure.sent, failure.note = True, RESENT
            raise
        response.note = RESENT
        return response

    def _target(self, url: Url) -> str:
        """The rest of the request line, and the login for a proxy that will read it."""
        proxy = self._options.proxy
        if proxy is None or not is_forwarded(url, self._options):
            return f"{url.target} HTTP/1.1\r\n"
        login = f"Proxy-Authorization: {proxy.authorization}\r\n" if proxy.authorization else ""
        return f"{url.origin}{url.target} HTTP/1.1\r\n{login}"

    def _exchange_on(
        self, connection: Connection, key: object, head: bytes, body: bytes, deadline: float
    ) -> RawResponse:
        sock: socket.socket = connection.sock
        fd, burst, response = connection.fd, connection.burst, RawResponse()
        watchdog.watch(fd, deadline)
        sent_whole = False
        try:
            if burst and len(body) < MAX_REQUEST:
                sent, start = burst.exchange(request := head + body)
                sent_whole = sent == len(request) or _write(sock, request[sent:], b"")
            else:
                sent_whole = _write(sock, head, body)
                start = burst.exchange(b"")[1] if burst and sent_whole else b""
            response.read(sock, self._max_bytes, start, head_only=head.startswith(b"HEAD "))
        except (OSError, Failure) as error:
            if not response.status:
                late = time.monotonic() >= deadline
                raise (timed_out(sent=True) if late else explain(error, sent=True)) from None
        finally:
            if not watchdog.release(fd):
                response.complete = False
            if sent_whole and response.complete and response.reusable:
                pool.give(key, connection)
            else:
                connection.close()
        return response


def _write(sock: socket.socket, head: bytes, body: bytes) -> bool:
    """False if the receiver closed first. It may still have answered, as with a 413."""
    try:
        if len(body) < _ONE_WRITE:
            # One `send` nearly always takes it all, and gevent's `sendall` costs a second call.
            if (sent := sock.send(whole := head + body)) < len(whole):
                sock.sendall(whole[sent:])
        else:
            sock.sendall(head)
            sock.sendall(body)
    except OSError:
        return False
    return True


@lru_cache(maxsize=1024)
def adapter_for(options: ConnectOptions, max_response_bytes: int) -> Adapter:
    """Connections are pooled by adapter, so they outlive a reload of the settings."""
    return Adapter(options, max_response_bytes)
