"""The network between Hookline and its Redis, as a relay that can be cut."""

import socket
import threading
from contextlib import suppress


class Link:
    """While `deaf` is set, Redis gets every command and its replies are lost."""

    def __init__(self, redis_port):
        self.deaf = False
        self._redis_port, self._sockets = redis_port, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def cut(self):
        _hang_up(*self._sockets.copy())
        self.deaf = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._redis_port))
                except OSError:
                    near.close()
                    continue
                self._sockets |= {near, far}
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink, carries_replies):
        lost = False  # a stream with a hole in it is not something that TCP delivers
        with source, suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if not (lost := lost or (carries_replies and self.deaf)):
                    sink.sendall(data)
        _hang_up(sink)
        self._sockets.discard(source)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
