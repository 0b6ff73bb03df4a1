"""What a reconciliation found and did."""

from datetime import datetime
from typing import Literal, get_args

import msgspec

from hookline.search.change import Version

Kind = Literal["missing", "stale", "different", "concurrent", "ahead", "resurrected", "orphaned"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Example(msgspec.Struct):
    kind: Kind
    id: str
    source_version: Version | None
    #: The version of the document or its tombstone. None if there is neither, or it is unknown.
    index_version: Version | None


class Report(msgspec.Struct, kw_only=True):
    index: str
    source: str
    applied: bool
    started_at: datetime
    finished_at: datetime | None = None
    #: When an export or a replica was up to date. Documents written later are spared.
    as_of: datetime | None = None
    source_rows: int = 0
    index_documents: int = 0

    #: Counts of the drift that was found, whether or not it was repaired.
    missing: int = 0
    stale: int = 0
    different: int = 0
    concurrent: int = 0
    ahead: int = 0
    resurrected: int = 0
    orphaned: int = 0
    examples: list[Example] = []
    #: Differences that live events resolved during the run. They do not count as drift.
    caught_up: int = 0

    written: int = 0
    deleted: int = 0
    #: Findings that wait for review, and those of them that are new.
    reviewed: int = 0
    newly_filed: int = 0
    #: Findings where a reviewer has chosen to keep the index's side.
    kept: int = 0
    #: Differences that were left alone, because the document may be newer than the export.
    spared: int = 0
    #: Drift that is still there.
    remaining: int = 0
    #: Why the run was incomplete or held back. None of them quotes a document.
    problems: list[str] = []
    #: True only if a complete run proved that the index now matches its source.
    in_sync: bool = False

    @property
    def found(self) -> int:
        return sum(getattr(self, kind) for kind in KINDS)

    def add_problem(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < 10:
            self.problems.append(problem)
