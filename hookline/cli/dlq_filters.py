"""The options that choose dead letters, which every `hookline dlq` command takes."""

import functools
from collections.abc import Callable
from typing import Any

import click

from hookline import dlq
from hookline.cli.options import TIME, with_options
from hookline.dlq.selection import CLASSES

_FILTERS = (
    click.argument("named", metavar="[EVENT_ID]...", nargs=-1),
    click.option("--destination", "--sender", metavar="NAME", help="A name, a URL or an origin."),
    click.option("--incident", metavar="ID", help="The incident that a page names."),
    click.option("--job", "--source-job", metavar="NAME", help="The source job."),
    click.option(
        "--class",
        "status_class",
        type=click.Choice(CLASSES),
        metavar="CLASS",
        help=f"The last attempt's status class: {', '.join(CLASSES)}.",
    ),
    click.option("--since", type=TIME, help="Died then or later: 2h, or 2027-01-14T02:00 (UTC)."),
    click.option("--until", type=TIME, help="Died before then."),
    click.option("--event-id", "--id", multiple=True, metavar="ID", help="The same as EVENT_ID."),
)


def filtered(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filter's options, and passes them on as one `where`."""

    @functools.wraps(function)
    def wrapper(named: tuple[str, ...], event_id: tuple[str, ...], **options: Any) -> None:
        chosen = {
            name: options.pop(name) for name in dlq.Filter.__struct_fields__ if name in options
        }
        function(dlq.Filter(event_ids=[*named, *event_id] or None, **chosen), **options)

    return with_options(wrapper, _FILTERS)
