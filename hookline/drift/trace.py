"""Gathers what is known about one document, and explains its state.

A trace never includes the document's content.
"""

import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

import msgspec

from hookline.destinations.limits import limits_of
from hookline.destinations.lookup import target_of
from hookline.drift.comparison import drift_of
from hookline.drift.events import index_of, own_sender, proposal_of
from hookline.drift.report import Kind
from hookline.drift.source_reader import SourceArgument
from hookline.drift.source_rows import source_rows
from hookline.errors import ArchiveUnavailable, HooklineError
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.dead_letters import Group
from hookline.ledger.lanes import WAITING_SETS
from hookline.ledger.records import Record, State, as_time
from hookline.search import content, fields
from hookline.search.change import UNVERSIONED, Change, Version
from hookline.search.engines.base import Stored
from hookline.search.versions import Order, compare, covers, version_text
from hookline.search.writer import Writer, writer_for
from hookline.settings import Sender

#: How many of each sender's untried, retrying and dead events are searched for the document.
SEARCHED = 500

_DRIFT: dict[Kind, str] = {
    "missing": "Missing: the source has it and the index does not.",
    "stale": "Stale: the source has a later version than the index.",
    "different": "Different: the index has the source's version, but other content.",
    "resurrected": "Resurrected: it was deleted, yet the index holds it.",
    "concurrent": "Concurrent: the source and the index each have changes that the other lacks.",
    "ahead": "Ahead: the index has a later version, or a delete, that the source does not.",
    "orphaned": "Orphaned: the index has it and the source does not.",
}


class Event(msgspec.Struct, kw_only=True):
    at: datetime
    sender: str
    delivery_id: str
    version: Version
    deleted: bool
    #: The outcome of this attempt: "applied", "stale", "repeat", "tie", "queued" and so on.
    outcome: str
    #: The event's current state. None if the ledger has no record of it.
    state: State | None
    cause: str | None
    #: "remembered" means that a redelivery is dropped as a duplicate.
    dedup: Literal["remembered", "forgotten", "off"]
    dedup_until: datetime | None = None


class Copy(msgspec.Struct):
    """A document in the index."""

    id: str
    #: The source's version, as opposed to the engine's.
    version: Version | None
    engine_version: int = msgspec.field(name="_version")
    seq_no: int = msgspec.field(name="_seq_no")
    primary_term: int = msgspec.field(name="_primary_term")
    sender: str | None
    delivery_id: str | None


class InSource(msgspec.Struct):
    #: None if the source has no such document.
    version: Version | None
    #: True if the index's document has other values in the fields that the source gives.
    differs: bool = False


class Trace(msgspec.Struct, kw_only=True):
    index: str
    id: str
    events: list[Event] = []
    #: None if there is no source, or it failed.
    source: InSource | None = None
    index_answered: bool = False
    document: Copy | None = None
    #: The version at which it was last deleted.
    tombstone: Version | None = None
    #: Documents under other ids that carry this entity's id.
    duplicates: list[Copy] = []
    gaps: list[str] = []
    drift: Kind | None = None
    verdict: str = ""


def trace(index: str, id: str, source: SourceArgument = None) -> Trace:
    """Traces one document. Anything that cannot be read is listed in the result's `gaps`."""
    writer = writer_for(index)
    found = Trace(index=index, id=id)
    found.events = sorted(_events(writer, id, found.gaps), key=lambda event: event.at)
    stored = None
    try:
        stored = writer.reader.get([id]).get(id)
        found.document, found.index_answered = _copy(stored) if stored else None, True
        found.duplicates = [_copy(other) for other in writer.reader.duplicates(id)]
    except HooklineError as error:
        what = "Other ids were not searched" if found.index_answered else "The index failed"
        found.gaps.append(f"{what}: {error}")
    # Reading the index has copied the tombstones of its former names.
    found.tombstone = writer.tombstones.get([id]).get(id)
    try:
        found.source = _in_source(writer, id, source, stored)
    except HooklineError as error:
        found.gaps.append(f"The source failed: {error}")
    found.drift, found.verdict = verdict(found)
    return found


def _copy(s: Stored) -> Copy:
    return Copy(
        s.id, s.version, s.engine_version, s.seq_no, s.primary_term, s.sender, s.delivery_id
    )


def _in_source(
    writer: Writer, id: str, given: SourceArgument, stored: Stored | None
) -> InSource | None:
    if (rows := source_rows(writer, {id}, given)) is None:
        return None
    if (row := rows.get(id)) is None:
        return InSource(None)
    version = row.version
    if version == UNVERSIONED:
        version = (stored.version if stored else None) or 0
    document = content.unstamped(content.decode(content.encode(row.document)))
    agrees = stored is None or fields.agrees(
        stored.document,
        writer.engine.vectors.aligned(writer.engine.storable(document), stored.document),
    )
    return InSource(version, differs=not agrees)


def _events(writer: Writer, id: str, gaps: list[str]) -> Iterator[Event]:
    """Yields the events in the document's trail, then those that have not reached the writer."""
    seen = set()
    try:
        trail = writer.trail.read(id)
    except ArchiveUnavailable as error:
        trail = []
        gaps.append(f"The trail could not be read: {error}")
    for entry in trail:
        lane = LaneId.sender(entry.sender)
        seen.add((lane, entry.delivery_id))
        records = [
            r for r in current_ledger().deliveries.of_event(entry.delivery_id) if r.lane == lane
        ]
        at = as_time(round(entry.time * 1000))
        change = Change(id, entry.version, None, entry.deleted, entry.sender, entry.delivery_id)
        yield _event(change, at, entry.outcome, records[-1] if records else None)
    for record in _unfinished(writer.name, gaps):
        if (record.lane, record.event_id) in seen:
            continue
        if asked := proposal_of(record, id).change:
            last = record.last_attempt
            outcome = (last.reason or last.status_class) if last else "queued"
            yield _event(asked, as_time(last.at if last else record.created_at), outcome, record)


