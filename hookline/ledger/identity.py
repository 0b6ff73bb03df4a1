"""What tells this ledger from another. It goes along in a failover, a move and a backup."""

from hookline.ledger.records import new_token
from hookline.ledger.server import time_of
from hookline.ledger.shards import Subject


class Identity(Subject):
    @property
    def _hash(self) -> str:
        return self._first.key("identity")

    def id(self) -> str:
        """It is made up on first use."""
        give = "HSETNX", self._hash, "id", new_token()
        return str(self._first.transaction(give, ("HGET", self._hash, "id"))[1].decode())

    def adopt(self) -> None:
        """Records that an operator has chosen this ledger, whichever one came before it."""
        self._first.transaction(("HSET", self._hash, "adopted_at", time_of(self._first)))

    def is_adopted(self, since: int = 0) -> bool:
        return int(self._first.command("HGET", self._hash, "adopted_at") or -1) >= since

    def note_used_archive(self) -> None:
        """Records that the archive already held deliveries when this ledger first met it."""
        self._first.transaction(("HSET", self._hash, "has_used_archive", 1))

    def has_used_archive(self) -> bool:
        return bool(self._first.command("HEXISTS", self._hash, "has_used_archive"))
