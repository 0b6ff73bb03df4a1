"""`hookline send`."""

from typing import Any, BinaryIO

import click

from hookline.cli.options import DURATION
from hookline.cli.output import json_option, print_json, say
from hookline.cli.payloads import compact_json, read_headers, read_payload
from hookline.ledger import current_ledger
from hookline.ledger.records import State
from hookline.operations.deliveries import describe
from hookline.pipeline.encode import JSON, is_json
from hookline.sending.enqueue import enqueue
from hookline.sending.prepare import postpone, prepare


@click.command()
@click.argument("destination")
@click.argument("payload", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="Read the payload from this file.")
@click.option("--raw", is_flag=True, help="Send the bytes as they are, without reading them.")
@click.option("--event-id", "--id", metavar="ID", help="Generated if left out.")
@click.option("--source-job", "--job", metavar="NAME", help="The job that it belongs to.")
@click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="May be repeated.")
@click.option("--content-type", metavar="TYPE", help="One that is not JSON implies --raw.")
@click.option("--policy", metavar="NAME", help="A retry policy in place of the destination's.")
@click.option("--ordering-key", metavar="KEY", help="Events with one key go out in order.")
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
    data, source = read_payload(payload, file)
    if not raw and is_json(options["content_type"] or JSON):
        data = compact_json(data, source)
    entry, body = prepare(destination, data, headers=read_headers(header), **options)
    postpone(entry, countdown, None)
    enqueue((entry, body))
    record = current_ledger().deliveries.get(entry.ref)
    if as_json:
        print_json(describe([record])[0] if record else {"event_id": entry.event_id})
    else:
        say(entry.event_id)
    if (
        record
        and record.state is State.PENDING
        and not current_ledger().workers.live(current_ledger().now())
    ):
        say("It is stored, but no worker is running: start `hookline worker`.", err=True)