def _unfinished(index: str, gaps: list[str]) -> Iterator[Record]:
    for lane in (each.id for each in current_ledger().lanes.all() if each.pending or each.dead):
        if not lane.is_inbound or index_of(lane) != index:
            continue
        sender = lane.name
        lists = [current_ledger().lanes.waiting(lane, kind, 0, SEARCHED) for kind in WAITING_SETS]
        dead = current_ledger().dead_letters.find(
            Group("lane", lane.text), SEARCHED, newest_first=True
        )
        lists.append([ref for ref, _ in reversed(dead)])
        if any(len(refs) == SEARCHED for refs in lists):
            gaps.append(f"Only {SEARCHED} each of {sender}'s waiting and dead events were searched")
        yield from current_ledger().deliveries.get_many(ref for refs in lists for ref in refs)


def _event(change: Change, at: datetime, outcome: str, record: Record | None) -> Event:
    event = Event(
        at=at,
        sender=change.sender,
        delivery_id=change.delivery_id,
        version=change.version,
        deleted=change.deleted,
        outcome=outcome,
        state=record.state if record else None,
        cause=record.cause if record else None,
        dedup="forgotten",
    )
    sender = target_of(LaneId.sender(change.sender))
    is_direct = change.sender.startswith(own_sender("")) and record is None
    if not isinstance(sender, Sender) or not sender.dedup or is_direct:
        event.dedup = "off"
    elif record:
        event.dedup = "remembered"
        if record.ended_at and record.state is not State.DEAD:
            kept = timedelta(milliseconds=limits_of(sender).keep)
            event.dedup_until = as_time(record.ended_at) + kept
    return event


def verdict(trace: Trace) -> tuple[Kind | None, str]:
    copy, source, undone = trace.document, trace.source, _undone_write(trace)
    drift = _drift(trace, undone)
    if not trace.index_answered:
        sentences = ["Unknown: the index could not be read."]
    elif source is None:
        state = "In the index" if copy else "Not in the index"
        if not copy and trace.tombstone is not None:
            state = "Deleted"
        sentences = [f"{state}. No source was read to check that against."]
        if drift:
            sentences = [_DRIFT[drift] if drift == "resurrected" else f"{drift.capitalize()}."]
    else:
        agreed = "have the same version and content" if copy else "both lack it"
        sentences = [_DRIFT[drift] if drift else f"In sync: the source and the index {agreed}."]
    if undone:
        did = "deleted it" if undone.deleted else "wrote it"
        sentences.append(
            f"Event {undone.delivery_id} {did} at version {version_text(undone.version)}, "
            "so the index has since been restored from a snapshot or written by something else."
        )
    sentences += _explanation(trace, drift)
    if trace.duplicates:
        sentences.append("Searches also find it under another id, which its events never update.")
    return drift, " ".join(sentences)


def _drift(trace: Trace, undone: Event | None) -> Kind | None:
    copy, source = trace.document, trace.source
    if not trace.index_answered:
        return None
    if source is None:
        if copy and covers(trace.tombstone, copy.version):
            return "resurrected"
        return ("stale" if copy else "missing") if undone else None
    stored = Stored(copy.id, {}, 0, 0, 0, copy.version) if copy else None
    drift = drift_of(source.version, stored, trace.tombstone)
    return drift or ("different" if source.differs else None)


def _undone_write(trace: Trace) -> Event | None:
    """Returns a write that the trail shows to have been made, and that the index now lacks."""
    applied = [event for event in trace.events if event.outcome == "applied"]
    if not applied or not trace.index_answered:
        return None
    if (copy := trace.document) is None:
        last = applied[-1]
        return None if last.deleted or covers(trace.tombstone, last.version) else last
    # A reviewer may set a document back, so only what was_received after its own version counts.
    own = [n for n, e in enumerate(applied) if e.version == copy.version and not e.deleted]
    for event in reversed(applied[own[-1] + 1 :] if own else applied[-1:]):
        order = Order.DOMINATES if copy.version is None else compare(event.version, copy.version)
        if order is Order.DOMINATES or (event.deleted and order is Order.EQUAL):
            return event
    return None


def _explanation(trace: Trace, drift: Kind | None) -> list[str]:
    unfinished = {e.delivery_id: e for e in trace.events if e.state in (State.DEAD, State.PENDING)}
    sentences = []
    for id, event in list(unfinished.items())[-3:]:
        if event.state is State.PENDING:
            sentences.append(f"Event {id} is still on its way.")
        elif event.cause == "review":
            sentences.append(f"Event {id} waits for you: `hookline review show {shlex.quote(id)}`.")
        else:
            sentences.append(f"Event {id} is a dead letter: `hookline show {shlex.quote(id)}`.")
    if drift is None or sentences:
        return sentences
    wanted = trace.source.version if trace.source else None
    if drift == "orphaned":
        was_received = any(event.deleted for event in trace.events)
    else:
        was_received = any(covers(event.version, wanted) for event in trace.events)
    if (
        trace.source
        and drift in ("missing", "stale", "concurrent", "orphaned")
        and not was_received
    ):
        change = "the delete" if drift == "orphaned" else "the source's version"
        sentences.append(f"No event with {change} is on record: it was probably never delivered.")
    needs_a_person = drift in ("ahead", "concurrent") or (
        drift == "resurrected" and wanted is not None
    )
    result = "sends it to review" if needs_a_person else "repairs it"
    return [*sentences, f"`hookline reconcile {trace.index} --apply` {result}."]
