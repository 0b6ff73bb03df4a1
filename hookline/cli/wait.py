"""`hookline wait`."""

import shlex
import sys
from datetime import datetime

import click

from hookline import operations
from hookline.cli.options import DURATION, TIME
from hookline.cli.output import json_option, print_json, progress, say
from hookline.cli.status import say_counts

NOT_DELIVERED, TIMED_OUT, TOO_FEW = 3, 4, 5


@click.command()
@click.argument("job", required=False)
@click.option("--job", "job_option", metavar="NAME", help="The same as JOB.")
@click.option("--event-id", "--id", multiple=True, metavar="ID", help="Wait for these, not a job.")
@click.option("--timeout", type=DURATION, help="Give up after this long. The default is never.")
@click.option("--since", type=TIME, help="Ignore the job's events that ended earlier.")
@click.option(
    "--expect", type=click.IntRange(0), metavar="N", help="Fail if there are fewer than N events."
)
@json_option
def command(
    job: str | None,
    job_option: str | None,
    event_id: tuple[str, ...],
    timeout: float | None,
    since: datetime | None,
    expect: int | None,
    as_json: bool,
) -> None:
    """Wait until every event of the source job JOB has ended.

    \b
    Exit codes:
      0  all were delivered, or left out by their destination's filter
      1  there is no such job or event, or Redis is unavailable
      3  all have ended, and some are dead or discarded
      4  time ran out with some still pending
      5  there are fewer than --expect; with --timeout it waits for the rest first

    \b
    Examples:
      hookline wait nightly_invoice_run --timeout 45m
      hookline wait nightly_invoice_run --since 3h --expect 100
      hookline wait --event-id invoices-2027-01-14
    """
    if (job is not None) + (job_option is not None) + bool(event_id) != 1:
        raise click.UsageError("Name one job, or give --event-id.")
    if since and event_id:
        raise click.UsageError("--since is for a job.")
    job = job if job_option is None else job_option
    with progress("Waiting") as advance:
        counts = operations.wait(
            job,
            event_ids=event_id,
            since=since,
            expect=expect,
            timeout=timeout,
            on_progress=lambda now: advance(now.accepted - now.pending, now.accepted),
        )
    (print_json if as_json else say_counts)(counts)
    if counts.pending:
        say("Time ran out. The pending events stay queued.", err=True)
        sys.exit(TIMED_OUT)
    if expect and counts.accepted < expect:
        say(f"Expected {expect:,} events, but {counts.accepted:,} were queued.", err=True)
        sys.exit(TOO_FEW)
    if counts.dead:
        look = ["--job", job] if job else event_id
        say(f"See `{shlex.join(['hookline', 'dlq', 'list', *look])}`.", err=True)
    if counts.dead or counts.discarded:
        sys.exit(NOT_DELIVERED)
