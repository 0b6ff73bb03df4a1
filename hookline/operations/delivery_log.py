"""The log of deliveries, from the archive: pages of it, and event ids by their start."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec

from hookline.archive import current_archive
from hookline.archive.query import Query
from hookline.destinations.lookup import name_of
from hookline.destinations.routes import lanes_within
from hookline.errors import NotFound
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.records import State
from hookline.operations.deliveries import Delivery, describe
from hookline.operations.filters import DeliveryFilter
from hookline.operations.kept import as_of_now, recent_archive
from hookline.operations.names import lane_named, one_url, within_tenant

MAX_PAGE = 10_000


class LogFilter(DeliveryFilter, frozen=True, kw_only=True):
    """Chooses archived deliveries. `since` and `until` compare the time when one was accepted.

    Only `resend` takes `event_ids` and `refs`.
    """

    #: A sender or one of its routes, even if a destination has the same name.
    sender: str | None = None
    #: With none, only the operator's own deliveries count.
    tenant: str | None = None
    event_type: str | None = None
    state: State | str | None = None

    def pinned(self) -> Self:
        """This filter, limited to what has been delivered by now.

        A resend then takes only what the operator confirmed, and takes none of it twice.
        """
        if self.through is not None:
            return self
        return msgspec.structs.replace(self, through=current_ledger().now())


class LogPage(msgspec.Struct):
    deliveries: list[Delivery]
    #: Pass it as `cursor` for the next page. None on the last one.
    next_cursor: str | None


def log(where: LogFilter | None = None, *, limit: int = 50, cursor: str | None = None) -> LogPage:
    """Newest first. No delivery repeats or goes missing if new ones arrive between pages."""
    where = where or LogFilter()
    if where.event_ids is not None or where.refs is not None:
        raise ValueError("the log takes no event ids; `show` finds an event")
    if not 1 <= limit <= MAX_PAGE:
        raise ValueError(f"limit must be from 1 to {MAX_PAGE:,}")
    if cursor is not None and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 20):
        raise NotFound(f"{cursor[:40]!r} is not a cursor of the log")
    archive = recent_archive("the log")
    rows = archive.log.page(query_of(where), limit + 1, int(cursor) if cursor else None)
    records = as_of_now([row.record for row in rows[:limit]])
    return LogPage(
        describe([record for record in records if where.state in (None, record.state)]),
        str(rows[limit - 1].id) if len(rows) > limit else None,
    )


def find_event_ids(start: str, limit: int = 20, *, tenant: str | None = None) -> list[str]:
    """The ids that begin with `start`, in alphabetical order."""
    return recent_archive("a search by the start of an id").log.event_ids(
        start, limit, within_tenant(tenant, None)[0]
    )


def query_of(where: LogFilter) -> Query:
    """Raises NotFound for an unknown name."""
    if where.state is not None and where.state not in tuple(State):
        raise NotFound(f"there is no state {where.state[:40]!r}; choose from {', '.join(State)}")
    scope, destination = within_tenant(where.tenant, where.destination)
    names = [destination, None if where.sender is None else _as_sender(where.sender)]
    chosen = [set(archived_lanes(name)) for name in names if name is not None]
    return Query(
        tenant=scope,
        lanes=set.intersection(*chosen) if chosen else None,
        destination=one_url(destination or ""),
        job=where.job,
        event_type=where.event_type,
        states=tuple(State) if where.state is None else [State(where.state)],
        since=_milliseconds(where.since),
        until=_milliseconds(where.until),
    )


def archived_lanes(name: str) -> Sequence[LaneId]:
    """The lanes that a name means. The archive also knows names that Redis has forgotten."""
    try:
        return lanes_within(lane_named(name))
    except NotFound:
        guesses = [LaneId.parse(name), LaneId.sender(name)]
        if not (lanes := current_archive().log.known_lanes(guesses)):
            raise
        return lanes[:1]


def shown(where: LogFilter) -> LogFilter:
    """For the audit trail: it holds no URL but an origin."""
    destination = where.destination
    if (
        destination
        and not where.tenant
        and (lane := archived_lanes(destination)[0]).kind is LaneKind.ORIGIN
    ):
        destination = f"{name_of(lane)} {one_url(destination) or ''}".strip()
    return where.for_audit(destination)


def _as_sender(name: str) -> str:
    return name if LaneId.parse(name).is_inbound else LaneId.sender(name).text


def _milliseconds(time: datetime | None) -> int | None:
    return round(time.timestamp() * 1000) if time else None
