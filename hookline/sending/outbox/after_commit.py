"""Sending rows straight after their commit. If anything here fails, a worker relays them."""

import logging
import math
import time
from collections.abc import Mapping
from functools import partial
from itertools import islice

from hookline import settings
from hookline.errors import HooklineError
from hookline.isolation import is_isolated
from hookline.ledger import current_ledger
from hookline.paging.conditions import set_condition
from hookline.sending.outbox import conditions
from hookline.sending.outbox.relay import Runner, directly, relay_new
from hookline.sending.outbox.rows import NEW
from hookline.sending.outbox.table import BATCH_ROWS, Table

logger = logging.getLogger("hookline.outbox")

#: Seconds between one process's checks that something relays its database.
_CHECK_EVERY = 60
#: Milliseconds after the last commit for which workers expect to find a relay.
_REMEMBERED_FOR = 3_600_000
_checked_at: dict[str, float] = {}


def send_now(table: Table, written: Mapping[int, str | None], run: Runner = directly) -> None:
    """`written` has each row's id and ordering key. Whatever is not sent is left to the workers.

    The rows are read back, so one that a savepoint has rolled back is never sent.
    """
    left = dict(sorted(written.items()))
    try:
        while batch := dict(islice(left.items(), BATCH_ROWS)):
            found, any_held = table.with_earlier(batch, {key for key in batch.values() if key})
            rows = {id: row for id, row in found.items() if row.held_for == NEW}
            done = relay_new(table, rows, run, any_held=any_held) if rows else []
            if not batch.keys() & done:
                break  # a backlog with the same ordering key comes first
            left = {id: key for id, key in left.items() if id > done[-1]}
        _check_for_relay(table, run)
    except HooklineError as error:
        logger.warning("committed events wait in the outbox for a worker: %s", error)
    except Exception:
        logger.exception("committed events wait in the outbox for a worker")


def _check_for_relay(table: Table, run: Runner) -> None:
    """Only the application knows for sure that an outbox exists, and in which database."""
    every = min(_CHECK_EVERY, settings.current().outbox.late_after)
    if is_isolated() or time.monotonic() - _checked_at.get(table.name, -math.inf) < every:
        return
    _checked_at[table.name] = time.monotonic()
    run(partial(_report, table, conditions.why_not_relayed(table)))


def _report(table: Table, why_late: str | None) -> None:
    roles = current_ledger().roles
    roles.hold(conditions.WRITING, conditions.ANYONE, _REMEMBERED_FOR)
    set_condition(conditions.in_database(conditions.NOT_RELAYED, table), why_late)
    if not roles.is_held(conditions.RELAYING):
        logger.warning(
            "no worker relays the outbox, so an event that misses its first try would wait. %s",
            conditions.HOW_TO_RELAY,
        )
