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
        self._cutting = threading.Lock()
        self._running = threading.Lock()

    def watch(self, fd: int, deadline: float) -> None:
        """`deadline` is on the monotonic clock. Release the socket before closing it."""
        self._deadlines[fd] = deadline
        running = self._running
        if not running.locked() and running.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, args=(running,), daemon=True).start()
            except RuntimeError:
                running.release()
                self.release(fd)
                raise

    def release(self, fd: int) -> bool:
        """False if the socket was shut down."""
        if self._deadlines.pop(fd, None) is not None:
            return True
        with self._cutting:  # Once closed, the number may be another socket's: let the cut finish.
            return False

    def _run(self, running: threading.Lock) -> None:
        while True:
            time.sleep(_TICK)
            now = time.monotonic()
            for fd, deadline in self._deadlines.copy().items():
                if deadline <= now:
                    self._cut(fd, now)
            # Let go before looking for work, so that a `watch` is seen here or starts a successor.
            running.release()
            if not self._deadlines or not running.acquire(blocking=False):
                return

    def _cut(self, fd: int, now: float) -> None:
        with self._cutting, suppress(OSError):
            if self._deadlines.get(fd, now + 1) <= now and self._deadlines.pop(fd, 0.0):
                # By number, to leave alone the TLS state that another thread is using.
                raw = _socket.socket(fileno=fd)
                try:
                    raw.shutdown(_socket.SHUT_RDWR)
                finally:
                    raw.detach()


watchdog = _Watchdog()
os.register_at_fork(after_in_child=watchdog.reset)
