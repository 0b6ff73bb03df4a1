"""After a restore, repeats the changes since the backup that must not be undone.

Those are erased payloads, deleted tenants, and removed or changed destinations. A destination's URL
and headers may be secrets too, so all of it is carried over, not only its signing secret.
"""

import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from hookline import settings
from hookline.archive import find_archive
from hookline.archive.archive import Archive
from hookline.destinations.limits import limits_of
from hookline.destinations.registry import registry
from hookline.destinations.stored import StoredDestination, decode, encode
from hookline.destinations.tenants import TenantState, tenant_cache
from hookline.errors import ArchiveUnavailable, HooklineError, SettingsError
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.changes import Erasure
from hookline.ledger.records import new_token, ref_of
from hookline.ledger.tenants import TenantHash
from hookline.operations import audit

#: Milliseconds by which the clock that dated a backup may have been ahead of Redis's.
_CLOCK_SKEW = 86_400_000

_Stored = TypeVar("_Stored", bound=StoredDestination)


def delete_former_tenants(taken_at: datetime | None, actor: str | None) -> list[str]:
    """Returns their ids. Workers then purge their data from both stores, as after any deletion."""
    tenants, deleted = current_ledger().tenants, []
    archived: list[str] = []
    with suppress(ArchiveUnavailable, SettingsError):  # Redis remembers too
        if archive := find_archive():
            archived = archive.tenants.deleted_since(_earliest(taken_at))
    for scope in current_ledger().snapshots.former_tenants(archived):
        id = LaneId.messages(scope).tenant or ""
        [found] = tenants.read({id: ""})
        if isinstance(found, TenantHash) and tenants.swap(scope, found.version, "") == "done":
            audit.record("tenants delete", {"tenant": id}, actor)
            deleted.append(id)
    return deleted


def forget_former_tenants() -> None:
    """Otherwise the next restore would delete those that this one has brought back."""
    if archive := find_archive():
        archive.tenants.forget_deleted()


def check_erasures_are_known(taken_at: datetime | None, *, undelete_tenants: bool) -> None:
    """Raises if Redis has forgotten erasures since the backup, unless the archive has them.

    The archive drops those of a deleted tenant.
    """
    ledger, now, since = current_ledger(), settings.current(), _earliest(taken_at)
    if ledger.snapshots.has_old_format():
        return
    if (until := ledger.erasures.forgotten_until()) is None or until < since:
        return
    if (url := now.archive_url()) and not undelete_tenants:
        # Not `find_archive`, since an interrupted restore may have closed the ledger.
        with suppress(ArchiveUnavailable), closing(Archive(url)) as archive:
            archive.open(now.key_prefix)
            if any(each.at <= until for each in archive.deliveries.erasures_since(since)):
                return
    raise HooklineError(
        "more payloads have been erased since this backup than Redis remembers, and no archive "
        "has the rest, so it could bring some back. Nothing was changed. Use a later backup, or "
        "pass --with-erased and then erase them again."
    )


def _earliest(taken_at: datetime | None) -> int:
    return round(taken_at.timestamp() * 1000) - _CLOCK_SKEW if taken_at else 0


def erase_again(taken_at: datetime | None, *, has_restored_archive: bool) -> None:
    """Each store remembers erasures, so either one is enough."""
    since, remembered = _earliest(taken_at), current_ledger().erasures
    erasures = {*remembered.since(since), *remembered.of_restored_tenants(since, _archived_ids)}
    # An archive that the restore left alone has carried out its own erasures, and may be down.
    with suppress(*() if has_restored_archive else (ArchiveUnavailable, SettingsError)):
        if archive := find_archive():
            erasures.update(archive.deliveries.erasures_since(since))
            archive.deliveries.erase(erasures)
            archive.space.overwrite_dropped()
    for erasure in erasures:
        current_ledger().deliveries.erase(_refs_covered_by(erasure))


