"""Looking up a host name within a deadline, so that names that hang hold up no others."""

import ipaddress
import os
import socket
import sys
import threading
import time
from concurrent.futures import Future
from typing import Any

from hookline.http.response import Failure, short_of

#: A lookup cannot be cancelled, so one that hangs keeps its thread after its attempt has ended.
MAX_LOOKUPS = 4096

# Callers share a lookup that is under way, so a name whose DNS hangs ties up one thread only.
_lookups: dict[str, Future[list[str]]] = {}
os.register_at_fork(after_in_child=_lookups.clear)


def resolve(host: str, deadline: float) -> list[str]:
    """The host's IP addresses, best first."""
    try:
        return [str(ipaddress.ip_address(host))]
    except ValueError:
        pass
    mine: Future[list[str]] = Future()
    lookup = _lookups.setdefault(host, mine)
    if lookup is mine:
        try:
            threading.Thread(target=_look_up, args=(host, mine), daemon=True).start()
        except RuntimeError as error:
            del _lookups[host]
            mine.set_exception(error)
    try:
        return lookup.result(deadline - time.monotonic())
    except TimeoutError:
        raise Failure("dns", "DNS: timed out resolving the host name") from None
    except RuntimeError:
        raise short_of("no thread could be started") from None
    except socket.gaierror:
        # A resolver that cannot open a socket may report an unknown name. This raises the cause.
        socket.socket().close()
        raise


def _look_up(host: str, lookup: Future[list[str]]) -> None:
    try:
        try:
            _widen_thread_pool()
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        finally:
            _lookups.pop(host, None)
        lookup.set_result(list(dict.fromkeys(str(entry[4][0]) for entry in found)))
    except Exception as error:
        lookup.set_exception(error)


def _widen_thread_pool() -> None:
    """gevent resolves on a pool of ten threads. It starts more on demand, and ends idle ones."""
    if (hub := gevent_hub()) and hub.threadpool.maxsize < MAX_LOOKUPS:
        hub.threadpool.maxsize = MAX_LOOKUPS


def gevent_hub() -> Any:
    """None unless this process's sockets are gevent's."""
    monkey = sys.modules.get("gevent.monkey")
    return (
        sys.modules["gevent"].get_hub() if monkey and monkey.is_module_patched("socket") else None
    )
