"""The answers that the HTTP API gave to requests with an idempotency key."""

from hookline.ledger.database import Script
from hookline.ledger.shards import Subject

_SWAP = Script("swap_answer")


class Idempotency(Subject):
    def swap(self, name: str, old: bytes, new: bytes, milliseconds: int) -> bytes:
        """Replaces `old` with `new`, and returns what is now stored. Empty bytes are no value."""
        key = self._first.key("idempotency", name)
        stored: bytes = self._first.call(_SWAP, key, old, new, milliseconds)
        return stored
