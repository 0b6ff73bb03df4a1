"""The latest erasures, remembered for the copies that were out of reach: backups and outboxes."""

from collections.abc import Collection
from hashlib import sha256

from hookline.ledger.changes import Erasure, read_erasures
from hookline.ledger.database import Database
from hookline.ledger.replicas import for_revocations
from hookline.ledger.server import time_of
from hookline.ledger.shards import Subject

#: How many are remembered for outboxes. Every shard has a copy.
_KEPT_FOR_OUTBOXES = 50_000


class Erasures(Subject):
    def since(self, at: int) -> list[Erasure]:
        """Returns the erasures requested at or after `at`. Only the latest 100,000 are kept."""
        return read_erasures(self._first, "erased", at, "+inf", "BYSCORE")

    def add_for_outboxes(self, subjects: Collection[str]) -> None:
        """The other shards get a copy, since rows are relayed even while the first is down."""
        now = time_of(self._first)
        scored = [part for subject in subjects for part in (now, _digest(subject))]

        def add(db: Database, replicas: int | None = 0) -> None:
            key = db.key("erased_rows")
            trim = "ZREMRANGEBYRANK", key, 0, -_KEPT_FOR_OUTBOXES - 1
            db.transaction(("ZADD", key, *scored), trim, replicas=replicas)

        add(self._first, for_revocations())
        self._shards.try_each(add, self._shards.all[1:])

    def for_outboxes(self, subjects: Collection[str]) -> dict[str, int]:
        """Those of the subjects that have been erased, each with the latest time."""
        if not subjects:
            return {}
        digests = list(map(_digest, subjects))
        times = self._shards.any(lambda db: db.command("ZMSCORE", db.key("erased_rows"), *digests))
        return {each: int(float(at)) for each, at in zip(subjects, times, strict=True) if at}

    def progress(self) -> tuple[int, ...]:
        """It changes with each erasure, and as a deleted tenant's data is purged."""
        db = self._first
        latest = (db.scored_members(db.key(name), -1, -1) for name in ("erased", "former_tenants"))
        times = [at for row in latest for _, at in row]
        return *times, db.command("ZCARD", db.key("deleted_tenants"))

    def rewrite_append_only_file(self) -> None:
        """Redis does it in the background. Raises StoreUnavailable if it is doing so already."""
        self._first.command("BGREWRITEAOF")


def _digest(subject: str) -> str:
    """A subject may hold the name of a deleted tenant, which Redis must not keep."""
    return sha256(subject.encode(errors="replace")).hexdigest()[:32]
