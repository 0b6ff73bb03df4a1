"""[outcomes.NAME]: where Hookline's own events about deliveries and destinations go."""

import secrets
from fnmatch import fnmatchcase
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from hookline.settings.code import Expression, FunctionName
from hookline.settings.destination import Target
from hookline.settings.route import with_defaults
from hookline.settings.sender import Sender

_USUAL_TYPES = ("delivery.died", "destination.disabled", "destination.recovered")
TYPES = (*_USUAL_TYPES, "delivery.succeeded")
#: One script stores a record for each table, so their number bounds how long it holds Redis.
MAX_TABLES = 10


def _expand_types(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns or [""]:
        if not any(fnmatchcase(type, pattern) for type in TYPES):
            raise ValueError(f"{pattern[:40]!r} is none of {', '.join(TYPES)}")
    return tuple(type for type in TYPES if any(fnmatchcase(type, p) for p in patterns))


class Outcomes(Target, frozen=True, kw_only=True):
    """Sends [outcome events](../how-to/outcomes.md) to one handler or destination."""

    handler: Annotated[FunctionName | None, 'A function for each event: "module:name".'] = None
    destination: Annotated[str | None, "The destination that gets each event."] = None
    types: Annotated[
        tuple[str, ...],
        _expand_types,
        'The types that it takes. The other is "delivery.succeeded".',
    ] = _USUAL_TYPES
    filter: Annotated[Expression | None, "JMESPath over the event: false to leave it out."] = None
    policy: Annotated[str, "Its retry policy. Without a handler: `search_sync`."] = "default"
    concurrency: Annotated[int, Meta(ge=1), "Handler processes at work at once."] = 4

    def as_route(self) -> Sender:
        """The same settings as a sender's route, since its events are handled as a route's are."""
        # Nobody knows this secret, so no request can pass as an outcome event.
        sender = Sender.parse(scheme="standard", secrets=[secrets.token_hex()], destination="unset")
        return replace(sender, **self.as_dict(), dedup_ttl=0)

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return with_defaults(table)

    def check(self) -> None:
        if bool(self.handler) == bool(self.destination):
            raise ValueError(
                "set either handler or destination, to say where its events go; "
                "for both, write two [outcomes.NAME] tables"
            )
