"""Reading the review queue. An item is a dead letter whose cause is "review"."""

from collections.abc import Sequence
from datetime import datetime
from hashlib import blake2b
from itertools import islice

import msgspec

from hookline.drift import selection
from hookline.drift.diff import FieldDiff, diff
from hookline.drift.events import Proposal, index_of, is_open, kind_of, proposal_of
from hookline.drift.findings import REASONS, DriftFinding
from hookline.drift.resolutions import AlreadyResolved, Choice
from hookline.drift.selection import Selection
from hookline.errors import NotFound
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.records import Record, as_time
from hookline.search.change import CAPTURED, Change, Document, Version
from hookline.search.engines.base import Stored
from hookline.search.versions import Order, compare, covers
from hookline.search.writer import Writer, writer_for


class Item(msgspec.Struct, kw_only=True):
    #: Identifies the item to `get_item` and `resolve`. `event_id` works too, unless two items
    #: share it.
    ref: str
    event_id: str
    sender: str
    #: None if its sender has left the settings.
    index: str | None
    #: None if the event has no usable id.
    document_id: str | None
    #: One of `selection.KINDS`.
    kind: str
    summary: str
    #: What to do, if there are no two sides to choose from.
    advice: str | None
    #: Part of the engine's reply. It is untrusted, so show it only as plain text.
    excerpt: str | None
    at: datetime
    incident: str | None


class Items(msgspec.Struct):
    items: list[Item]
    #: Pass it as `cursor` for the next page. None on the last one.
    next_cursor: int | None
    #: The number of matching items across all pages.
    total: int


class Side(msgspec.Struct):
    version: Version | None = None
    #: None if it is deleted or absent. `hookline.search.content.encode` keeps its numbers exact.
    document: Document | None = None
    deleted: bool = False


class Shown(msgspec.Struct, kw_only=True):
    item: Item
    index: Side
    incoming: Side
    diff: list[FieldDiff]
    #: True if the document has changed since, so that the incoming side may not replace it.
    overtaken: bool
    #: The document that an edit starts from. None if it cannot be edited.
    draft: Document | None
    #: What `resolve` takes for this item.
    choices: list[Choice]
    #: A digest of the state shown above. `resolve` rejects it once that state has changed.
    token: str


def list_items(
    index: str | None = None,
    *,
    where: Selection | None = None,
    limit: int = 50,
    cursor: int | None = None,
) -> Items:
    """Lists the items of `index`, or those that `where` selects, newest first.

    It calls no search engine, so it works while one is down.
    """
    where = where or Selection(index=index)
    found = list(islice(selection.walk(where, cursor), limit + 1))
    more = len(found) > limit
    return Items(
        [_item(record, _incoming_of(record)) for record, _ in found[:limit]],
        found[limit - 1][1] if more else None,
        selection.count(where) if more or cursor else len(found),
    )


def get_item(name: str) -> Shown:
    """Returns an item with the current state of both sides.

    Raises NotFound, or EngineFailure if the index is down.
    """
    return load_item(name).shown()


def load_item(name: str) -> "LoadedItem":
    return load_items([record_named(name)])[0]


def load_items(records: Sequence[Record]) -> list["LoadedItem"]:
    """Reads the items' documents and tombstones, in one request for each index."""
    items = [LoadedItem(record) for record in records]
    for index in {item.item.index for item in items if item.proposal.id}:
        own = [(id, i) for i in items if i.item.index == index and (id := i.proposal.id)]
        writer, ids = writer_for(index or ""), list({id for id, _ in own})
        stored, tombstones = writer.reader.get(ids), writer.tombstones.get(ids)
        for id, item in own:
            item.stored, item.tombstone = stored.get(id), tombstones.get(id)
    return items


