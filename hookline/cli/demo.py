"""`hookline demo`."""

import click

from hookline.demo.tour import tour


@click.command()
def command() -> None:
    """Watch a nightly export meet four receivers, page once, and recover.

    It runs a real Redis, worker and receivers in a temporary folder, ends by itself, and touches
    none of your settings or data. It needs redis-server or valkey-server on the PATH.
    """
    tour()
