"""Phrases that a page shares with the commands and the console, so that they say the same."""

import shlex
from collections.abc import Sequence


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def abbreviated(names: Sequence[str], shown: int = 5) -> str:
    """Lists the first few names, so that a message stays readable with thousands of them."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def describe_outcome(status_class: str, status: int | None, reason: str | None) -> str:
    """A status class with its status or reason, such as "server 503" or "transport timeout"."""
    return f"{status_class} {status or reason or ''}".rstrip()


def command_for(cause: str | None, *letters: str) -> str:
    """The command that deals with an incident or dead letter.

    `letters` are the arguments that select the dead letters.
    """
    own = {"review": "review", "storm": "status"}.get(cause or "")
    return shlex.join(["hookline", own] if own else ["hookline", "dlq", "replay", *letters])
