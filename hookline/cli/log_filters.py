"""The options that choose deliveries in the archive, which `log` and `resend` take."""

import functools
from collections.abc import Callable
from typing import Any

import click

from hookline.cli.options import TIME, with_options
from hookline.ledger.records import State
from hookline.operations import LogFilter

_FILTERS = (
    click.option("--destination", metavar="NAME", help="A name, a URL or an origin."),
    click.option("--sender", metavar="NAME", help="A sender, or one of its routes."),
    click.option("--tenant", metavar="ID", help="This tenant's, in place of your own."),
    click.option("--job", "--source-job", metavar="NAME", help="The source job."),
    click.option("--type", "event_type", metavar="TYPE", help="The event type."),
    click.option("--state", type=click.Choice([state.value for state in State]), help="The state."),
    click.option(
        "--since", type=TIME, help="Accepted then or later: 2h, or 2027-01-14T02:00 (UTC)."
    ),
    click.option("--until", type=TIME, help="Accepted before then."),
)


def filtered(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filter's options, and passes them on as one `where`."""

    @functools.wraps(function)
    def wrapper(**options: Any) -> None:
        names = [name for name in LogFilter.__struct_fields__ if name in options]
        function(LogFilter(**{name: options.pop(name) for name in names}), **options)

    return with_options(wrapper, _FILTERS)
