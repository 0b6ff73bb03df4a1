"""`hookline cdc`."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from threading import Event

import click

from hookline import settings
from hookline.cli.output import confirm, say, yes_option
from hookline.errors import NotFound, StoreUnavailable
from hookline.telemetry.logs import log_as_json


@click.command()
@click.argument("index")
@click.option("--setup", is_flag=True, help="Create the publication and the slot, and exit.")
@click.option(
    "--drop", is_flag=True, help="Drop a slot that has left the settings, or else the present one."
)
@click.option(
    "--forget", is_flag=True, help="Stop paging for a removed slot that cannot be reached."
)
@click.option("--wait", is_flag=True, help="Keep trying if the database is not ready at the start.")
@yes_option
def command(index: str, setup: bool, drop: bool, forget: bool, wait: bool, yes: bool) -> None:
    """Follow the PostgreSQL table in [cdc.INDEX], and queue its changes for the index.

    `hookline worker` and `hookline up` run this for you, after one --setup. While one follower has
    the slot, any others stand by.

    \b
    Examples:
      hookline cdc products --setup
      hookline cdc products
      hookline cdc products --drop
    """
    # Here, so that --help works without the optional driver.
    from hookline.search.cdc import follower, registry, slots, source

    if setup + drop + forget + wait > 1:
        raise click.UsageError("Pass only one of --setup, --drop, --forget and --wait.")
    if setup:
        _report(slots.set_up(source.CdcSource(index)), "It was set up already.")
        say("From now on PostgreSQL keeps WAL until `hookline worker` or `hookline up` reads it.")
        say(f"To load earlier rows, run `hookline reconcile {index} --apply`.")
    elif drop:
        try:
            removed = registry.abandoned_slots(index)
        except StoreUnavailable:  # this may be why the slot is filling the disk
            if index not in settings.current().cdc:
                raise
            removed = []
        for slot in removed:
            confirm(f"Drop the old slot {slot.title}, and the changes that wait in it?", yes)
            _report(slots.drop(slot.source()), "There was no slot to drop.")
            registry.forget(slot)
        if not removed:
            found = source.CdcSource(index)
            confirm(f"Drop the slot {found.slot_name}, and the changes that wait in it?", yes)
            _report(slots.drop(found), "There was no slot to drop.")
            with suppress(StoreUnavailable):  # a worker will find that it has gone
                registry.forget(
                    registry.KnownSlot(found.slot_name, index, "", address=found.address())
                )
    elif forget:
        if not (removed := registry.abandoned_slots(index)):
            raise NotFound(f"no slot of {index} has left the settings")
        for slot in removed:
            confirm(
                f"Forget the slot {slot.title}? If it still exists, it keeps WAL for ever.", yes
            )
            registry.forget(slot)
            say(f"Forgot the slot {slot.name}.")
    else:
        source.CdcSource(index)  # a misspelt name is an error even with --wait
        stop = Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        log_as_json()
        follower.Follower(index, stop, wait).run()


def _report(steps: Iterable[str], otherwise: str) -> None:
    step = None
    for step in steps:
        say(step)
    if step is None:
        say(otherwise)
