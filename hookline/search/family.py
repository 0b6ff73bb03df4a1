"""Deletes the documents of an index that has a `parent`, once their parent has been deleted.

Each side looks at the other only after its own write. So however a child's write and its parent's
delete interleave, at least one of the two sees the other.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger.leases import store_failure
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change, Document, InvalidChange
from hookline.search.engines.base import EngineFailure, Stored
from hookline.search.expressions import Expression
from hookline.search.mapping import read_id
from hookline.search.plan import STALE
from hookline.search.reader import Reader
from hookline.search.renaming import FormerNames
from hookline.search.tombstones import Tombstones


class _Writer(Protocol):
    former_names: FormerNames
    reader: Reader
    tombstones: Tombstones

    def write(self, changes: Sequence[Change]) -> list[Outcome]: ...


class Link:
    """Joins the index `child` to its parent."""

    def __init__(self, child: str, writer_for: Callable[[str], _Writer]) -> None:
        index = settings.current().indexes[child]
        self._child, self._parent, self._writer_for = child, index.parent or "", writer_for
        self._field = Expression(index.parent_id or "", f"indexes.{child}.parent_id")
        if not self._field.path:
            raise SettingsError(f'{self._field.setting} must name a field, such as "issue_id"')

    def follow(self, index: str, changes: Sequence[Change], outcomes: list[Outcome]) -> None:
        """Call this after writing to either index. It corrects the outcomes in place."""
        is_child = index == self._child
        parents = {
            at: id
            for at, change in enumerate(changes)
            if outcomes[at].status_class is StatusClass.SUCCESS and change.deleted is not is_child
            if (id := self._parent_of(change.document) if is_child else change.id)
        }
        try:
            if not (gone := self._gone(set(parents.values()))):
                return
            parents = {at: id for at, id in parents.items() if id in gone}
            reader = self._writer_for(self._child).reader
            if is_child:
                found = reader.get(list({changes[at].id for at in parents})).values()
                self._delete(found, {id: changes[at] for at, id in parents.items()})
                for at in parents:
                    outcomes[at] = STALE
            else:
                for page in reader.find(self._field.path or (), list(gone)):
                    self._delete(page, {id: changes[at] for at, id in parents.items()})
        except (EngineFailure, StoreUnavailable) as error:
            failure = error.outcome if isinstance(error, EngineFailure) else store_failure(error)
            for at in parents:
                outcomes[at] = failure

    def _gone(self, ids: set[str]) -> set[str]:
        """A parent that has never been seen has not gone, since its event may only be late."""
        if not ids:
            return ids
        parent = self._writer_for(self._parent)
        parent.former_names.inherit_once()
        deleted = parent.tombstones.get(list(ids))
        return deleted.keys() - parent.reader.get(list(deleted)).keys()

    def _delete(self, found: Iterable[Stored], causes: dict[str, Change]) -> None:
        deletes = [
            Change(stored.id, stored.version or 0, None, True, cause.sender, cause.delivery_id)
            for stored in found
            if (cause := causes.get(self._parent_of(stored.document)))
        ]
        for outcome in self._writer_for(self._child).write(deletes):
            # A conflict of versions means a later write, which has looked for its parent itself.
            if outcome.status_class not in (StatusClass.SUCCESS, StatusClass.REVIEW):
                raise EngineFailure(outcome)

    def _parent_of(self, document: Document | None) -> str:
        with suppress(InvalidChange):
            return read_id(self._field(document), self._field)
        return ""


def links_of(name: str, writer_for: Callable[[str], _Writer]) -> list[Link]:
    return [
        Link(child, writer_for)
        for child, index in settings.current().indexes.items()
        if index.parent and name in (child, index.parent)
    ]
