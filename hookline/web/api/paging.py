"""Lists, a page at a time and in either direction. An iterator names the item next to its page."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta

from hookline.tenants import Page
from hookline.tenants.pages import MAX_PAGE
from hookline.web.api.errors import invalid
from hookline.web.api.values import Query, ResponseBody

Found = TypeVar("Found")
Item = TypeVar("Item")

_AFTER, _BEFORE = "after_", "before_"
_Iterator = Annotated[str, Meta(pattern=f"^({_AFTER}|{_BEFORE})[!-~]+$", max_length=300)]


class PageQuery(Query, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50
    iterator: _Iterator | None = None


class OrderedQuery(PageQuery, kw_only=True):
    order: Literal["ascending", "descending"] | None = None

    def is_descending(self, backwards: bool, default: str = "ascending") -> bool:
        return ((self.order or default) == "descending") != backwards


class ListOf(ResponseBody, Generic[Item], kw_only=True):
    data: list[Item]
    iterator: str | None
    prev_iterator: str | None
    #: True if nothing is left in the direction that the request went.
    done: bool


def paged(
    query: PageQuery,
    fetch: Callable[[str | None, bool], Page[Found]],
    show: Callable[[Found], Item],
) -> ListOf[Item]:
    """`fetch` takes a cursor, and whether to go from it against the list's order."""
    backwards = (query.iterator or "").startswith(_BEFORE)
    cursor = query.iterator and query.iterator.partition("_")[2]
    page = fetch(cursor, backwards)
    data, nearest = list(map(show, page.items)), page.cursors[0] if page.cursors else cursor
    if backwards:
        data.reverse()
        first, last = page.next_cursor or (page.cursors[-1] if page.cursors else cursor), nearest
    else:
        first, last = nearest, page.next_cursor
    return ListOf(
        data=data,
        iterator=last and _AFTER + last,
        prev_iterator=first and _BEFORE + first,
        done=page.next_cursor is None,
    )


def paged_whole(query: PageQuery, items: Sequence[tuple[str, Item]]) -> ListOf[Item]:
    """For a short list that is read whole. Each item comes with its id."""

    def fetch(cursor: str | None, backwards: bool) -> Page[Item]:
        ordered = list(reversed(items) if backwards else items)
        ids = [id for id, _ in ordered]
        if cursor is not None and cursor not in ids:
            raise invalid("the iterator is not one that this list gave", "query", "iterator")
        start = 0 if cursor is None else ids.index(cursor) + 1
        end = start + query.limit
        chosen = [item for _, item in ordered[start:end]]
        return Page(chosen, ids[end - 1] if end < len(ids) else None, ids[start:end])

    return paged(query, fetch, lambda item: item)
