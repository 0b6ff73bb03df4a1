"""Whether a document is newer than the export or replica that it is compared with."""

import time
from typing import Any

from hookline.drift.comparison import Difference
from hookline.ledger import reading
from hookline.ledger.calls import write
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.search.writer import Writer
from hookline.settings import Index

#: Microseconds since 1970, in 1973. A version past this is a time, or rises like one.
_TIMELIKE = 10**14


class Recency:
    """`as_of` is when the source was up to date, in seconds since 1970 on this machine.

    `newest` is the source's latest version, given if `as_of` is only a file's date: copying an
    old export makes that date new.
    """

    def __init__(self, writer: Writer, index: Index, as_of: float, newest: int | None) -> None:
        self._trail, self._newest = writer.trail, newest
        age = time.time() - as_of
        self._since = reading.now() / 1000 - age  # on Redis's clock, as trails are
        with reaching_redis() as redis:
            untraced: Any = redis.hget(key("drift", writer.name), "untraced")
        #: Why trails cannot show all writes since then, if they cannot.
        self.blind: str | None = None
        if not index.trail_length:
            self.blind = "`trail_length` is 0"
        elif age > index.trail_ttl:
            self.blind = "it is older than `trail_ttl`"
        elif untraced and int(untraced) / 1000 > self._since:
            self.blind = "it is older than the index's last rebuild"

    def is_newer(self, difference: Difference) -> bool:
        version, newest = difference.index_version, self._newest
        if newest is not None and isinstance(version, int) and version > max(newest, _TIMELIKE):
            return True
        touches = self._trail.read(difference.id)
        return any(t.time >= self._since and t.outcome != "stale" for t in touches)


def note_untraced_writes(index: str) -> None:
    write(("HSET", key("drift", index), "untraced", reading.now()))
