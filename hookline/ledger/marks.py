"""Marks: the few bytes that are left of an ended delivery. lua/lib/marks.lua has their layout."""

from collections.abc import Iterator, Sequence
from hashlib import sha1
from typing import NamedTuple

import msgspec

from hookline.ledger.database import Database, Script
from hookline.ledger.records import Record, State, decode_record
from hookline.ledger.shards import Subject

_READ, _SWEEP = Script("read_marks"), Script("sweep_marks")
#: These keep each call to a few milliseconds of Redis's time.
_REFS_PER_CALL, _BUCKETS_PER_CALL = 200, 30
#: A filtered record's mark has this in place of its payload's digest.
_FILTERED = b"\xff" * 8


class Mark(NamedTuple):
    ended_at: int
    state: State
    lane_number: int
    #: 0 if it has no source job.
    job_number: int
    is_filtered: bool


def read_mark(value: bytes) -> Mark:
    ending, numbers = int.from_bytes(value[:6]), value[14:]
    # One or two MessagePack numbers follow each other. A header makes a list of them.
    try:
        lane, job = msgspec.msgpack.decode(b"\x92" + numbers)
    except msgspec.DecodeError:
        lane, job = msgspec.msgpack.decode(numbers), 0
    state = State.DISCARDED if ending % 2 else State.DELIVERED
    return Mark(ending // 4, state, lane, job, value[6:14] == _FILTERED)


def delivered_mark(record: Record) -> tuple[msgspec.Raw, msgspec.Raw]:
    """Its mark's field and the start of its value, which take Lua several times as long to make.

    They are MessagePack strings of 12 and 14 bytes, since Redis cannot decode the binary type.
    """
    field = sha1(record.ref.encode(), usedforsecurity=False).digest()[:12]
    start = ((record.ended_at or 0) * 4).to_bytes(6) + bytes.fromhex(record.digest[:16])
    return msgspec.Raw(b"\xac" + field), msgspec.Raw(b"\xae" + start)


def bucket_of(field: bytes, bucket_count: int) -> int:
    span = 1 << bucket_count.bit_length()
    number = int.from_bytes(field[:4]) % span
    return number if number < bucket_count else number - span // 2


class Marks(Subject):
    def count(self) -> int:
        """It includes expired marks that have not been swept yet."""
        return self._shards.counters("totals")["marks"]

    def sample_endings(self) -> list[int]:
        """When each of a few hundred marks ended. Marks are hashed, so any buckets are a sample."""
        found = self._shards.each(
            lambda db: db.pipeline(("HVALS", db.key("marks", n)) for n in range(10))
        )
        return [read_mark(mark).ended_at for rows in found for row in rows for mark in row]

    def sweep(self) -> bool:
        """Frees a batch of expired marks. True if more are due."""
        return any(self._shards.each_up(lambda db: db.run(_SWEEP, {"count": _BUCKETS_PER_CALL})))


def find_marks(db: Database, refs: Sequence[str]) -> Iterator[Record | None]:
    """One answer for each ref, in order."""
    for start in range(0, len(refs), _REFS_PER_CALL):
        for packed in db.run(_READ, {"refs": refs[start : start + _REFS_PER_CALL]}):
            yield decode_record(packed) if packed else None


def marked_lanes(db: Database) -> list[str]:
    """The stored names of the lanes that may have marks."""
    return [name.decode() for name in db.command("HVALS", db.key("lane_names"))]
