"""`hookline log`."""

import click

from hookline import operations
from hookline.cli.log_filters import filtered
from hookline.cli.output import Styled, json_option, print_json, say, table
from hookline.cli.partial import allowing_partial_output
from hookline.cli.show import STATE_STYLES, describe_outcome
from hookline.operations import Delivery, LogFilter
from hookline.operations.delivery_log import MAX_PAGE


@click.command()
@filtered
@click.option(
    "--limit", type=click.IntRange(1, MAX_PAGE), default=50, show_default=True, help="Page size."
)
@click.option("--cursor", help="Where the last page stopped.")
@json_option
@allowing_partial_output()
def command(where: LogFilter, limit: int, cursor: str | None, as_json: bool) -> None:
    """List deliveries, sent and received, newest first. It needs an archive.

    A delivery must meet all the filters that are given.

    \b
    Examples:
      hookline log --destination billing --since 2027-01-12 --until 2027-01-13
      hookline log --sender shop --type products/update --json
    """
    page = operations.log(where, limit=limit, cursor=cursor)
    if as_json:
        print_json(page.deliveries)
    elif page.deliveries:
        headers = [
            "Accepted",
            "Event",
            "Destination",
            "Type",
            "Job",
            "State",
            "Attempts",
            "Outcome",
        ]
        table(headers, map(_row, page.deliveries), whole=["Job"], spare=["Job", "Attempts"])
    else:
        say("No deliveries." if where == LogFilter() else "No deliveries match.")
    if page.next_cursor:
        say(f"For more, add --cursor {page.next_cursor}", err=True)


def _row(delivery: Delivery) -> list[object]:
    last = delivery.attempts[-1] if delivery.attempts else None
    return [
        delivery.created_at,
        delivery.event_id,
        delivery.destination,
        delivery.event_type,
        delivery.source_job,
        Styled(delivery.state, STATE_STYLES[delivery.state]),
        len(delivery.attempts),
        "filtered" if delivery.filtered else last and describe_outcome(last),
    ]
