"""`hookline send`."""

from typing import Any, BinaryIO

import click

from hookline.cli.options import DURATION
from hookline.cli.output import json_option, print_json, say
from hookline.cli.payloads import event_options, read_body, read_headers
from hookline.ledger import current_ledger
from hookline.ledger.records import State
from hookline.operations.deliveries import describe
from hookline.sending.enqueue import enqueue
from hookline.sending.prepare import postpone, prepare


@click.command()
@click.argument("destination")
@event_options
@click.option("--countdown", type=DURATION, help="Wait this long before the first attempt.")
@json_option
def command(
    destination: str,
    payload: str | None,
    file: BinaryIO | None,
    raw: bool,
    header: tuple[str, ...],
    countdown: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Queue one event for DESTINATION, a name or a URL, and print its id.

    PAYLOAD is JSON, or the name of a file that holds it. Left out, it is read from standard input.
    Sending the same id and payload again does not deliver it twice.

    \b
    Examples:
      hookline send billing '{"rows": 48211}' --id invoices-2027-01-14 --job nightly
      hookline send billing --file invoices.json
      hookline send billing --content-type text/csv < invoices.csv
    """
    data = read_body(payload, file, raw, options["content_type"])
    entry, body = prepare(destination, data, headers=read_headers(header), **options)
    postpone(entry, countdown, None)
    enqueue((entry, body))
    record = current_ledger().deliveries.get(entry.ref)
    if as_json:
        print_json(describe([record])[0] if record else {"event_id": entry.event_id})
    else:
        say(entry.event_id)
    if record and record.state is State.PENDING:
        warn_if_no_worker()


def warn_if_no_worker() -> None:
    if not current_ledger().workers.live(current_ledger().now()):
        say("It is stored, but no worker is running: start `hookline worker`.", err=True)
