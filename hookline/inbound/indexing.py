"""An attempt at an event whose route feeds an index."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate, chain, pairwise
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from hookline.batching import Batcher, Submission
from hookline.destinations.lookup import target_of
from hookline.errors import StoreUnavailable
from hookline.inbound.stored import as_event, read_request
from hookline.ledger import LaneKind
from hookline.ledger.records import AcceptResult, Entry, Envelope, InitialFailure, Queue, Record
from hookline.pipeline.decode import decode
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change, InvalidChange
from hookline.search.content import exact_number
from hookline.search.internal_changes import decode_change, finding_in
from hookline.search.mapping import Mapping
from hookline.search.plan import APPLIED
from hookline.search.thin import wait_for_replica, write_from_source
from hookline.search.writer import writer_for
from hookline.sending.enqueue import batches, store
from hookline.settings import Sender

#: Events in one bulk write, and the writes that may be under way.
MAX_BATCH, CONCURRENT_WRITES = 1000, 2
#: Seconds that a write waits for the one before it, and gathers events meanwhile. A request costs
#: the engine as much as a hundred small documents do.
LINGER = 0.1
#: The same for thin events, whose documents are read from the source one by one.
THIN_BATCH, CONCURRENT_READS = 20, 8
#: Seconds for which an engine that is shutting down may still accept connections.
_SHUTDOWN_TIME = 0.25

_FOR_A_PERSON = ("ahead", "resurrected", "orphaned", "truncate")
_IGNORED = Outcome(StatusClass.SUCCESS, reason="ignored")
_only: Callable[[list[Outcome]], Outcome] = itemgetter(0)
_parse_exactly = msgspec.json.Decoder(float_hook=exact_number).decode


def changes_of(record: Record, route: Sender, body: bytes) -> list[Change]:
    """What a stored event asks of its route's index. It is nothing if the index leaves it out.

    Raises Undecodable, InvalidChange or SettingsError.
    """
    if record.lane.kind is LaneKind.INTERNAL_SENDER:
        return [decode_change(body)]
    writer = writer_for(route.index or "")
    changes = map_request(writer.mapping, record, route, body)
    if record.envelope and (only := record.envelope.document_id) is not None:
        changes = [change for change in changes if change.id == only]
    if writer.needs_times:
        changes = [writer.timed(change, record.created_at) for change in changes]
    return changes


def map_request(mapping: Mapping, record: Record, route: Sender, body: bytes) -> list[Change]:
    if not mapping.reads_request:
        data = decode(record.content_type, body, _parse_exactly)
        return mapping.changes(data, record.lane.name, record.event_id)
    data, request = read_request(record, route, body, _parse_exactly)
    whole = as_event(record, body, data, request) if mapping.takes_event else None
    return mapping.changes(data, record.lane.name, record.event_id, request, whole)


def change_of(index: str, record: Record, body: bytes, id: str | None = None) -> Change | None:
    """The change that a review item is about: the event's last, or its last to document `id`."""
    route = target_of(record.lane)
    if not isinstance(route, Sender) or route.index != index:
        return None
    changes = reversed(changes_of(record, route, body))
    return next((change for change in changes if id in (None, change.id)), None)


def write_to_index(record: Record, route: Sender, body: bytes) -> Outcome | Submission[Outcome]:
    """The outcome is the engine's answer for this very event. Raises Undecodable."""
    if record.attempts and (finding := finding_in(record, _FOR_A_PERSON)):
        return finding  # replayed, but only a person may delete an orphan or drop a finding
    try:
        changes = changes_of(record, route, body)
    except InvalidChange as error:
        return finding_in(record, ("mapping",)) or Outcome(
            StatusClass.REVIEW, None, "mapping", str(error), error.excerpt, no_effect=True
        )
    if not changes:
        return _IGNORED
    index = route.index or ""
    has_thin = changes[0].is_thin if len(changes) == 1 else any(c.is_thin for c in changes)
    if has_thin and (too_soon := wait_for_replica(index, record.created_at)):
        return too_soon
    if len(changes) == 1:
        submission = Submission(_batcher(index, has_thin), changes, _only)
        # A thin event keeps its whole slot, or a slow source would gather a longer queue here.
        return submission.wait() if has_thin else submission
    results: list[tuple[Change, Outcome]] = []
    for is_thin in (False, True):
        if some := [change for change in changes if change.is_thin is is_thin]:
            results += zip(some, _batcher(index, is_thin)(some), strict=True)
    return _outcome_of_all(record, route, body, results)


