"""`hookline dlq`."""

import functools
import sys
from typing import Any

import click

from hookline import dlq
from hookline.cli import output
from hookline.cli.bulk import Action, bulk_options, in_bulk
from hookline.cli.dlq_filters import filtered
from hookline.cli.output import Styled, counted, json_option, print_json, say
from hookline.cli.partial import allowing_partial_output
from hookline.cli.show import describe_outcome

_REPLAY = Action("replay", "replayed", "dead letter")
_DISCARD = Action("discard", "discarded", "dead letter", " Their payloads cannot be brought back.")


@click.group()
def command() -> None:
    """List, replay, discard or export dead letters.

    Each takes the same filters. A letter must meet all that are given; with none, all letters do.
    """


@command.command("list")
@filtered
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="Page size.")
@click.option("--cursor", type=int, help="Where the last page stopped.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@json_option
@allowing_partial_output()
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
                    describe_outcome(d.attempts[-1])
                    if d.attempts and d.cause != "flushed"
                    else d.cause,
                    "red",
                ),
                d.ended_at,
                d.incident,
            ]
            for d in page.letters
        )
        headers = ["Event", "Destination", "Job", "Outcome", "Died", "Incident"]
        output.table(headers, rows, whole=["Job"], spare=["Job"])
    else:
        say("No dead letters." if where == dlq.Filter() else "No dead letters match.")
    if page.next_cursor:
        of = f" of {page.total:,}" if page.total else ""
        say(f"{len(page.letters):,}{of}. For more, add --cursor {page.next_cursor}", err=True)
    return None


@command.command()
@filtered
@click.option("--force", is_flag=True, help="Replay the named events even if they were overtaken.")
@bulk_options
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
    where = where.pinned()
    in_bulk(functools.partial(dlq.replay, where, force=force), _REPLAY, dlq.count(where), **options)


@command.command()
@filtered
@bulk_options
def discard(where: dlq.Filter, **options: Any) -> None:
    """Give up on dead letters. Their payloads are dropped for good; their history stays.

    \b
    Examples:
      hookline dlq discard invoices-2027-01-14
      hookline dlq discard --destination billing --until 30d --yes
    """
    where = where.pinned()
    in_bulk(functools.partial(dlq.discard, where), _DISCARD, dlq.count(where), **options)


@command.command()
@filtered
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
