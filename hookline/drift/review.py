"""The review queue, where a person resolves the conflicts that no rule can."""

import threading

import msgspec
from msgspec.structs import replace

from hookline.drift import overtaken
from hookline.drift.diff import FieldDiff
from hookline.drift.events import own_sender
from hookline.drift.items import (
    Item,
    Items,
    LoadedItem,
    Shown,
    Side,
    get_item,
    list_items,
    load_item,
    record_named,
)
from hookline.drift.resolutions import DONE, AlreadyResolved, Choice
from hookline.drift.selection import Selection
from hookline.drift.source_rows import source_rows
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.operations import audit
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search import content, fields
from hookline.search.batch import MOVED
from hookline.search.change import UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.sources import SourceError
from hookline.search.versions import MIXED_KINDS, join, mixed_kinds, version_text

__all__ = [
    "AlreadyResolved",
    "Choice",
    "FieldDiff",
    "Item",
    "Items",
    "MovedOn",
    "NotResolved",
    "Overtaken",
    "Resolution",
    "Selection",
    "Shown",
    "Side",
    "get_item",
    "list_items",
    "resolve",
]

#: These serialize a process's resolutions of one item, so a double click resolves it only once.
_LOCKS = [threading.Lock() for _ in range(64)]


class NotResolved(HooklineError):
    """The item still waits for review. `excerpt` is the engine's reply: show it only as text."""

    def __init__(self, message: str, excerpt: str | None = None) -> None:
        super().__init__(message)
        self.excerpt = excerpt


class MovedOn(NotResolved):
    """The document has changed since it was shown."""

    def __init__(self) -> None:
        super().__init__("the document has changed since it was shown; look at the item again")


class Overtaken(NotResolved):
    """The finding no longer holds, so its item has been closed."""

    def __init__(self) -> None:
        super().__init__(
            "the source has changed since this was found, so nothing was written and the item "
            "is closed; the next reconciliation compares the document again"
        )


class Resolution(msgspec.Struct):
    item: Item
    choice: Choice
    #: What was done, in words.
    summary: str


def resolve(
    name: str,
    choice: Choice,
    token: str,
    *,
    document: Document | None = None,
    actor: str | None = None,
) -> Resolution:
    """Settles the item that `get_item` showed with `token`. "edit" stores `document`.

    Raises NotFound, which may be AlreadyResolved, or else NotResolved or EngineFailure.
    """
    ref = record_named(name).ref
    with _LOCKS[hash(ref) % len(_LOCKS)]:
        loaded = load_item(ref)
        shown, item = loaded.shown(), loaded.item
        if token != shown.token:
            raise MovedOn
        _check(choice, shown)
        detail = {
            "choice": choice,
            "kind": item.kind,
            "index": item.index,
            "document_id": item.document_id,
            "event_id": item.event_id,
            "sender": item.sender,
            "items": [ref],
            "index_version": shown.index.version,
            "incoming_version": shown.incoming.version,
        }
        try:
            rows = None
            if item.document_id and needs_source(loaded, choice):
                rows = source_rows(loaded.writer, {item.document_id})
            change = _change_for(loaded, choice, document, rows)
        except SourceError as error:
            raise NotResolved(f"the source failed: {error}", error.excerpt) from None
        except Overtaken:
            overtaken.close([loaded])
            raise
        if change:
            detail |= {"document_id": change.id, "stored_version": change.version}
        with audit.recording("review", detail, actor):
            if not _finish(loaded, choice, change) and change is None:
                raise AlreadyResolved(current_ledger().deliveries.get(ref) or loaded.record)
    summary = DONE[choice]
    if choice == "edit" and change:
        summary += f" at version {version_text(change.version)}"
    return Resolution(item, choice, summary)


def needs_source(loaded: LoadedItem, choice: Choice) -> bool:
    """Drift is repaired only if the source still confirms it, so the source is read again."""
    return choice == "refetch" or (loaded.is_finding and choice in ("incoming", "edit"))


def carry_out(
    loaded: LoadedItem, choice: Choice, document: Document | None, rows: dict[str, Change] | None
) -> bool:
    """As `resolve`, with no token and no audit entry. Returns False if it is already resolved.

    `rows` is what `source_rows` returned, if the choice needs the source.
    """
    _check(choice, loaded.shown())
    return _finish(loaded, choice, _change_for(loaded, choice, document, rows))


def _finish(loaded: LoadedItem, choice: Choice, change: Change | None) -> bool:
    item, ledger = loaded.item, current_ledger()
    if change:
        _store(loaded, replace(change, sender=item.sender, delivery_id=item.event_id))
    if choice == "discard":
        return bool(ledger.deliveries.discard([item.ref]))
    is_own = item.sender == own_sender(item.index or "")
    if choice == "index" and is_own and item.index and item.document_id and not loaded.is_overtaken:
        ledger.indexes.keep_finding(item.index, item.document_id, item.event_id)
    outcome = Outcome(StatusClass.SUCCESS, reason="reviewed", note=f"a person {DONE[choice]}")
    return bool(ledger.deliveries.settle([item.ref], outcome))


def _check(choice: Choice, shown: Shown) -> None:
    if choice in shown.choices:
        return
    if choice not in DONE:
        why = f"{choice[:50]!r} is not a valid choice"
    elif shown.overtaken:
        why = "the index has had a later version or a delete since"
    elif choice == "refetch" and shown.item.document_id:
        why = f"indexes.{shown.item.index} has no `source` or `fetch` to refetch from"
    else:
        why = "the event cannot be read as a change to a document"
    raise NotResolved(f"{why}; the choices are: {', '.join(shown.choices)}")


