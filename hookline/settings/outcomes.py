"""[outcomes.NAME]: where Hookline's own events about deliveries and destinations go."""

import secrets
from fnmatch import fnmatchcase
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hookline.settings.code import Expression, FunctionName
from hookline.settings.destination import Target
from hookline.settings.route import with_defaults
from hookline.settings.sender import Sender

_USUAL_TYPES = ("delivery.died", "destination.disabled", "destination.recovered")
TYPES = (*_USUAL_TYPES, "delivery.succeeded")
#: One script stores a record for each table, so their number bounds how long it holds Redis.
MAX_TABLES = 10


class Outcomes(Target):
    """Sends [outcome events](../how-to/outcomes.md) to one handler or destination."""

    handler: FunctionName | None = Field(
        None, description='A function for each event: "module:name".'
    )
    destination: str | None = Field(None, description="The destination that gets each event.")
    types: tuple[str, ...] = Field(
        _USUAL_TYPES, description='The types that it takes. The other is "delivery.succeeded".'
    )
    filter: Expression | None = Field(
        None, description="JMESPath over the event: false to leave it out."
    )
    policy: str = Field(
        "default", description="Its retry policy. Without a handler: `search_sync`."
    )
    concurrency: int = Field(4, ge=1, description="Handler processes at work at once.")

    def as_route(self) -> Sender:
        """The same settings as a sender's route, since its events are handled as a route's are."""
        # Nobody knows this secret, so no request can pass as an outcome event.
        sender = Sender.model_validate(
            {"scheme": "standard", "secrets": [secrets.token_hex()], "destination": "unset"}
        )
        keys = {key: getattr(self, key) for key in Outcomes.model_fields}
        return sender.model_copy(update=keys | {"dedup_ttl": 0})

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, own: Any) -> Any:
        return with_defaults(own) if isinstance(own, dict) else own

    @field_validator("types")
    @classmethod
    def _expand_types(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns or [""]:
            if not any(fnmatchcase(type, pattern) for type in TYPES):
                raise ValueError(f"{pattern[:40]!r} is none of {', '.join(TYPES)}")
        return tuple(type for type in TYPES if any(fnmatchcase(type, p) for p in patterns))

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if bool(self.handler) == bool(self.destination):
            raise ValueError(
                "set either handler or destination, to say where its events go; "
                "for both, write two [outcomes.NAME] tables"
            )
        return self
