"""A destination that was added at run time: its stored form, and the checks before it is stored."""

import math
import re
import time
from datetime import timedelta
from ipaddress import ip_address
from typing import Annotated, Any, ClassVar

import msgspec

from hookline import settings
from hookline.errors import InvalidDestination, StoreUnavailable
from hookline.http.addresses import Network, is_allowed
from hookline.pipeline.spelling import nearest
from hookline.pipeline.urls import parse_url
from hookline.settings import Destination, Secret
from hookline.settings.check import entries, problems
from hookline.settings.code import check_bounded
from hookline.settings.destination import OverAnswer, OverPayload
from hookline.settings.section import InvalidValues, key_text
from hookline.settings.shapes import Parser, fields_of
from hookline.settings.values import parse_text

FORMAT = 1
MAX_BYTES = 32 * 1024
MAX_RETIRING = 10
#: Seconds. An attempt holds a worker's slot for as long as its timeout.
MAX_TIMEOUT = 600
#: One attempt a day.
MIN_RATE = 1 / 86400
#: An event type is sent in a header. A subscription is a type, or a prefix followed by "*".
EVENT_TYPE = re.compile(r"[A-Za-z0-9_.:/-]{1,200}")
_OPERATORS_ONLY = (
    # These read local files, or bypass the public-address rule.
    *("ca_file", "client_cert", "client_key", "proxy"),
    # These run code or do unbounded work in the process that enqueues, or could make it raise.
    *("transform", "body", "content_type", "url_fields"),
)


def _parse_condition(value: object) -> str:
    """A parser and not a check, so that no other check spends time on one that is too long."""
    return check_bounded(parse_text(value))


class RuntimeDestination(Destination, frozen=True, kw_only=True):
    """Its values come from a customer, so it reaches only public addresses."""

    #: What to do about a URL whose address is not among `networks`.
    private_address_advice: ClassVar[str] = "use one, or list it in allow_networks"

    filter: Annotated[OverPayload | None, Parser(_parse_condition)] = None
    success_if: Annotated[OverAnswer | None, Parser(_parse_condition)] = None

    def networks(self) -> tuple[Network, ...]:
        return settings.current().allow_networks


class StoredDestination(msgspec.Struct, dict=True):
    """What Redis holds, as JSON."""

    v: int
    #: The keys of a [destinations.NAME] table, as they were given, less `secrets`.
    fields: dict[str, Any] = {}
    secret: str = ""
    #: Earlier secrets, each with the Unix time at which it stops signing.
    retiring: dict[str, float] = {}
    #: Copied out of `fields`, so that `publish` need not build thousands of models.
    events: tuple[str, ...] = ()
    max_backlog: int = 1
    #: Part of its lane's id, so that it inherits nothing from earlier owners of its name.
    generation: int = 1
    #: Milliseconds on Redis's clock.
    updated_at: int = 0

    def __post_init__(self) -> None:
        self._built: tuple[RuntimeDestination, float] | None = None

    def __repr__(self) -> str:
        return "StoredDestination(...)"

    def still_retiring(self) -> dict[str, float]:
        return {secret: until for secret, until in self.retiring.items() if until > time.time()}

    def destination(self) -> RuntimeDestination:
        """Returns the same object until an old secret expires, as clients are cached by its id."""
        if self._built is None or self._built[1] <= time.time():
            if self.v > FORMAT:
                raise StoreUnavailable("a newer Hookline wrote a destination; upgrade this process")
            retiring = self.still_retiring()
            built = self.model_of(self.fields | {"secrets": [self.secret, *retiring]})
            self._built = built, min(retiring.values(), default=math.inf)
        return self._built[0]

    def model_of(self, fields: dict[str, Any]) -> RuntimeDestination:
        return build(fields)


def check_keys(fields: dict[str, Any]) -> None:
    for name in fields:
        if name in _OPERATORS_ONLY:
            raise InvalidDestination(f"{name} is only for a destination in the settings file")
        if name not in fields_of(Destination):
            near = nearest(
                name, (key for key in fields_of(Destination) if key not in _OPERATORS_ONLY)
            )
            hint = f'; did you mean "{near}"?' if near else ""
            raise InvalidDestination(f"{key_text((name,))}: unknown key{hint}")


def build(
    fields: dict[str, Any], kind: type[RuntimeDestination] = RuntimeDestination
) -> RuntimeDestination:
    """Validates the fields. "env:" and "file:" references are refused, and never read."""
    check_keys(fields)
    try:
        destination = kind.parse(fields)
    except InvalidValues as error:
        raise InvalidDestination(str(error)) from None
    for entry in entries(destination):
        if not isinstance(entry.value, Secret) or entry.value.is_reference:
            raise InvalidDestination(
                f'{key_text(entry.key)}: "env:" and "file:" are only for the settings file; '
                "give the value itself"
            )
    return destination


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(StoredDestination).decode


def validated(
    fields: dict[str, Any],
    secret: str,
    retiring: dict[str, float],
    kind: type[RuntimeDestination] = RuntimeDestination,
) -> StoredDestination:
    """Raises InvalidDestination for whatever would fail at each attempt."""
    if fields.keys() & {"secret", "secrets"}:
        raise InvalidDestination("give one `secret` when adding, and replace it with rotate_secret")
    # Check the keys before those set to None are dropped, so that a misspelt one is an error.
    check_keys(fields)
    if len(retiring) > MAX_RETIRING:
        raise InvalidDestination(
            f"{MAX_RETIRING} earlier secrets still sign; wait, or end them with an overlap of 0"
        )
    plain = _as_stored(fields | {"secrets": [secret]})
    destination = build(plain, kind)
    if destination.timeout > MAX_TIMEOUT:
        raise InvalidDestination(f"timeout: must be at most {MAX_TIMEOUT // 60} minutes")
    if (destination.rate_limit or MIN_RATE) < MIN_RATE:
        raise InvalidDestination("rate_limit: must be at least one a day")
    for key, cause in problems(entries(destination)):
        raise InvalidDestination(f"{key_text(key)}: {cause}")
    for pattern in destination.events:
        if pattern != "*" and not EVENT_TYPE.fullmatch(pattern.removesuffix("*")):
            raise InvalidDestination(
                f'events: {pattern[:40]!r} is not like "invoice.paid", "invoice.*" or "*"'
            )
    _check_address(destination, destination.url)
    if destination.oauth2:
        _check_address(destination, destination.oauth2.token_url)
    del plain["secrets"]
    return StoredDestination(
        FORMAT, plain, secret, retiring, destination.events, destination.max_backlog
    )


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


def _check_address(destination: RuntimeDestination, url: Secret) -> None:
    """Refuses a private IP address early. A host name is checked at each attempt instead."""
    parsed = parse_url(url.reveal())
    try:
        ip_address(parsed.host)
    except ValueError:
        return
    if not is_allowed(parsed.host, destination.networks()):
        raise InvalidDestination(
            f"{parsed.origin} is not a public address; {destination.private_address_advice}"
        )
