"""`process_event`: one attempt at an inbound event."""

from hookline.batching import Submission
from hookline.inbound.forwarding import forward
from hookline.inbound.handling import handle
from hookline.inbound.indexing import write_to_index
from hookline.inbound.routing import Matcher
from hookline.inbound.stored import read_request
from hookline.ledger.leases import Lease
from hookline.ledger.records import Record
from hookline.pipeline.decode import Undecodable
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import InvalidChange
from hookline.sending.provenance import handling_outcome
from hookline.settings import Sender
from hookline.tasks.attempt import LedgerTask, Unfinished, attempt, ledger_task


def _process(lease: Lease, route: Sender, body: bytes) -> Outcome | Submission[Outcome]:
    if not lease.record.lane.is_outcomes:
        return _follow_route(lease.record, route, body)
    with handling_outcome():
        return _follow_route(lease.record, route, body)


def _follow_route(record: Record, route: Sender, body: bytes) -> Outcome | Submission[Outcome]:
    try:
        undecided = record.envelope and record.envelope.undecided
        if undecided and (outcome := _match_again(record, route, body)):
            return outcome
        if route.index:
            return write_to_index(record, route, body)
        return handle(record, route, body) if route.handler else forward(record, route, body)
    except Undecodable as error:
        return Outcome.refused("undecodable", str(error))


def _match_again(record: Record, route: Sender, body: bytes) -> Outcome | None:
    """Applies the route's filter again, since it failed when the event arrived.

    Returns None if the route takes the event, and otherwise the attempt's outcome.
    """
    try:
        if Matcher(record.lane.name, route).takes(*read_request(record, route, body)):
            return None
    except InvalidChange as error:
        return Outcome.refused("filter", str(error))
    return Outcome(StatusClass.SUCCESS, reason="ignored")


def _run(self: LedgerTask, *shown: object, **_: object) -> str | Unfinished:
    """The arguments are only for Flower and `inspect` to show. The request carries the lease."""
    return attempt(self, _process)


process_event: LedgerTask = ledger_task("process_event")(_run)
