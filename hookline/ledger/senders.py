"""What is kept about senders besides their events: refused requests, and handled versions."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.shards import Subject

#: A rejected request is at fault itself. A deferred one was sound, and should be sent again.
#: An ignored one was sound too, but no route takes it.
RefusalKind = Literal["rejected", "deferred", "ignored"]
#: Refusals kept for each sender and kind, so that forged requests never push out deferred ones.
REFUSALS_KEPT = 1000

_ADD_REFUSALS = Script("add_refusals")


class Refusal(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    sender: str
    #: Milliseconds, on the receiver's clock.
    at: int
    reason: str
    kind: RefusalKind
    claimed_id: str | None = None


class RefusalTally(msgspec.Struct):
    """One sender's refusals of one kind, since a process last saved them."""

    sender: str
    kind: RefusalKind
    count: int
    latest: list[Refusal]
    last_at: int


_decode_refusal = msgspec.msgpack.Decoder(Refusal).decode


class Senders(Subject):
    def add_refusals(self, process: str, token: str, tallies: Sequence[RefusalTally]) -> None:
        """If a process repeats its last token, nothing is added."""
        args = {"process": process, "token": token, "keep": REFUSALS_KEPT, "tallies": tallies}
        self._first.run(_ADD_REFUSALS, args, retry_for=0.1)

    def refusal_counts(self) -> dict[str, dict[str, int]]:
        """For each sender that has any: a count of each kind, and "last_at" in milliseconds.

        Ignoring a request is no trouble, so it leaves "last_at" as it is.
        """
        names = (*get_args(RefusalKind), "last_at")
        counts: dict[str, dict[str, int]] = {}
        try:
            stored = self._first.counters(self._first.key("refused", "counts"))
        except StoreUnavailable as error:
            self._shards.do_without_first(error)
            return {}
        for field, value in stored.items():
            name, _, sender = field.partition(":")
            counts.setdefault(sender, dict.fromkeys(names, 0))[name] = value
        return counts

    def latest_refusals(self, senders: Iterable[str], limit: int = REFUSALS_KEPT) -> list[Refusal]:
        """Up to `limit` of each sender and kind, newest first."""
        keys = (
            self._first.key("refused", kind, s) for s in senders for kind in get_args(RefusalKind)
        )
        try:
            logs = self._first.pipeline(("LRANGE", key, 0, limit - 1) for key in keys)
        except StoreUnavailable as error:
            self._shards.do_without_first(error)
            return []
        found = (_decode_refusal(packed) for log in logs for packed in log)
        return sorted(found, key=lambda refusal: -refusal.at)

    def refusals_for(self, claimed_id: str) -> list[Refusal]:
        """The logged refusals of requests that gave this delivery id, oldest first."""
        logged = self.latest_refusals(self.refusal_counts())
        return [refusal for refusal in reversed(logged) if refusal.claimed_id == claimed_id]

    def handled_version(self, sender: str, entity: str) -> bytes | None:
        """As JSON: the newest version of the entity that the sender's handler has taken."""
        db = self._shards.of(LaneId.sender(sender))
        version: bytes | None = db.transaction(("HGET", db.key("handled", sender), entity))[0]
        return version

    def set_handled_version(self, sender: str, entity: str, version: bytes) -> None:
        db = self._shards.of(LaneId.sender(sender))
        db.transaction(("HSET", db.key("handled", sender), entity, version.decode()))
