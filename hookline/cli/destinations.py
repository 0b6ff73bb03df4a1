"""`hookline destinations`."""

import sys
import tomllib
from contextlib import suppress
from typing import Any

import click

from hookline import destinations
from hookline.cli.output import confirm, json_option, print_json, say, table, yes_option

_event_option = click.option(
    "--event",
    "events",
    multiple=True,
    metavar="TYPE",
    help='Subscribe: "invoice.paid", "invoice.*".',
)
_set_option = click.option(
    "--set",
    "pairs",
    multiple=True,
    metavar="KEY=VALUE",
    help="Any key of a [destinations.NAME] table, such as rate_limit=50/s.",
)
_secret_option = click.option(
    "--secret-stdin", is_flag=True, help="Read the secret from standard input. Unset: make one."
)


@click.group("destinations")
def command() -> None:
    """Add, change or remove destinations at run time.

    \b
      hookline destinations add acme https://hooks.example.com/in --event 'invoice.*'
      hookline destinations change acme --set rate_limit=10/s
      hookline destinations rotate acme --overlap 24h
    """


@command.command()
@click.argument("name")
@click.argument("url")
@_event_option
@_set_option
@_secret_option
@json_option
def add(
    name: str,
    url: str,
    events: tuple[str, ...],
    pairs: tuple[str, ...],
    secret_stdin: bool,
    as_json: bool,
) -> None:
    """Add a destination, and print its new signing secret."""
    given = sys.stdin.read() if secret_stdin else None
    secret = destinations.add(name, url, secret=given, **_fields(events, pairs, taken="url"))
    _report(f"Added {name}.", name, None if secret_stdin else secret, as_json)


@command.command()
@click.argument("name")
@click.option("--url", help="Its new URL.")
@_event_option
@_set_option
@click.option("--unset", multiple=True, metavar="KEY", help="Put a key back to its default.")
@json_option
def change(
    name: str,
    url: str | None,
    events: tuple[str, ...],
    pairs: tuple[str, ...],
    unset: tuple[str, ...],
    as_json: bool,
) -> None:
    """Change a destination. --event replaces all its subscriptions."""
    fields = dict.fromkeys(unset) | _fields(events, pairs) | ({"url": url} if url else {})
    if not fields:
        raise click.UsageError("Say what to change: --url, --event, --set or --unset.")
    destinations.change(name, **fields)
    _report(f"Changed {name}.", name, None, as_json)


@command.command()
@click.argument("name")
@click.option(
    "--overlap", default="24h", show_default=True, help="How long old secrets still sign."
)
@_secret_option
@json_option
def rotate(name: str, overlap: str, secret_stdin: bool, as_json: bool) -> None:
    """Give a destination a new signing secret, and print it."""
    given = sys.stdin.read() if secret_stdin else None
    secret = destinations.rotate_secret(name, given, overlap=overlap)
    _report(f"Rotated the secret of {name}.", name, None if secret_stdin else secret, as_json)


@command.command()
@click.argument("name")
@yes_option
@json_option
def remove(name: str, yes: bool, as_json: bool) -> None:
    """Remove a destination. Its pending deliveries become dead letters."""
    summary = destinations.get(name)
    confirm(f"Remove {name} ({summary.origin})?", yes)
    destinations.remove(name)
    print_json(summary) if as_json else say(f"Removed {name}.")


@command.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the run-time destinations."""
    found = destinations.list_all()
    if as_json:
        print_json(found)
    elif found:
        rows = [(d.name, d.origin, " ".join(d.events), d.policy, d.overlap_ends) for d in found]
        table(["name", "origin", "events", "policy", "overlap ends"], rows, whole=["name"])
    else:
        say("There are no run-time destinations. Add one with `hookline destinations add`.")


def _fields(events: tuple[str, ...], pairs: tuple[str, ...], taken: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {"events": events} if events else {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals or key in ("name", "secret", taken):
            raise click.UsageError("--set takes KEY=VALUE, for a key with no option of its own.")
        fields[key] = value
        if value.startswith(("[", "{", '"')):
            with suppress(tomllib.TOMLDecodeError):
                fields[key] = tomllib.loads(f"value = {value}")["value"]
    return fields


def _report(done: str, name: str, secret: str | None, as_json: bool) -> None:
    if as_json:
        print_json({"destination": destinations.get(name), "secret": secret})
    elif secret:
        say(done, " Its signing secret is shown only this once:", err=True)
        say(secret)
    else:
        say(done)
