"""Outcome events on their way to the first shard, where their lanes are.

The script that raises one in another shard adds it to that shard's stream (lua/lib/outcomes.lua).
It is taken out only once it is stored, and its id is fixed, so a crash loses and repeats none.
"""

import msgspec

from hookline import settings
from hookline.ledger.database import Database
from hookline.ledger.deliveries import Deliveries
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import AcceptResult, Entry, Envelope, Queue
from hookline.ledger.shards import Shards, Subject

_BATCH = 200
#: An outcome event is never refused for its lane's backlog.
_NO_LIMIT = 2**53


class _Relayed(msgspec.Struct):
    """One outcome event for one route."""

    id: str
    type: str
    lane: str
    queue: Queue
    has_filter: bool = False
    ordering_key: str | None = None


class Relay(Subject):
    def __init__(self, shards: Shards, deliveries: Deliveries) -> None:
        super().__init__(shards)
        self._deliveries = deliveries

    def pass_on(self) -> bool:
        """Moves a batch from each shard that is up. True if there may be more."""
        return self._shards.count > 1 and any(self._shards.each_up(self._pass_on))

    def _pass_on(self, db: Database) -> bool:
        rows = db.command("XRANGE", db.key("relay"), "-", "+", "COUNT", _BATCH)
        if not rows:
            return False
        events = [_event(fields) for _, fields in rows]
        # Otherwise a failover of the first shard could lose what is deleted here.
        replicas = settings.current().wait_for_replicas
        results = self._deliveries.accept(events, stop_at_refusal=True, replicas=replicas).results
        stored = [
            id.decode()
            for (id, _), result in zip(rows, results, strict=False)
            if result is not AcceptResult.FULL
        ]
        if stored:
            db.transaction(("XDEL", db.key("relay"), *stored))
        return len(stored) == _BATCH


def _event(fields: dict[bytes, bytes]) -> tuple[Entry, bytes]:
    event = msgspec.msgpack.decode(fields[b"event"], type=_Relayed)
    entry = Entry(event.lane, event.id, LaneId.parse(event.lane), event.queue, _NO_LIMIT, once=True)
    entry.event_type, entry.ordering_key = event.type, event.ordering_key
    entry.envelope = Envelope(undecided=True) if event.has_filter else None
    return entry, fields[b"body"]
