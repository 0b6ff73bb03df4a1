"""Erasing events that still wait in an outbox, so that no relay sends them afterwards."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

import msgspec

from hookline.isolation import is_isolated
from hookline.ledger import current_ledger
from hookline.ledger.dead_letters import Group
from hookline.ledger.deliveries import BATCH
from hookline.ledger.lane_id import OUTBOX_LANE
from hookline.ledger.records import Record
from hookline.sending.outbox.conditions import RELAYING, WRITING
from hookline.sending.outbox.databases import configured_tables
from hookline.sending.outbox.letters import row_in
from hookline.sending.outbox.rows import Event, decode_event
from hookline.sending.outbox.table import OutboxUnavailable, Table

logger = logging.getLogger("hookline.outbox")


class _Count(NamedTuple):
    rows: int
    #: How many tables answered, and how many did not.
    reached: int
    missed: int


class WaitingRows(NamedTuple):
    """The rows whose event has `value` in `field`, and for which `is_meant` is true.

    They include the rows that have become dead letters.
    """

    field: str
    value: str
    is_meant: Callable[[Event], bool]
    #: Gives the names by which a relay recognises them. See erased.py.
    subjects: Callable[[], list[str]]
    #: True of a row that stays for its other subscribers. The relay leaves the erased one out.
    is_shared: Callable[[Event], bool] | None = None

    def exist(self) -> bool | None:
        """None if an outbox that this process cannot read may hold some."""
        if is_isolated():
            return False
        count = self._count_with_shared(
            lambda table: len(table.find(self._json_fragment(), self.is_meant))
        )
        if count.rows or self._letters():
            return True
        is_used = any(map(current_ledger().roles.is_held, (RELAYING, WRITING)))
        return None if count.missed or (is_used and not count.reached) else False

    def erase(self) -> int:
        """Returns how many it found. A relay deletes those that are out of reach, unsent."""
        if is_isolated():
            return 0
        ledger = current_ledger()
        count = self._count_with_shared(
            lambda table: table.erase(self._json_fragment(), self.is_meant)
        )
        # A relay may have read the rows that were just deleted. After this it cannot store them,
        # and the caller goes on to erase whatever it has stored already.
        if count.rows or count.missed or not count.reached:
            ledger.erasures.add_for_outboxes(self.subjects())
        letters = ledger.deliveries.erase([letter.ref for letter in self._letters()])
        for letter in letters:
            ledger.changes.request_erasure(letter.event_id, letter.destination)
        return count.rows + len(letters)

    def _count_with_shared(self, count_meant: Callable[[Table], int]) -> _Count:
        def count(table: Table) -> int:
            shared = table.find(self._json_fragment(), self.is_shared) if self.is_shared else ()
            return len(shared) + count_meant(table)

        return _in_each_table(count)

    def _letters(self) -> list[Record]:
        ledger, found, skip = current_ledger(), [], 0
        while page := ledger.dead_letters.find(Group("lane", OUTBOX_LANE.text), BATCH, skip=skip):
            letters = ledger.deliveries.get_many(ref for ref, _ in page)
            for letter, body in zip(letters, ledger.deliveries.bodies(letters), strict=True):
                with suppress(msgspec.DecodeError):
                    if body and self.is_meant(decode_event(row_in(body).event)):
                        found.append(letter)
            skip += len(page)
        return found

    def _json_fragment(self) -> str:
        value = self.value.encode(errors="replace").decode()
        return f'"{self.field}":{msgspec.json.encode(value).decode()}'


def _in_each_table(count_rows: Callable[[Table], int]) -> _Count:
    counts, missed = [], 0
    for table in configured_tables():
        try:
            with closing(table):
                if table.is_in_use():
                    counts.append(count_rows(table))
        except OutboxUnavailable as error:
            logger.warning("erased rows are left for the relay to delete, because %s", error)
            missed += 1
    return _Count(sum(counts), len(counts), missed)