def _archived_ids(scope: str) -> list[str]:
    return archive.log.event_ids("", sys.maxsize, scope) if (archive := find_archive()) else []


def _refs_covered_by(erasure: Erasure) -> list[str]:
    deliveries, lane = current_ledger().deliveries, LaneId.parse(erasure.destination or "")
    records = deliveries.get_many([ref_of(erasure.destination or "", erasure.event_id)])
    if erasure.destination is None or lane.is_messages:
        records += deliveries.of_event(erasure.event_id, lane.scope)
    # A later event may have used the id again.
    return [r.ref for r in records if r.created_at <= erasure.at and not r.erased]


def keep_tombstones() -> None:
    """The indexes have not gone back in time, so an older event must not revive a document."""
    for name, tombstones in current_ledger().snapshots.replaced_tombstones():
        current_ledger().indexes.exchange_tombstones(name, [], tombstones)


def update_destinations() -> list[str]:
    """Returns the names of those that it has removed or changed."""
    snapshots = current_ledger().snapshots
    names = _update_own(*snapshots.replaced_destinations())
    for id, replaced in snapshots.replaced_tenants():
        [found] = current_ledger().tenants.read({id: ""})
        if isinstance(found, TenantHash) and found.version != replaced.version:
            own = _update_tenants(TenantState(found), TenantState(replaced))
            names += [f"{id}/{name}" for name in own]
    return sorted(names)


def _update_own(records: dict[str, bytes], generations: dict[str, int]) -> list[str]:
    store, names = current_ledger().destinations, []
    for name, packed in store.changes_since(None).records.items():
        if packed is None or packed == records.get(name):
            continue
        old, other = decode(packed), decode(records[name]) if name in records else None
        if (new := _later_of(old, other, generations.get(name, 0))) is old:
            continue
        lane = LaneId.destination(name, old.generation)
        if new is None or new.generation != old.generation:
            store.swap(lane, packed, None)
            packed, lane = None, store.unused_lane(name)
        if new:
            _set_limits([(lane, new := replace(new, generation=lane.generation))])
            store.swap(lane, packed, encode(new))
        names.append(name)
    registry.invalidate()
    return names


def _update_tenants(restored: TenantState, replaced: TenantState) -> list[str]:
    if restored.scope != replaced.scope:
        return []
    ledger, added = current_ledger(), replaced.stored.added
    changed = {
        name: new
        for name, old in restored.destinations.items()
        if replaced.packed.destinations.get(name) != restored.packed.destinations[name]
        and (new := _later_of(old, replaced.destinations.get(name), added)) is not old
    }
    if not changed:
        return []
    _set_limits((replaced.lanes[name], new) for name, new in changed.items() if new)
    for name, new in changed.items():
        if new is None or replaced.lanes[name] != restored.lanes[name]:
            ledger.lanes.retire({restored.lanes[name]: True})
            ledger.deployment.note_unknown(restored.lanes[name], ledger.now())
    ledger.tenants.swap(
        restored.scope,
        restored.packed.version,
        new_token(),
        uid=restored.stored.uid,
        account=encode(replace(restored.stored, added=max(restored.stored.added, added))),
        destinations={name: replaced.packed.destinations.get(name) for name in changed},
    )
    tenant_cache.keep(restored.stored.id, None, 0)
    return list(changed)


def _later_of(restored: _Stored, replaced: _Stored | None, last_generation: int) -> _Stored | None:
    """None if it has been removed. The replaced ledger may be the older one, or an empty one.

    `last_generation` is the highest that the replaced ledger had given out.
    """
    if replaced is None:
        return None if last_generation >= restored.generation else restored
    return replaced if replaced.updated_at >= restored.updated_at else restored


def _set_limits(destinations: Iterable[tuple[LaneId, StoredDestination]]) -> None:
    if limits := {lane: limits_of(it.destination()) for lane, it in destinations}:
        current_ledger().lanes.set_limits(limits)
