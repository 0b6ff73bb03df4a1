"""The archive's query and result types. Importing this does not import SQLAlchemy."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from hookline.ledger import LaneId
from hookline.ledger.records import Record, State

MINUTE, HOUR = 60_000, 3_600_000
#: Counts by the minute go after this long. Those by the hour stay as long as deliveries do.
MINUTES_KEPT = 25 * HOUR


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """A delivery must meet every condition that is set."""

    #: A tenant's `LaneId.scope`. Empty for the operator's deliveries, and None for everyone's.
    tenant: str | None = ""
    #: True chooses the tenant's messages instead of its deliveries.
    messages: bool = False
    lanes: Collection[LaneId] | None = None
    #: A `Record.destination`, to tell one call-time URL from the others of its lane.
    destination: str | None = None
    job: str | None = None
    event_type: str | None = None
    event_types: Collection[str] | None = None
    states: Collection[State] = tuple(State)
    #: When it was accepted, in milliseconds: at or after `since`, and before `until`.
    since: int | None = None
    until: int | None = None

    def matches(self, record: Record) -> bool:
        """Whether a record meets the conditions other than its tenant and its state."""
        return (
            (self.lanes is None or record.lane in self.lanes)
            and self.destination in (None, record.destination)
            and self.job in (None, record.job)
            and (self.event_types is None or record.event_type in self.event_types)
            and self.event_type in (None, record.event_type)
            and (self.since is None or record.created_at >= self.since)
            and (self.until is None or record.created_at < self.until)
        )


class Row(NamedTuple):
    #: Its place in the log, which serves as a cursor. A later delivery has a higher one.
    id: int
    #: It has no envelope, and `has_body` says whether the archive holds its payload.
    record: Record


class Bucket(NamedTuple):
    """The attempts of one period that took about the same time."""

    start: int
    attempts: int
    succeeded: int
    #: The sum over all of them.
    duration_ms: int


class Read(NamedTuple):
    """When a batch of changes was read from Redis: between these two times."""

    began: int
    ended: int


def without_excerpts(record: Record) -> Record:
    """Drops the excerpts, since an engine's or a handler's error often quotes the payload."""
    attempts = tuple(msgspec.structs.replace(each, excerpt=None) for each in record.attempts)
    return msgspec.structs.replace(record, attempts=attempts)
