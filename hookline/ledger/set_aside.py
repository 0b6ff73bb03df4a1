"""Records and lanes that a script failed on, and stopped so that the others could go on."""

from typing import Any

import msgspec

from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import Record, decode_record, pack
from hookline.ledger.shards import Subject

#: The cause of the dead letters that they become.
FAULT = "fault"

_SALVAGE = Script("salvage")
UNREADABLE = (msgspec.DecodeError, UnicodeError, TypeError, AttributeError)
_LEAST = {"destination": "", "event_id": "", "lane": "", "state": "pending", "created_at": 0}


class SetAside(Subject):
    def sample(self, count: int) -> list[str]:
        """Up to `count` of their refs."""
        found = self._shards.each_up(
            lambda db: db.command("HRANDFIELD", db.key("set_aside"), count)
        )
        return [ref.decode() for refs in found for ref in refs][:count]

    def damaged_lanes(self) -> dict[LaneId, str]:
        """Those that scripts have found damaged and paused, each with what is wrong."""
        found = self._shards.each_up(lambda db: list(db.scan_hash(db.key("damaged_lanes"))))
        return {LaneId.parse(text): problem.decode() for own in found for text, problem in own}

    def forget_damage(self, lane: LaneId) -> None:
        for db in self._shards.holding(lane):
            db.transaction(("HDEL", db.key("damaged_lanes"), lane.text))

    def salvage(self, ref: str) -> Record | None:
        """Makes it a dead letter, unless it has ended. Raises ScriptFailed if that fails too."""
        return self._shards.ask([ref], self._shards.of_ref, lambda db, _: [_salvage(db, ref)])[0]


def _salvage(db: Database, ref: str) -> Record | None:
    destination, _, event_id = ref.partition("|")
    (stored,) = db.transaction(("HGET", db.key("event", event_id), destination))
    args = {"ref": ref, "bad_fields": _bad_fields(stored or b""), "cause": FAULT}
    packed = db.run(_SALVAGE, args)
    return decode_record(packed) if packed else None


def _bad_fields(stored: bytes) -> list[str]:
    try:
        fields = msgspec.msgpack.decode(stored, type=dict[str, msgspec.Raw])
    except UNREADABLE:
        return []
    return [name for name, value in fields.items() if not _is_readable(name, value)]


def _is_readable(name: str, value: Any) -> bool:
    try:
        decode_record(pack(_LEAST | {name: value}))
    except UNREADABLE:
        return False
    return True
