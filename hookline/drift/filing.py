"""Sending a run's findings to review, each once."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from hookline.drift.events import own_sender
from hookline.drift.items import CAUSE
from hookline.ledger import changing
from hookline.ledger.accepting import Answer, Entry, Stillborn
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.ledger.records import Queue
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content
from hookline.search.change import Change, Version
from hookline.sending.store import store
from hookline.targets.lookup import SENDER

#: New items from one run. More than this is one cause, which no person settles item by item.
MOST_PER_RUN = 1000
_PER_CALL = 200

AHEAD = Outcome(
    StatusClass.REVIEW,
    None,
    "ahead",
    "the index has a later version than its source",
    no_effect=True,
)
ORPHANED = Outcome(
    StatusClass.REVIEW, None, "orphaned", "the source no longer has the document", no_effect=True
)
_GONE = Outcome(StatusClass.SUCCESS, reason="withdrawn", note="a later run no longer found it so")


class Doubt(NamedTuple):
    #: What the source asks for.
    change: Change
    index_version: Version | None
    why: Outcome


class Filing:
    """A hash remembers each document's finding for as long as runs keep making it.

    The ledger alone would forget a settled item, and the next run would file it again.
    """

    def __init__(self, index: str) -> None:
        self._sender, self._key = own_sender(index), key("drift", index, "filed")
        self._lane, self._run = SENDER + self._sender, uuid4().hex[:8]
        #: Findings that are or were in review, those that are new, and those past the limit.
        self.known = self.new = self.left_out = 0

    def file(self, doubts: Sequence[Doubt]) -> None:
        for start in range(0, len(doubts), _PER_CALL):
            self._file(doubts[start : start + _PER_CALL])

    def withdraw_the_rest(self) -> None:
        """After a complete run: closes the items that it did not find again."""
        with reaching_redis() as redis:
            for id, entry in redis.hscan_iter(self._key, count=1000):
                event_id, run = entry.decode().split()
                if run != self._run:
                    self._withdraw([event_id])
                    redis.hdel(self._key, id)

    def _file(self, doubts: Sequence[Doubt]) -> None:
        with reaching_redis() as redis:
            earlier: Any = redis.hmget(self._key, [doubt.change.id for doubt in doubts])
        events: list[tuple[Entry, bytes]] = []
        superseded, filed = [], {}
        for doubt, entry in zip(doubts, earlier, strict=True):
            event_id, before = _name_of(doubt), entry and entry.decode().split()[0]
            if event_id != before:
                if self.new + len(events) >= MOST_PER_RUN:
                    self.left_out += 1
                    continue
                events.append(self._event(doubt, event_id))
                superseded += [before] if before else []
            filed[doubt.change.id] = f"{event_id} {self._run}"
        if events:
            self.new += store(events).count(Answer.STORED)
        self._withdraw(superseded)
        if filed:
            self.known += len(filed)
            with reaching_redis() as redis:
                redis.hset(self._key, mapping=dict(filed.items()))

    def _event(self, doubt: Doubt, event_id: str) -> tuple[Entry, bytes]:
        entry = Entry(self._lane, event_id, self._lane, Queue.INDEXES, 0, once=True)
        entry.stillborn = Stillborn(CAUSE, doubt.why)
        change = replace(doubt.change, sender=self._sender, delivery_id=event_id)
        return entry, content.encode(change)

    def _withdraw(self, event_ids: Sequence[str]) -> None:
        changing.settle([f"{self._lane}|{event_id}" for event_id in event_ids], _GONE)


def _name_of(doubt: Doubt) -> str:
    facts = (doubt.change.id, doubt.change.version, doubt.index_version)
    digest = blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=8).hexdigest()
    return f"{doubt.why.reason}-{digest}"
