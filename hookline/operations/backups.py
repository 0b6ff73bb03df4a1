"""Backing up Redis's keys and the archive as of one moment, and restoring both."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import chain
from typing import IO

import msgspec

from hookline import settings
from hookline.archive import find_archive
from hookline.archive.archive import Archive
from hookline.archive.connect import close_archive
from hookline.archive.dumps import Rows
from hookline.archive.tables import REVISION, deliveries
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.ledger.rdb import MAGIC, Key
from hookline.ledger.snapshots import Snapshots
from hookline.operations import audit, backup_file, later_changes
from hookline.operations.backup_file import Header, RedisKey, TableRows

_Parts = Iterator[RedisKey | TableRows]


class Contents(msgspec.Struct):
    #: None for a snapshot that Redis itself wrote.
    taken_at: datetime | None
    has_archive: bool
    keys: int = 0
    archived_deliveries: int = 0

    def counting(self, parts: _Parts) -> _Parts:
        for part in parts:
            if isinstance(part, RedisKey):
                self.keys += 1
            elif part.table == deliveries.name:
                self.archived_deliveries += len(part.rows)
            yield part


class Kept(msgspec.Struct):
    """The changes since the backup that a restore has not undone."""

    deleted_tenants: list[str] = []
    #: Those that stay removed or changed.
    destinations: list[str] = []


def back_up(file: IO[bytes], *, with_archive: bool = True) -> Contents:
    """Nothing needs to stop.

    Nothing is copied to the archive while Redis forks. Redis forgets a change only after it has
    been copied, so each change is in the archive's snapshot or still waits in Redis's.
    """
    snapshots = _snapshots()
    archive = find_archive() if with_archive and not snapshots.has_old_format() else None
    with ExitStack() as stack:
        keys: list[Iterator[Key]] = []

        def fork() -> None:
            keys.append(stack.enter_context(snapshots.taking()))

        if archive:
            rows = stack.enter_context(archive.dumps.snapshot(meanwhile=fork))
        else:
            fork()
            rows = iter(())
        now = datetime.now(UTC)
        header = Header(now, settings.current().key_prefix, REVISION if archive else None)
        header.shards = len(snapshots.shards)
        contents = Contents(now, archive is not None)
        parts: _Parts = chain(
            (RedisKey(*key) for key in keys[0]), (TableRows(*some) for some in rows)
        )
        backup_file.write(file, header, contents.counting(parts))
    return contents


def check(file: IO[bytes], *, with_archive: bool = True) -> Contents:
    """Reads the whole backup, and raises unless it can be restored here now. It changes nothing."""
    snapshots, now = _snapshots(), settings.current()
    header, parts = _read(file)
    contents = Contents(header.taken_at if header else None, False)
    if header and header.key_prefix != now.key_prefix:
        raise HooklineError(f"the backup is of the key_prefix {header.key_prefix!r}; set that")
    _check_shards(header, len(snapshots.shards))
    if header and header.archive_revision and with_archive:
        contents.has_archive = True
        if not now.has_archive:
            raise HooklineError(
                "the backup holds an archive, and the settings name none; "
                "set [archive] url, or leave it out with --no-archive"
            )
        if header.archive_revision != REVISION:
            raise HooklineError(
                "the backup's archive has other tables than this version's; "
                "restore it with the version that wrote it, and then upgrade"
            )
    for part in contents.counting(parts):
        if isinstance(part, RedisKey) and contents.keys == 1:
            first = Key(part.name, part.expires_at, part.value)
    if contents.keys:
        snapshots.check_restorable(first)
    elif header is None:
        raise HooklineError(f"the snapshot has no keys under {now.key_prefix!r} in this database")
    snapshots.check_stopped()
    return contents


def _check_shards(header: Header | None, here: int) -> None:
    if (header.shards if header else 1) == here:
        return
    if here == 1:
        raise HooklineError("the backup is of a Redis Cluster, and can be restored only into one")
    raise HooklineError(
        "that is not a backup of a cluster; restore it into a single Redis, "
        "and take it from there to the cluster with `hookline move`"
    )


def is_closed() -> bool:
    """Whether a restore or a move has left the ledger in a state that cannot be backed up."""
    return _snapshots().closed() is not None


def restore(
    file: IO[bytes],
    checked: Contents,
    *,
    with_tokens: bool = False,
    with_erased: bool = False,
    undelete_tenants: bool = False,
    revert_destinations: bool = False,
    actor: str | None = None,
) -> Kept:
    """Replaces this deployment's data. `checked` is what `check` said of the file.

    A backup cannot know what was taken away after it was made. So erased payloads are erased
    again, and by default its tokens are left out, deleted tenants are deleted again, and
    destinations that have since been removed or changed stay so. That needs the present stored
    format, so an older backup is migrated.
    """
    snapshots, now = _snapshots(), settings.current()
    snapshots.check_stopped()
    if not with_erased:
        later_changes.check_erasures_are_known(checked.taken_at, undelete_tenants=undelete_tenants)
    with ExitStack() as stack:
        archive = None
        if checked.has_archive and (url := now.archive_url()):
            # Not `find_archive`: Redis may be empty, or know of another archive.
            stack.callback((archive := Archive(url)).close)
            archive.open(now.key_prefix)
        keys = (Key(p.name, p.expires_at, p.value) for p in _keys_of(_read(file)[1]))
        try:
            with snapshots.replaced_by(
                keys, keep_tokens=not with_tokens, keep_former_tenants=not undelete_tenants
            ):
                if archive:
                    parts = (part for part in _read(file)[1] if isinstance(part, TableRows))
                    archive.dumps.replace_all(Rows(part.table, part.rows) for part in parts)
            close_archive()
            if current_ledger().migration.run():
                raise HooklineError("a worker of an older Hookline has started")
            current_ledger().identity.adopt()
            if undelete_tenants:
                later_changes.forget_former_tenants()
            kept = Kept(later_changes.delete_former_tenants(checked.taken_at, actor))
            later_changes.erase_again(checked.taken_at, has_restored_archive=bool(archive))
            later_changes.keep_tombstones()
            if not revert_destinations:
                kept.destinations = later_changes.update_destinations()
            snapshots.finish_restoring()
        except HooklineError as error:
            raise HooklineError(
                f"{error}. The restore is unfinished: fix that, and run it again."
            ) from None
    if not now.has_archive:
        current_ledger().changes.unbind()
    taken_at = checked.taken_at and checked.taken_at.isoformat(timespec="seconds")
    audit.record("restore", {"taken_at": taken_at}, actor)
    return kept


def _keys_of(parts: _Parts) -> Iterator[RedisKey]:
    while isinstance(part := next(parts, None), RedisKey):
        yield part


def _read(file: IO[bytes]) -> tuple[Header | None, _Parts]:
    """A snapshot that Redis itself wrote has no header."""
    file.seek(0)
    is_from_redis = file.read(8).startswith(MAGIC)
    file.seek(0)
    if is_from_redis:
        return None, (RedisKey(*key) for key in _snapshots().ours_in(file))
    return backup_file.read(file)


def _snapshots() -> Snapshots:
    return current_ledger().snapshots
