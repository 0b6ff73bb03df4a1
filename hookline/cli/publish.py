"""`hookline publish`."""

from typing import Any, BinaryIO

import click

import hookline
from hookline.cli.output import json_option, print_json, say
from hookline.cli.payloads import event_options, read_body, read_headers
from hookline.cli.send import warn_if_no_worker
from hookline.sending.publish import PartialPublish, publish


@click.command()
@click.argument("event_type", metavar="TYPE")
@event_options
@click.option("--tenant", metavar="ID", help="Publish to this tenant's destinations, not yours.")
@click.option("--channel", multiple=True, metavar="NAME", help="For a tenant. May be repeated.")
@json_option
def command(
    event_type: str,
    payload: str | None,
    file: BinaryIO | None,
    raw: bool,
    header: tuple[str, ...],
    tenant: str | None,
    channel: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Queue one event for every destination that subscribes to TYPE, and print its id.

    PAYLOAD is JSON, or the name of a file that holds it. Left out, it is read from standard input.
    Publishing the same id and payload again does not deliver it twice.

    \b
    Examples:
      hookline publish invoice.paid '{"invoice": 7}' --id invoice-7-paid
      hookline publish invoice.paid --file invoice.json --tenant acme
    """
    options = {name: value for name, value in options.items() if value is not None}
    if tenant is None and channel:
        raise click.UsageError("--channel needs --tenant.")
    if tenant is not None and options.keys() & {"source_job", "policy"}:
        raise click.UsageError("A tenant's message takes neither --source-job nor --policy.")
    body = read_body(payload, file, raw, options.get("content_type"))
    options["headers"] = read_headers(header)
    if tenant is not None:
        # Unlike `hookline.tenant`, this does not create a tenant whose id was mistyped.
        message = hookline.tenants.get(tenant).publish(
            event_type, body, channels=channel, **options
        )
        refused = dict.fromkeys(message.refused, "it is disabled")
        _report(message.id, message.destinations, refused, as_json, message.is_duplicate)
        return
    try:
        published = publish(event_type, body, **options)
    except PartialPublish as error:
        refused = {name: str(why) for name, why in error.refused.items()}
        _report(error.published.id, error.published.destinations, refused, as_json)
        if not all(isinstance(why, hookline.EventConflict) for why in error.refused.values()):
            say(f"To reach the rest, publish it again with --id {error.published.id}", err=True)
        raise SystemExit(1) from None
    _report(published.id, published.destinations, {}, as_json)


def _report(
    id: str,
    destinations: tuple[str, ...],
    refused: dict[str, str],
    as_json: bool,
    is_duplicate: bool = False,
) -> None:
    if as_json:
        print_json({"event_id": id, "destinations": destinations, "refused": refused})
    else:
        say(id)
    for name, why in refused.items():
        say(f"Not queued for {name}: {why}", err=True)
    if is_duplicate:
        say("The tenant already has this message, so nothing was queued again.", err=True)
    elif destinations:
        warn_if_no_worker()
    elif not refused:
        say("No destination takes this event, so nothing will be sent.", err=True)
