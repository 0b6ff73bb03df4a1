"""The poller with which kombu waits for control commands."""

import math
import select
from socket import socket

from kombu.utils.eventio import ERR, READ


class Poller:
    """Has the methods of kombu's own pollers.

    On gevent kombu would use select(), which fails on a descriptor above 1023. It also unregisters
    sockets twice, and after they have closed.
    """

    def __init__(self) -> None:
        self._sockets: dict[int, socket] = {}

    def register(self, sock: socket, events: int) -> None:
        self._sockets[sock.fileno()] = sock

    def unregister(self, which: socket | int | None) -> None:
        self._sockets = {
            number: sock for number, sock in self._sockets.items() if which not in (number, sock)
        }

    def poll(self, timeout: float | None) -> list[tuple[int, int]]:
        poll = select.poll()
        for number in self._sockets:
            poll.register(number, select.POLLIN)
        ready = poll.poll(math.ceil(max(timeout or 0, 0) * 1000))
        return [(number, READ if events & select.POLLIN else ERR) for number, events in ready]

    def close(self) -> None:
        self._sockets.clear()
