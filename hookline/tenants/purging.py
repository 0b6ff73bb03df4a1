"""Erasing what deleted tenants have left in both stores, in short steps."""

import time
from contextlib import suppress

from hookline.archive import find_archive
from hookline.archive.copying import catch_up
from hookline.errors import ArchiveUnavailable, SettingsError
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.dead_letters import Group
from hookline.ledger.deliveries import BATCH
from hookline.ledger.lanes import WAITING_SETS
from hookline.ledger.tenants import Purge

#: Milliseconds until the second purge, which removes whatever was stored during the first.
SECOND_PURGE_AFTER = 300_000
#: Milliseconds until an unfinished purge goes on.
_NEXT_STEP = 1000
#: Seconds that one step works on each store, and the rows of one transaction.
_STEP_TIME, _ROWS = 1.0, 2000


def purge_deleted_tenants() -> None:
    ledger = current_ledger()
    for purge in ledger.tenants.due_purges(ledger.now(), 10):
        step(purge)


def step(purge: Purge) -> None:
    """Does part of a purge, and schedules the rest.

    It discards what waits. The archiver then removes those records from Redis without copying them.
    """
    ledger = current_ledger()
    lanes = ledger.tenants.lanes_of(purge.scope)
    _discard(lanes)
    is_archive_clean = False
    with suppress(ArchiveUnavailable, SettingsError):
        is_archive_clean = _purge_archive(purge.scope)
    if not (ledger.tenants.drop_lanes(lanes) and is_archive_clean):
        ledger.tenants.schedule_purge(purge, purge, ledger.now() + _NEXT_STEP)
    else:
        ledger.erasures.hide_tenant(purge.scope)
        following = None if purge.is_second else Purge(purge.scope, is_second=True)
        ledger.tenants.schedule_purge(purge, following, ledger.now() + SECOND_PURGE_AFTER)


def _discard(lanes: list[LaneId]) -> None:
    ledger, give_up = current_ledger(), time.monotonic() + _STEP_TIME
    for lane in ledger.lanes.get_many(lanes):
        while (lane.pending or lane.dead) and time.monotonic() < give_up:
            refs = [
                ref for it in WAITING_SETS for ref in ledger.lanes.waiting(lane.id, it, 0, BATCH)
            ]
            refs += [ref for ref, _ in ledger.dead_letters.find(Group("lane", lane.id.text), BATCH)]
            if not ledger.deliveries.erase(refs):
                break


def _purge_archive(scope: str) -> bool:
    if (archive := find_archive()) is None:
        return True
    catch_up(archive, 0)
    give_up = time.monotonic() + _STEP_TIME
    while not archive.tenants.purge(scope, _ROWS):
        if time.monotonic() > give_up:
            return False
    archive.tenants.note_deleted(scope, current_ledger().now())
    archive.space.overwrite_dropped()
    return True
