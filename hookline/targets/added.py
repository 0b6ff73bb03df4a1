"""A destination that was added at run time: its stored form, and what it may not hold."""

import math
import time
from typing import Any

import msgspec
from pydantic import ValidationError

from hookline.errors import InvalidDestination, StoreUnavailable
from hookline.settings import Destination, Secret
from hookline.settings.check import entries
from hookline.settings.explain import key_text
from hookline.settings.shapes import nearest

FORMAT = 1
#: These name this machine's files, or a way around the public-address rule.
_OPERATORS_ONLY = ("ca_file", "client_cert", "client_key", "proxy")


class AddedDestination(Destination):
    """Its values come from a customer, so it reaches only public addresses."""


class Added(msgspec.Struct, dict=True):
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

    def __post_init__(self) -> None:
        self._built: tuple[AddedDestination, float] | None = None

    def __repr__(self) -> str:
        return "Added(...)"

    def still_retiring(self) -> dict[str, float]:
        return {secret: until for secret, until in self.retiring.items() if until > time.time()}

    def destination(self) -> AddedDestination:
        """The same object until an overlap ends, since attempts cache by its identity."""
        if self._built is None or self._built[1] <= time.time():
            if self.v > FORMAT:
                raise StoreUnavailable("a newer Hookline wrote a destination; upgrade this process")
            retiring = self.still_retiring()
            built = build(self.fields | {"secrets": [self.secret, *retiring]})
            self._built = built, min(retiring.values(), default=math.inf)
        return self._built[0]


def check_keys(fields: dict[str, Any]) -> None:
    for name in fields:
        if name in _OPERATORS_ONLY:
            raise InvalidDestination(f"{name} is only for a destination in the settings file")
        if name not in Destination.model_fields:
            near = nearest(name, Destination.model_fields)
            hint = f'; did you mean "{near}"?' if near else ""
            raise InvalidDestination(f"{key_text((name,))}: unknown key{hint}")


def build(fields: dict[str, Any]) -> AddedDestination:
    """Reads no file and no variable, whatever the fields say."""
    check_keys(fields)
    try:
        destination = AddedDestination.model_validate(fields)
    except ValidationError as error:
        causes = (f"{key_text(each['loc'])}: {each['msg']}" for each in error.errors()[:5])
        text = "; ".join(cause.replace("Value error, ", "").lstrip(": ") for cause in causes)
        raise InvalidDestination(text) from None
    for entry in entries(destination):
        if not isinstance(entry.value, Secret) or entry.value.is_reference:
            raise InvalidDestination(
                f'{key_text(entry.key)}: "env:" and "file:" are only for the settings file; '
                "give the value itself"
            )
    return destination


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Added).decode
