"""The sorted sets that find dead letters by time of death. deliveries.py changes the letters."""

import heapq
from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from hookline.ledger.database import Database
from hookline.ledger.incidents import Incidents
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import Record
from hookline.ledger.shards import Shards, Subject

#: A letter's ref and its time of death in microseconds, which no other letter shares.
Found = tuple[str, int]
GroupBy = Literal["all", "lane", "class", "job", "incident"]
#: Later than any death. Redis's scores are doubles, so this is the largest exact one.
END_OF_TIME = 2**53


class Group(NamedTuple):
    """The dead letters that have one value, such as `Group("job", "nightly")`; or all of them."""

    by: GroupBy = "all"
    #: With several values, such as the lanes of one sender, a letter may have any of them.
    value: str | tuple[str, ...] = ""


class Position(NamedTuple):
    """Where a letter stands among the events of its ordering key. Later events have higher ones."""

    record: Record
    own: float
    latest_delivered: float


class DeadLetters(Subject):
    """`low` and `high` are times of death in microseconds, and both are included."""

    def __init__(self, shards: Shards, incidents: Incidents) -> None:
        super().__init__(shards)
        self._incidents = incidents

    def _holding(self, group: Group) -> list[Database]:
        """The shards that may have letters of the group."""
        if group.by == "incident":
            return list({self._incidents.shard_of(id): 0 for id in _values(group)})
        if group.by != "lane":
            return self._shards.all
        return list({self._shards.of(LaneId.parse(text)): 0 for text in _values(group)})

    def _holding_all(self, groups: Sequence[Group]) -> list[Database]:
        """No other shard has a letter that is in all of the groups."""
        return min(filter(None, map(self._holding, groups)), key=len, default=self._shards.all)

    def counts(self, groups: Sequence[Group], low: int, high: int) -> list[int]:
        """Each group's size, counted only in the shards that may have letters of all of them."""
        shards = self._holding_all(groups)
        found = self._shards.gather(lambda db: _ask(db, "ZCOUNT", groups, low, high), shards)
        return [sum(map(sum, by_shard)) for by_shard in zip(*found, strict=True)]

    def find(
        self,
        group: Group,
        count: int,
        *,
        low: int = 0,
        high: int = END_OF_TIME,
        newest_first: bool = False,
        skip: int = 0,
        beside: Sequence[Group] = (),
    ) -> list[Found]:
        """It passes over the shards that have no letters of the groups `beside`."""
        bounds: tuple[int | str, ...] = (high, low, "REV") if newest_first else (low, high)
        shards = self._holding_all([group, *beside])
        # With several sets, only the merged order can be skipped.
        start = skip if len(shards) * len(_values(group)) == 1 else 0
        limit = ("BYSCORE", "LIMIT", start, skip - start + count)
        parts = self._shards.gather(
            lambda db: [db.scored_members(key, *bounds, *limit) for key in _keys(db, group)], shards
        )
        merged = heapq.merge(*chain(*parts), key=itemgetter(1), reverse=newest_first)
        return list(islice(merged, skip - start, skip - start + count))

    def within(self, refs: Sequence[str], groups: Sequence[Group]) -> list[Found]:
        """Those of the refs that are in every group."""

        def find_in(db: Database, own: list[str]) -> list[Found | None]:
            scores = [
                [next(filter(None, each), None) for each in zip(*by_key, strict=True)]
                for by_key in _ask(db, "ZMSCORE", groups, *own)
            ]
            rows = zip(own, *scores, strict=True)
            return [None if None in died else (ref, int(died[0])) for ref, *died in rows]

        return self._shards.find(refs, self._shards.of_ref, find_in)

    def positions(self, records: Sequence[Record]) -> list[Position]:
        """For each of the letters that has an ordering key."""
        keyed = [record for record in records if record.ordering_key]
        scores = self._shards.ask(keyed, self._shards.of_record, _places)
        rows = zip(keyed, scores, strict=True)
        return [Position(record, own or 0, latest or 0) for record, (own, latest) in rows]

    def overtaken(self, records: Sequence[Record]) -> set[str]:
        """The refs of the dead letters that a later event with their ordering key has passed."""
        positions = self.positions(records)
        return {p.record.ref for p in positions if p.latest_delivered > p.own > 0}


def _values(group: Group) -> Sequence[str]:
    return [group.value] if isinstance(group.value, str) else group.value


def _keys(db: Database, group: Group) -> list[str]:
    """No letter is in two of them."""
    if group.by == "all":
        return [db.key("dead")]
    return [db.key("dead", group.by, value) for value in _values(group)]


def _ask(db: Database, command: str, groups: Sequence[Group], *args: str | int) -> list[list[Any]]:
    """For each group, the reply for each of its keys."""
    keys = [_keys(db, group) for group in groups]
    replies = iter(db.pipeline((command, key, *args) for own in keys for key in own))
    return [list(islice(replies, len(own))) for own in keys]


def _places(db: Database, records: list[Record]) -> list[Any]:
    """The member "" of the set stands for the ordering key's latest delivery."""
    return db.pipeline(
        ("ZMSCORE", db.key("ordering_dead", f"{r.lane.text}|{r.ordering_key}"), r.ref, "")
        for r in records
    )
