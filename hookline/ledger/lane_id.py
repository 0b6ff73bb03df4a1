"""A lane's id. This is the only Python code that reads or writes its text form."""

import re
from enum import Enum
from functools import lru_cache
from typing import Final, Self

_SENDER, _SYSTEM = "sender:", "hookline:"
# No name holds "@" or "/". A "/" follows a tenant, or comes before a route.
_WITH_GENERATION = re.compile(r"([^@]+)@([1-9][0-9]{0,9})")
_OF_TENANT = re.compile(r"([^@:/]+@[1-9][0-9]{0,9})/([^/]*)")


class LaneKind(Enum):
    #: A destination in the settings, one that was added at run time, or a tenant's.
    DESTINATION = "destination"
    #: All call-time URLs at one origin, such as "https://example.com".
    ORIGIN = "origin"
    #: A sender in the settings, such as "shop", or one of its named routes: "shop/orders".
    SENDER = "sender"
    #: One of Hookline's own writers to an index, such as "cdc:products", or a route of outcome
    #: events, such as "outcomes:email".
    INTERNAL_SENDER = "internal sender"
    #: Hookline's own work: pages, and Celery messages and outbox rows that it could not use.
    SYSTEM = "system"


_PREFIXES = {
    LaneKind.SENDER: _SENDER,
    LaneKind.INTERNAL_SENDER: _SENDER,
    LaneKind.SYSTEM: _SYSTEM,
}


class LaneId:
    """Names the deliveries that share limits, a breaker and incidents.

    It is not a dataclass, because msgspec would store one as a map and not as its `text`.
    """

    __slots__ = ("generation", "kind", "label", "name", "scope", "tenant", "text")

    def __init__(self, kind: LaneKind, name: str, generation: int = 1, scope: str = "") -> None:
        self.kind: Final = kind
        self.name: Final = name
        #: A run-time destination's name that is used again starts a new generation, and so a new
        #: lane. Every other lane is of the first.
        self.generation: Final = generation
        #: Its tenant's id and generation, as in "acme@4821". Empty for the operator's own lanes.
        self.scope: Final = scope
        self.tenant: Final = scope.partition("@")[0] or None
        #: How logs and messages show it: "billing", "https://example.com", "sender:shop" or, for a
        #: tenant's destination, "acme/orders".
        self.label: Final = f"{self.tenant}/{name}" if scope else _PREFIXES.get(kind, "") + name
        #: How it is stored: its label with the generations, as in "crm@2" or "acme@4821/orders".
        self.text: Final = (f"{scope}/{name}" if scope else self.label) + (
            "" if generation == 1 else f"@{generation}"
        )

    @property
    def exact_label(self) -> str:
        """Tells it from the other generations of its name, even if it is the first."""
        return self.text if self.scope else f"{self.label}@{self.generation}"

    @classmethod
    @lru_cache(maxsize=16_384)  # each event that is sent asks for one
    def destination(cls, name: str, generation: int = 1, scope: str = "") -> Self:
        return cls(LaneKind.DESTINATION, name, generation, scope)

    @classmethod
    def messages(cls, scope: str) -> Self:
        """The lane that holds a record of each of a tenant's messages. It sends nothing."""
        return cls(LaneKind.DESTINATION, "", 1, scope)

    @classmethod
    def origin(cls, origin: str) -> Self:
        return cls(LaneKind.ORIGIN, origin)

    @classmethod
    def sender(cls, name: str) -> Self:
        """No sender in the settings has a colon in its name, and every internal one has."""
        return cls(LaneKind.INTERNAL_SENDER if ":" in name else LaneKind.SENDER, name)

    @classmethod
    def parse(cls, text: str) -> Self:
        """The id whose `text` or `exact_label` this is."""
        if text.startswith(_SENDER):
            return cls.sender(text.removeprefix(_SENDER))
        if text.startswith(_SYSTEM):
            return cls(LaneKind.SYSTEM, text.removeprefix(_SYSTEM))
        if "://" in text:
            return cls.origin(text)
        scope = ""
        if parts := _OF_TENANT.fullmatch(text):
            scope, text = parts.groups()
        if parts := _WITH_GENERATION.fullmatch(text):
            return cls.destination(parts[1], int(parts[2]), scope)
        return cls.destination(text, 1, scope)

    @property
    def is_messages(self) -> bool:
        return bool(self.scope) and not self.name

    @property
    def messages_lane(self) -> Self:
        return self.messages(self.scope)

    @property
    def is_inbound(self) -> bool:
        return self.kind in (LaneKind.SENDER, LaneKind.INTERNAL_SENDER)

    @property
    def is_outcomes(self) -> bool:
        return self.kind is LaneKind.INTERNAL_SENDER and self.name.startswith("outcomes:")

    @property
    def sender_name(self) -> str:
        return self.name.partition("/")[0]

    @property
    def route_name(self) -> str | None:
        """None for the lane of a sender's own handler or index."""
        return self.name.partition("/")[2] or None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LaneId) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"LaneId({self.text!r})"


#: The lane of the notices that the terminal hook works from. No total includes it.
PAGES_LANE = LaneId(LaneKind.SYSTEM, "pages")
#: The lane of Celery messages that could not be understood. Replaying one reads it again.
UNREADABLE_LANE = LaneId(LaneKind.SYSTEM, "unreadable")
#: The lane of an outbox's rows that no destination could take. Replaying one relays it again.
OUTBOX_LANE = LaneId(LaneKind.SYSTEM, "outbox")
