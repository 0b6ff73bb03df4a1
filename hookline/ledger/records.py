"""What the ledger stores, as Python reads it. Lua writes these as MessagePack maps.

Times are milliseconds on Redis's clock. Each stored map carries its format version as `v`.
"""

import os
from datetime import UTC, datetime
from enum import Enum, StrEnum
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal

import msgspec

from hookline.ledger.lane_id import LaneId
from hookline.pipeline.encode import JSON
from hookline.pipeline.outcome import Outcome, StatusClass

_UNSET = LaneId.destination("")


class Queue(StrEnum):
    WEBHOOKS = "webhooks"
    INDEXES = "indexes"
    HANDLERS = "handlers"
    DEAD_LETTER = "dead_letter"


#: The queues that hold events. The other one, `dead_letter`, holds notices for the terminal hook.
EVENT_QUEUES = (Queue.WEBHOOKS, Queue.INDEXES, Queue.HANDLERS)


class State(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    DEAD = "dead"
    DISCARDED = "discarded"


class Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    """Request details that are as private as the payload, and are dropped with it."""

    url: str | None = None
    headers: dict[str, str] | None = None
    #: The W3C trace context of the job that enqueued it.
    trace: dict[str, str] | None = None
    #: True if its route could not tell whether to take it, so that each attempt must ask again.
    undecided: bool = False
    #: If an event asked for several changes, the one document that this record is about.
    document_id: str | None = None
    #: For a tenant's message whose id the caller chose: a digest of the call's idempotency key.
    request: str | None = None
    #: False if it was forwarded by a route whose payloads must stay out of the archive.
    keep_payload: bool = True
    #: The payload's values for the placeholders of its destination's URL.
    url_values: dict[str, str] | None = None
    #: True if its destination made the body from the payload, which is not kept.
    is_reshaped: bool = False

    def __repr__(self) -> str:
        return "Envelope(...)"


class InitialFailure(msgspec.Struct):
    """Why an event is a dead letter from the start."""

    cause: str
    outcome: Outcome


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """An event on its way in, without its payload. `Record` explains the fields that it shares."""

    destination: str
    event_id: str
    lane: LaneId
    queue: Queue
    max_backlog: int
    job: str | None = None
    policy: str | None = None
    ordering_key: str | None = None
    #: `encode` returns this very object, so most entries and records leave the field out.
    content_type: str = JSON
    envelope: Envelope | None = None
    #: When it falls due, in milliseconds: from now, or since the epoch.
    countdown: int | None = None
    eta: int | None = None
    #: True makes any repeat of the id a duplicate, whatever its bytes or state.
    once: bool = False
    #: When its row in an outbox was written. It restarts no delivery that has ended since.
    written_at: int | None = None
    #: From `Erasures.guard`. If such an erasure has been made, it is dropped as a duplicate.
    unless_erased: tuple[int, list[str]] | None = None
    initial_failure: InitialFailure | None = None
    event_type: str | None = None
    #: For a resend: the archive's copy of the record. The delivery then starts again even
    #: if it was delivered, and keeps its identity and history.
    previous: "Record | None" = None
    #: How many of the next entries are stored atomically with this one. They all have `once`.
    together: int | None = None
    #: For its lane: see `Lane.feeds`.
    feeds: str | None = None
    from_outcome: bool = False
    channels: tuple[str, ...] | None = None
    #: Only for a tenant's message: how many of the following entries are its deliveries.
    deliveries: int | None = None
    is_test: bool = False
    is_filtered: bool = False
    # `accept` fills in the rest.
    digest: str = ""
    size: int = -1
    staged: str | None = None
    body_number: int | None = None
    #: For a tenant's message, when it was first stored.
    accepted_at: int | None = None
    #: True if it was refused as FULL because its lane holds too much of Redis's memory.
    lacked_memory: bool = False
    #: True if it was refused as FULL because its tenant holds all the memory that it may.
    exceeded_share: bool = False
    #: If it was answered UNAVAILABLE, why.
    outage: str | None = None

    @property
    def ref(self) -> str:
        return ref_of(self.destination, self.event_id)

    def content(self, body: bytes) -> bytes:
        """What tells a repeat of its id from a conflict.

        That is the body, and the URL's values too if a reshaped body may have lost them.
        """
        if (envelope := self.envelope) and envelope.is_reshaped and envelope.url_values:
            return msgspec.json.encode(envelope.url_values, order="sorted") + body
        return body


class AcceptResult(Enum):
    STORED = b"stored"
    DUPLICATE = b"duplicate"
    #: The id is in use with other bytes.
    CONFLICT = b"conflict"
    #: The lane is at its `max_backlog`, or holds too much of Redis's memory.
    FULL = b"full"
    DISABLED = b"disabled"
    # Only a caller that asks for `each_shard` gets these two.
    #: Its shard did not answer, while others did. It may have been stored all the same.
    UNAVAILABLE = b"unavailable"
    #: It was not tried, because its shard stopped at an earlier refusal.
    UNTRIED = b"untried"


class Accepted(msgspec.Struct, gc=False):
    results: list[AcceptResult]
    #: True, for one caller a minute, if no worker has served the queue for five minutes.
    unattended: bool


class Attempt(Outcome, frozen=True, omit_defaults=True, gc=False):
    #: Its number. A replay does not start the count again.
    attempt: int = 0
    #: When it ended.
    at: int = 0
    next_retry_at: int | None = None


class Record(msgspec.Struct, kw_only=True, gc=False):
    """One delivery."""

    #: A destination's name, "url:DIGEST" for a call-time URL, or "sender:NAME" if inbound.
    #: A request's further routes have "sender:NAME/ROUTE", so only `lane` tells every route.
    destination: str
    event_id: str
    lane: LaneId
    state: State
    created_at: int
    #: True if only a mark is left, which knows the ref, lane, job, state, `ended_at` and `erased`.
    is_mark: bool = False
    revision: int = msgspec.field(default=0, name="turn")
    #: The type that it was published or received with.
    event_type: str | None = None
    #: Only a tenant's events have channels. A test event was meant for one destination alone.
    channels: tuple[str, ...] = ()
    is_test: bool = False
    #: True if its destination's filter left it out. It is then discarded from the start.
    is_filtered: bool = False
    #: Its sequence number among the records that share its ordering key.
    place: int | None = None
    #: The id of the archive that is known to hold its payload.
    copied_to: str | None = None
    job: str | None = None
    policy: str | None = None
    ordering_key: str | None = None
    #: True while an earlier event with its ordering key has yet to end.
    is_blocked: bool = msgspec.field(default=False, name="in_line")
    digest: str = ""
    size: int = 0
    content_type: str = JSON
    envelope: Envelope | None = None
    has_body: bool = False
    erased: bool = False
    #: When it first falls due and, once an attempt has failed, when its deadline began to run.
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
    #: True if an outcome event led to it. It then raises none of its own.
    from_outcome: bool = False

    @property
    def ref(self) -> str:
        return ref_of(self.destination, self.event_id)

    @property
    def headers(self) -> dict[str, str]:
        return (self.envelope.headers if self.envelope else None) or {}

    @property
    def last_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def last_failure(self) -> Attempt | None:
        failed = (a for a in reversed(self.attempts) if a.status_class is not StatusClass.SUCCESS)
        return next(failed, None)


class SlowedUrl(msgspec.Struct):
    """A call-time URL that has asked to slow down. `Lane` explains the fields."""

    held_until: int | None = None
    pace: float | None = None


class Lane(msgspec.Struct, kw_only=True):
    """The state that all deliveries to one destination, URL origin or sender share."""

    #: Not stored: `decode_lane` sets it.
    id: LaneId = _UNSET
    queue: Queue
    accepted: int = 0
    pending: int = 0
    delivered: int = 0
    dead: int = 0
    discarded: int = 0
    #: A tenant's dead letters that have left Redis for the archive.
    archived: int = 0
    #: About how much of Redis's memory its pending and dead deliveries hold.
    bytes: int = 0
    #: How many of its records are whole, and when the latest of its marks ended.
    kept: int = 0
    marked_at: int | None = None
    #: When an event was last refused because it holds too much memory.
    refused_at: int | None = None
    #: True once its destination or sender is gone from the settings.
    removed: bool = False
    #: Pending deliveries that are untried, waiting for a retry, and leased. The other pending ones
    #: are blocked by their ordering keys.
    fresh: int = 0
    retry: int = 0
    in_flight: int = 0
    #: Running counts: attempts by status class, successes by reason, "duplicate" and "died".
    tally: dict[str, int] = {}
    paused: bool = False
    resumed_at: int = 0
    #: Why it takes no events: a 410, `disable_after` without a success, or someone's choice.
    disabled: Literal["gone", "failing", "manual"] | None = None
    disabled_at: int | None = None
    #: When the first attempt failed that no success has followed.
    failing_since: int | None = None
    #: When its oldest waiting event is or was due. None while it is paused.
    oldest: int | None = None
    #: While its breaker is open, when the next probe may go.
    open_until: int | None = None
    #: While its breaker is open, when it first opened.
    down_since: int | None = None
    #: True if its latest attempt failed slowly. It then gets only the slots that others can spare.
    timing_out: bool = False
    #: After a 429: no attempts before `held_until`, then `pace` a second.
    held_until: int | None = None
    pace: float | None = None
    #: For a sender's route, where its latest event was bound, such as "index products".
    feeds: str | None = None
    #: For an origin, by `Record.destination`.
    urls: dict[str, SlowedUrl] = {}
    accepted_at: int | None = None
    succeeded_at: int | None = None
    failed_at: int | None = None

    def deadline_start(self, record: Record) -> int | None:
        """None if the record's deadline is not running. lua/lib/lane.lua has the same rule."""
        since = 0 if record.used else self.down_since
        return None if since is None else max(since, record.started_at, self.resumed_at)


class Condition(msgspec.Struct, frozen=True, kw_only=True):
    """A kind of trouble other than dead letters. Its words go to pagers, so they hold no secret."""

    #: Its incidents' cause, and its pages' kind. No dead letter has this cause.
    name: str
    headline: str
    next_action: str
    #: Already quoted for a shell.
    command: str = "hookline doctor"


class Incident(msgspec.Struct, kw_only=True):
    id: str
    stored_lane: str = msgspec.field(name="lane")
    cause: str
    opened_at: int
    last_at: int
    #: How many dead letters have joined it, and how many are unresolved. A storm counts incidents.
    count: int
    open: int
    resolved_at: int | None = None
    #: The ref of its latest dead letter.
    example: str | None = None
    #: The outcome of the last attempt at its latest attempted letter. Format 1 did not store it.
    outcome: Outcome | None = None
    #: The incident that a letter of it last joined, by dying again after a replay.
    moved_to: str | None = None
    #: The storm whose page it shares.
    storm: str | None = None
    #: For a condition: its fixed texts, what is wrong, and the index that it is about, if any.
    condition: Condition | None = None
    detail: str | None = None
    index: str | None = None
    #: Whom a storm or a condition pages. None leaves that to the settings.
    owner: str | None = None
    #: For a storm: when the earliest of its incidents opened.
    since: int | None = None

    @property
    def is_condition(self) -> bool:
        return self.detail is not None

    @property
    def is_storm(self) -> bool:
        return self.cause == "storm"

    @property
    def subject(self) -> str | None:
        """The lane or index that it is about, in words. None if it is about the deployment."""
        return str(self.lane) if self.lane else self.index and f"index {self.index}"

    @property
    def lane(self) -> LaneId | None:
        """None for a storm, and for a condition of an index or of the whole deployment."""
        return LaneId.parse(self.stored_lane) if self.stored_lane else None


class Alarm(msgspec.Struct, frozen=True):
    """A reason to page that is not stored: Redis cannot store it, or it is only a test."""

    kind: Literal["store", "test"]
    detail: str
    #: Alarms of one kind and occurrence are one page, whichever process raises them.
    occurrence: str
    owner: str | None = None


class Share(msgspec.Struct, omit_defaults=True):
    """What all of a tenant's lanes may use together. None stands for the default."""

    #: Attempts in flight, attempts a second, and the memory of pending and dead deliveries.
    slots: int | None = None
    rate: float | None = None
    bytes: int | None = None


class OutcomeRoute(msgspec.Struct, omit_defaults=True):
    lane: LaneId
    queue: Queue
    has_filter: bool = False


class Limits(msgspec.Struct, omit_defaults=True):
    """A lane's settings, as far as Lua needs them."""

    queue: Queue
    concurrency: int
    #: How long an ended delivery is remembered.
    keep: int
    breaker: bool = False
    rate: float | None = None
    #: Whether a delivered payload waits for the archive. None: only if one is bound.
    keep_payloads: bool | None = None
    #: If set, a 410 disables the lane, and so does failing for this long.
    disable_after: int | None = None
    #: Only in the limits of a tenant's lane of messages, and in the default limits.
    share: Share | None = None
    #: Only in the default limits. The routes are listed by the type of event that they take.
    group_wait: int | None = None
    outcome_routes: dict[str, list[OutcomeRoute]] | None = None


# A lane's id is the only type that msgspec needs help with, in either direction.
_decode_lane_id: Any = lru_cache(maxsize=2**16)(lambda _, text: LaneId.parse(text))
pack = msgspec.msgpack.Encoder(enc_hook=attrgetter("text")).encode
decode_record = msgspec.msgpack.Decoder(Record, dec_hook=_decode_lane_id).decode
decode_incident = msgspec.msgpack.Decoder(Incident).decode
_decode_lane = msgspec.msgpack.Decoder(Lane).decode


def decode_lane(id: LaneId, packed: bytes) -> Lane:
    lane = _decode_lane(packed)
    lane.id = id
    return lane


def ref_of(destination: str, event_id: str) -> str:
    """What names one delivery."""
    return f"{destination}|{event_id}"


def destination_in(ref: str) -> str:
    return ref.partition("|")[0]


def new_token() -> str:
    """Names one call, so that a script can recognise the call if it comes twice."""
    return os.urandom(8).hex()


def as_time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
