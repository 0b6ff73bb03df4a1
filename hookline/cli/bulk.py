"""Acting on many deliveries at the terminal: ask, show progress, stop at Ctrl-C, and report."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import click

from hookline.cli import output
from hookline.cli.options import RATE, with_options
from hookline.cli.output import Styled, counted, json_option, print_json, say, yes_option
from hookline.operations.bulk import Report

INTERRUPTED = 130

_OPTIONS = (
    click.option("--rate", type=RATE, help="The highest rate, such as 50/s or 600/m."),
    click.option("--dry-run", is_flag=True, help="Report, and change nothing."),
    yes_option,
    json_option,
)


class Action(NamedTuple):
    verb: str
    past: str
    noun: str
    #: Follows the question.
    warning: str = ""


def bulk_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `in_bulk` takes."""
    return with_options(function, _OPTIONS)


def in_bulk(
    act: Callable[..., Report],
    action: Action,
    total: int,
    rate: float | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> Report:
    if total and not dry_run:
        output.confirm(f"{action.verb.title()} {counted(total, action.noun)}?{action.warning}", yes)
    with _stopping() as stop, output.progress(f"{action.verb.title()}ing", total) as advance:
        report = act(
            dry_run=dry_run,
            rate=rate,
            stop=stop,
            on_progress=lambda so_far: advance(so_far.count + so_far.overtaken),
        )
    if as_json:
        print_json(report)
    else:
        _print_report(report, action)
    if report.interrupted:
        since = report.resume_since and report.resume_since.isoformat(timespec="milliseconds")
        adding = f", with --since {since}," if since else ""
        say(f"Interrupted. Run the same command again{adding} for the rest.", err=True)
        sys.exit(INTERRUPTED)
    return report


def _print_report(report: Report, action: Action) -> None:
    largest = sorted(report.by_destination.items(), key=lambda item: -item[1])
    parts = [f"{count:,} for {name}" for name, count in largest[:5]] + ["…"] * (len(largest) > 5)
    which = (
        f" for {largest[0][0]}" if len(largest) == 1 else f": {', '.join(parts)}" if largest else ""
    )
    did = f"Would {action.verb}" if report.dry_run else action.past.title()
    say(f"{did} {counted(report.count, action.noun)}{which}.")
    skip = "Would skip" if report.dry_run else "Skipped"
    for reason, count in report.skipped.items():
        say(Styled(f"{skip} {count:,} {reason}.", "yellow"))
    if report.overtaken:
        ids = ", ".join(report.overtaken_ids[:10]) + ", …" * (report.overtaken > 10)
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
