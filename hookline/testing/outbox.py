"""A ledger in memory, for asserting what code sent. Events are checked and encoded as ever."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from hookline.ledger import LaneId
from hookline.ledger.destinations import Changes
from hookline.ledger.records import Accepted, AcceptResult, Entry, Envelope, Record, State
from hookline.sending.prepare import address
from hookline.sending.publish import TYPE_HEADER


@dataclass
class SentEvent:
    """One event at one destination."""

    #: A destination's name, or the URL as it was passed.
    destination: str
    event_id: str
    body: bytes
    content_type: str
    headers: dict[str, str]
    #: Set by `publish`.
    event_type: str | None
    source_job: str | None
    policy: str | None
    ordering_key: str | None
    #: Seconds from now, and Unix time, as `apply_async` was given them.
    countdown: float | None
    eta: float | None
    state: State
    _entry: Entry = field(repr=False, compare=False)

    @property
    def payload(self) -> Any:
        """The JSON as the receiver will read it."""
        return json.loads(self.body)


def _check_exists(destination: str) -> None:
    """Otherwise `assert not outbox.to("biling")` could never fail."""
    address(destination, "")


class Outbox(Sequence[SentEvent]):
    """The events that were accepted, in order. Each counts as delivered at once."""

    def __init__(self) -> None:
        self._events: dict[str, SentEvent] = {}
        self._failing: set[str] = set()

    def __getitem__(self, place: Any) -> Any:
        return list(self._events.values())[place]

    def __iter__(self) -> Any:
        return iter(list(self._events.values()))

    def __len__(self) -> int:
        return len(self._events)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Outbox) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Outbox({list(self)})"

    def to(self, destination: str) -> list[SentEvent]:
        if not (found := [event for event in self if event.destination == destination]):
            _check_exists(destination)
        return found

    def fail(self, destination: str) -> None:
        """Later events for this destination are refused by its receiver, so `.get()` raises."""
        _check_exists(destination)
        self._failing.add(destination)

    def clear(self) -> None:
        self._events.clear()
        self._failing.clear()

    # What follows stands in for the ledger's deliveries.

    def accept(
        self, events: Sequence[tuple[Entry, bytes]], *, stop_at_refusal: bool = False, **_: object
    ) -> Accepted:
        answers = []
        for entry, body in events:
            answers.append(self._accept(entry, body))
            if stop_at_refusal and answers[-1] is AcceptResult.CONFLICT:
                break
        return Accepted(answers, unattended=False)

    def _accept(self, entry: Entry, body: bytes) -> AcceptResult:
        ref = entry.ref
        if (earlier := self._events.get(ref)) and earlier.state is State.DELIVERED:
            return AcceptResult.DUPLICATE if earlier.body == body else AcceptResult.CONFLICT
        envelope = entry.envelope or Envelope()
        destination, headers = envelope.url or entry.lane.name, dict(envelope.headers or {})
        self._events[ref] = SentEvent(
            destination=destination,
            event_id=entry.event_id,
            body=body,
            content_type=entry.content_type,
            event_type=headers.pop(TYPE_HEADER, None),
            headers=headers,
            source_job=entry.job,
            policy=entry.policy,
            ordering_key=entry.ordering_key,
            countdown=None if entry.countdown is None else entry.countdown / 1000,
            eta=None if entry.eta is None else entry.eta / 1000,
            state=State.DEAD if destination in self._failing else State.DELIVERED,
            _entry=entry,
        )
        return AcceptResult.STORED

    def get(self, ref: str) -> Record | None:
        if (event := self._events.get(ref)) is None:
            return None
        return Record(
            destination=event._entry.destination,
            event_id=event.event_id,
            lane=event._entry.lane,
            state=event.state,
            created_at=0,
            job=event.source_job,
            size=len(event.body),
            content_type=event.content_type,
            cause="contract:400" if event.state is State.DEAD else None,
        )

    def discard(self, refs: Sequence[str], **_: object) -> None:
        for event in filter(None, map(self._events.get, refs)):
            if event.state is State.DEAD:
                event.state = State.DISCARDED


class _Destinations:
    """Stands in for the ledger's run-time destinations."""

    def __init__(self) -> None:
        self._stored: dict[str, bytes | None] = {}
        self._generations: dict[str, int] = {}

    def get(self, name: str) -> bytes | None:
        return self._stored.get(name)

    def swap(self, lane: LaneId, old: bytes | None, new: bytes | None) -> bool:
        self._stored[lane.name], self._generations[lane.name] = new, lane.generation
        return True

    def unused_lane(self, name: str) -> LaneId:
        return LaneId.destination(name, self._generations.get(name, 0) + 1)

    def changes_since(self, version: str | None) -> Changes:
        return Changes(None, dict(self._stored), complete=True)


class OutboxLedger:
    """As much of a `Ledger` as sending and managing destinations use."""

    def __init__(self, outbox: Outbox) -> None:
        self.deliveries, self.destinations = outbox, _Destinations()
        self.lanes = SimpleNamespace(set_limits=lambda limits: None)
        self.deployment = SimpleNamespace(
            objection_to=lambda _: None,
            set_policy=lambda *_: None,
            outline=frozenset,
            environment=str,
        )
        self.audit = SimpleNamespace(add=lambda action, detail: None)
