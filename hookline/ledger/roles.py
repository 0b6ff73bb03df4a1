"""Roles that one process at a time should have, for as long as it keeps saying so.

For a moment two may both believe that they have one, so a role only saves work.
"""

from hookline.ledger.shards import Subject


class Roles(Subject):
    def hold(self, role: str, owner: str, milliseconds: int) -> bool:
        """Takes the role if it is free, or keeps it for longer. False if another has it."""
        key = self._first.key("lock", role)
        take = "SET", key, owner, "NX", "PX", milliseconds + 1
        if self._first.transaction(take, ("GET", key))[1] != owner.encode():
            return False
        self._first.transaction(("PEXPIRE", key, milliseconds))
        return True

    def give_up(self, role: str, owner: str) -> None:
        self.hold(role, owner, 0)

    def is_held(self, role: str) -> bool:
        return bool(self._first.command("EXISTS", self._first.key("lock", role)))
