"""Run-time destinations: a hash of them, and a stream of the names that changed."""

from typing import NamedTuple

from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.replicas import for_revocations
from hookline.ledger.shards import Subject

_PAGE = 500
_SWAP = Script("swap_destination")


class Changes(NamedTuple):
    version: str | None
    #: By name. None for one that was removed.
    records: dict[str, bytes | None]
    #: True if these are all that there are.
    complete: bool


class Destinations(Subject):
    @property
    def _hash(self) -> str:
        return self._first.key("destinations")

    @property
    def _log(self) -> str:
        return self._first.key("destinations_version")

    def get(self, name: str) -> bytes | None:
        record: bytes | None = self._first.transaction(("HGET", self._hash, name))[0]
        return record

    def swap(self, lane: LaneId, old: bytes | None, new: bytes | None) -> bool:
        """Replaces `old` with `new`. False if someone else changed it first."""
        keys = self._hash, self._log, self._first.key("generations")
        change = lane.name, lane.generation, old or "", new or ""
        if not self._first.call(
            _SWAP, *keys, *change, replicas=for_revocations(), check_first=True
        ):
            return False
        self.announce(lane)
        return True

    def announce(self, changed: LaneId | None = None) -> None:
        """Tells the other shards the latest version, and the generation of one that has changed."""
        if not (others := self._shards.all[1:]):
            return
        [latest] = self._first.transaction(("XREVRANGE", self._log, "+", "-", "COUNT", 1))

        def announce_in(db: Database) -> None:
            rank = _rank_of(latest[0][0].decode())
            news: list[tuple[str | int, ...]] = [
                ("ZADD", db.key("destinations_changed"), "GT", rank, "latest")
            ]
            if changed:
                news.append(("HSET", db.key("generations"), changed.name, changed.generation))
            db.transaction(*news)

        if latest:
            self._shards.try_each(announce_in, others)

    def is_latest(self, version: str | None) -> bool:
        """For when the first shard is down: whether the others know of no later change."""
        if not self._shards.are_several:
            return False
        known = self._shards.each_up(
            lambda db: db.command("ZSCORE", db.key("destinations_changed"), "latest") or 0,
            self._shards.all[1:],
        )
        return bool(max(map(float, known)) <= (_rank_of(version) if version else 0))

    def latest_generation(self, name: str) -> int:
        """Of the run-time destinations that have had this name. 0 if none is on record."""

        def known_in(db: Database) -> int:
            return int(db.transaction(("HGET", db.key("generations"), name))[0] or 0)

        known = self._shards.unless_first_is_down(lambda: known_in(self._first))
        return max(self._shards.each_up(known_in, self._shards.all[1:])) if known is None else known

    def unused_lane(self, name: str) -> LaneId:
        """The lane for a new destination of this name."""
        db = self._shards.of(LaneId.destination(name))
        # A destination of the settings file, or of stored format 1, leaves only these.
        traces = db.transaction(*(("HEXISTS", db.key(each), name) for each in ("lanes", "limits")))
        return LaneId.destination(name, (self.latest_generation(name) or any(traces)) + 1)

    def changes_since(self, version: str | None) -> Changes:
        """One small round trip if there are none."""
        if version:
            [log] = self._first.transaction(("XRANGE", self._log, version, "+", "COUNT", _PAGE))
            # If its version is not in the log, the caller is far behind or Redis has lost writes.
            if 0 < len(log) < _PAGE and log[0][0].decode() == version:
                names = list({fields[1].decode() for _, fields in log[1:]})
                records = self._first.transaction(("HMGET", self._hash, *names))[0] if names else []
                return Changes(log[-1][0].decode(), dict(zip(names, records, strict=True)), False)
        return self._everything()

    def _everything(self) -> Changes:
        """The version is read first, so that whatever changes during the scan is read again."""
        latest, (cursor, page) = self._first.transaction(
            ("XREVRANGE", self._log, "+", "-", "COUNT", 1), self._scan(b"0")
        )
        while cursor != b"0":
            [(cursor, more)] = self._first.transaction(self._scan(cursor))
            page += more
        records = dict(zip(map(bytes.decode, page[::2]), page[1::2], strict=True))
        return Changes(latest[0][0].decode() if latest else None, records, True)

    def _scan(self, cursor: bytes) -> tuple[str | int, ...]:
        return "HSCAN", self._hash, cursor.decode(), "COUNT", _PAGE


def _rank_of(version: str) -> int:
    """A stream's id as a number that a sorted set holds exactly."""
    milliseconds, _, sequence = version.partition("-")
    return int(milliseconds) * 1000 + min(int(sequence), 999)
