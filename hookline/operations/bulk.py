"""Acting on many deliveries in small atomic steps: paced, audited, and safe to stop anywhere."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

import msgspec

from hookline.destinations.lookup import name_of
from hookline.ledger.deliveries import BATCH
from hookline.ledger.records import Record
from hookline.operations import audit

_Item = TypeVar("_Item")
_MAX_OVERTAKEN_IDS = 100


class Report(msgspec.Struct, kw_only=True):
    #: Deliveries that were acted on, or that would be.
    count: int = 0
    by_destination: dict[str, int] = {}
    #: How many stay dead because a later event with their ordering key was delivered, and the
    #: first 100 of their ids.
    overtaken: int = 0
    overtaken_ids: list[str] = []
    #: Left alone for other reasons. Each reason completes "Skipped 3 ...".
    skipped: dict[str, int] = {}
    dry_run: bool = False
    #: True if `stop` ended it early. The same call again does the rest.
    interrupted: bool = False
    #: For a resend that was interrupted: the `since` to give that call.
    resume_since: datetime | None = None

    def add(self, records: Iterable[Record]) -> None:
        for lane, count in Counter(record.lane for record in records).items():
            name = name_of(lane)
            self.by_destination[name] = self.by_destination.get(name, 0) + count
            self.count += count

    def add_overtaken(self, records: list[Record]) -> None:
        self.overtaken += len(records)
        remaining = _MAX_OVERTAKEN_IDS - len(self.overtaken_ids)
        self.overtaken_ids += [record.event_id for record in records[:remaining]]

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count


def run_in_steps(
    action: str,
    shown_filter: object,
    items: Iterable[_Item],
    step: Callable[[list[_Item], Report], object],
    dry_run: bool,
    rate: float | None,
    on_progress: Callable[[Report], object] | None,
    stop: threading.Event | None,
    actor: str | None,
) -> Report:
    """`step` acts on a batch and adds to the report. `shown_filter` goes to the audit trail."""
    if rate is not None and not rate > 0:
        raise ValueError("rate must be above 0")
    report, stop = Report(dry_run=dry_run), stop or threading.Event()
    rate = None if dry_run else rate
    size = max(1, int(min(BATCH, rate / 10))) if rate else BATCH
    detail: dict[str, Any] = {"filter": shown_filter, "count": 0}
    next_at = 0.0
    with nullcontext() if dry_run else audit.Recording(action, detail, actor) as recording:
        for batch in batched(items, size):
            if _stopped_before(next_at, stop):
                report.interrupted = detail["interrupted"] = True
                break
            began, before = time.monotonic(), report.count
            try:
                step(batch, report)
            finally:
                detail["count"] = report.count
            next_at = began + ((report.count - before) / rate if rate else 0)
            if recording:
                recording.note(count=report.count)
            if on_progress:
                on_progress(report)
        if report.overtaken:
            detail["overtaken"] = report.overtaken
    return report


def _stopped_before(moment: float, stop: threading.Event) -> bool:
    # Not `stop.wait`: it takes a lock that a signal handler's `stop.set` would then wait for.
    while not stop.is_set() and (left := moment - time.monotonic()) > 0:
        time.sleep(min(left, 0.05))
    return stop.is_set()


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
