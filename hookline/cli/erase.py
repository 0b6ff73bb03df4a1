"""`hookline erase`."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from hookline import operations, tenants
from hookline.cli.output import confirm, json_option, print_json, say, yes_option
from hookline.errors import NotFound
from hookline.ledger.records import State
from hookline.operations.deliveries import records_of
from hookline.operations.erasing import waiting_rows
from hookline.tenants.accounts import Account
from hookline.tenants.outbox import waiting_message


@click.command()
@click.argument("event_id")
@click.option("--destination", "--sender", metavar="NAME", help="Only its delivery to this one.")
@click.option("--tenant", metavar="ID", help="The tenant whose message it is.")
@yes_option
@json_option
def command(
    event_id: str, destination: str | None, tenant: str | None, yes: bool, as_json: bool
) -> None:
    """Erase an event's payload, call-time URL, headers and receivers' answers, for good.

    They go from Redis and from the archive, and its history stays. If it is pending or dead it is
    discarded, though an attempt that is already in flight may still arrive.

    \b
    Example:
      hookline erase signup-8841 --yes
    """
    if tenant is not None:
        if destination:
            raise click.UsageError("A tenant's message is erased whole; leave out --destination.")
        return _erase_message(tenants.get(tenant), event_id, yes, as_json)
    is_waiting = waiting_rows(event_id, destination).exist()
    undelivered = is_waiting is not False or any(
        record.state in (State.PENDING, State.DEAD) for record in records_of(event_id, destination)
    )
    warning = " It has not been delivered, and will be discarded." * undelivered
    if is_waiting is None:
        warning = " Any delivery that has not been made will be discarded."
    confirm(f"Erase the payload of {event_id} for good?{warning}", yes)
    with _explaining_not_found(is_waiting):
        erased = operations.erase(event_id, destination)
    if as_json:
        return print_json(erased)
    if is_waiting:
        say(f"Erased {event_id} from the outbox, where it was waiting.")
    for delivery in erased:
        say(f"Erased {event_id} for {delivery.destination}. It is {delivery.state}.")
    return None


@contextmanager
def _explaining_not_found(is_waiting: bool | None) -> Iterator[None]:
    """The id may be mistyped, or be in an outbox that is out of reach. Nothing here can tell."""
    try:
        yield
    except NotFound as error:
        if is_waiting is not None:
            raise
        raise NotFound(
            f"{str(error).rstrip('.')}. This command cannot read the outbox. If the event waits "
            "there, workers will delete it and not send it."
        ) from None


def _erase_message(tenant: tenants.Tenant, event_id: str, yes: bool, as_json: bool) -> None:
    if (is_waiting := waiting_message(Account(tenant.id).read(), event_id).exist()) is False:
        tenant.message(event_id)
    confirm(f"Erase {event_id} of {tenant.id} for good, and discard what waits to be sent?", yes)
    with _explaining_not_found(is_waiting):
        tenant.erase(event_id)
    if as_json:
        try:
            print_json(tenant.deliveries(event_id))
        except NotFound:  # it was only in the outbox
            print_json([])
    else:
        say(f"Erased {event_id} for {tenant.id}.")
