"""Choosing dead letters. A search walks the narrowest index that its filter names."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Self

import msgspec

from hookline.errors import NotFound
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.operations.deliveries import records_of
from hookline.operations.incidents import get_incident
from hookline.operations.jobs import job_counts
from hookline.operations.names import lane_named, one_url
from hookline.pipeline.outcome import StatusClass

#: What a letter's last attempt met. "none" is for one that died untried.
CLASSES = (*(c.value for c in StatusClass if c is not StatusClass.SUCCESS), "none")

_STRIDE = 1000

#: A letter's ref and its time of death in microseconds, which no other letter shares.
Found = tuple[str, int]


class Filter(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A letter must meet every condition that is set. With none, all letters do."""

    #: A destination, a sender, one call-time URL, or the origin of many.
    destination: str | None = None
    status_class: str | None = None
    job: str | None = None
    incident: str | None = None
    #: When it died: at or after `since`, and before `until`.
    since: datetime | None = None
    until: datetime | None = None
    #: Any of these. An empty list chooses nothing.
    event_ids: Sequence[str] | None = None
    refs: Sequence[str] | None = None
    #: The last death that counts; see `pinned`.
    through: int | None = None

    def pinned(self) -> Self:
        """The same letters as now, whatever dies later: what was confirmed is what is done."""
        if self.through is not None:
            return self
        with reaching_redis() as redis:
            last: Any = redis.zrange(key("dead"), -1, -1, withscores=True)
        return msgspec.structs.replace(self, through=int(last[0][1]) if last else 0)


class Search:
    """A filter, checked and planned. A name that nothing has raises NotFound."""

    def __init__(self, where: Filter) -> None:
        lane = None if where.destination is None else lane_named(where.destination)
        self._url = one_url(where.destination or "")
        #: For the audit trail: it holds no URL but an origin.
        self.shown = msgspec.structs.replace(
            where,
            destination=f"{lane} {self._url}" if self._url else lane,
            through=None,
            event_ids=where.event_ids and where.event_ids[:100],
            refs=where.refs and where.refs[:100],
        )
        _check(where)
        self._refs = _named_refs(where)
        self._low = _microseconds(where.since) if where.since else 0
        self._high = _microseconds(where.until) - 1 if where.until else 2**53
        if where.through is not None:
            self._high = min(self._high, where.through)

        parts = {"lane": lane, "class": where.status_class, "job": where.job}
        parts["incident"] = where.incident
        indexes = [key("dead", kind, name) for kind, name in parts.items() if name is not None]
        with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
            for index in (*indexes, key("dead")):
                pipe.zcount(index, self._low, self._high)
            *sizes, everything = pipe.execute()
        ranked = sorted(zip(sizes, indexes, strict=True)) or [(everything, key("dead"))]
        self._indexes = [index for _, index in ranked]
        #: How many match, where that is known without a walk.
        self.total: int | None = None
        by_index = self._refs is None and self._url is None
        if by_index and all(size == everything for size, _ in ranked[1:]):
            self.total = ranked[0][0]

    def walk(
        self, *, newest_first: bool = False, after: int | None = None, stride: int = _STRIDE
    ) -> Iterator[Found]:
        """Letters may be replayed or discarded meanwhile: the walk goes by score, not by rank."""
        start = f"{self._url}|" if self._url else ""
        return (f for f in self._walk(newest_first, after, stride) if f[0].startswith(start))

    def _walk(self, newest_first: bool, after: int | None, stride: int) -> Iterator[Found]:
        low, high = self._low, self._high
        if after is not None:
            low, high = (low, min(high, after - 1)) if newest_first else (max(low, after + 1), high)
        if self._refs is not None:
            found = [f for f in _within(self._refs, self._indexes) if low <= f[1] <= high]
            yield from sorted(found, key=lambda f: f[1], reverse=newest_first)
            return
        narrowest, *others = self._indexes
        while found := _slice(narrowest, low, high, newest_first, stride):
            last = found[-1][1]
            if others:
                kept = set(_within([ref for ref, _ in found], others))
                found = [letter for letter in found if letter in kept]
            yield from found
            stride = min(stride * 4, _STRIDE)
            low, high = (low, last - 1) if newest_first else (last + 1, high)

    def stop_after(self, reach: int, after: int | None) -> int | None:
        """Ends a newest-first walk once it has examined `reach` letters. Returns where, if so."""
        high = self._high if after is None else min(self._high, after - 1)
        last = [] if self._refs else _slice(self._indexes[0], self._low, high, True, 2, reach - 1)
        if len(last) < 2:
            return None
        self._low = last[0][1]
        return self._low

    def count(self) -> int:
        return sum(1 for _ in self.walk()) if self.total is None else self.total


def _check(where: Filter) -> None:
    if where.status_class is not None and where.status_class not in CLASSES:
        raise NotFound(
            f"there is no class {where.status_class[:100]!r}; choose from {', '.join(CLASSES)}"
        )
    if where.job is not None:
        job_counts(where.job)
    if where.incident is not None and not get_incident(where.incident).destination:
        raise NotFound(
            f"incident {where.incident} has no dead letters of its own; "
            "`hookline status` lists those that have"
        )


def _named_refs(where: Filter) -> list[str] | None:
    if isinstance(where.event_ids, str) or isinstance(where.refs, str):
        raise TypeError("event_ids and refs are lists of text")
    if where.event_ids is None:
        return None if where.refs is None else list(set(where.refs))
    refs = {record.ref for id in where.event_ids for record in records_of(id)}
    return list(refs if where.refs is None else refs & set(where.refs))


def _microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000)


def _slice(
    index: str, low: int, high: int, newest_first: bool, count: int, skip: int = 0
) -> list[Found]:
    start, end = (high, low) if newest_first else (low, high)
    with reaching_redis() as redis:
        rows: Any = redis.zrange(
            index, start, end, newest_first, withscores=True, byscore=True, offset=skip, num=count
        )
    return [(ref.decode(), int(score)) for ref, score in rows]


def _within(refs: list[str], indexes: list[str]) -> list[Found]:
    """Those of the refs that are in every index."""
    if not refs:
        return []
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for index in indexes:
            pipe.zmscore(index, refs)
        rows = zip(refs, *pipe.execute(), strict=True)
    return [(ref, int(scores[0])) for ref, *scores in rows if None not in scores]
