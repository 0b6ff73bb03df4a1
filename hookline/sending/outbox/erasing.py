"""Erasing events that still wait in an outbox, so that no relay sends them afterwards."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec

from hookline.isolation import is_isolated
from hookline.ledger import current_ledger
from hookline.sending.outbox.conditions import RELAYING
from hookline.sending.outbox.databases import configured_tables
from hookline.sending.outbox.rows import Event
from hookline.sending.outbox.table import Table

logger = logging.getLogger("hookline.outbox")


class WaitingRows(NamedTuple):
    """The rows whose event has `value` in `field`, and for which `is_meant` is true.

    Its methods raise OutboxUnavailable.
    """

    field: str
    value: str
    is_meant: Callable[[Event], bool]

    def exist(self) -> bool:
        return any(table.find(self._json_fragment(), self.is_meant) for table in _tables())

    def erase(self) -> int:
        counts = [table.erase(self._json_fragment(), self.is_meant) for table in _tables()]
        if not counts and not is_isolated():
            _warn_if_others_have_one()
        return sum(counts)

    def _json_fragment(self) -> str:
        value = self.value.encode(errors="replace").decode()
        return f'"{self.field}":{msgspec.json.encode(value).decode()}'


def _tables() -> Iterator[Table]:
    for table in [] if is_isolated() else configured_tables():
        with closing(table):
            if table.is_in_use():
                yield table


def _warn_if_others_have_one() -> None:
    if current_ledger().roles.is_held(RELAYING):
        logger.warning(
            "rows that wait in the outbox are not erased, because this process does not know its "
            "database; give it the workers' DJANGO_SETTINGS_MODULE or [outbox] urls"
        )
