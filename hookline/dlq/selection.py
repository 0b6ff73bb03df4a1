"""Choosing dead letters. A search walks the smallest group that its filter names."""

from collections.abc import Iterator
from datetime import datetime
from typing import Self

import msgspec

from hookline.destinations.lookup import name_of
from hookline.destinations.routes import lanes_within
from hookline.errors import NotFound
from hookline.ledger import current_ledger
from hookline.ledger.dead_letters import END_OF_TIME, Found, Group, GroupBy
from hookline.ledger.gaps import allowing
from hookline.operations.deliveries import records_of
from hookline.operations.filters import DeliveryFilter
from hookline.operations.incidents import get_incident
from hookline.operations.jobs import job_counts
from hookline.operations.names import lane_named, one_url
from hookline.pipeline.outcome import StatusClass

#: The status class of a letter's last attempt. "none" is for a letter that was never tried.
CLASSES = (*(c.value for c in StatusClass if c is not StatusClass.SUCCESS), "none")

_STRIDE = 1000


class Filter(DeliveryFilter, frozen=True, kw_only=True):
    """Chooses dead letters. `since` and `until` compare the time when one died."""

    status_class: str | None = None
    incident: str | None = None

    def pinned(self) -> Self:
        """This filter, limited to the letters that are already dead.

        An action then affects only the letters that the operator confirmed.
        """
        if self.through is not None:
            return self
        # These filters name their own shards, so other shards may be down. If one of their own is
        # down, counting or walking the letters fails anyway.
        is_local = self.destination or self.incident or self.refs
        with allowing({} if is_local else None):
            last = current_ledger().dead_letters.find(Group(), 1, newest_first=True)
        return msgspec.structs.replace(self, through=last[0][1] if last else 0)


class Search:
    """A validated filter and the plan for reading it. An unknown name raises NotFound."""

    def __init__(self, where: Filter) -> None:
        lane = None if where.destination is None else lane_named(where.destination)
        self._url = one_url(where.destination or "")
        name = name_of(lane) if lane else None
        self.shown = where.for_audit(f"{lane} {self._url}" if self._url else name)
        _check(where)
        self._refs = _named_refs(where)
        self._low = _microseconds(where.since) if where.since else 0
        self._high = _microseconds(where.until) - 1 if where.until else END_OF_TIME
        if where.through is not None:
            self._high = min(self._high, where.through)

        self._letters = current_ledger().dead_letters
        wanted: dict[GroupBy, str | tuple[str, ...] | None] = {
            "lane": tuple(each.text for each in lanes_within(lane)) if lane else None,
            "class": where.status_class,
            "job": where.job,
            "incident": where.incident,
        }
        groups = [Group(by, value) for by, value in wanted.items() if value is not None]
        self._groups = groups or [Group()]
        #: How many match, where that is known without a walk.
        self.total: int | None = None
        if self._refs is not None:
            return
        *sizes, everything = self._letters.counts([*groups, Group()], self._low, self._high)
        ranked = sorted(zip(sizes, groups, strict=True)) or [(everything, Group())]
        self._groups = [group for _, group in ranked]
        if self._url is None and all(size == everything for size, _ in ranked[1:]):
            self.total = ranked[0][0]

    def walk(
        self, *, newest_first: bool = False, after: int | None = None, stride: int = _STRIDE
    ) -> Iterator[Found]:
        """Pages by score and not by rank, so letters may be replayed or discarded meanwhile."""
        start = f"{self._url}|" if self._url else ""
        return (f for f in self._walk(newest_first, after, stride) if f[0].startswith(start))

    def _walk(self, newest_first: bool, after: int | None, stride: int) -> Iterator[Found]:
        low, high = self._low, self._high
        if after is not None:
            low, high = (low, min(high, after - 1)) if newest_first else (max(low, after + 1), high)
        if self._refs is not None:
            found = [
                f for f in self._letters.within(self._refs, self._groups) if low <= f[1] <= high
            ]
            yield from sorted(found, key=lambda f: f[1], reverse=newest_first)
            return
        narrowest, *others = self._groups
        while found := self._letters.find(
            narrowest, stride, low=low, high=high, newest_first=newest_first, beside=others
        ):
            last = found[-1][1]
            if others:
                kept = set(self._letters.within([ref for ref, _ in found], others))
                found = [letter for letter in found if letter in kept]
            yield from found
            stride = min(stride * 4, _STRIDE)
            low, high = (low, last - 1) if newest_first else (last + 1, high)

    def stop_after(self, scan_limit: int, after: int | None) -> int | None:
        """Limits a newest-first walk to examining `scan_limit` letters.

        Returns the cursor at which it will stop, or None if it will reach the end.
        """
        high = self._high if after is None else min(self._high, after - 1)
        if self._refs:
            return None
        narrowest, *others = self._groups
        last = self._letters.find(
            narrowest,
            2,
            low=self._low,
            high=high,
            newest_first=True,
            skip=scan_limit - 1,
            beside=others,
        )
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
            "`hookline status` lists the incidents that do"
        )


def _named_refs(where: Filter) -> list[str] | None:
    if isinstance(where.event_ids, str) or isinstance(where.refs, str):
        raise TypeError("event_ids and refs are lists of text")
    if where.event_ids is None:
        return None if where.refs is None else list(set(where.refs))
    # Redis first: it holds every dead letter, and the archive may be down.
    found = (current_ledger().deliveries.of_event(id) or records_of(id) for id in where.event_ids)
    refs = {record.ref for records in found for record in records}
    return list(refs if where.refs is None else refs & set(where.refs))


def _microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000)
