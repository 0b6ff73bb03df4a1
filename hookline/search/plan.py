"""Decides what to write for one entity, given its changes and what is stored. It does no I/O."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import CAPTURED, Change, Document, InvalidChange, Version
from hookline.search.engines.base import Stored, refused
from hookline.search.versions import MIXED_KINDS, Order, compare, covers, join, mixed_kinds


def _review(reason: str, error: str, excerpt: str | None = None) -> Outcome:
    return Outcome(StatusClass.REVIEW, None, reason, error, excerpt, no_effect=True)


APPLIED = Outcome(StatusClass.SUCCESS, reason="applied")
MERGED = Outcome(StatusClass.SUCCESS, reason="applied", note="merged with a concurrent version")
STALE = Outcome(StatusClass.SUCCESS, reason="stale")
REPEAT = Outcome(StatusClass.SUCCESS, reason="repeat")
TIE = _review("tie", "the index holds other content at the same version")
CONCURRENT = _review("concurrent", "neither this version nor the index's follows from the other")
INCOMPARABLE = _review("mapping", MIXED_KINDS)

Merge = Callable[[Document, Document], Document]
#: True if the first document, once stored, would be read back as the second.
IsSame = Callable[[Document, Document], bool]


class Ties(Enum):
    """What becomes of a change that has the stored document's version, and other content."""

    REVIEW = auto()
    #: It wins if it was received later.
    LAST = auto()
    WIN = auto()
    #: It is the source's answer, so it wins. It is written even if its content is the same, which
    #: stops a writer that holds an earlier answer.
    SOURCE = auto()


class Plan:
    """Applies changes, oldest first, to a stored document and its tombstone.

    `result` is the single write that the changes add up to, and `verdicts` are their outcomes if it
    succeeds. `cause` is the position of the change that produced the write, if any did.
    """

    __slots__ = ("_live", "_tombstone", "cause", "result", "verdicts")

    def __init__(
        self,
        changes: Sequence[Change],
        stored: Stored | None,
        tombstone: Version | None,
        is_same: IsSame,
        merge: Merge | None = None,
        ties: Ties = Ties.REVIEW,
    ) -> None:
        self.result: Change | None = None
        self.cause: int | None = None
        self.verdicts: list[Outcome] = []
        self._live: Change | Stored | None = stored
        if stored and tombstone and mixed_kinds(stored.version, tombstone):
            tombstone = None  # its delete went to review, so it must not block other changes
        self._tombstone = tombstone
        if stored and tombstone is not None and covers(tombstone, stored.version):
            # The document should be gone. Either its writer died before checking the tombstone, or
            # the delete failed.
            self._store(Change(stored.id, tombstone, deleted=True))
        for position, change in enumerate(changes):
            before, held = self.result, self._live.version if self._live else None
            if (held and mixed_kinds(change.version, held)) or (
                self._tombstone and mixed_kinds(change.version, self._tombstone)
            ):
                self.verdicts.append(INCOMPARABLE)
                continue
            try:
                verdict = (
                    self._delete(change)
                    if change.deleted
                    else self._update(change, is_same, merge, ties)
                )
            except InvalidChange as error:
                verdict = refused(str(error))
            self.verdicts.append(verdict)
            if self.result is not before:
                self.cause = position
        if self.result and len(changes) > 1:
            self._mark_superseded_conflicts_stale(changes, self.result)

    def _store(self, change: Change) -> None:
        self.result = change
        self._live = None if change.deleted else change

    def _order(self, change: Change) -> Order:
        if self._live is None or self._live.version is None:
            return Order.DOMINATES
        return compare(change.version, self._live.version)

    def _delete(self, change: Change) -> Outcome:
        order, known = self._order(change), self._tombstone
        self._tombstone = join(change.version, known)
        if order is Order.DOMINATED:
            return STALE
        if known is not None and covers(known, change.version):
            if not covers(change.version, known):
                return STALE
            if self._live is None:
                return APPLIED if self.result and self.cause is None else REPEAT
        if self._live and not covers(self._tombstone, self._live.version):
            return CONCURRENT
        self._store(Change(change.id, self._tombstone, deleted=True))
        return APPLIED

    def _update(self, change: Change, is_same: IsSame, merge: Merge | None, ties: Ties) -> Outcome:
        order, live, tombstone = self._order(change), self._live, self._tombstone
        if order is Order.DOMINATED:
            return STALE
        if tombstone is not None:
            if covers(tombstone, change.version):
                return STALE
            if not covers(join(change.version, live.version if live else None), tombstone):
                return CONCURRENT
        if live is None or order is Order.DOMINATES:
            self._store(change)
            return APPLIED
        ours, theirs = change.document or {}, live.document or {}
        same = is_same(ours, theirs)
        if order is Order.EQUAL:
            return self._same_version(change, live, same, ties)
        if not same:
            if merge is None:
                return CONCURRENT
            try:
                ours = merge(dict(theirs), dict(ours))
            except Exception as error:
                return _review(
                    "concurrent", f"`merge` raised {type(error).__name__}", str(error)[:500]
                )
            if not isinstance(ours, dict):
                return _review("concurrent", "`merge` returned no document")
        version = join(change.version, live.version)
        self._store(replace(change, version=version, document=ours))
        return MERGED

    def _same_version(
        self, change: Change, live: Change | Stored, same: bool, ties: Ties
    ) -> Outcome:
        if ties is Ties.SOURCE:
            self._store(change)
            return STALE if same else APPLIED
        if ties is not Ties.WIN:
            place, held = _place(change, ties), _place(live, ties)
            if place < held:
                return REPEAT if same else STALE
            if place > held:
                # Write even equal content, so that the stamp outranks whatever came in between.
                self._store(change)
                return APPLIED
        if same:
            return REPEAT
        if ties is not Ties.WIN:
            return TIE
        self._store(change)
        return APPLIED

    def _mark_superseded_conflicts_stale(self, changes: Sequence[Change], result: Change) -> None:
        for position, change in enumerate(changes):
            if self.verdicts[position].reason in ("tie", "concurrent"):
                order = compare(result.version, change.version)
                if order is Order.DOMINATES or (result.deleted and order is Order.EQUAL):
                    self.verdicts[position] = STALE


def _place(side: Change | Stored, ties: Ties) -> tuple[str, int]:
    """Orders one version's changes: events by receipt if that counts, then captured rows."""
    if (side.sender or "").startswith(CAPTURED):
        return side.delivery_id or "", 0
    return "", side.received_at if ties is Ties.LAST else 0
