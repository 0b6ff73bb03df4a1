"""What workers share besides deliveries: who is alive, locks, and Celery's own message list."""

from collections.abc import Iterator

from hookline.ledger import leases
from hookline.ledger.database import Database
from hookline.ledger.shards import Subject

#: kombu keeps one list for each step of priority.
_PRIORITY_SUFFIXES = ("", "\x06\x163", "\x06\x166", "\x06\x169")


class Workers(Subject):
    def live(self, now: int) -> list[str]:
        """The names of the workers that have renewed their leases lately."""
        span = now - leases.LEASE_TIME, "+inf", "BYSCORE"
        return sorted(self._shards.any(lambda db: db.members(db.key("workers"), *span)))

    def last_served(self) -> dict[str, int]:
        """By queue, when a worker last served it."""
        seen = self._shards.each_up(lambda db: db.counters(db.key("seen")))
        return dict(sorted(pair for own in seen for pair in own.items()))  # the latest of each

    def settings_digests(self) -> dict[str, str]:
        """By worker."""
        return {
            name: text.decode()
            for name, text in self._first.scan_hash(self._first.key("settings_digests"))
        }

    def check_may_wake(self) -> None:
        """Raises AccessDenied now if the ACL would stop a script half-way, at its wake-up call."""
        self._shards.any(lambda db: db.transaction(("SPUBLISH", db.key("wake", "dead_letter"), 0)))

    def try_lock(self, name: str, owner: str, milliseconds: int) -> bool:
        """True if `owner` now holds the lock, which then expires by itself."""

        def lock_in(db: Database) -> bool:
            key = db.key("lock", name)
            take = "SET", key, owner, "NX", "PX", milliseconds
            # If Redis's clock has stepped back, a lock would otherwise last longer by the step.
            return bool(db.transaction(take, ("PEXPIRE", key, milliseconds, "LT"))[0])

        return self._shards.any(lock_in)

    def drain_celery_messages(self) -> Iterator[bytes]:
        """A batch of the messages that other Celery routes have published, oldest first.

        Each is removed only when the next one is asked for, so a caller that fails loses none.
        """
        for key in (self._first.key("webhooks") + suffix for suffix in _PRIORITY_SUFFIXES):
            for message in reversed(self._first.command("LRANGE", key, -20, -1)):
                yield message
                self._first.command("LREM", key, -1, message)
