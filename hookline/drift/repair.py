"""Repairs the differences that a comparison found, while live events keep changing the index."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from hookline.drift.comparison import Comparison, Difference, drift_of
from hookline.drift.events import own_sender
from hookline.drift.findings import REASONS, DriftFinding, FindingTracker
from hookline.drift.report import Example, Kind, Report
from hookline.drift.snapshot_age import SnapshotAge, note_untraced_writes
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change, Version
from hookline.search.engines.base import EngineFailure, Stored
from hookline.search.writer import Writer

#: Above this many differences of one kind, a run skips optional work for each document. Live events
#: would explain too few of them to justify a second read, and trails of the writes would use too
#: much Redis memory.
MANY = 20_000
_BATCH, _BATCH_BYTES = 500, 4 * 2**20
_PAUSES = (0.2, 1, 4)
_OVERTAKEN = ("stale", "repeat", "tie", "moved")

T = TypeVar("T")


def batches(differences: Iterable[Difference]) -> Iterator[list[Difference]]:
    batch, size = [], 0
    for difference in differences:
        batch.append(difference)
        size += difference.place[1] if difference.place else 0
        size += difference.scanned[4][1] if difference.scanned else 0
        if len(batch) == _BATCH or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Repairer:
    """Repairs differences a batch at a time, and counts the results in the report."""

    def __init__(
        self,
        writer: Writer,
        comparison: Comparison,
        report: Report,
        snapshot_age: SnapshotAge | None,
        is_export: bool,
        examples: int,
    ) -> None:
        self._writer = copy.copy(writer)
        # A tie means that a live event has written this version, so that write is left in place.
        self._writer.refetch = None
        self._comparison, self._report, self._snapshot_age = comparison, report, snapshot_age
        self._is_export, self._examples = is_export, examples
        self._sender, self._run = own_sender(writer.name), f"run-{report.started_at:%Y%m%dT%H%M%SZ}"
        self._read_at = round((report.as_of or report.started_at).timestamp() * 1000)
        self.tracker = FindingTracker(writer.name)

    def count(self, kind: Kind, batch: Sequence[Difference]) -> None:
        before = getattr(self._report, kind)
        setattr(self._report, kind, before + len(batch))
        self._report.examples += (
            Example(kind, difference.id, difference.source_version, difference.index_version)
            for difference in batch[: max(0, self._examples - before)]
        )

    def confirm(self, kind: Kind, batch: list[Difference]) -> list[Difference]:
        """Counts the differences that still hold, and returns those that may be acted on."""
        return [difference for difference, _ in self._confirm(kind, batch)]

    def _confirm(
        self, kind: Kind, batch: list[Difference]
    ) -> list[tuple[Difference, Stored | None]]:
        ids = [difference.id for difference in batch]
        now, tombstones = self._writer.reader.get(ids), self._writer.tombstones.get(ids)
        held: list[Difference] = []
        spared: list[Difference] = []
        for difference in batch:
            stored, scanned = now.get(difference.id), difference.stored
            if kind in ("missing", "stale", "concurrent"):
                drift = drift_of(difference.source_version, stored, tombstones.get(difference.id))
                if drift not in (None, "ahead", "resurrected"):
                    held.append(difference)
            elif (stored and stored.revision) == (scanned and scanned.revision):
                (spared if self._may_be_newer(kind, difference, stored) else held).append(
                    difference
                )
        # A replica will catch up, so newer documents are not reported. An export cannot show
        # whether they are correct, so they are reported as spared. So are another indexer's
        # orphans, which may be of any age.
        if (age := self._snapshot_age) and not self._is_export:
            spared = [d for d in spared if kind == "orphaned" and age.is_foreign(now[d.id])]
        self.count(kind, held + spared)
        self._report.spared += len(spared)
        self._report.caught_up += len(batch) - len(held) - len(spared)
        return [(difference, now.get(difference.id)) for difference in held]

    def _may_be_newer(self, kind: Kind, difference: Difference, stored: Stored | None) -> bool:
        age = self._snapshot_age
        if age is None or (kind == "resurrected" and difference.place is None):
            return False
        if kind == "different":
            return bool(age.trail_gap) or age.content_may_be_newer(difference.id)
        return age.may_be_newer(difference, stored)

    def replace_content(self, batch: list[Difference]) -> None:
        """Corrects the content of documents that have the source's version."""
        writes, refusals = [], []
        for difference, stored in self._confirm("different", batch):
            assert stored and difference.place
            document = self._comparison.repaired(stored.document, difference.place)
            change = replace(self._change(difference), document=document)
            if refusal := self._vector_loss(change, stored.version):
                refusals.append(refusal)
            else:
                writes.append((change, stored))
        self.tracker.submit(refusals)
        outcomes = with_retries(self._writer.replace_content, writes)
        self._report.written += self._count_applied("different", outcomes)
        self.tracker.submit(
            [
                DriftFinding(change, stored.version, outcome)
                for (change, stored), outcome in zip(writes, outcomes, strict=True)
                if outcome.reason == "mapping"
            ]
        )
        _raise_failure(outcomes)

    def delete_again(self, batch: list[Difference]) -> None:
        """Deletes documents that have come back despite their tombstones."""
        changes = [
            Change(d.id, d.tombstone or 0, None, True, self._sender, self._run) for d in batch
        ]
        outcomes = with_retries(self._writer.write, changes)
        self._report.deleted += self._count_applied("resurrected", outcomes)
        _raise_failure(outcomes)

    def _count_applied(self, kind: Kind, outcomes: Sequence[Outcome]) -> int:
        """Returns how many writes were made, and takes those that were overtaken off the count."""
        overtaken = sum(outcome.reason in _OVERTAKEN for outcome in outcomes)
        setattr(self._report, kind, getattr(self._report, kind) - overtaken)
        self._report.caught_up += overtaken
        return sum(outcome.reason == "applied" for outcome in outcomes)

    def _vector_loss(self, change: Change, held: Version | None) -> DriftFinding | None:
        """Returns a finding if replacing a document would erase a vector that cannot be read."""
        if not (lost := self._writer.engine.vectors.lost_in(change.document or {})):
            return None
        error = (
            f"a repair would erase {', '.join(lost)}, which `_source` excludes and the row lacks"
        )
        why = Outcome(StatusClass.REVIEW, None, "mapping", error, no_effect=True)
        return DriftFinding(change, held, why)

    def write(self, kind: Kind, batch: list[Difference]) -> None:
        traced = self._comparison.count(kind) <= MANY
        changes = {difference.id: self._change(difference) for difference in batch}
        refusals = {
            d.id: refusal
            for d in batch
            if d.scanned and (refusal := self._vector_loss(changes[d.id], d.index_version))
        }
        if refusals:
            held = self.confirm(kind, [d for d in batch if d.id in refusals])
            self.tracker.submit([refusals[difference.id] for difference in held])
            batch = [d for d in batch if d.id not in refusals]
        self._write(kind, batch, [changes[difference.id] for difference in batch], traced)

    def _write(
        self, kind: Kind, batch: list[Difference], changes: list[Change], traced: bool
    ) -> None:
        try:
            outcomes = with_retries(lambda some: self._writer.write(some, trail=traced), changes)
        finally:
            if not traced:
                note_untraced_writes(self._writer.name)
        drifted, findings = [], []
        for difference, change, outcome in zip(batch, changes, outcomes, strict=True):
            if outcome.reason in _OVERTAKEN:
                self._report.caught_up += 1
                continue
            drifted.append(difference)
            if outcome.status_class is StatusClass.SUCCESS:
                self._report.written += 1
            elif outcome.status_class is StatusClass.REVIEW:
                findings.append(DriftFinding(change, difference.index_version, outcome))
        self.count(kind, drifted)
        self.tracker.submit(findings)
        _raise_failure(outcomes)

    def delete(self, orphans: list[Difference]) -> None:
        scanned = [stored for orphan in orphans if (stored := orphan.stored)]
        outcomes = with_retries(
            lambda some: self._writer.delete_orphans(some, self._sender, self._run), scanned
        )
        self._report.deleted += self._count_applied("orphaned", outcomes)
        _raise_failure(outcomes)

    def send_to_review(self, kind: Kind, batch: list[Difference]) -> None:
        self.tracker.submit(
            [
                DriftFinding(
                    self._change(d),
                    d.index_version,
                    REASONS[kind],
                    d.stored.revision if d.stored else None,
                    d.tombstone,
                )
                for d in batch
            ]
        )

    def _change(self, difference: Difference) -> Change:
        id, version, place = difference.id, difference.source_version, difference.place
        if version is None or place is None:
            return Change(id, difference.index_version or 0, deleted=True)
        document = self._comparison.wanted(difference)
        change = Change(id, version, document, False, self._sender, self._run)
        return self._writer.timed(change, self._read_at)


def with_retries(act: Callable[[list[T]], list[Outcome]], items: list[T]) -> list[Outcome]:
    outcomes = act(items)
    for pause in _PAUSES:
        again = [at for at, outcome in enumerate(outcomes) if outcome.status_class.transient]
        if not again:
            break
        time.sleep(pause)
        for at, outcome in zip(again, act([items[at] for at in again]), strict=True):
            outcomes[at] = outcome
    return outcomes


def _raise_failure(outcomes: Sequence[Outcome]) -> None:
    for outcome in outcomes:
        if outcome.status_class not in (StatusClass.SUCCESS, StatusClass.REVIEW):
            raise EngineFailure(outcome)
