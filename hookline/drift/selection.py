"""Selects review items. It calls no search engine, so it works while one is down."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Self

import msgspec

from hookline.dlq.selection import Filter, Search
from hookline.drift.events import CAUSE, index_of, is_open, kind_of, proposal_of
from hookline.errors import NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import Record
from hookline.search.writer import writer_for

KINDS = ("tie", "concurrent", "mapping", "ahead", "resurrected", "orphaned", "truncate")

_PER_READ = 100


class Selection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Filters for review items. An item must match every filter that is set."""

    index: str | None = None
    kind: str | None = None
    #: A sender with all its routes, or "sender/route".
    sender: str | None = None
    document_id: str | None = None
    refs: Sequence[str] | None = None
    #: The cursor of the last item to include. See `pinned`.
    through: int | None = None

    def pinned(self) -> Self:
        """Returns this selection without the items that are added from now on."""
        return msgspec.structs.replace(self, through=Filter(through=self.through).pinned().through)


def walk(
    where: Selection, after: int | None = None, newest_first: bool = True
) -> Iterator[tuple[Record, int]]:
    """Yields each item's record and cursor. A misspelt index or kind raises NotFound."""
    found = _search(where).walk(newest_first=newest_first, after=after, stride=_PER_READ)
    while cursors := dict(islice(found, _PER_READ)):
        for record in current_ledger().deliveries.get_many(cursors):
            if is_open(record) and _matches(record, where):
                yield record, cursors[record.ref]


def count(where: Selection) -> int:
    if {where.index, where.kind, where.sender, where.document_id} != {None}:
        return sum(1 for _ in walk(where))
    return _search(where).count()


def count_by_kind(where: Selection) -> dict[str, int]:
    return dict(Counter(kind_of(record) for record, _ in walk(where)).most_common())


def cursor_of(ref: str) -> int | None:
    return next((cursor for _, cursor in walk(Selection(refs=[ref]))), None)


def next_after(where: Selection, cursor: int | None) -> str | None:
    """Returns the ref of the next older item or, after the oldest, of the newest other one."""
    found = chain(walk(where, cursor), walk(where)) if cursor else walk(where)
    return next((record.ref for record, place in found if place != cursor), None)


def _search(where: Selection) -> Search:
    if where.index is not None:
        writer_for(where.index)
    if where.kind is not None and where.kind not in KINDS:
        raise NotFound(f"there is no kind {where.kind[:100]!r}; choose from {', '.join(KINDS)}")
    return Search(Filter(status_class=CAUSE, refs=where.refs, through=where.through))


def _matches(record: Record, where: Selection) -> bool:
    sender = record.lane.name
    return (
        where.kind in (None, kind_of(record))
        and where.sender in (None, sender, sender.partition("/")[0])
        and (where.index is None or where.index == index_of(record.lane))
        and (where.document_id is None or where.document_id == proposal_of(record).id)
    )
