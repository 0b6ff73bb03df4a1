"""Reading dead letters, a page at a time."""

from itertools import islice

import msgspec

from hookline.dlq.selection import Filter, Search
from hookline.ledger import current_ledger
from hookline.ledger.records import State
from hookline.operations.deliveries import Delivery, describe


class Letters(msgspec.Struct):
    letters: list[Delivery]
    #: Pass it as `cursor` for the next page. None on the last one.
    next_cursor: int | None
    #: The number of letters on all pages. None if finding it takes a scan, which `count` does.
    total: int | None


def list_letters(
    where: Filter | None = None,
    *,
    limit: int = 50,
    cursor: int | None = None,
    scan_limit: int | None = None,
) -> Letters:
    """Newest first. No letter repeats or goes missing if others die or are replayed meanwhile.

    `scan_limit` bounds the letters examined, so a short or empty page may not be the last.
    """
    search = Search(where or Filter())
    stopped_at = search.stop_after(scan_limit, cursor) if scan_limit else None
    walk = search.walk(newest_first=True, after=cursor, stride=min(limit + 1, 1000))
    found = list(islice(walk, limit + 1))
    records = current_ledger().deliveries.get_many(ref for ref, _ in found[:limit])
    more = len(found) > limit
    return Letters(
        letters=describe([record for record in records if record.state is State.DEAD]),
        next_cursor=found[limit - 1][1] if more else stopped_at,
        total=search.total if more or cursor or stopped_at else len(found),
    )


def count(where: Filter | None = None) -> int:
    return Search(where or Filter()).count()


def count_within(where: Filter, scan_limit: int) -> int | None:
    """None if counting would examine more than `scan_limit` letters."""
    search = Search(where)
    return None if search.total is None and search.stop_after(scan_limit, None) else search.count()
