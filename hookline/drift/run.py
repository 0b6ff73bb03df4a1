"""One reconciliation, from the scan to the last write.

The index is scanned before a live source is read, so everything in the scan had already happened in
the source. If the source then lacks a document or has an older version, that is real drift and not
an event in flight. An export is older than the scan, which `SnapshotAge` allows for.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

from hookline.drift import ids
from hookline.drift.comparison import Comparison, Difference
from hookline.drift.export_lines import quoted
from hookline.drift.findings import MAX_ITEMS_PER_RUN
from hookline.drift.repair import MANY, Repairer, batches
from hookline.drift.report import KINDS, Kind, Report
from hookline.drift.sightings import Sightings
from hookline.drift.snapshot_age import SnapshotAge
from hookline.drift.source_reader import SourceReader
from hookline.drift.spill import PARTS, Partitioned
from hookline.errors import StoreUnavailable
from hookline.search.change import Change, InvalidChange
from hookline.search.engines.base import EngineFailure
from hookline.search.sources import SourceError
from hookline.search.writer import Writer
from hookline.settings import Index

#: Given a stage's name and size, it yields a function to call with the number done.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]

_SAMPLES = 50
_STEP = 2000


def no_progress(label: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda done: None)


def default_ceiling(documents: int) -> int:
    """Returns how many documents an index of this size may lose unless a person allows more."""
    return min(1000, max(10, documents // 10))


@dataclass(kw_only=True)
class Run:
    writer: Writer
    index: Index
    source: SourceReader
    report: Report
    orphans: Literal["delete", "review"]
    max_deletes: int | None
    trust_ids: bool
    examples: int
    progress: Progress

    def execute(self) -> None:
        mirror = self.writer.mirror
        scanned = mirror.moved_to(mirror.store.read())
        with ExitStack() as stack:
            comparison = Comparison(stack, self.writer.engine)
            self._read_both_sides(comparison)
            with self.progress("Comparing", PARTS) as advance:
                for done in comparison.join():
                    advance(done)
            self._validate_source(comparison)
            self._act(comparison, Partitioned(stack, 1))
        # A swap changes every document's revision, so real drift was taken for a live write.
        if self.report.caught_up and mirror.moved_to(mirror.store.read()) != scanned:
            self.report.add_problem("a reindex moved the alias during the run; run it again")

    def _read_both_sides(self, comparison: Comparison) -> None:
        reader, report = self.writer.reader, self.report
        with (
            self.progress("Scanning the index", None) as advance,
            closing(reader.pages(whole=True)) as pages,
        ):
            first = next(pages, [])
            rows = self.source.changes([stored.document for stored in first[:_SAMPLES]])
            for page in chain([first], pages):
                comparison.add_stored(page)
                # An export predates the scan anyway, so it is read while the next page loads.
                if self.source.is_export:
                    self._add_rows(comparison, islice(rows, len(page)))
                advance(comparison.index.count)
        for tombstone in self.writer.tombstones.scan():
            comparison.tombstones.add(tombstone)
        report.index_documents = comparison.index.count
        with self.progress("Reading the source", comparison.index.count or None) as advance:
            while self._add_rows(comparison, islice(rows, _STEP)):
                advance(report.source_rows)

    def _add_rows(
        self, comparison: Comparison, rows: Iterator[tuple[int, Change | InvalidChange]]
    ) -> int:
        before = comparison.source.count
        unusable = comparison.add_rows(rows)
        for row, error in unusable:
            self.report.add_problem(f"row {row} of the source was left out: {error}")
        count = comparison.source.count - before + len(unusable)
        self.report.source_rows += count
        return count

    def _validate_source(self, comparison: Comparison) -> None:
        """Checks for an empty source, conflicting rows and reformatted ids.

        Any such problem prevents deletions. In an export, the last two prevent writes too.
        """
        unit, problems = "line" if self.source.is_export else "row", []
        if not self.report.source_rows:
            self.report.add_problem("the source is empty; check the query, function or export")
        if comparison.clash:
            first, second = comparison.clash
            problems.append(
                f"{unit}s {first} and {second}: they give one id to different documents, and "
                "neither version is later; keep one row for each document"
            )
        missing, orphans = comparison.differences("missing"), comparison.differences("orphaned")
        if not self.trust_ids and (pair := ids.find_lookalike(missing, orphans)):
            problems.append(
                f"{unit} {pair[0].row}: the id {quoted(pair[0].id)} is not in the index, while "
                f"{quoted(pair[1])} is only there; give the ids as the index spells them or, "
                f"{ids.TRUST}"
            )
        for problem in problems:
            if self.source.is_export:
                raise SourceError(f"{self.source.name}, {problem}")
            self.report.add_problem(f"the source, {problem}")

    def _act(self, comparison: Comparison, orphans: Partitioned) -> None:
        report, source, snapshot_age = self.report, self.source, None
        if source.as_of is not None:
            guessed = source.as_of_is_a_guess
            sightings = Sightings(self.writer.name, max(MANY, self.max_deletes or 0))
            snapshot_age = SnapshotAge(
                self.writer, self.index, source.as_of, guessed, comparison.newest, sightings
            )
        repairer = Repairer(
            self.writer, comparison, report, snapshot_age, source.is_export, self.examples
        )
        complete, total = not report.problems, sum(map(comparison.count, KINDS))
        try:
            with self.progress("Repairing" if report.applied else "Confirming", total) as advance:
                for kind in KINDS:
                    for batch in batches(comparison.differences(kind)):
                        for orphan in self._handle(repairer, kind, batch, comparison.count(kind)):
                            orphans.add(tuple(orphan))
                        advance(report.found + report.caught_up)
            if snapshot_age:
                snapshot_age.sightings.save()
            if orphans.count and (
                why := self._reason_to_keep_orphans(comparison, orphans.count, snapshot_age)
            ):
                report.add_problem(f"orphans are left alone: {why}")
            elif report.applied:
                for batch in batches(self._still_unlisted(orphans)):
                    if self.orphans == "delete":
                        repairer.delete(batch)
                    else:
                        repairer.send_to_review("orphaned", batch)
                if complete and self.orphans == "review":
                    repairer.tracker.withdraw_unseen()
        except (EngineFailure, StoreUnavailable, SourceError) as error:
            report.add_problem(f"the run stopped part-way: {error}")
        report.reviewed, report.newly_filed = repairer.tracker.known, repairer.tracker.new
        report.kept = repairer.tracker.kept
        if repairer.tracker.left_out:
            report.add_problem(
                f"{repairer.tracker.left_out:,} findings wait for a later run, as one run sends "
                f"at most {MAX_ITEMS_PER_RUN:,} to review; look for a cause that they share"
            )

    def _handle(
        self, repairer: Repairer, kind: Kind, batch: list[Difference], total: int
    ) -> Iterator[Difference]:
        """Handles one batch, but yields orphans, which must all be counted before deletion."""
        applied = self.report.applied
        if applied and kind in ("missing", "stale", "concurrent"):
            repairer.write(kind, batch)
            return
        if applied and kind == "different":
            repairer.replace_content(batch)
            return
        # Confirming an orphan records its sighting, which a later export needs to delete it.
        is_sighted = kind == "orphaned" and self.source.as_of is not None
        if total > MANY and not (applied or is_sighted):
            repairer.count(kind, batch)
        else:
            if kind == "orphaned" and total <= MANY:
                really_gone = [d for d in batch if not self.source.fetched(d.id)]
                self.report.caught_up += len(batch) - len(really_gone)
                batch = really_gone
            batch = repairer.confirm(kind, batch)
        if kind == "orphaned":
            yield from batch
        elif applied:
            repairer.send_to_review(kind, [d for d in batch if d.place])
            # A row that was left out may be that of a document which seems to have none.
            if not self.report.problems:
                repairer.delete_again([d for d in batch if not d.place])

    def _still_unlisted(self, orphans: Partitioned) -> Iterator[Difference]:
        """A function that pages through a changing list can skip a row, so it is asked twice."""
        skipped = self.source.listed_again(row[0] for row in orphans) if orphans.count else set()
        report = self.report
        report.orphaned -= len(skipped)
        report.caught_up += len(skipped)
        report.examples = [example for example in report.examples if example.id not in skipped]
        return (Difference._make(row) for row in orphans if row[0] not in skipped)

    def _reason_to_keep_orphans(
        self, comparison: Comparison, orphans: int, snapshot_age: SnapshotAge | None
    ) -> str | None:
        if self.report.problems:
            return "some of the source could not be read, or was ambiguous"
        if snapshot_age and snapshot_age.trail_gap:
            return f"writes newer than the source cannot be told apart, as {snapshot_age.trail_gap}"
        ceiling, override = self.max_deletes, f"if they should all go, pass --max-deletes {orphans}"
        if ceiling is None:
            if not comparison.shared:
                return f"no id of the source is in the index, so check the source; {override}"
            ceiling = default_ceiling(comparison.index.count)
        if orphans > ceiling:
            return f"{orphans:,} is past the deletion ceiling of {ceiling:,}; {override}"
        return None
