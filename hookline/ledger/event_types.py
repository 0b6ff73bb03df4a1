"""The catalogue of event types: a hash of their entries, and their names in order."""

from collections.abc import Sequence

from hookline.ledger.database import Script
from hookline.ledger.shards import Subject

_SWAP = Script("swap_event_type")


class EventTypes(Subject):
    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        return self._first.command("HMGET", self._first.key("event_types"), *names) if names else []

    def names(self, after: str | None, count: int, descending: bool) -> list[str]:
        return self._first.members_after(
            self._first.key("event_type_names"), after, count, descending
        )

    def swap(self, name: str, old: bytes | None, new: bytes | None) -> bool:
        """Replaces `old` with `new`. False if someone else changed it first."""
        args = {"name": name, "old": (old or b"").decode(), "new": (new or b"").decode()}
        return bool(self._first.run(_SWAP, args))
