"""The versions that CDC has given to documents, where they are not those of their rows.

`cdc/order.py` says why they can differ. Whatever else reads the source must agree with them.
"""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from hookline import settings
from hookline.search.change import CAPTURED, Change
from hookline.search.tombstones import Tombstones
from hookline.search.versions import highest

_PAGE = 1000

T = TypeVar("T")


class CapturedVersions:
    """Each attribute maps ids to versions that only rise, so it is stored like tombstones."""

    def __init__(self, index: str) -> None:
        now, (raised, deleted, latest, epochs) = settings.current(), self.names(index)
        self._is_followed = index in now.cdc
        unit = now.indexes[index].version_unit if self._is_followed else None
        #: The documents whose version is above their row's.
        self.raised = Tombstones(raised, unit)
        #: The index's own tombstones will not do, as a webhook may have brought a later delete.
        self.deleted = Tombstones(deleted, unit)
        #: The version at which each document was last read through a query.
        self.latest = Tombstones(latest, unit)
        #: By each server's system identifier, a number that is highest for the last one followed.
        self.epochs = Tombstones(epochs)

    @staticmethod
    def names(index: str) -> tuple[str, ...]:
        """The names that Redis files them under."""
        return tuple(CAPTURED + index + end for end in (":raised", "", ":latest", ":epochs"))

    def of_rows(self, rows: Iterator[tuple[int, Change | T]]) -> Iterator[tuple[int, Change | T]]:
        """Gives a source's numbered rows the versions that their documents have in the index."""
        return self._in_pages(rows) if self._is_followed else rows

    def of_row(self, change: Change) -> Change:
        return next(self.of_rows(iter([(0, change)])))[1]

    def _in_pages(self, rows: Iterator[tuple[int, Change | T]]) -> Iterator[tuple[int, Change | T]]:
        while page := list(islice(rows, _PAGE)):
            raised = self.raised.get([row.id for _, row in page if isinstance(row, Change)])
            for number, row in page:
                if isinstance(row, Change) and row.id in raised:
                    row = replace(row, version=highest([row.version, raised[row.id]]) or 0)
                yield number, row
