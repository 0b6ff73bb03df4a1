"""`hookline dlq`."""

import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from hookline import dlq
from hookline.cli import output
from hookline.cli.options import RATE, TIME
from hookline.cli.output import Styled, counted, json_option, print_json, say, yes_option
from hookline.cli.show import met
from hookline.dlq.selection import CLASSES

INTERRUPTED = 130

_FILTERS = (
    click.argument("named", metavar="[EVENT_ID]...", nargs=-1),
    click.option("--destination", "--sender", metavar="NAME", help="A name, or a URL's origin."),
    click.option("--incident", metavar="ID", help="The incident that a page names."),
    click.option("--job", "--source-job", metavar="NAME", help="The source job."),
    click.option(
        "--class",
        "status_class",
        type=click.Choice(CLASSES),
        metavar="CLASS",
        help=f"What the last attempt met: {', '.join(CLASSES)}.",
    ),
    click.option("--since", type=TIME, help="Died then or later: 2h, or 2027-01-14T02:00 (UTC)."),
    click.option("--until", type=TIME, help="Died before then."),
    click.option("--event-id", "--id", multiple=True, metavar="ID", help="The same as EVENT_ID."),
)
_dry_run = click.option("--dry-run", is_flag=True, help="Report, and change nothing.")
_rate = click.option("--rate", type=RATE, help="The most letters to take, such as 50/s or 600/m.")


def _filtered(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filter's options, and passes them on as one `where`."""

    @functools.wraps(function)
    def wrapper(named: tuple[str, ...], event_id: tuple[str, ...], **options: Any) -> None:
        chosen = {
            name: options.pop(name) for name in dlq.Filter.__struct_fields__ if name in options
        }
        function(dlq.Filter(event_ids=[*named, *event_id] or None, **chosen), **options)

    return functools.reduce(lambda inner, add: add(inner), reversed(_FILTERS), wrapper)


@click.group()
def command() -> None:
    """List, replay, discard or export dead letters.

    Each takes the same filters. A letter must meet all that are given; with none, all letters do.
    """


@command.command("list")
@_filtered
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="Page size.")
@click.option("--cursor", type=int, help="Where the last page stopped.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@json_option
def list_(where: dlq.Filter, limit: int, cursor: int | None, count: bool, as_json: bool) -> None:
    """List dead letters, newest first.

    \b
    Examples:
      hookline dlq list --destination billing --since 12h
      hookline dlq list --class auth --count
    """
    if count:
        return print_json(dlq.count(where))
    page = dlq.list_letters(where, limit=limit, cursor=cursor)
    if as_json:
        print_json(page.letters)
    elif page.letters:
        rows = (
            [
                d.event_id,
                d.destination,
                d.source_job,
                Styled(
                    met(d.attempts[-1]) if d.attempts and d.cause != "flushed" else d.cause, "red"
                ),
                d.ended_at,
                d.incident,
            ]
            for d in page.letters
        )
        headers = ["Event", "Destination", "Job", "Met", "Died", "Incident"]
        output.table(headers, rows, whole=["Job"], spare=["Job"])
    else:
        say("No dead letters." if where == dlq.Filter() else "No dead letters match.")
    if page.next_cursor:
        of = f" of {page.total:,}" if page.total else ""
        say(f"{len(page.letters):,}{of}. For more, add --cursor {page.next_cursor}", err=True)
    return None


@command.command()
@_filtered
@_rate
@click.option("--force", is_flag=True, help="Replay the named events even if they were overtaken.")
@_dry_run
@yes_option
@json_option
def replay(where: dlq.Filter, force: bool, **options: Any) -> None:
    """Queue dead letters again. They keep their id and history, and get a fresh budget.

    A letter is skipped, as overtaken, if a later event with its ordering key has been delivered.
    Ctrl-C is safe: the same command again does the rest.

    \b
    Examples:
      hookline dlq replay --incident 3f9a1c0b72de
      hookline dlq replay --destination billing --since 12h --dry-run
      hookline dlq replay --job nightly_invoice_run --rate 50/s --yes
    """
    if force and not where.event_ids:
        raise click.UsageError("--force is only for events that you name by id.")
    _in_bulk(functools.partial(dlq.replay, force=force), "replay", "", where, **options)


@command.command()
@_filtered
@_rate
@_dry_run
@yes_option
@json_option
def discard(where: dlq.Filter, **options: Any) -> None:
    """Give up on dead letters. Their payloads are dropped for good; their history stays.

    \b
    Examples:
      hookline dlq discard invoices-2027-01-14
      hookline dlq discard --destination billing --until 30d --yes
    """
    _in_bulk(dlq.discard, "discard", " Their payloads cannot be brought back.", where, **options)


@command.command()
@_filtered
@click.option("--output", "-o", "path", metavar="FILE", help="A new file, readable only by you.")
@json_option
def export(where: dlq.Filter, path: str | None, as_json: bool) -> None:
    """Write dead letters and payloads as JSON Lines.

    \b
    Examples:
      hookline dlq export --destination billing --output billing.jsonl
      hookline dlq export --incident 3f9a1c0b72de | jq -r .payload
    """
    if path in (None, "-"):
        if sys.stdout.isatty():
            raise click.UsageError("The export holds payloads: give --output, or pipe it.")
        dlq.export(where, sys.stdout.buffer)
        return
    with output.progress("Exporting", dlq.count(where)) as advance:
        count = dlq.export(where, str(path), on_progress=advance)
    if as_json:
        print_json({"count": count, "file": path})
    else:
        say(f"Wrote {counted(count, 'dead letter')} to {path}.")


def _in_bulk(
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
