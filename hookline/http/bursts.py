"""Under gevent, writes all ready requests in one pass, and reads their answers in another.

A system call pushes the interpreter out of the processor's caches. Attempts take much less CPU when
their calls come together than when each greenlet makes its own in the middle of its Python code.
"""

import ssl
import sys
from functools import cache
from typing import Any

from greenlet import getcurrent

from hookline.http.response import READ_SIZE

#: Bytes. A longer request is better written at once, while it is in the processor's cache.
MAX_REQUEST = 16384
_READ = 1  # gevent's code for the event
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BurstSocket:
    """Wraps one of gevent's sockets, and makes the first write and read of an exchange."""

    __slots__ = ("_bursts", "_readable", "answer", "read", "request", "sent", "waiter", "write")

    def __init__(self, sock: Any, hub: Any) -> None:
        # These never wait, unlike the socket's own methods, so the hub may call them.
        if isinstance(sock, ssl.SSLSocket):
            self.write, self.read = sock._sslobj.write, sock._sslobj.read  # type: ignore[attr-defined]
        else:
            self.write, self.read = sock._sock.send, sock._sock.recv
        self._bursts, self._readable = _bursts_of(hub), hub.loop.io(sock.fileno(), _READ)
        self.request, self.sent = b"", 0
        #: What the first read gave or raised. None while it is awaited.
        self.answer: bytes | OSError | None = b""
        self.waiter: Any = None

    def exchange(self, request: bytes) -> tuple[int, bytes]:
        """Returns how much of the request was written and, if all was, the start of the answer.

        The caller writes and reads the rest on the socket itself. The start may be empty, and so
        may the request if the caller has written it already.
        """
        bursts = self._bursts
        if not bursts.to_write:
            bursts.hub.loop.run_callback(bursts.write_all)
        bursts.to_write.append(self)
        self.request, self.sent, self.answer, self.waiter = request, 0, b"", getcurrent()
        try:
            bursts.hub.switch()
        finally:
            answer, self.answer, self.request, self.waiter = self.answer, b"", b"", None
        if isinstance(answer, OSError):
            raise answer
        return self.sent, answer

    def await_answer(self) -> None:
        self.request, self.answer = b"", None
        # The watcher is left running between exchanges, since starting it costs a system call.
        if not self._readable.active:
            self._readable.start(self._on_readable)

    def _on_readable(self) -> None:
        if self.answer is not None:
            self._readable.stop()
            return
        try:
            self.answer = self.read(READ_SIZE)
        except _NOT_YET:  # a message of TLS itself, such as a session ticket
            return
        except OSError as error:
            self.answer = error
        self._bursts.wake(self)

    def close(self) -> None:
        """Call it before closing the socket."""
        self._readable.stop()
        self._readable.close()


class _Bursts:
    """The sockets that wait for one hub's next pass. One with no waiter has been given up."""

    def __init__(self, hub: Any) -> None:
        self.hub = hub
        self.to_write: list[BurstSocket] = []
        self._to_wake: list[BurstSocket] = []

    def write_all(self) -> None:
        sockets, self.to_write = self.to_write, []
        for sock in sockets:
            if sock.waiter is None:
                continue
            try:
                sock.sent = sock.write(sock.request) if sock.request else 0
            except OSError:  # the waiter gets it again when it writes the rest
                sock.sent = 0
            if sock.sent == len(sock.request):
                sock.await_answer()
            else:
                self.wake(sock)

    def wake(self, sock: BurstSocket) -> None:
        if not self._to_wake:
            self.hub.loop.run_callback(self._wake_all)
        self._to_wake.append(sock)

    def _wake_all(self) -> None:
        sockets, self._to_wake = self._to_wake, []
        for sock in sockets:
            try:
                if sock.waiter is not None:
                    sock.waiter.switch()
            except BaseException:
                self.hub.handle_error(sock, *sys.exc_info())


_bursts_of = cache(_Bursts)
