"""A replay or discard at the terminal: ask, show progress, stop at Ctrl-C, and report."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hookline import dlq
from hookline.cli import output
from hookline.cli.output import Styled, counted, print_json, say

INTERRUPTED = 130


def in_bulk(
    act: Callable[..., dlq.Report],
    verb: str,
    warning: str,
    where: dlq.Filter,
    rate: float | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    where = where.pinned()
    total = dlq.count(where)
    if total and not dry_run:
        output.confirm(f"{verb.title()} {counted(total, 'dead letter')}?{warning}", yes)
    with _stopping() as stop, output.progress(f"{verb.title()}ing", total) as advance:
        report = act(
            where,
            dry_run=dry_run,
            rate=rate,
            stop=stop,
            on_progress=lambda so_far: advance(so_far.count + so_far.overtaken),
        )
    if as_json:
        print_json(report)
    else:
        _tell(report, verb)
    if report.interrupted:
        say("Interrupted. Run the same command again for the rest.", err=True)
        sys.exit(INTERRUPTED)


def _tell(report: dlq.Report, verb: str) -> None:
    most = sorted(report.by_destination.items(), key=lambda item: -item[1])
    parts = [f"{count:,} for {name}" for name, count in most[:5]] + ["…"] * (len(most) > 5)
    which = f" for {most[0][0]}" if len(most) == 1 else f": {', '.join(parts)}" if most else ""
    did = f"Would {verb}" if report.dry_run else f"{verb.title()}ed"
    say(f"{did} {counted(report.count, 'dead letter')}{which}.")
    if report.overtaken:
        ids = ", ".join(report.overtaken_ids[:10]) + ", …" * (report.overtaken > 10)
        skip = "Would skip" if report.dry_run else "Skipped"
        say(
            Styled(f"{skip} {report.overtaken:,} that a later event has overtaken: {ids}", "yellow")
        )
        say("Discard them, or replay one out of order with `hookline dlq replay EVENT_ID --force`.")


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """Set by Ctrl-C or SIGTERM, so that work stops between two steps and its count is exact."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: stop.set()) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
