"""What the filters of the log and of dead letters have in common."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec

#: The most event ids or refs that one audit entry names.
_AUDITED_IDS = 100


class DeliveryFilter(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A delivery must meet every condition that is set."""

    #: A destination, a sender, one route, one call-time URL, or the origin of many.
    destination: str | None = None
    job: str | None = None
    #: At or after `since`, and before `until`. Each kind of filter says which time it compares.
    since: datetime | None = None
    until: datetime | None = None
    #: Any of these. An empty list chooses nothing.
    event_ids: Sequence[str] | None = None
    refs: Sequence[str] | None = None
    #: An upper bound on when a delivery ended, which each kind of filter sets in `pinned`.
    through: int | None = None

    def for_audit(self, destination: str | None) -> Self:
        """A copy for the audit trail. `destination` must hold no more of a URL than its origin."""
        return msgspec.structs.replace(
            self,
            destination=destination,
            through=None,
            event_ids=self.event_ids and self.event_ids[:_AUDITED_IDS],
            refs=self.refs and self.refs[:_AUDITED_IDS],
        )
