"""Says what became of a review item that no longer waits."""

from datetime import datetime
from typing import Literal, NamedTuple

from hookline.errors import NotFound
from hookline.ledger.records import Record, State, as_time
from hookline.operations import audit

Choice = Literal["index", "incoming", "edit", "refetch", "discard"]

DONE: dict[Choice, str] = {
    "index": "kept the index's side",
    "incoming": "kept the incoming side",
    "edit": "stored an edited document",
    "refetch": "refetched it from the source",
    "discard": "discarded the incoming side",
}
_PER_READ = 200


class Decision(NamedTuple):
    actor: str
    choice: Choice
    at: datetime
    #: None if the choice was made for many items at once.
    document_id: str | None

    def __str__(self) -> str:
        return f"{self.actor} {DONE[self.choice]} at {self.at:%Y-%m-%d %H:%M:%S}Z"


class AlreadyResolved(NotFound):
    """The item no longer waits. `decision` is None unless a person resolved it in review."""

    def __init__(self, record: Record) -> None:
        self.decision = decision_on(record)
        self.what_happened = str(self.decision or _describe_state(record))
        super().__init__(f"{record.event_id!r} does not wait for review; {self.what_happened}")


def decision_on(record: Record) -> Decision | None:
    """Looks in the audit trail, since an ended record soon loses its history to the archive."""
    if record.state not in (State.DELIVERED, State.DISCARDED):
        return None
    before, ended = None, as_time(record.ended_at or 0).replace(microsecond=0)
    while entries := audit.entries(_PER_READ, before):
        for entry in entries:
            detail = entry.detail
            if (
                entry.action == "review"
                and not detail.get("interrupted")
                and record.ref in detail.get("items", ())
            ):
                return Decision(entry.actor, detail["choice"], entry.at, detail.get("document_id"))
        if entries[-1].at < ended:
            break
        before = entries[-1].id
    return None


def _describe_state(record: Record) -> str:
    if record.state is State.PENDING:
        return "it is being tried again"
    last = record.last_attempt
    if record.state is State.DELIVERED:
        return (last and last.note) or "it has been applied, or a later change has closed it"
    return f"it is {record.state}"