def _outcome_of_all(
    record: Record, route: Sender, body: bytes, results: list[tuple[Change, Outcome]]
) -> Outcome:
    """If one change is to be tried again, all are. The version guard makes that harmless."""
    failures = [pair for pair in results if pair[1].status_class is not StatusClass.SUCCESS]
    outcomes = sorted((each for _, each in failures), key=lambda o: not o.status_class.transient)
    if failure := next((o for o in outcomes if o.status_class is not StatusClass.REVIEW), None):
        return failure
    if len({change.id for change, _ in results}) == 1 and failures:
        return outcomes[-1]
    # A review item is one choice about one document, so each becomes a record of its own.
    for_review = {change.id: outcome for change, outcome in failures}
    items = ((_review_item(record, route, *each), body) for each in for_review.items())
    for batch in batches(items):
        if AcceptResult.FULL in store(batch):
            raise StoreUnavailable("Redis has no room for the event's review items")
    reasons = Counter(outcome.reason for _, outcome in results)
    return Outcome(
        StatusClass.SUCCESS,
        reason=next((each for each in ("applied", "stale", "repeat") if reasons[each]), "ignored"),
        duration_ms=max(outcome.duration_ms for _, outcome in results),
        note=f"{len(results)} changes: {reasons['applied']} applied, {len(for_review)} in review",
    )


def _review_item(record: Record, route: Sender, document_id: str, outcome: Outcome) -> Entry:
    part = hashlib.sha256(f"{record.destination}|{document_id}".encode()).hexdigest()[:16]
    return Entry(
        f"{record.lane.text}#{part}",
        record.event_id,
        record.lane,
        Queue.INDEXES,
        route.max_backlog,
        content_type=record.content_type,
        envelope=Envelope(headers=record.headers, document_id=document_id),
        once=True,
        initial_failure=InitialFailure("review", outcome),
    )


@cache
def _batcher(index: str, is_thin: bool) -> Batcher[list[Change], list[Outcome]]:
    """Each item is one event's changes.

    Thin events have their own batcher, so that a slow source does not delay the events that carry
    their documents.
    """
    write = partial(_write_events, index, is_thin)
    if is_thin:
        return Batcher(write, most=THIN_BATCH, threads=CONCURRENT_READS)
    return Batcher(write, most=MAX_BATCH, threads=CONCURRENT_WRITES, linger=LINGER)


def _write_events(index: str, is_thin: bool, events: list[list[Change]]) -> list[list[Outcome]]:
    writer = writer_for(index)
    write = partial(write_from_source, writer) if is_thin else writer.write
    outcomes = _write(write, list(chain.from_iterable(events)))
    return [outcomes[start:end] for start, end in pairwise(accumulate(map(len, events), initial=0))]


def _write(write: Callable[[list[Change]], list[Outcome]], changes: list[Change]) -> list[Outcome]:
    began = time.monotonic()
    outcomes = write(changes)
    # An engine that dies cuts off the writes in flight. A second try finds it unreachable, which
    # costs no attempt. The version guard makes the repeat harmless.
    if cut_off := [n for n, it in enumerate(outcomes) if it.reason == "reset" and not it.outage]:
        time.sleep(_SHUTDOWN_TIME)
        for n, outcome in zip(cut_off, write([changes[n] for n in cut_off]), strict=True):
            outcomes[n] = outcome
    duration = round((time.monotonic() - began) * 1000)
    applied = replace(APPLIED, duration_ms=duration)
    return [applied if it is APPLIED else replace(it, duration_ms=duration) for it in outcomes]
