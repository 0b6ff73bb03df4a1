"""Roles that one process at a time should have, for as long as it keeps saying so.

For a moment two may both believe that they have one, so a role only saves work.
"""

from collections.abc import Callable
from contextlib import suppress

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database
from hookline.ledger.shards import Subject


class Roles(Subject):
    """The first shard decides. The last has a copy, and decides while the first is down."""

    def hold(self, role: str, owner: str, milliseconds: int) -> bool:
        """Takes the role if it is free, or keeps it for longer. False if another has it."""

        def hold_in(db: Database) -> bool:
            key, last = db.key("lock", role), self._shards.all[-1]
            take = "SET", key, owner, "NX", "PX", milliseconds + 1
            if db.transaction(take, ("GET", key))[1] != owner.encode():
                return False
            db.transaction(("PEXPIRE", key, milliseconds))
            if db is not last:
                with suppress(StoreUnavailable):
                    last.command("SET", last.key("lock", role), owner, "PX", milliseconds + 1)
            return True

        return self._decide(hold_in)

    def give_up(self, role: str, owner: str) -> None:
        self.hold(role, owner, 0)

    def is_held(self, role: str) -> bool:
        return self._decide(lambda db: bool(db.command("EXISTS", db.key("lock", role))))

    def _decide(self, ask: Callable[[Database], bool]) -> bool:
        answer = self._shards.unless_first_is_down(lambda: ask(self._first))
        return ask(self._shards.all[-1]) if answer is None else answer
