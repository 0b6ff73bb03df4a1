"""Copying from the ledger to the archive. Any number of processes may do it at the same time.

Redis is told only after the archive has committed, so a crash repeats work but loses none.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from hookline.archive.query import Read, without_excerpts
from hookline.destinations.lookup import target_of
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.changes import Change
from hookline.ledger.records import State, pack
from hookline.ledger.trail_batches import TrailBatch
from hookline.settings import Target

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

#: The most changes, and the most trail entries, in one transaction.
BATCH, TRAIL_BATCH = 5000, 5000
#: The role that the running archiver holds.
ARCHIVER = "archiver"
#: Seconds. Discards can be frequent, so they must not make copying wait for a backup to end.
_DISCARD_WAIT = 0.25


def copy_batch(archive: "Archive", min_age: int = 0) -> bool:
    """Copies the oldest changes, but none from the last `min_age` ms. True if there may be more."""
    ledger = current_ledger()
    began = ledger.now()
    changes = _read_changes(min_age)
    read = Read(began, ledger.now() if changes else began)
    erasures = ledger.shards.unless_first_is_down(ledger.changes.erasures) or []
    trail = ledger.shards.unless_first_is_down(_next_of_trail) or []
    if not (changes or erasures or trail):
        return False
    with archive.locked():
        if archive.path:
            archive.space.stop_at_disk_limit(redis_memory())
        archive.deliveries.erase(erasures)
        archive.deliveries.copy(_without_deleted_tenants(changes), read)
        if trail:
            archive.trails.copy(trail, ledger.trails.losses().copied)
    if erasures:
        archive.space.overwrite_dropped()
        ledger.changes.confirm_erasures(archive.id, erasures)
    elif State.DISCARDED in {change.record.state for change in changes}:
        archive.space.overwrite_dropped(_DISCARD_WAIT)
    ledger.changes.confirm(archive.id, changes)
    if trail:
        ledger.trails.confirm(archive.id, trail[-1][0])
    payload_bytes = sum([len(change.payload) for change in changes if change.payload])
    entries = sum(len(batch.items) for _, batch in trail)
    return len(changes) >= BATCH * 0.9 or entries >= TRAIL_BATCH or payload_bytes > 2**22


def catch_up(archive: "Archive", seconds: float) -> None:
    """Copies what has changed so far, or as much of it as there is time for."""
    give_up = time.monotonic() + seconds
    while copy_batch(archive) and time.monotonic() < give_up:
        pass


def has_caught_up(archive: "Archive", seconds: float, lanes: Collection[LaneId] | None) -> bool:
    """Like `catch_up`, but returns whether the archive now has all earlier changes of these lanes.

    None stands for every lane. It raises StoreUnavailable if one of their shards is down.
    """
    ledger, give_up = current_ledger(), time.monotonic() + seconds
    began = ledger.now()
    while True:
        has_more = copy_batch(archive)
        # The backlog alone cannot tell, since a damaged record stays in it.
        oldest_at = ledger.changes.backlog(lanes).oldest_at
        if not has_more or oldest_at is None or oldest_at > began:
            return True
        if time.monotonic() >= give_up:
            return False


def redis_memory() -> int:
    with suppress(StoreUnavailable):  # an ACL may deny INFO
        return int(current_ledger().server.info("memory").get("used_memory", 0))
    return 0


def _without_deleted_tenants(changes: list[Change]) -> list[Change]:
    """Call it under the archive's lock, so that no copy can come after a tenant's purge."""
    if not (scopes := {change.record.lane.scope for change in changes} - {""}):
        return changes
    kept = current_ledger().tenants.living(scopes) | {""}
    return [change for change in changes if change.record.lane.scope in kept]


def _read_changes(min_age: int) -> list[Change]:
    """It leaves those of a run-time destination whose settings cannot be read now."""
    unreadable: set[LaneId] = set()

    @cache
    def target(lane: LaneId) -> Target | None:
        try:
            return target_of(lane)
        except StoreUnavailable:
            unreadable.add(lane)
            return None

    def keeps_payloads(lane: LaneId) -> bool:
        return bool(lane.tenant) or (its := target(lane)) is None or its.keep_payloads

    changes = current_ledger().changes.read(keeps_payloads, BATCH, min_age)
    delivered = State.DELIVERED
    for change in changes:
        if change.drop_payload and not keeps_payloads(change.record.lane):
            change.record = without_excerpts(change.record)
            change.packed = pack(change.record)
        # These settings do not say whether a removed lane's payloads may be kept. Redis knows, and
        # drops the payload at delivery if not, so until then it stays there.
        lane = change.record.lane
        if change.record.state is not delivered and not lane.tenant and target(lane) is None:
            change.payload = None
    return [it for it in changes if it.record.lane not in unreadable] if unreadable else changes


def _next_of_trail() -> list[tuple[str, TrailBatch]]:
    current_ledger().trails.pass_on()  # there may be no worker to do it
    batches, entries = [], 0
    for id, batch in current_ledger().trails.read():
        batches.append((id, batch))
        if (entries := entries + len(batch.items)) >= TRAIL_BATCH:
            break
    return batches
