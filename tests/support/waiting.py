"""Polling, and ports for servers that tests start."""

import socket
import time


def eventually(fn, timeout=30, interval=0.02):
    """The first truthy value of `fn()`. Its exceptions are not caught."""
    deadline = time.monotonic() + timeout
    while not (value := fn()):
        if time.monotonic() > deadline:
            name = getattr(fn, "__qualname__", fn)
            raise AssertionError(f"{name} still gave {value!r} after {timeout} s")
        time.sleep(interval)
    return value


def free_port():
    """A loopback port that nothing listens on at this moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
