"""The outcome of one attempt at a webhook, a handler, an index write or a page."""

from enum import StrEnum
from typing import Self

import msgspec

#: The `reason` when the worker ran out of files, threads or memory. The attempt does not count.
SHORTAGE = "shortage"


class StatusClass(StrEnum):
    SUCCESS = "success"
    TRANSPORT = "transport"
    THROTTLED = "throttled"
    SERVER = "server"
    UNKNOWN = "unknown"
    AUTH = "auth"
    CONTRACT = "contract"
    REVIEW = "review"

    @property
    def transient(self) -> bool:
        return self in _TRANSIENT


#: For the path of every delivery, since an enum's members are slow to look up.
SUCCESS = StatusClass.SUCCESS
_TRANSIENT = frozenset(
    {StatusClass.TRANSPORT, StatusClass.THROTTLED, StatusClass.SERVER, StatusClass.UNKNOWN}
)


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Stored in the history as it is, so every text in it is short and safe to show."""

    status_class: StatusClass
    status: int | None = None
    #: One lower-case word or phrase from a small set: "timeout", "dns", "applied", "stale", "tie".
    reason: str | None = None
    #: A summary for people. It goes to logs and pages, so it quotes nothing that a receiver said.
    error: str | None = None
    #: The start of a response, or a handler's message. Only the history shows it.
    excerpt: str | None = None
    #: The longest request to wait, such as Retry-After: its text, cut short, and its seconds.
    retry_after: str | None = None
    retry_after_seconds: float | None = None
    duration_ms: int = 0
    #: True if the attempt cannot have taken effect: a 3xx or 4xx, or no connection.
    no_effect: bool = False
    #: True if the whole target is down. Its breaker opens at once and no attempt is spent.
    outage: bool = False
    note: str | None = None

    @classmethod
    def refused(cls, reason: str, error: str) -> Self:
        """Hookline itself refused the attempt. Nothing was sent, and a retry would not help."""
        return cls(StatusClass.CONTRACT, reason=reason, error=error, no_effect=True)
