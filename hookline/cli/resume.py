"""`hookline resume`."""

import click

from hookline import operations
from hookline.cli.output import counted, json_option, print_json, say


@click.command()
@click.argument("name")
@json_option
def command(name: str, as_json: bool) -> None:
    """Resume NAME after a pause. Its held events get a fresh deadline.

    Whether or not it was paused, this also closes its breaker and ends a slowdown after a 429.

    \b
    Example:
      hookline resume billing
    """
    state = operations.resume(name)
    if as_json:
        print_json(state)
    elif operations.health_of(state.destination).health is operations.Health.DISABLED:
        say(f"{state.destination} is not paused, but it is disabled; `hookline enable` ends that.")
    else:
        how = "is resumed" if state.changed else "was not paused; it runs at full speed"
        say(f"{state.destination} {how}, with {counted(state.pending, 'event')} pending.")