class LoadedItem:
    """A review item, with its document and tombstone as they were when it was loaded."""

    def __init__(self, record: Record) -> None:
        self.record, self.proposal = record, _incoming_of(record)
        self.change, self.item = self.proposal.change, _item(record, self.proposal)
        self.stored: Stored | None = None
        self.tombstone: Version | None = None

    @property
    def writer(self) -> Writer:
        return writer_for(self.item.index or "")

    @property
    def is_finding(self) -> bool:
        """True if the item is about drift, and so holds only for the state it was found in."""
        return self.item.kind in REASONS

    @property
    def may_rewind(self) -> bool:
        return self.is_finding and self.item.kind != "orphaned"

    @property
    def is_overtaken(self) -> bool:
        if self.change is None:
            return False
        return (
            not self._finding_holds(self.change) if self.is_finding else self.is_behind(self.change)
        )

    @property
    def is_fulfilled(self) -> bool:
        """True if the index has come to hold just what the incoming side asks for."""
        change, stored = self.change, self.stored
        if change is None or self.is_finding:
            return False
        digest = self.writer.engine.digest
        if stored is None:
            return change.deleted and covers(self.tombstone, change.version)
        return (
            change.document is not None
            and change.version == stored.version
            and digest(self.writer.engine.vectors.aligned(change.document, stored.document))
            == digest(stored.document)
        )

    def _finding_holds(self, change: Change) -> bool:
        record, stored, sender = self.record, self.stored, self.item.sender
        if sender.startswith(CAPTURED):
            # A row was created again under its tombstone. Ids of captured rows sort by commit.
            trail = self.writer.trail.read(change.id)
            return not stored and all(
                e.sender != sender or e.delivery_id <= record.event_id for e in trail
            )
        version, revision = (stored.version, stored.revision) if stored else (self.tombstone, None)
        now = DriftFinding(change, version, REASONS[self.item.kind], revision, self.tombstone)
        if now.is_item(record.event_id):
            return True
        if not now.is_item_by_version(record.event_id):
            return False
        # The versions alone do not show a delete at the same version, but the trail does.
        trail = self.writer.trail.read(change.id)
        changed = any(e.outcome == "applied" and e.time * 1000 > record.created_at for e in trail)
        return bool(stored or trail) and not changed

    def is_behind(self, change: Change) -> bool:
        """True if `change` is older than the index, and the item may not set the index back."""
        if self.may_rewind:
            return False
        if not change.deleted and covers(self.tombstone, change.version):
            return True
        version = self.stored.version if self.stored else None
        return version is not None and compare(change.version, version) is Order.DOMINATED

    def shown(self) -> Shown:
        change, stored = self.change, self.stored
        index = Side(self.tombstone, deleted=self.tombstone is not None)
        if stored:
            index = Side(stored.version, stored.document)
        incoming = Side(None, self.proposal.document)
        if change:
            incoming = Side(change.version, change.document, change.deleted)
        overtaken = self.is_overtaken
        draft = None if overtaken else incoming.document or index.document
        if change is None and stored:
            # An event that lacks its version may lack more, so it only adds to the document.
            draft = stored.document | (incoming.document or {})
        allowed: dict[Choice, object] = {
            "index": change,
            "incoming": change and not overtaken,
            "edit": draft is not None,
            "refetch": self.proposal.id
            and self.writer.refetch
            and not (overtaken and self.is_finding),
            "discard": True,
        }
        state = (self.record.ref, self.record.ended_at, self.tombstone, index.version)
        revision = stored and (stored.revision, self.writer.engine.digest(stored.document))
        seen = msgspec.json.encode((state, revision), order="sorted")
        return Shown(
            item=self.item,
            index=index,
            incoming=incoming,
            diff=diff(index.document, incoming.document),
            overtaken=overtaken,
            draft=draft,
            choices=[choice for choice, possible in allowed.items() if possible],
            token=blake2b(seen, digest_size=6).hexdigest(),
        )


def record_named(name: str) -> Record:
    by_ref = current_ledger().deliveries.get_many([name]) if LaneId.parse(name).is_inbound else []
    known = by_ref or current_ledger().deliveries.of_event(name)
    found = [record for record in known if is_open(record)]
    if len(found) > 1:
        refs = " or ".join(repr(record.ref) for record in found)
        raise NotFound(f"several items have the id {name!r}; name the item as {refs}")
    if known and not found:
        raise AlreadyResolved(known[0])
    if not found:
        raise NotFound(
            f"{name[:200]!r} does not wait for review; `hookline review` lists those that do"
        )
    return found[0]


def _incoming_of(record: Record) -> Proposal:
    """A thin event only names its document, so it has no side to keep."""
    proposal = proposal_of(record)
    return Proposal(id=proposal.id) if proposal.change and proposal.change.is_thin else proposal


def _advice(record: Record, kind: str) -> str:
    if kind == "truncate":
        return "If those documents should go, reconcile with --apply. Then discard this item."
    if record.lane.kind is LaneKind.INTERNAL_SENDER:
        return "Correct the row in the table, which sends it anew, and then discard this item."
    return "Correct the index's settings and replay it, edit the document, or discard it."


def _item(record: Record, proposal: Proposal) -> Item:
    last, kind = record.last_attempt, kind_of(record)
    return Item(
        ref=record.ref,
        event_id=record.event_id,
        sender=record.lane.name,
        index=index_of(record.lane),
        document_id=proposal.id,
        kind=kind,
        advice=None if proposal.change else _advice(record, kind),
        summary="; ".join(filter(None, (last.error, last.note))) if last else "",
        excerpt=last.excerpt if last else None,
        at=as_time(record.ended_at or record.created_at),
        incident=record.incident,
    )
