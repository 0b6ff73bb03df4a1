"""Adding, changing and removing destinations while Hookline runs."""

import base64
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from hookline import settings
from hookline.destinations.limits import limits_of
from hookline.destinations.lookup import reread_settings
from hookline.destinations.policies import remember_policy
from hookline.destinations.registry import registry
from hookline.destinations.stored import StoredDestination, decode, encode, validated
from hookline.errors import InvalidDestination, NotFound
from hookline.ledger import LaneId, current_ledger
from hookline.pipeline.urls import parse_url
from hookline.settings.values import NAME, NAME_RULE, parse_duration


class Summary(msgspec.Struct, frozen=True):
    """What may be shown of a run-time destination."""

    name: str
    origin: str
    events: tuple[str, ...]
    policy: str
    timeout: float
    concurrency: int
    rate_limit: float | None
    owner: str | None
    #: When the last of its earlier secrets stops signing.
    overlap_ends: datetime | None


def add(name: str, url: str, *, secret: str | None = None, **fields: Any) -> str:
    """Returns its signing secret, a new one by default. `fields` are a destination's settings."""
    secret = new_secret() if secret is None else secret
    added = validated(fields | {"url": url}, secret, {})

    def create(old: StoredDestination | None) -> StoredDestination:
        if old:
            raise InvalidDestination(f"{name} already exists; change it, or choose another name")
        return added

    _update("add", name, create, origin=parse_url(url).origin)
    return secret


def change(name: str, **fields: Any) -> None:
    """Sets these keys, or resets those given as None. Pending deliveries use the new values."""

    def merge(old: StoredDestination | None) -> StoredDestination:
        old = _existing(name, old)
        return validated(old.fields | fields, old.secret, old.still_retiring())

    _update("change", name, merge, keys=", ".join(sorted(fields)))


def rotate_secret(
    name: str, secret: str | None = None, *, overlap: float | str | timedelta = "24h"
) -> str:
    """Returns the new secret. Earlier secrets keep signing too, for at most `overlap` more."""
    secret = new_secret() if secret is None else secret
    seconds = _overlap_seconds(overlap)

    def rotate(old: StoredDestination | None) -> StoredDestination:
        old = _existing(name, old)
        return validated(old.fields, secret, retiring_after(old, secret, seconds))

    _update("rotate", name, rotate, overlap=seconds)
    return secret


def retiring_after(old: StoredDestination, secret: str, overlap: object) -> dict[str, float]:
    """The earlier secrets that go on signing beside a new one, and until when."""
    end = time.time() + (seconds := _overlap_seconds(overlap))
    earlier = {old.secret: end} | old.still_retiring() if seconds else {}
    return {text: min(until, end) for text, until in earlier.items() if text != secret}


def _overlap_seconds(overlap: object) -> float:
    try:
        return parse_duration(overlap)
    except ValueError as error:
        raise InvalidDestination(f"overlap: {error}") from None


def remove(name: str) -> None:
    """Its pending deliveries become dead letters. These can be exported, but never delivered."""

    def drop(old: StoredDestination | None) -> None:
        _existing(name, old)

    _update("remove", name, drop)


def get(name: str) -> Summary:
    return _summary(name, _existing(name, registry.latest().get(name)))


def list_all() -> list[Summary]:
    """The run-time destinations, by name."""
    added = registry.latest()
    return [_summary(name, added[name]) for name in sorted(added)]


def _update(
    action: str,
    name: str,
    edit: Callable[[StoredDestination | None], StoredDestination | None],
    **details: Any,
) -> None:
    check_name(name)
    reread_settings(older_than=0)
    while True:  # compare and swap: start again if another process changed it first
        old = current_ledger().destinations.get(name)
        if name in settings.current().destinations and not (old and action == "remove"):
            raise InvalidDestination(f"{name} is in {settings.settings_path()}; edit it there")
        new = edit(decode(old) if old else None)
        if old:
            lane = LaneId.destination(name, decode(old).generation)
        else:
            lane = current_ledger().destinations.unused_lane(name)
        if new:
            check_policy(new, decode(old) if old else None)
            new.generation, new.updated_at = lane.generation, current_ledger().now()
            # Store the limits before the destination, so that they apply to its first events too.
            current_ledger().lanes.set_limits({lane: limits_of(new.destination())})
        if current_ledger().destinations.swap(lane, old, encode(new) if new else None):
            break
    registry.invalidate()
    current_ledger().audit.add(f"destinations {action}", {"destination": name} | details)


def check_name(name: object) -> None:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise InvalidDestination(NAME_RULE)


def check_policy(new: StoredDestination, old: StoredDestination | None) -> None:
    """A destination may keep a policy that has left the settings, but not be given one."""
    policy = new.destination().policy
    if policy in settings.current().policies:
        remember_policy(policy)  # in case it is renamed before any worker has seen it
    elif not old or old.destination().policy != policy:
        raise InvalidDestination(f"there is no policy {policy[:100]!r}")


def _existing(name: str, added: StoredDestination | None) -> StoredDestination:
    if added is None:
        raise NotFound(f"there is no run-time destination {name[:100]!r}")
    # This raises for a newer format, since rewriting the record would drop its unknown fields.
    added.destination()
    return added


def new_secret() -> str:
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def _summary(name: str, added: StoredDestination) -> Summary:
    its, ends = added.destination(), max(added.still_retiring().values(), default=None)
    return Summary(
        name,
        parse_url(its.url.reveal()).origin,
        its.events,
        its.policy,
        its.timeout,
        its.concurrency,
        its.rate_limit,
        its.owner,
        datetime.fromtimestamp(ends, UTC) if ends else None,
    )
