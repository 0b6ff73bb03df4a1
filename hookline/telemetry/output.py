"""Writing log lines to a descriptor without ever waiting for whatever reads it."""

import _thread
import os
import select
import stat
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

#: Bytes that may wait for the reader. Lines that do not fit are dropped.
MAX_WAITING = 8 << 20
#: Seconds that an exiting process gives the reader to take what still waits.
DRAIN_TIME = 2.0


def _unpatched(module: ModuleType, name: str) -> Any:
    """The standard function, even under gevent, where a blocked write would stop every greenlet."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original(module.__name__, name) if monkey else getattr(module, name)


class Output:
    """A file is written directly. A pipe, socket or terminal may block, so a thread writes to it.

    `write` takes no lock, so a signal handler may call it. `report` makes the line that says how
    many were dropped, which is written as soon as writing works again.
    """

    def __init__(self, descriptor: int, report: Callable[[int], bytes]) -> None:
        self._descriptor, self._report = descriptor, report
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._waiting: deque[bytes] = deque()
        self._waiting_bytes = self._dropped = 0
        self._may_block: bool | None = None
        #: Released to wake the thread.
        self._wake: Any = None

    def write(self, lines: bytes) -> None:
        if self._may_block is None:
            self._start()
        if not self._may_block:
            self._write_now(lines)
            return
        start = 0
        while start < len(lines):
            # A longer write to a pipe could be interleaved with another process's.
            end = lines.rfind(b"\n", start, start + select.PIPE_BUF) + 1
            end = end or lines.find(b"\n", start) + 1 or len(lines)
            self._queue(lines[start:end])
            start = end

    def _queue(self, lines: bytes) -> None:
        if self._waiting_bytes + len(lines) > MAX_WAITING:
            self._dropped += lines.count(b"\n")
        else:
            self._waiting_bytes += len(lines)
            self._waiting.append(lines)
            with suppress(RuntimeError):  # it has been woken already
                self._wake.release()

    def drain(self) -> None:
        give_up, sleep = time.monotonic() + DRAIN_TIME, _unpatched(time, "sleep")
        while self._waiting and time.monotonic() < give_up:
            sleep(0.005)

    def _start(self) -> None:
        self._wake, self._may_block = _unpatched(_thread, "allocate_lock")(), True
        with suppress(OSError):
            self._may_block = not stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        if self._may_block:
            _unpatched(_thread, "start_new_thread")(self._write_waiting, ())

    def _write_waiting(self) -> None:
        while self._wake.acquire():
            while self._waiting:
                self._write_now(self._waiting[0])
                self._waiting_bytes -= len(self._waiting.popleft())

    def _write_now(self, lines: bytes) -> None:
        try:
            self._write_all(lines)
        except OSError:  # the reader has gone, or the disk is full
            self._dropped += lines.count(b"\n")
            return
        if dropped := self._dropped:
            with suppress(OSError):
                self._write_all(self._report(dropped))
                self._dropped -= dropped

    def _write_all(self, data: bytes) -> None:
        while data:
            try:
                data = data[_write(self._descriptor, data) :]
            except BlockingIOError:  # another program made the shared descriptor non-blocking
                _unpatched(select, "select")([], [self._descriptor], [])


_write = _unpatched(os, "write")
