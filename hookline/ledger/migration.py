"""The migration of a ledger from stored format 1 to format 2."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hookline.ledger import leases
from hookline.ledger.database import Database, Script
from hookline.ledger.records import ref_of
from hookline.ledger.scanning import scan_prefix
from hookline.ledger.shards import Subject
from hookline.ledger.trail_migration import migrate_trails

logger = logging.getLogger("hookline.worker")

_MIGRATE = Script("migrate")
_RECORDS_PER_CALL = 300


class Migration(Subject):
    @cached_property
    def _db(self) -> Database:
        return Database(*self._shards.clients[0], self._shards.is_private, is_migrating=True)

    def run(self) -> list[str]:
        """Migrates the ledger if it needs that. It may be interrupted, and then run again.

        While old workers are alive it does nothing, and returns their names.
        """
        # Format 1 had no shards.
        if self._shards.count > 1 or not self._db.has_old_format():
            return []
        if alive := self._step("begin", lease_time=leases.LEASE_TIME):
            return [name.decode() for name in alive]
        logger.info("migrating the ledger to stored format 2; events are refused until it is done")
        for refs in self._all_refs():
            done = 0
            while batch := refs[done : done + _RECORDS_PER_CALL]:
                done += self._step("records", refs=batch)
        while self._step("jobs"):
            pass
        migrate_trails(self._db)
        self._step("finish")
        logger.info("the ledger is now in stored format 2")
        return []

    def _step(self, step: str, **args: object) -> Any:
        # No retry: after a restart of Redis, the scan's cursor would mean something else.
        return self._db.run(_MIGRATE, {"step": step, **args}, retry_for=0)

    def _all_refs(self) -> Iterator[list[str]]:
        """A ref may come twice."""
        prefix = self._db.key("event", "")
        for keys in scan_prefix(self._db, prefix, "hash", 1000):
            rows = self._db.pipeline(("HKEYS", key) for key in keys)
            yield [
                ref_of(destination.decode(), key.decode().removeprefix(prefix))
                for key, destinations in zip(keys, rows, strict=True)
                for destination in destinations
            ]
