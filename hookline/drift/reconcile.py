"""Comparing an index with its source, and mending it."""

from collections.abc import Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, Literal

from hookline import settings
from hookline.drift.report import KINDS, Report
from hookline.drift.run import Progress, Run, no_progress
from hookline.drift.sources import Given, Reading
from hookline.operations import audit
from hookline.search.writer import writer_for
from hookline.settings.source import ColumnType


def reconcile(
    index: str,
    source: Given = None,
    *,
    apply: bool = False,
    orphans: Literal["delete", "review"] = "delete",
    max_deletes: int | None = None,
    as_of: datetime | None = None,
    types: Mapping[str, ColumnType] | None = None,
    trust_ids: bool = False,
    examples: int = 10,
    progress: Progress = no_progress,
    actor: str | None = None,
) -> Report:
    """`source` is an export's path, a function that yields documents, or else the settings'.

    If either side cannot be read to its end, it raises SourceError or EngineFailure, and has
    changed nothing. Later trouble is in the report's `problems`.
    """
    writer, own = writer_for(index), settings.current().indexes[index]
    reading = Reading(writer, own, source, as_of, types, trust_ids)
    if max_deletes is None and own.source:
        max_deletes = own.source.max_deletes
    report = Report(index=index, source=reading.name, applied=apply, started_at=datetime.now(UTC))
    if reading.as_of is not None:
        report.as_of = datetime.fromtimestamp(reading.as_of, UTC)
    run = Run(
        writer=writer,
        index=own,
        source=reading,
        report=report,
        orphans=orphans,
        max_deletes=max_deletes,
        trust_ids=trust_ids,
        examples=examples,
        progress=progress,
    )
    detail: dict[str, Any] = {"index": index}
    # A schedule's runs would crowd people's actions out of the audit trail.
    audited = apply and orphans == "delete"
    with audit.recording("reconcile", detail, actor) if audited else nullcontext():
        try:
            run.go()
        finally:
            detail |= {"written": report.written, "deleted": report.deleted}
    report.examples.sort(key=lambda example: (KINDS.index(example.kind), example.id))
    report.finished_at = datetime.now(UTC)
    report.remaining = report.found - report.written - report.deleted
    report.in_sync = not (report.remaining or report.problems)
    return report
