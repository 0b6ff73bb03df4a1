"""`hookline flower`."""

import signal
from contextlib import suppress
from importlib.util import find_spec

import click

from hookline.cli.output import say
from hookline.errors import SettingsError


@click.command("flower")
@click.option("--host", default="127.0.0.1", envvar="FLOWER_ADDRESS", show_default=True)
@click.option(
    "--port", default=5555, type=click.IntRange(0, 65535), envvar="FLOWER_PORT", show_default=True
)
def command(host: str, port: int) -> None:
    """Run Flower against Hookline's queues.

    Any address but loopback needs a login. Flower's own FLOWER_* variables apply.

    \b
      hookline flower
      FLOWER_BASIC_AUTH=ops:PASSWORD hookline flower --host 0.0.0.0
    """
    require_flower()
    from hookline.tasks.app import app
    from hookline.telemetry.flower.server import listen

    flower, address = listen(app, host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        say("Flower is at ", address)
        flower.start()
    flower.stop()


def require_flower() -> None:
    if find_spec("flower") is None:
        raise SettingsError("Flower is not installed; install hookline[flower]")
