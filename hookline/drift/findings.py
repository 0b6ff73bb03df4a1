"""Adds a reconciliation's findings to the review queue, without duplicates."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from hookline.drift.events import CAUSE, own_sender
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import AcceptResult, Entry, InitialFailure, Queue, State, ref_of
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content
from hookline.search.change import Change, Version
from hookline.sending.enqueue import store

#: The most review items that one run creates. A larger number points to a shared cause, and nobody
#: would resolve that many one by one.
MAX_ITEMS_PER_RUN = 1000
_PER_CALL = 200

#: The kinds of drift that only a person may repair, as the outcomes of their review items.
REASONS = {
    kind: Outcome(StatusClass.REVIEW, None, kind, error, no_effect=True)
    for kind, error in {
        "ahead": "the index has a later version than its source",
        "resurrected": "the document was deleted, yet both the index and its source have it",
        "orphaned": "the source no longer has the document",
    }.items()
}
_GONE = Outcome(StatusClass.SUCCESS, reason="withdrawn", note="a later run found no such drift")


class DriftFinding(NamedTuple):
    #: The change that would make the index match the source.
    change: Change
    index_version: Version | None
    why: Outcome
    #: The document's revision and tombstone, if the finding depends on them.
    revision: str | None = None
    tombstone: Version | None = None

    @property
    def name(self) -> str:
        """A digest of the state that was compared. Its item's event id starts with this."""
        change = self.change
        document = change.document and content.digest(change.document)
        state = document, self.revision, self.tombstone
        return _name(self.why, change.id, change.version, self.index_version, *state)

    def is_item(self, event_id: str | None) -> bool:
        return event_id is not None and event_id.partition(".")[0] == self.name

    def is_item_by_version(self, event_id: str) -> bool:
        """Items of stored format 1 were named after the two versions alone."""
        return event_id == _name(self.why, self.change.id, self.change.version, self.index_version)


class FindingTracker:
    """Creates and withdraws the review items of one run.

    Redis remembers each document's item for as long as runs keep making its finding. If the item is
    closed and the drift stays, as after a discard, it is filed again, unless a person chose to keep
    the index's side.
    """

    def __init__(self, index: str) -> None:
        self._index, self._sender = index, own_sender(index)
        self._lane, self._run = LaneId.sender(self._sender), uuid4().hex[:8]
        #: Counts of findings: all that wait for review, those that this run added, those that a
        #: person has accepted, and those skipped because of MAX_ITEMS_PER_RUN.
        self.known = self.new = self.kept = self.left_out = 0

    def submit(self, findings: Sequence[DriftFinding]) -> None:
        for start in range(0, len(findings), _PER_CALL):
            self._submit_batch(findings[start : start + _PER_CALL])

    def withdraw_unseen(self) -> None:
        """Closes the items that this run did not find again. Call it only after a complete run."""
        indexes = current_ledger().indexes
        for id, event_id, run in indexes.scan_findings(self._index):
            if run != self._run:
                self._withdraw([event_id])
                indexes.remove_finding(self._index, id)

    def _submit_batch(self, findings: Sequence[DriftFinding]) -> None:
        indexes, ids = current_ledger().indexes, [finding.change.id for finding in findings]
        earlier, kept = indexes.findings(self._index, ids), indexes.kept_findings(self._index, ids)
        waiting = self._open([event_id for event_id in earlier if event_id])
        new: list[DriftFinding] = []
        superseded, filed = [], {}
        for finding, before, accepted in zip(findings, earlier, kept, strict=True):
            if accepted and finding.is_item(accepted):
                filed[finding.change.id] = accepted
                self.kept += 1
            elif before in waiting and finding.is_item(before):
                filed[finding.change.id] = before
                self.known += 1
            elif self.new + len(new) >= MAX_ITEMS_PER_RUN:
                self.left_out += 1
            else:
                new.append(finding)
                superseded += [before] if before in waiting else []
        filed |= self._file(new)
        self._withdraw(superseded)
        if filed:
            indexes.set_findings(self._index, self._run, filed)

    def _file(self, findings: Sequence[DriftFinding]) -> dict[str, str]:
        """Creates an item for each finding, and returns their event ids by document."""
        names = {finding.change.id: finding.name for finding in findings}
        taken = self._store(findings, names)
        # An event id cannot be reused, so a finding whose item has been closed needs a new one.
        # If the item is open, a concurrent run has just filed it.
        waiting = self._open([names[finding.change.id] for finding in taken])
        again = [finding for finding in taken if names[finding.change.id] not in waiting]
        names |= {finding.change.id: f"{finding.name}.{self._run}" for finding in again}
        self._store(again, names)
        self.known += len(findings)
        return names

    def _store(self, findings: Sequence[DriftFinding], names: dict[str, str]) -> list[DriftFinding]:
        """Returns the findings whose event ids had been used before."""
        results = store([self._event(f, names[f.change.id]) for f in findings]) if findings else []
        self.new += results.count(AcceptResult.STORED)
        return [f for f, r in zip(findings, results, strict=True) if r is not AcceptResult.STORED]

    def _open(self, event_ids: Sequence[str]) -> set[str]:
        """Returns those of the items that wait for review, or are being replayed."""
        records = current_ledger().deliveries.get_many(
            ref_of(self._lane.text, id) for id in event_ids
        )
        return {r.event_id for r in records if r.state in (State.DEAD, State.PENDING)}

    def _event(self, finding: DriftFinding, event_id: str) -> tuple[Entry, bytes]:
        entry = Entry(self._lane.text, event_id, self._lane, Queue.INDEXES, 0, once=True)
        entry.initial_failure = InitialFailure(CAUSE, finding.why)
        change = replace(finding.change, sender=self._sender, delivery_id=event_id)
        return entry, content.encode(change)

    def _withdraw(self, event_ids: Sequence[str]) -> None:
        current_ledger().deliveries.settle(
            [ref_of(self._lane.text, event_id) for event_id in event_ids], _GONE
        )


def _name(why: Outcome, *facts: object) -> str:
    digest = blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=8).hexdigest()
    return f"{why.reason}-{digest}"
