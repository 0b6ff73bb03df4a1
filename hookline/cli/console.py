"""`hookline console`."""

import click

from hookline import settings
from hookline.cli.options import login_option
from hookline.cli.output import say
from hookline.pipeline.urls import host_in_url
from hookline.telemetry.logs import log_as_json
from hookline.web.console.login import Login
from hookline.web.console.server import listen, serve


@click.command("console")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, help="Default: 8470.")
@login_option
def command(host: str, port: int, reference: str | None) -> None:
    """Serve the web console, and Prometheus metrics at /metrics.

    \b
    Examples:
      hookline console
      hookline console --host 0.0.0.0 --login file:/run/secrets/console_password
    """
    settings.current()
    login = None if reference is None else Login.read(reference)
    listener = listen(host, port, login)
    say(f"Console: http://{host_in_url(host)}:{listener.getsockname()[1]}/", err=True)
    log_as_json()
    serve(listener, login)
