"""This process's copy of the run-time destinations. It is first read when one is asked for."""

import math
import os
import threading
import time
from contextlib import suppress

from hookline import settings
from hookline.destinations.stored import StoredDestination, decode
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.settings import Settings

#: Seconds for which the copy is used without asking Redis.
FRESH_FOR = 0.5


class Registry:
    def __init__(self) -> None:
        #: Each change replaces this dict with a new one. It is never modified in place.
        self._added: dict[str, StoredDestination] = {}
        self._version: str | None = None
        self._settings: Settings | None = None
        self._asked_at = self._failed_at = -math.inf
        self._failure: tuple[Settings | None, str] = None, ""
        self._reading = threading.Lock()

    def recent(self) -> dict[str, StoredDestination]:
        """A copy at most FRESH_FOR seconds old. While Redis is down, it is the last one read."""
        if self._settings is not settings.current():
            return self.latest()
        age = time.monotonic() - max(self._asked_at, self._failed_at)
        if age > FRESH_FOR and not self._reading.locked():
            with suppress(StoreUnavailable):
                self.latest()
        return self._added

    def latest(self) -> dict[str, StoredDestination]:
        """A copy that includes every change made before this call. Raises StoreUnavailable."""
        called_at = time.monotonic()
        with self._reading:
            # Callers that waited for the lock share the result of one read, or its failure.
            if self._failed_at > called_at - 0.1 and self._failure[0] is settings.current():
                raise StoreUnavailable(self._failure[1])
            if self._asked_at <= called_at:
                try:
                    self._read_changes()
                except StoreUnavailable as error:
                    self._failed_at = time.monotonic()
                    self._failure = settings.current(), str(error)
                    raise
            return self._added

    def verified(self) -> dict[str, StoredDestination]:
        """Like `latest`, but also works while the first shard is down.

        The cached copy is then returned, if the other shards confirm that nothing has changed.
        A process that has no copy can go on only if there has never been a run-time destination.
        """
        try:
            return self.latest()
        except StoreUnavailable:
            # The version is read first, because it is written last.
            version, added = self._version, self._added
            if self._settings is not settings.current():
                version, added = None, {}
            if current_ledger().destinations.is_latest(version):
                return added
            raise

    def _read_changes(self) -> None:
        asked_at, now = time.monotonic(), settings.current()
        version, records, complete = current_ledger().destinations.changes_since(
            self._version if now is self._settings else None
        )
        if records or (complete and self._added):
            added = {} if complete else dict(self._added)
            for name, record in records.items():
                if record:
                    added[name] = decode(record)
                else:
                    added.pop(name, None)
            self._added = added
        self._version, self._settings, self._asked_at = version, now, asked_at

    def invalidate(self) -> None:
        """Makes the next lookup read Redis, so that this process sees its own change at once."""
        self._asked_at = self._failed_at = -math.inf

    def reset_lock(self) -> None:
        """Replaces the lock after a fork, since the thread that held it is not in the child."""
        self._reading = threading.Lock()


registry = Registry()
os.register_at_fork(after_in_child=registry.reset_lock)
