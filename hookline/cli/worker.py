"""`hookline worker`."""

import sys

import click

from hookline.telemetry.logs import log_as_json
from hookline.worker.launch import default_processes, workers
from hookline.worker.left_behind import check_nothing_is_left_behind
from hookline.worker.supervisor import supervise

processes_option = click.option(
    "--processes",
    type=click.IntRange(1, 256),
    default=default_processes,
    metavar="N",
    help="Worker processes. The default is one for each core, up to 4.",
)


@click.command()
@processes_option
def command(processes: int) -> None:
    """Run tuned Celery workers on every queue, and start them again if they crash.

    They log one JSON object a line to standard output. SIGTERM or Ctrl-C lets attempts in flight
    finish; a second one stops at once, and other workers take those attempts over.

    \b
    Example:
      hookline worker --processes 4
    """
    check_nothing_is_left_behind()
    children = workers(processes)
    log_as_json()
    sys.exit(supervise(children))
