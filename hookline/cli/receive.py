"""`hookline receive`"""

import click


@click.command("receive")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="0.0.0.0 listens on every interface."
)
@click.option("--processes", type=click.IntRange(min=1), default=1, show_default=True)
def command(port: int, host: str, processes: int) -> None:
    """Serve POST /hooks/NAME for each [senders.NAME], and GET /health.

    It verifies and stores events. `hookline worker` hands them to their handler or index.

    \b
    Examples:
      hookline receive --port 8000
      hookline receive --port 8000 --host 0.0.0.0 --processes 2
    """
    from hookline.inbound import server

    server.check_settings()
    server.serve(host, port, processes)
