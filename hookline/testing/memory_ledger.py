"""The stand-in for the ledger that is behind the outbox.

It has only what sending, waiting, pausing and managing destinations use. It never retries or
schedules, and any other call raises NotInOutbox.
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from hookline.isolation import NotInOutbox
from hookline.ledger import LaneId
from hookline.ledger.destinations import Changes
from hookline.ledger.records import (
    Accepted,
    AcceptResult,
    Entry,
    Envelope,
    Lane,
    Queue,
    Record,
    State,
)
from hookline.ledger.shards import Shards
from hookline.ledger.tenants import TenantHash
from hookline.sending.publish import TYPE_HEADER


@dataclass
class SentEvent:
    """One event at one destination."""

    #: A destination's name, "TENANT/NAME", or the URL as it was passed.
    destination: str
    event_id: str
    body: bytes
    content_type: str
    headers: dict[str, str]
    #: What the payload gave for the placeholders of the destination's URL.
    url_values: dict[str, str]
    #: Set by `publish`.
    event_type: str | None
    source_job: str | None
    policy: str | None
    ordering_key: str | None
    #: Seconds from now, and Unix time, as `apply_async` was given them.
    countdown: float | None
    eta: float | None
    state: State
    _record: Record = field(repr=False, compare=False)
    _content: bytes = field(repr=False, compare=False)

    @property
    def payload(self) -> Any:
        """The JSON as the receiver will read it."""
        return json.loads(self.body)


def _now() -> int:
    return int(time.time() * 1000)


def _ignore(*_: object, **__: object) -> None:
    """Stands in for a write that only workers and operators would read."""


class _Partial:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotInOutbox("Redis")


class _Deliveries(_Partial):
    def __init__(self, lanes: dict[LaneId, Lane]) -> None:
        self.events: dict[str, SentEvent] = {}
        #: The destinations whose receivers refuse everything.
        self.failing: set[str] = set()
        self._lanes = lanes
        #: Tenants' messages by ref: the payload, and when it was accepted.
        self._messages: dict[str, tuple[bytes, int]] = {}
        self._accepting = threading.Lock()

    def clear(self) -> None:
        for kept in self.events, self.failing, self._messages:
            kept.clear()

    def accept(
        self, events: Sequence[tuple[Entry, bytes]], *, stop_at_refusal: bool = False, **_: object
    ) -> Accepted:
        answers: list[AcceptResult] = []
        with self._accepting:
            while len(answers) < len(events):
                entry, body = events[len(answers)]
                if entry.deliveries is None:
                    answers.append(answer := self._accept(entry, body))
                elif (answer := self._accept_message(entry, body)) is AcceptResult.STORED:
                    answers.append(answer)
                else:
                    answers += [answer] * (1 + entry.deliveries)
                if stop_at_refusal and answer in (AcceptResult.CONFLICT, AcceptResult.DISABLED):
                    break
        return Accepted(answers, unattended=False)

    def _accept_message(self, entry: Entry, body: bytes) -> AcceptResult:
        is_new = entry.ref not in self._messages
        first, entry.accepted_at = self._messages.setdefault(entry.ref, (body, _now()))
        return AcceptResult.STORED if is_new else _repeated(first, body)

    def _accept(self, entry: Entry, body: bytes) -> AcceptResult:
        earlier = self.events.get(entry.ref)
        if earlier and entry.is_filtered:
            return AcceptResult.DUPLICATE
        if earlier and earlier.state in (State.PENDING, State.DELIVERED):
            return _repeated(earlier._content, entry.content(body))
        lane = self._lanes.setdefault(entry.lane, Lane(id=entry.lane, queue=entry.queue))
        if lane.disabled and not entry.is_filtered:
            return AcceptResult.DISABLED
        envelope = entry.envelope or Envelope()
        headers = dict(envelope.headers or {})
        self.events.pop(entry.ref, None)
        self.events[entry.ref] = event = SentEvent(
            destination=envelope.url or entry.lane.label,
            event_id=entry.event_id,
            body=body,
            content_type=entry.content_type,
            event_type=headers.pop(TYPE_HEADER, None),
            headers=headers,
            url_values=dict(envelope.url_values or {}),
            source_job=entry.job,
            policy=entry.policy,
            ordering_key=entry.ordering_key,
            countdown=None if entry.countdown is None else entry.countdown / 1000,
            eta=None if entry.eta is None else entry.eta / 1000,
            state=State.PENDING,
            _content=entry.content(body),
            _record=Record(
                destination=entry.destination,
                event_id=entry.event_id,
                lane=entry.lane,
                state=State.PENDING,
                created_at=_now(),
                job=entry.job,
                size=len(body),
                is_filtered=entry.is_filtered,
                content_type=entry.content_type,
            ),
        )
        self.advance(event)
        return AcceptResult.STORED

    def advance(self, event: SentEvent) -> None:
        """Does at once what a worker would do with a pending event."""
        lane = self._lanes[event._record.lane]
        if event._record.is_filtered:
            _end(event, State.DISCARDED)
        elif lane.disabled:
            _end(event, State.DEAD, "disabled")
        elif lane.paused:
            return
        elif event.destination in self.failing:
            _end(event, State.DEAD, "contract:400")
        else:
            _end(event, State.DELIVERED)

    def sent(self) -> list[SentEvent]:
        return [event for event in list(self.events.values()) if not event._record.is_filtered]

    def of_lane(self, lane: LaneId) -> list[SentEvent]:
        return [event for event in list(self.events.values()) if event._record.lane == lane]

    def get(self, ref: str) -> Record | None:
        return next(iter(self.get_many([ref])), None)

    def get_many(self, refs: Iterable[str]) -> list[Record]:
        return [event._record for event in map(self.events.get, refs) if event]

    def of_event(self, event_id: str, scope: str = "") -> list[Record]:
        records = self.get_many(list(self.events))
        return [r for r in records if (r.event_id, r.lane.scope) == (event_id, scope)]

    def job_counts(self, job: str, since: int | None = None) -> dict[str, int]:
        records = (r for r in self.get_many(list(self.events)) if r.job == job)
        recent = (r for r in records if r.ended_at is None or r.ended_at >= (since or 0))
        return Counter("filtered" if r.is_filtered else r.state.value for r in recent)

    def discard(self, refs: Sequence[str], *, even_pending: bool = False) -> None:
        for event in filter(None, map(self.events.get, refs)):
            if event.state is State.DEAD or (even_pending and event.state is State.PENDING):
                _end(event, State.DISCARDED)


def _repeated(first: bytes, body: bytes) -> AcceptResult:
    return AcceptResult.DUPLICATE if first == body else AcceptResult.CONFLICT


def _end(event: SentEvent, state: State, cause: str | None = None) -> None:
    event.state = state
    # Rounded up, as `wait` rounds `since`, so that an event just after that time is not left out.
    event._record = replace(event._record, state=state, cause=cause, ended_at=_now() + 1)


class _Lanes(_Partial):
    set_limits = retire = _ignore

    def __init__(self, lanes: dict[LaneId, Lane], deliveries: _Deliveries) -> None:
        self._lanes, self._deliveries = lanes, deliveries

    def get(self, lane: LaneId) -> Lane | None:
        return next(iter(self.get_many([lane])), None)

    def get_many(self, lanes: Iterable[LaneId]) -> list[Lane]:
        return [self._counted(lane) for lane in lanes if lane in self._lanes]

    def all(self) -> list[Lane]:
        return self.get_many([lane for lane in self._lanes if not lane.scope])

    def set_paused(self, lane: LaneId, queue: Queue, paused: bool, by: int | None = None) -> Lane:
        return self._change(lane, queue, **({"paused": paused} if by is None else {}))

    def set_disabled(self, lane: LaneId, disabled: bool) -> Lane:
        why, at = ("manual", _now()) if disabled else (None, None)
        return self._change(lane, Queue.WEBHOOKS, disabled=why, disabled_at=at)

    def _change(self, lane: LaneId, queue: Queue, **fields: object) -> Lane:
        self._lanes[lane] = replace(self._lanes.get(lane) or Lane(id=lane, queue=queue), **fields)
        for event in self._deliveries.of_lane(lane):
            if event.state is State.PENDING:
                self._deliveries.advance(event)
        return self._counted(lane)

    def _counted(self, lane: LaneId) -> Lane:
        states = Counter(event.state.value for event in self._deliveries.of_lane(lane))
        return replace(
            self._lanes[lane], accepted=states.total(), fresh=states["pending"], **states
        )


class _Destinations(_Partial):
    def __init__(self) -> None:
        self._stored: dict[str, bytes | None] = {}
        self._generations: dict[str, int] = {}

    def get(self, name: str) -> bytes | None:
        return self._stored.get(name)

    def swap(self, lane: LaneId, old: bytes | None, new: bytes | None) -> bool:
        self._stored[lane.name], self._generations[lane.name] = new, lane.generation
        return True

    def latest_generation(self, name: str) -> int:
        return self._generations.get(name, 0)

    def unused_lane(self, name: str) -> LaneId:
        return LaneId.destination(name, self.latest_generation(name) + 1)

    def changes_since(self, version: str | None) -> Changes:
        return Changes(None, dict(self._stored), complete=True)


class _Tenants(_Partial):
    def __init__(self) -> None:
        self._stored: dict[str, TenantHash] = {}
        #: By uid, and by the id itself.
        self._ids: dict[str, str] = {}

    def read(self, versions: Mapping[str, str]) -> list[TenantHash | bool]:
        return [self._stored.get(self._ids.get(name, ""), False) for name in versions]

    def swap(
        self,
        scope: str,
        read: str,
        version: str,
        *,
        uid: str | None = None,
        account: bytes | None = None,
        destinations: Mapping[str, bytes | None] | None = None,
    ) -> str:
        if account is None:  # a deletion, which goes on to purge the archive
            raise NotInOutbox("Redis")
        id = LaneId.messages(scope).tenant or ""
        old = self._stored.get(id, TenantHash("", b"", {}))
        if old.version != read:
            return "stale"
        others = {name: owner for name, owner in self._ids.items() if owner != id}
        if id in others or uid in others:
            return "taken"
        merged = {**old.destinations, **(destinations or {})}
        self._stored[id] = TenantHash(version, account, {n: it for n, it in merged.items() if it})
        self._ids = others | {id: id, uid or id: id}
        return "done"


class _Deployment(_Partial):
    objection_to = policy = set_policy = note_unknown = _ignore
    outline, environment = frozenset, str


class _Audit(_Partial):
    add = _ignore


class MemoryLedger(_Partial):
    def __init__(self) -> None:
        lanes: dict[LaneId, Lane] = {}
        self.deliveries = _Deliveries(lanes)
        self.lanes = _Lanes(lanes, self.deliveries)
        self.destinations, self.tenants = _Destinations(), _Tenants()
        self.deployment, self.audit = _Deployment(), _Audit()
        self.shards = Shards(tuple)  # none, so no batch is split

    def now(self) -> int:
        return _now()
