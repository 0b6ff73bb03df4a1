"""Resolves many review items with the same choice."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import msgspec

from hookline.drift import overtaken
from hookline.drift.items import LoadedItem, load_items
from hookline.drift.resolutions import Choice
from hookline.drift.review import NotResolved, Overtaken, carry_out, needs_source
from hookline.drift.selection import Selection, walk
from hookline.drift.source_rows import source_rows
from hookline.operations import audit
from hookline.search.change import Change
from hookline.search.writer import writer_for

#: "edit" is left out, because an edit applies to one document only.
CHOICES: tuple[Choice, ...] = ("index", "incoming", "refetch", "discard")
_PER_BATCH = 100


class BulkReport(msgspec.Struct):
    #: Items that were resolved as chosen.
    count: int = 0
    #: Items that were closed without a write, as their document or source had changed since.
    overtaken: int = 0
    #: How many items still wait, by the reason.
    refused: dict[str, int] = {}
    interrupted: bool = False


def resolve_many(
    where: Selection,
    choice: Choice,
    *,
    actor: str | None = None,
    on_progress: Callable[[BulkReport], None] = lambda report: None,
    stop: threading.Event | None = None,
) -> BulkReport:
    """Resolves the items that wait now, oldest first. Running it again does whatever is left.

    Raises EngineFailure or SourceError, and then the remaining items still wait.
    """
    if choice not in CHOICES:
        raise NotResolved(f"the choices for many items are: {', '.join(CHOICES)}")
    report = BulkReport(refused=Counter())
    records = (record for record, _ in walk(where.pinned(), newest_first=False))
    while batch := list(islice(records, _PER_BATCH)):
        detail: dict[str, Any] = {"choice": choice, "count": 0, "items": []}
        with audit.recording("review", detail, actor):
            items = load_items(batch)
            rows, seen = _source_rows(items, choice), set()
            for item in items:
                if stop and stop.is_set():
                    report.interrupted = True
                    return report
                if (document := (item.item.index, item.item.document_id)) in seen:
                    [item] = load_items([item.record])  # an earlier item may have written it
                seen.add(document)
                if _resolve(item, choice, rows.get(item.item.index), report):
                    detail["items"].append(item.record.ref)
                    detail["count"] += 1
                on_progress(report)
    return report


def _source_rows(
    items: Sequence[LoadedItem], choice: Choice
) -> dict[str | None, dict[str, Change] | None]:
    wanted: dict[str, set[str]] = {}
    for loaded in items:
        item = loaded.item
        if item.index and item.document_id and needs_source(loaded, choice):
            wanted.setdefault(item.index, set()).add(item.document_id)
    return {index: source_rows(writer_for(index), ids) for index, ids in wanted.items()}


def _resolve(
    item: LoadedItem, choice: Choice, rows: dict[str, Change] | None, report: BulkReport
) -> bool:
    try:
        if item.is_overtaken and choice != "discard":
            raise Overtaken
        done = carry_out(item, choice, None, rows)
    except Overtaken:
        report.overtaken += overtaken.close([item])
    except NotResolved as refusal:
        report.refused[str(refusal)] += 1
    else:
        report.count += done
        return done
    return False
