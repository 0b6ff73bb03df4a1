"""Option types and helpers that several commands share."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from hookline.settings.values import parse_duration, parse_rate


def with_options(
    function: Callable[..., None], options: Sequence[Callable[..., Any]]
) -> Callable[..., None]:
    """Applies click's decorators so that `--help` lists them in the order given."""
    for option in reversed(options):
        function = option(function)
    return function


def _type(name: str, parse: Any) -> "click.ParamType[Any]":
    kind = click.types.FuncParamType(parse)
    kind.name = name
    return kind


def _parse_time(text: str) -> datetime:
    try:
        if text[-1:].isalpha() and not text.endswith("Z"):
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        time = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a time; write 2027-01-14, 2027-01-14T02:00Z, or an age: 2h"
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _parse_rate(text: str) -> float:
    if not (rate := parse_rate(text)) > 0:
        raise ValueError("a rate must be above 0")
    return rate


DURATION = _type("duration", parse_duration)
RATE = _type("rate", _parse_rate)
#: A time with no zone is in UTC, like every time that a command prints.
TIME = _type("time", _parse_time)

login_option = click.option(
    "--login",
    "reference",
    metavar="env:NAME|file:PATH",
    help='Holds the console\'s user:password, or a password for the user "hookline". '
    "Needed beyond loopback.",
)
