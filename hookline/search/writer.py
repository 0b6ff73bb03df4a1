"""The one way that documents are written to an index, or deleted from it."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from hookline import settings
from hookline.errors import NotFound, SettingsError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.leases import store_failure
from hookline.pipeline.outcome import Outcome
from hookline.search import unwritten
from hookline.search.batch import MOVED, Batch
from hookline.search.captured_versions import CapturedVersions
from hookline.search.change import CAPTURED, UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.engines.base import (
    CONFLICT,
    STAMP_REFUSED,
    WRITTEN,
    Engine,
    EngineFailure,
    Stored,
    Write,
    refused,
)
from hookline.search.engines.opensearch import OpenSearch
from hookline.search.family import links_of
from hookline.search.mapping import MAX_ID_BYTES, Mapping, is_usable_id
from hookline.search.mirror import Mirror
from hookline.search.plan import STALE, TIE, Merge, Ties
from hookline.search.presence import Presence
from hookline.search.reader import Reader
from hookline.search.rebuild import RebuildStore
from hookline.search.renaming import FormerNames
from hookline.search.sources.live import LiveSource
from hookline.search.stamps import Stamps
from hookline.search.ties import Refetch, settle_from_source
from hookline.search.tombstones import Tombstones
from hookline.search.trail import Trail
from hookline.search.versions import MAX_VERSION, covers, join
from hookline.settings import Index, Settings
from hookline.settings.functions import load_function


class Writer:
    """Writes changes to one index, and is safe to share between threads.

    Its methods report failures of the engine or Redis as outcomes rather than raising them.
    """

    def __init__(
        self, name: str, index: Index, engine: Engine | None = None, refetch: Refetch | None = None
    ) -> None:
        self.name = name
        self.mapping = Mapping(name, index)
        self.engine = engine or _engine_of(name, index)
        self.tombstones = Tombstones(name, index.version_unit)
        self.trail = Trail(name, index.trail_length, index.trail_ttl)
        self._stamps = Stamps(name, self.engine)
        self.presence = Presence(name, index, self.engine)
        self.former_names = FormerNames(name, index, self.presence)
        self.reader = Reader(
            self.engine, self.mapping, self._stamps, self.presence, self.former_names
        )
        rebuild = RebuildStore(name, self.presence.place)
        self.mirror = Mirror(rebuild, index, self.reader, self.tombstones)
        self.links = links_of(name, writer_for)
        self._ties = Ties.LAST if index.ties == "last" else Ties.REVIEW
        #: True if it settles ties by when changes were first received.
        self.needs_times = self._ties is Ties.LAST
        self.merge: Merge | None = (
            partial(self._merged, load_function(index.merge, f"indexes.{name}.merge"))
            if index.merge
            else None
        )
        is_live = index.source and index.source.is_live
        self.source = LiveSource(name, index, self.mapping) if is_live else None
        self.refetch = refetch or (self.source.fetch if self.source else None)
        if index.fetch and not refetch:
            fetch = load_function(index.fetch, f"indexes.{name}.fetch")
            captured = CapturedVersions(name)
            self.refetch = lambda id: (
                None
                if (row := fetch(id)) is None
                else captured.of_row(self.mapping.from_row(row, default_version=UNVERSIONED))
            )

    def timed(self, change: Change, received_at: int) -> Change:
        """Gives a change the time of its first receipt, if this index settles ties by that."""
        return replace(change, received_at=received_at) if self.needs_times else change

    def write(self, changes: Sequence[Change], trail: bool = True) -> list[Outcome]:
        """Writes the changes and returns an outcome for each, in order.

        A rebuild can pass `trail=False` to save Redis memory.
        """
        faults = [_fault_in(change) for change in changes]
        valid = [change for change, fault in zip(changes, faults, strict=True) if fault is None]
        outcomes = self._write(valid) if valid else []
        if trail:
            self.trail.add(valid, outcomes)
        rest = iter(outcomes)
        outcomes = [fault or next(rest) for fault in faults]
        unwritten.note(self.name, changes, outcomes)
        return outcomes

    def settle(self, change: Change) -> Outcome:
        """As `write`, but `change` wins a tie with another document. A delete still wins."""
        outcome = self._settle(change)
        unwritten.note(self.name, [change], [outcome])
        return outcome

    def _settle(self, change: Change) -> Outcome:
        if fault := _fault_in(change):
            return fault
        try:
            outcomes = Batch(self, self._received_now([change]), Ties.WIN).run()
        except StoreUnavailable as error:
            return store_failure(error)
        self.trail.add([change], outcomes)
        return outcomes[0]

    def force(self, change: Change, revision: str | None, revive: bool = False) -> Outcome:
        """Store `change` whatever its version, if the document is still at `revision`.

        `revision` is that of the Stored which was shown, or None if there was no document. If it
        has moved on, the reason is "moved". A tombstone makes it stale unless `revive` is set,
        which also lets a version vector go back.
        """
        if not revive:
            return self._force(change, revision, revive=False)
        try:
            return self.rewind(change, revision, self.tombstones.get([change.id]).get(change.id))
        except StoreUnavailable as error:
            return store_failure(error)

    def _force(self, change: Change, revision: str | None, revive: bool) -> Outcome:
        if fault := _fault_in(change):
            return fault
        try:
            seen = self.reader.get([change.id]).get(change.id)
            if (seen.revision if seen else None) != revision:
                return MOVED
            [change] = self._received_now([change])
            tombstone = self.tombstones.get([change.id]).get(change.id)
        except EngineFailure as failure:
            return failure.outcome
        except StoreUnavailable as error:
            return store_failure(error)
        if not change.deleted and tombstone is not None and covers(tombstone, change.version):
            return STALE
        if change.deleted or (isinstance(change.version, dict) and not revive):
            # Use a version that covers every side, so that a replay of any of them is stale.
            version = join(join(change.version, tombstone), seen.version if seen else None)
            change = replace(change, version=version)
        return self._write_forced([Write(change, seen, blocked=revive, forced=True)])[0]

    def rewind(self, change: Change, revision: str | None, tombstone: Version | None) -> Outcome:
        """Forces an older `change`, if the document still has this `revision` and `tombstone`.

        The tombstone is lifted only if the change is stored.
        """
        lifted = self.tombstones.remove(change.id)
        outcome = MOVED
        try:
            if lifted == tombstone:
                outcome = self._force(change, revision, revive=True)
        finally:
            if lifted is not None and outcome.reason != "applied":
                self.tombstones.exchange([], {change.id: lifted})
        return outcome

    def replace_content(self, changes: Sequence[tuple[Change, Stored]]) -> list[Outcome]:
        """Replaces the content of documents at their own version, unless they have "moved"."""
        return self._write_forced([Write(change, seen, forced=True) for change, seen in changes])

    def delete_orphans(
        self, scanned: Sequence[Stored], sender: str = "", delivery_id: str = ""
    ) -> list[Outcome]:
        """Deletes scanned documents. One that has changed since the scan is kept, as "moved"."""
        return self._write_forced(
            [
                Write(Change(s.id, s.version or 0, None, True, sender, delivery_id), s, forced=True)
                for s in scanned
            ]
        )

    def send(self, writes: Sequence[Write]) -> list[Outcome]:
        """Sends planned writes to the engine. This is for Batch; other callers use `write`."""
        self.presence.ensure()
        answers = self._send(writes)
        if WRITTEN in answers:
            self.presence.confirm()
        return answers

    def _send(self, writes: Sequence[Write]) -> list[Outcome]:
        if self.engine.takes_stamps():
            return self.engine.write(writes, stamped=True)
        records, faults = [], {}
        for write in writes:
            try:
                if write.change.document is not None and not write.change.deleted:
                    records.append((write, self._stamps.digest(write.change.document)))
            except InvalidChange as error:
                faults[write.change.id] = refused(str(error))
        self._stamps.record(records)
        answers = iter(self.engine.write([w for w in writes if w.change.id not in faults], False))
        return [faults.get(write.change.id) or next(answers) for write in writes]

    def _write_forced(self, writes: Sequence[Write]) -> list[Outcome]:
        if not writes:
            return []
        asked, writes = (
            [write.change for write in writes],
            [replace(write, change=keep_tie_order(write.change, write.seen)) for write in writes],
        )
        try:
            answers = self.send(writes)
            if again := [at for at, answer in enumerate(answers) if answer is STAMP_REFUSED]:
                for at, answer in zip(again, self.send([writes[at] for at in again]), strict=True):
                    answers[at] = answer
        except EngineFailure as failure:
            return [failure.outcome] * len(writes)
        except StoreUnavailable as error:
            return [store_failure(error)] * len(writes)
        changes = [write.change for write in writes]
        outcomes = [MOVED if answer is CONFLICT else answer for answer in answers]
        # Run the changes through a normal batch too. That records the tombstones, and undoes a
        # write if a later delete has arrived meanwhile.
        done = [position for position, answer in enumerate(answers) if answer is WRITTEN]
        checks = Batch(self, [changes[p] for p in done]).run() if done else []
        for position, check in zip(done, checks, strict=True):
            if check.status_class.transient or check is STALE:
                outcomes[position] = check
            elif check is TIE:  # another write, or a swap of the alias, has undone ours
                outcomes[position] = MOVED
        self.trail.add(asked, outcomes)
        unwritten.note(self.name, changes, outcomes)
        return outcomes

    def _write(self, changes: Sequence[Change]) -> list[Outcome]:
        try:
            changes = self._received_now(changes)
        except StoreUnavailable as error:
            return [store_failure(error)] * len(changes)
        if self.refetch is None:
            return Batch(self, changes, self._ties).run()
        outcomes = Batch(self, changes).run()
        if not (tied := [position for position, outcome in enumerate(outcomes) if outcome is TIE]):
            return outcomes
        settled = settle_from_source(self, self.refetch, [changes[p] for p in tied])
        for position in tied:
            outcomes[position] = settled[changes[position].id]
        if self._ties is Ties.LAST and (left := [p for p in tied if outcomes[p].reason == "tie"]):
            by_receipt = Batch(self, [changes[p] for p in left], Ties.LAST).run()
            for position, outcome in zip(left, by_receipt, strict=True):
                outcomes[position] = outcome
        return outcomes

    def _merged(self, merge: Merge, stored: Document, incoming: Document) -> Document:
        merged = merge(stored, incoming)
        if isinstance(merged, dict) and (lost := self.engine.vectors.lost_in(merged)):
            raise ValueError(f"its result would erase {', '.join(lost)}, which `_source` excludes")
        return merged

    def _received_now(self, changes: Sequence[Change]) -> Sequence[Change]:
        """Gives the present time to changes that need a time of receipt and have none."""
        if not self.needs_times or all(change.received_at for change in changes):
            return changes
        now = current_ledger().now()
        return [change if change.received_at else self.timed(change, now) for change in changes]


def keep_tie_order(change: Change, seen: Stored | None) -> Change:
    """Gives a write at the stored version the stored document's commit position and arrival time.

    Those decide ties. Without them, an earlier change that is still queued would replace it.
    """
    if seen is None or change.deleted or change.version != seen.version:
        return change
    if seen.sender and seen.sender.startswith(CAPTURED):
        change = replace(change, sender=seen.sender, delivery_id=seen.delivery_id or "")
    return replace(change, received_at=max(change.received_at, seen.received_at))


def _fault_in(change: Change) -> Outcome | None:
    """Returns a refusal if the change is invalid.

    Mapping never produces such a change, but one built by hand would fail its whole bulk request.
    """
    if not is_usable_id(change.id):
        return refused(f"its id must be 1 to {MAX_ID_BYTES} bytes of UTF-8")
    version = change.version
    for count in version.values() if isinstance(version, dict) else (version,):
        if type(count) is not int or not 0 <= count <= MAX_VERSION:
            return refused("its version must be made of integers from 0 to 2^63 - 1")
    if change.document is None and not change.deleted:
        return refused("it is missing")
    return None


def _engine_of(name: str, index: Index) -> Engine:
    if index.engine != "algolia":
        return OpenSearch(name, index)
    try:
        from hookline.search.engines.algolia import Algolia
    except ModuleNotFoundError:
        raise SettingsError(
            f"indexes.{name} needs Algolia's client: pip install 'hookline[algolia]'"
        ) from None
    return Algolia(name, index)


_writers: dict[str, tuple[Settings, Writer]] = {}


def writer_for(index_name: str) -> Writer:
    """This process's writer for [indexes.NAME]. Raises NotFound or SettingsError."""
    now = settings.current()
    cached = _writers.get(index_name)
    if cached is None or cached[0] is not now:
        if index_name not in now.indexes:
            known = ", ".join(now.indexes) or "none"
            raise NotFound(f"there is no index {index_name!r}; the settings have: {known}")
        cached = _writers[index_name] = now, Writer(index_name, now.indexes[index_name])
    return cached[1]
