"""Checking a run-time destination before it is stored."""

import re
from datetime import timedelta
from ipaddress import ip_address
from typing import Any

import msgspec

from hookline import settings
from hookline.errors import InvalidDestination
from hookline.pipeline.addresses import is_allowed
from hookline.pipeline.urls import parse_url
from hookline.settings import Secret
from hookline.settings.check import entries, problems
from hookline.settings.explain import key_text
from hookline.targets.added import FORMAT, Added, build, check_keys

MAX_BYTES = 32 * 1024
MAX_RETIRING = 10
#: It goes into a header. A subscription is one of these, or the start of one and a star.
EVENT_TYPE = re.compile(r"[A-Za-z0-9_.:/-]{1,200}")


def vetted(fields: dict[str, Any], secret: str, retiring: dict[str, float]) -> Added:
    """Raises InvalidDestination for whatever would fail at each attempt."""
    if fields.keys() & {"secret", "secrets"}:
        raise InvalidDestination("give one `secret` when adding, and replace it with rotate_secret")
    check_keys(fields)  # before those set to None are dropped, so that a misspelt one is no success
    if len(retiring) > MAX_RETIRING:
        raise InvalidDestination(
            f"{MAX_RETIRING} earlier secrets still sign; wait, or end them with an overlap of 0"
        )
    plain = _as_stored(fields | {"secrets": [secret]})
    destination = build(plain)
    for key, cause in problems(entries(destination)):
        raise InvalidDestination(f"{key_text(key)}: {cause}")
    if destination.policy not in settings.current().policies:
        raise InvalidDestination(f"there is no policy {destination.policy[:100]!r}")
    for pattern in destination.events:
        if pattern != "*" and not EVENT_TYPE.fullmatch(pattern.removesuffix("*")):
            raise InvalidDestination(
                f'events: {pattern[:40]!r} is not like "invoice.paid", "invoice.*" or "*"'
            )
    _check_address(destination.url)
    if destination.oauth2:
        _check_address(destination.oauth2.token_url)
    del plain["secrets"]
    return Added(FORMAT, plain, secret, retiring, destination.events, destination.max_backlog)


def _as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    given = {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name, value in fields.items()
        if value is not None
    }
    try:
        text = msgspec.json.encode(given)
    except (TypeError, ValueError, RecursionError):
        raise InvalidDestination(
            "a destination holds only text, numbers, lists and dicts"
        ) from None
    if len(text) > MAX_BYTES:
        raise InvalidDestination(f"the destination is over {MAX_BYTES:,} bytes; shorten it")
    return msgspec.json.decode(text, type=dict[str, Any])


def _check_address(url: Secret) -> None:
    """An early answer for a literal address. Each attempt checks where a host name leads."""
    parsed = parse_url(url.reveal())
    try:
        ip_address(parsed.host)
    except ValueError:
        return
    if not is_allowed(parsed.host, settings.current().allow_networks):
        raise InvalidDestination(
            f"{parsed.origin} is not a public address; use one, or list it in allow_networks"
        )
