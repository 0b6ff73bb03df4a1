"""What a handler is given, and how it gives up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from hookline.errors import HooklineError


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One attempt at a verified event. Its repr leaves out all that came in the request's body."""

    sender: str
    #: The name of the route that took it. None for the sender's own handler or index.
    route: str | None = None
    #: The sender's delivery id, or a generated one. It is the same on every attempt and replay.
    id: str
    #: What the scheme calls it, such as "push" or "invoice.paid".
    type: str | None = field(repr=False)
    #: The decoded body.
    data: Any = field(repr=False)
    body: bytes = field(repr=False)
    #: Only those that are kept for a handler, by lower-case name.
    headers: Mapping[str, str] = field(repr=False)
    #: Starts at 1, and keeps counting through replays.
    attempt: int
    received_at: datetime


class Reject(HooklineError):
    """Raise it in a handler to make the event a dead letter at once, with no further attempt."""
