"""Reads stored inbound events as changes to an index."""

from typing import NamedTuple

from hookline.destinations.lookup import target_of
from hookline.inbound.indexing import change_of
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import Record, State
from hookline.pipeline.decode import Undecodable
from hookline.search.change import Change, Document, InvalidChange
from hookline.settings import Sender

#: The cause of the dead letters that are review items.
CAUSE = "review"


class Proposal(NamedTuple):
    """The change that an event requests.

    If the event is invalid, `change` is None and the other fields hold what could be read.
    """

    change: Change | None = None
    id: str | None = None
    document: Document | None = None


def is_open(record: Record) -> bool:
    return record.state is State.DEAD and record.cause == CAUSE


def kind_of(record: Record) -> str:
    return (record.last_attempt and record.last_attempt.reason) or CAUSE


def own_sender(index: str) -> str:
    """The sender under which a reconciliation writes, and files its review items."""
    return f"reconcile:{index}"


def index_of(lane: LaneId) -> str | None:
    target = target_of(lane)
    return target.index if isinstance(target, Sender) else None


def proposal_of(record: Record, id: str | None = None) -> Proposal:
    """The result is empty if the payload or index is gone, or the event is not about `id`."""
    index, body = index_of(record.lane), current_ledger().deliveries.body(record)
    try:
        change = change_of(index, record, body, id) if index and body is not None else None
    except InvalidChange as error:
        return Proposal(None, error.id, error.document)
    except Undecodable:
        change = None
    return Proposal(change, change.id, change.document) if change else Proposal()