def _change_for(
    loaded: LoadedItem, choice: Choice, document: Document | None, rows: dict[str, Change] | None
) -> Change | None:
    """Returns the change that carries out `choice`, or None if nothing needs writing."""
    change, stored = loaded.change, loaded.stored
    if choice == "refetch":
        return _refetched(loaded, rows or {})
    if change and rows is not None and not _confirms(rows.get(change.id), change):
        raise Overtaken
    if choice == "edit":
        if not isinstance(document, dict) or not document:
            raise NotResolved("an edit needs the whole document, as a JSON object")
        return _edited(loaded, change, document) if change else _completed(loaded, document)
    if change is None or choice == "discard":
        return None
    if choice == "incoming":
        return change
    if loaded.item.kind != "concurrent" or loaded.is_behind(change):
        return None
    # Rewrite the index's side with a version that covers both sides. Otherwise the losing writer's
    # next event would conflict too.
    if stored:
        return Change(change.id, change.version, stored.document)
    return Change(change.id, change.version, deleted=True)


def _confirms(row: Change | None, finding: Change) -> bool:
    if row is None or finding.document is None:
        return row is None and finding.deleted
    return row.version in (finding.version, UNVERSIONED) and fields.agrees(
        finding.document, content.decode(content.encode(row.document))
    )


def _edited(loaded: LoadedItem, change: Change, document: Document) -> Change:
    """The edit has the item's version, unless the reviewer changed the field that holds it."""
    _check_id(loaded, document)
    mapping, version = loaded.writer.mapping, change.version
    field = mapping.row_version
    if field and field(document) not in (None, field(loaded.shown().draft)):
        if (typed := mapping.version_in(document)) is None:
            raise NotResolved(f"the edit's {field.text} is not a valid version; correct it")
        version = typed
    edit = Change(change.id, version, document)
    _check_version(loaded, edit)
    return edit


def _completed(loaded: LoadedItem, document: Document) -> Change:
    """For an event with no usable id or version. They are taken from the edit or the index."""
    _check_id(loaded, document)
    mapping, id, stored = loaded.writer.mapping, loaded.item.document_id, loaded.stored
    if id and mapping.row_version is None:
        if stored is None or stored.version is None:
            raise NotResolved("nothing gives the document a version; set the index's `row_version`")
        return Change(id, stored.version, document)
    try:
        edit = mapping.from_document(document)
    except InvalidChange as error:
        raise NotResolved(f"the edit must carry its id and version: {error}") from None
    if id:
        _check_version(loaded, edit)
    elif unseen := loaded.writer.reader.get([edit.id]).get(edit.id):
        # The reviewer was not shown this document, so they cannot have meant to drop its fields.
        return replace(edit, document=unseen.document | document)
    return edit


def _check_id(loaded: LoadedItem, document: Document) -> None:
    field, id = loaded.writer.mapping.row_id, loaded.item.document_id
    said = field(document) if field else None
    if id and said is not None and str(said) != id:
        raise NotResolved(f"the edit has another id than the document {id!r}; put it back")


def _check_version(loaded: LoadedItem, edit: Change) -> None:
    held = loaded.stored.version if loaded.stored else loaded.tombstone
    if mixed_kinds(edit.version, held) and loaded.item.kind != "mapping":
        raise NotResolved(MIXED_KINDS)
    if loaded.is_behind(edit):
        raise NotResolved(
            f"the edit's version, {version_text(edit.version)}, is behind the index's, "
            f"{version_text(held)}; give it a later one"
        )


def _refetched(loaded: LoadedItem, rows: dict[str, Change]) -> Change:
    id, change, stored = loaded.item.document_id or "", loaded.change, loaded.stored
    held = stored.version if stored else None
    known = join(change.version, held) if change else held
    if (fetched := rows.get(id)) is None:
        return Change(id, known or 0, deleted=True)
    if fetched.version == UNVERSIONED:
        if known is None:
            raise NotResolved("neither the event, the index nor the source gives a version")
        fetched = replace(fetched, version=known)
    if loaded.is_behind(fetched):
        raise NotResolved("the source is behind the index; try again later, or keep one side")
    return fetched


def _store(loaded: LoadedItem, change: Change) -> None:
    writer, stored = loaded.writer, loaded.stored
    # The reviewer's choice is later than any event that waits, whenever this one was received.
    change, revision = replace(change, received_at=0), stored.revision if stored else None
    if loaded.item.document_id is None:
        # The reviewer saw no stored document, so the usual version check applies.
        outcome = writer.write([change])[0]
    elif loaded.may_rewind and not change.deleted:
        outcome = writer.rewind(change, revision, loaded.tombstone)
    else:
        version: Version = change.version
        if isinstance(version, dict) and loaded.change:
            version = join(version, loaded.change.version)
        outcome = writer.force(replace(change, version=version), revision)
    if outcome is MOVED:
        raise MovedOn
    if outcome.reason == "stale":
        raise NotResolved("the index has a later version or delete of the document")
    if outcome.status_class is not StatusClass.SUCCESS:
        raise NotResolved(outcome.error or outcome.status_class, outcome.excerpt)
