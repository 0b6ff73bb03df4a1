"""Orders the captured changes of one document by their commits.

A version column can go back: `now()` is when a transaction began, and a counter starts again when
an id is used again. Such a change is queued at the highest version that its document has had, where
the later commit wins the tie, or just above a delete. The index's rules then need no exception, and
a webhook with a higher version still wins.

Ids sort by position in the WAL, which can go back too, on another server or a new timeline. So they
are given a prefix that rises whenever either of those changes.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from hookline import settings
from hookline.search.captured_versions import CapturedVersions
from hookline.search.cdc.captured import Captured
from hookline.search.cdc.stream import History
from hookline.search.change import CAPTURED, Version
from hookline.search.reader import Reader
from hookline.search.tombstones import Tombstones
from hookline.search.versions import counters, covers, highest, join


class CommitOrder:
    """Assigns versions, and saves them in `CapturedVersions` before the changes are queued.

    So after a crash a repeated change may get a higher version than before, but never a lower one.
    """

    def __init__(self, index: str, reader: Reader | None, history: History) -> None:
        """`reader` is for changes that were read through a query, which shows no earlier state."""
        self._versioned = settings.current().indexes[index].versioned
        self._reader = reader if self._versioned else None
        versions = CapturedVersions(index)
        self._raised, self._deleted, self._latest = (
            versions.raised,
            versions.deleted,
            versions.latest,
        )
        self._tombstones = Tombstones(index)
        self._prefix = f"{_epoch(versions.epochs, history.system):08x}{history.timeline:04x}-"

    def apply(self, batch: Sequence[Captured]) -> list[Captured]:
        """Gives each change its version. Raises StoreUnavailable or EngineFailure."""
        ids = list({item.change.id for item in batch})
        raised_before, deleted_before = self._raised.get(ids), self._deleted.get(ids)
        raised, deleted = dict(raised_before), dict(deleted_before)
        if not self._versioned:  # no webhook feeds the index, but reconcile may have deleted
            for id, deleted_at in self._tombstones.get(ids).items():
                deleted[id] = join(deleted_at, deleted.get(id))
        latest = self._earlier_versions(batch, ids)
        ordered = []
        for item in batch:
            id, own = item.change.id, item.change.version
            tombstone = deleted.pop(id, None)
            version = highest([own, item.previous, latest.get(id), raised.pop(id, None), tombstone])
            if version is None:
                continue  # the delete of a document that never existed
            if item.change.deleted:
                deleted[id] = version
            else:
                if covers(tombstone, version):
                    version = _next(version)
                if version != own:
                    raised[id] = version
            latest[id] = version
            ordered.append(
                item._replace(
                    id=self._prefix + item.id, change=replace(item.change, version=version)
                )
            )
        if self._reader and latest:
            self._latest.exchange([], latest)
        saved = (self._raised, raised_before, raised), (self._deleted, deleted_before, deleted)
        for versions, before, after in saved:
            if after and after != before:
                versions.exchange([], after)
        for versions, before, after in saved:
            for id in before.keys() - after.keys():
                versions.remove(id)
        return ordered

    def _earlier_versions(self, batch: Sequence[Captured], ids: list[str]) -> dict[str, Version]:
        if self._reader is None:
            return {}
        latest = self._latest.get(ids)
        gone = {item.change.id for item in batch if item.change.deleted}
        for id, stored in self._reader.get(
            [i for i in ids if i in gone or i not in latest]
        ).items():
            by_webhook = stored.sender and not stored.sender.startswith((CAPTURED, "reconcile:"))
            if id in gone or not by_webhook:
                latest[id] = join(stored.version or 0, latest.get(id))
        return latest


def _epoch(epochs: Tombstones, system: int) -> int:
    """This is when the server was created, if it can be, so that it outlasts Redis's data."""
    others = {name: counters(epoch)[""] for name, epoch in epochs.scan()}
    own = others.pop(str(system), system % 2**64 >> 32)
    epoch = max([own, *(other + 1 for other in others.values())])
    epochs.exchange([], {str(system): epoch})
    return epoch


def _next(version: Version) -> Version:
    if isinstance(version, int):
        return version + 1
    return version | {CAPTURED: counters(version).get(CAPTURED, 0) + 1}
