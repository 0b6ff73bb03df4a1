"""The recent part of every index's trail: batches of changes that no archive has copied.

With an archive they stay for a moment. With none they are the whole trail, and the oldest give
way to keep within a share of Redis's memory.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Script
from hookline.ledger.records import pack
from hookline.ledger.shards import Shards, Subject
from hookline.ledger.trail_batches import TrailBatch, decode_trail_batch

#: The batches take at most this many bytes, and at most this share of `maxmemory`.
MAX_BYTES, MAX_SHARE = 32 * 2**20, 0.05

_TRAIL = Script("trail")
_PAGE = 500


class Losses(NamedTuple):
    #: The id of the latest batch that gave way before it was copied.
    dropped: str | None
    #: The id of the latest batch that an archive took.
    copied: str | None


class Trails(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        self._limit, self._limit_expires = MAX_BYTES, 0.0

    def add(self, batch: TrailBatch, retry_for: float = 2.0) -> None:
        args = {"action": "add", "limit": self._current_limit()}
        self._first.run(_TRAIL, args, pack(batch), retry_for=retry_for)

    def _current_limit(self) -> int:
        if time.monotonic() >= self._limit_expires:
            self._limit_expires = time.monotonic() + 60
            with suppress(StoreUnavailable):  # an ACL may deny INFO
                most = self._first.command("INFO", "memory").get("maxmemory")
                self._limit = min(MAX_BYTES, int(most * MAX_SHARE)) if most else MAX_BYTES
        return self._limit

    def read(self, after: str | None = None) -> Iterator[tuple[str, TrailBatch]]:
        """Each batch after its id, oldest first."""
        key = self._first.key("trail")
        while True:
            with self._first.client() as client:
                rows: Any = client.xrange(key, f"({after}" if after else "-", count=_PAGE)
            for id, fields in rows:
                after = id.decode()
                yield str(after), decode_trail_batch(fields[b"batch"])
            if len(rows) < _PAGE:
                return

    def confirm(self, archive: str, through: str) -> None:
        """Call it once the archive has committed the batches up to this id."""
        while self._first.run(
            _TRAIL, {"action": "confirm", "archive": archive, "through": through}
        ):
            pass

    def losses(self) -> Losses:
        found = self._first.command("HMGET", self._first.key("trail", "state"), *Losses._fields)
        return Losses(*(id and id.decode() for id in found))
