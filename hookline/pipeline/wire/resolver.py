"""DNS with a deadline, which getaddrinfo does not have."""

import ipaddress
import os
import socket
import threading
import time
from concurrent.futures import Future

from hookline.pipeline.wire.failure import Failure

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
        except RuntimeError:
            del _lookups[host]
            raise
    try:
        return lookup.result(deadline - time.monotonic())
    except TimeoutError:
        raise Failure("dns", "DNS: timed out resolving the host name") from None


def _look_up(host: str, lookup: Future[list[str]]) -> None:
    try:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        finally:
            _lookups.pop(host, None)
        lookup.set_result(list(dict.fromkeys(str(entry[4][0]) for entry in found)))
    except Exception as error:
        lookup.set_exception(error)
