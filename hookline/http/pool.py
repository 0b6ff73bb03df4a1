"""The kept-alive connections of the whole process.

urllib3 has a pool for each origin and no limit on their total. A single pool bounds the open files
however many origins there are, and lets the busy origins keep the most connections.
"""

import os
import time
from collections import OrderedDict
from collections.abc import Hashable

from hookline.http.connect import Connection
from hookline.http.open_files import max_connections
from hookline.locks import BriefLock

#: Seconds. NAT gateways silently drop an idle connection, and using it then costs an attempt.
MAX_IDLE_TIME = 50.0
MAX_IDLE = 2048
#: Bursts to one origin overlap, so at its busiest it needs connections for about this many.
_OVERLAP = 4


class Pool:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, dict[Connection, None]] = {}
        #: Each connection's key and expiry, oldest first.
        self._by_age: OrderedDict[Connection, tuple[Hashable, float]] = OrderedDict()
        #: Keys that have lately found no connection. Those that they opened may all be in use.
        self._missed: set[Hashable] = set()
        self._forget_misses_at = 0.0
        #: No connection in the pool expires before this.
        self._fresh_until = 0.0
        self._lock = BriefLock()
        self.fit_to_limit()

    def fit_to_limit(self) -> None:
        """Call it again after changing the limit on open files."""
        self.capacity = min(MAX_IDLE, max_connections())

    def burst_per_origin(self) -> int:
        """How many requests each origin now in use may start at once, and all be kept alive."""
        origins = max(len(self._by_key), len(self._missed), 1)
        if (now := time.monotonic()) >= self._forget_misses_at:
            self._missed, self._forget_misses_at = set(), now + MAX_IDLE_TIME
        return max(self.capacity // (_OVERLAP * origins), 1)

    def take(self, key: Hashable) -> Connection | None:
        """The most recently used connection for the key."""
        with self._lock:
            if not (idle := self._by_key.get(key)):
                if len(self._missed) < self.capacity:
                    self._missed.add(key)
                return None
            connection, _ = idle.popitem()
            if not idle:
                del self._by_key[key]
            _, expiry = self._by_age.pop(connection)
        if expiry > time.monotonic():
            return connection
        connection.close()
        return None

    def give(self, key: Hashable, connection: Connection) -> None:
        """Keep the connection, in place of the oldest if that is stale or the pool is full."""
        now = time.monotonic()
        with self._lock:
            self._by_key.setdefault(key, {})[connection] = None
            self._by_age[connection] = key, now + MAX_IDLE_TIME
            has_room = len(self._by_age) <= self.capacity
            if has_room and now < self._fresh_until:
                return
            oldest, (_, self._fresh_until) = next(iter(self._by_age.items()))
            if has_room and now < self._fresh_until:
                return
            key, _ = self._by_age.pop(oldest)
            del self._by_key[key][oldest]
            if not self._by_key[key]:
                del self._by_key[key]
        oldest.close()

    def clear(self) -> None:
        """Close every idle connection. One that another process shares stays open for it."""
        with self._lock:
            connections = list(self._by_age)
            self._by_age.clear()
            self._by_key.clear()
        for connection in connections:
            connection.close()

    def _after_fork(self) -> None:
        self._lock = BriefLock()
        self.clear()


pool = Pool()
os.register_at_fork(after_in_child=pool._after_fork)
