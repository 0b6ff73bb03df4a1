"""The wall-clock limit on sockets.

A socket's own timeout starts again with every byte, and costs a timer for every call. So sockets
block without one, and a single thread (a greenlet, under gevent) shuts down those that are past
their deadline. That wakes whoever waits on them, in a handshake, a send or a read alike.
"""

import _socket
import os
import threading
import time
from contextlib import suppress

_TICK = 0.025  # Seconds: the most by which a deadline is overrun.


class _Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._deadlines: dict[int, float] = {}
        self._shutting_down = threading.Lock()
        self._started = threading.Lock()
        self._wanted = threading.Event()
        self._is_watching = False

    def watch(self, fd: int, deadline: float) -> None:
        """`deadline` is on the monotonic clock. Release the socket before closing it."""
        self._deadlines[fd] = deadline
        if self._is_watching:
            return
        if self._started.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, daemon=True).start()
            except RuntimeError:
                self._started.release()
                self.release(fd)
                raise
        self._wanted.set()

    def release(self, fd: int) -> bool:
        """False if the socket was shut down."""
        if self._deadlines.pop(fd, None) is not None:
            return True
        # Wait for the shutdown to finish. Once the caller closes the socket, another may reuse its
        # descriptor.
        with self._shutting_down:
            return False

    def _run(self) -> None:
        while True:
            self._wanted.wait()
            self._is_watching = True
            time.sleep(_TICK)
            now, deadlines = time.monotonic(), self._deadlines.copy()
            if min(deadlines.values(), default=now) <= now:
                for fd, deadline in deadlines.items():
                    if deadline <= now:
                        self._shut_down(fd, now)
            if self._deadlines:
                continue
            # Cleared before looking for work, so that a `watch` is seen here or sets it again.
            self._wanted.clear()
            self._is_watching = False
            if self._deadlines:
                self._wanted.set()

    def _shut_down(self, fd: int, now: float) -> None:
        with self._shutting_down, suppress(OSError):
            if self._deadlines.get(fd, now + 1) <= now and self._deadlines.pop(fd, 0.0):
                # Use the bare descriptor, so as not to touch TLS state that another thread is
                # using.
                raw = _socket.socket(fileno=fd)
                try:
                    raw.shutdown(_socket.SHUT_RDWR)
                finally:
                    raw.detach()


watchdog = _Watchdog()
os.register_at_fork(after_in_child=watchdog.reset)
