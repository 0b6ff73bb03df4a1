"""What the ledger stores, as Python reads it. Lua writes these as MessagePack maps.

Times are milliseconds on Redis's clock. Each stored map carries its format version as `v`.
"""

from enum import StrEnum
from typing import Literal

import msgspec

from hookline.pipeline.outcome import Outcome

#: The lane of the notices that the terminal hook works from. No total includes it.
PAGES_LANE = "hookline:pages"


class Queue(StrEnum):
    WEBHOOKS = "webhooks"
    INDEXES = "indexes"
    HANDLERS = "handlers"
    DEAD_LETTER = "dead_letter"


class State(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    DEAD = "dead"
    DISCARDED = "discarded"


class Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    """What travels with a payload, is as private as it, and is dropped with it."""

    url: str | None = None
    headers: dict[str, str] | None = None
    #: The W3C trace context of the job that enqueued it.
    trace: dict[str, str] | None = None

    def __repr__(self) -> str:
        return "Envelope(...)"


class Attempt(Outcome, frozen=True, omit_defaults=True, gc=False):
    #: Numbered on through replays.
    attempt: int = 0
    #: When it ended.
    at: int = 0
    next_retry_at: int | None = None


class Record(msgspec.Struct, kw_only=True, gc=False):
    """One delivery."""

    #: A destination's name, "url:DIGEST" for a call-time URL, or "sender:NAME" if inbound.
    destination: str
    event_id: str
    #: What its limits, breaker and incidents go by, and the name that people see.
    lane: str
    state: State
    created_at: int
    job: str | None = None
    policy: str | None = None
    ordering_key: str | None = None
    #: True while an earlier event with its ordering key has yet to end.
    in_line: bool = False
    digest: str = ""
    size: int = 0
    content_type: str = "application/json"
    envelope: Envelope | None = None
    has_body: bool = False
    erased: bool = False
    #: When its current budget began.
    started_at: int = 0
    due_at: int | None = None
    ended_at: int | None = None
    attempts: tuple[Attempt, ...] = ()
    #: Attempts in all, and attempts out of the current budget.
    tries: int = 0
    used: int = 0
    replays: int = 0
    cause: str | None = None
    incident: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.destination}|{self.event_id}"

    @property
    def last_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None


class Lane(msgspec.Struct, kw_only=True):
    """The state that all deliveries to one destination, URL origin or sender share."""

    name: str = ""
    queue: Queue
    accepted: int = 0
    pending: int = 0
    delivered: int = 0
    dead: int = 0
    discarded: int = 0
    #: Of the pending: untried, waiting for a retry, and leased. The rest wait in an ordering line.
    fresh: int = 0
    retry: int = 0
    in_flight: int = 0
    #: Running counts: attempts by status class, successes by reason, "duplicate" and "died".
    tally: dict[str, int] = {}
    paused: bool = False
    resumed_at: int = 0
    #: When its oldest waiting event is or was due. None while it is paused.
    oldest: int | None = None
    #: While its breaker is open, when the next probe may go.
    open_until: int | None = None
    #: After a 429: no attempts before `held_until`, then `pace` a second.
    held_until: int | None = None
    pace: float | None = None
    accepted_at: int | None = None
    succeeded_at: int | None = None
    failed_at: int | None = None


class Incident(msgspec.Struct, kw_only=True):
    id: str
    #: Empty for a storm or a condition, whose cause is "storm" or "stalled".
    lane: str
    cause: str
    opened_at: int
    last_at: int
    #: Dead letters that it has taken (a storm takes incidents), and those still unresolved.
    count: int
    open: int
    resolved_at: int | None = None
    #: The ref of its latest dead letter.
    example: str | None = None
    #: The storm whose page it shares.
    storm: str | None = None
    detail: str | None = None


class Alarm(msgspec.Struct, frozen=True):
    """A reason to page that is not stored: Redis cannot store it, or it is only a test."""

    kind: Literal["store", "test"]
    detail: str
    #: Alarms of one kind and occurrence are one page, whichever process raises them.
    occurrence: str
    owner: str | None = None


class Limits(msgspec.Struct, omit_defaults=True):
    """A lane's settings, as far as Lua needs them."""

    queue: Queue
    concurrency: int
    #: How long an ended record is kept.
    keep: int
    breaker: bool = False
    rate: float | None = None
    #: Only in the entry "*", which also stands for every lane that has none.
    group_wait: int | None = None


decode_record = msgspec.msgpack.Decoder(Record).decode
decode_incident = msgspec.msgpack.Decoder(Incident).decode
_decode_lane = msgspec.msgpack.Decoder(Lane).decode


def decode_lane(name: str, packed: bytes) -> Lane:
    lane = _decode_lane(packed)
    lane.name = name
    return lane
