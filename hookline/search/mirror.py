"""Carries each write over to the index that `hookline reindex` is building.

A batch checks for a rebuild after it has written, not before. A write that is not mirrored has
therefore ended before the rebuild began, and the rebuild's own copy includes it.
"""

import time
from collections.abc import Sequence
from uuid import uuid4

from msgspec.structs import replace

from hookline.ledger import current_ledger
from hookline.pipeline.outcome import Outcome
from hookline.search import fields
from hookline.search.change import Change, Version
from hookline.search.engines.base import CONFLICT, WRITTEN, Engine, EngineFailure, Stored, Write
from hookline.search.engines.opensearch import OpenSearch
from hookline.search.engines.opensearch_admin import Admin
from hookline.search.reader import Reader
from hookline.search.rebuild import Rebuild, RebuildStore
from hookline.search.tombstones import Tombstones
from hookline.search.versions import covers, mixed_kinds
from hookline.settings import Index

_MAX_ROUNDS = 10
#: Seconds for which a write waits for the command to lift its block. After that its event is held.
_BLOCK_WAIT = 10.0


class Swapped(Exception):
    """The alias has moved since the batch began, so its writes may be only in the old index."""


class Mirror:
    """Its methods raise EngineFailure or StoreUnavailable."""

    def __init__(
        self, store: RebuildStore, index: Index, reader: Reader, tombstones: Tombstones
    ) -> None:
        self.store, self._index, self._reader, self._tombstones = store, index, reader, tombstones
        self._live: str | None = None
        self._target: tuple[str, Engine] | None = None

    def live(self) -> str:
        """Returns where the alias is known to have moved last. Call it before writing."""
        if self._live is None:
            self._live = self.store.read().live
        return self._live

    def follow(self, ids: Sequence[str], live: str) -> dict[str, Outcome]:
        """Call this after writing. It returns the writes that must fail, or raises Swapped."""
        state, failures = self.store.read(), {}
        if state.target not in ("", live):
            # The command goes over these again before the swap. That makes up for a failure here,
            # and for a copy that lands on top of our write.
            current_ledger().indexes.add_touched(self.store.index, ids)
            try:
                failures = self.copy(state, ids)
            except EngineFailure as failure:
                failures = dict.fromkeys(ids, failure.outcome)
            state = self.store.read()
        if state.phase != "swapping":
            failures = {}
        if (moved_to := self.moved_to(state, live)) != live:
            self._live = moved_to
            raise Swapped
        return failures

    def moved_to(self, state: Rebuild, known: str = "") -> str:
        """Returns where the alias has last been moved, even if `state` has yet to record that."""
        has_just_moved = state.phase == "swapping" and (
            state.target == known or state.target in self._admin().behind_alias()
        )
        return state.target if has_just_moved else state.live

    def wait_for_block(self, live: str) -> bool:
        """Returns True if a block may have been the command's, once that has been lifted.

        The wait is far shorter than an event's wait for its retry.
        """
        give_up_at = time.monotonic() + _BLOCK_WAIT
        while (state := self.store.read()).blocked:
            if time.monotonic() > give_up_at:
                return False
            self.lift_abandoned_block()
            time.sleep(0.05)
        return bool(state.target) or state.live != live

    def lift_abandoned_block(self) -> None:
        """Lets writes go on if the command was killed while it had blocked them.

        If it has only stalled, it will find the state changed, and will not move the alias.
        """
        locks, lock = current_ledger().indexes, (self.store.lock, uuid4().hex)
        if self.store.read().blocked and locks.try_lock_run(*lock, int(_BLOCK_WAIT * 1000)):
            try:
                if (state := self.store.read()).blocked:
                    self._admin().unblock_writes(state.blocked)
                    self.store.save(replace(state, blocked=""))
            finally:
                locks.unlock_own_run(*lock)

    def copy(self, state: Rebuild, ids: Sequence[str]) -> dict[str, Outcome]:
        """Makes the new index hold what the live one does for `ids`, and returns the failures.

        The new index is read first, so a guarded write never replaces a later state. The live one
        is read again afterwards, in case the write was of a state that has just passed.
        """
        target, failures, conflicts = self._engine(state.target), {}, set()
        written: dict[str, str | None] = {}
        for _ in range(_MAX_ROUNDS):
            if not ids:
                break
            copies, originals = target.get(ids), self._reader.get(ids)
            tombstones, pairs = self._tombstones.get(ids), []
            for id in ids:
                copy, original, tombstone = copies.get(id), originals.get(id), tombstones.get(id)
                if original and is_deleted(original.version, tombstone):
                    original = None
                if id in written and written[id] == (original and original.revision):
                    continue
                if state.from_source and _is_up_to_date(copy, original, tombstone):
                    continue
                if not _is_copy(copy, original):
                    change = change_of(original) if original else Change(id, 0, deleted=True)
                    pairs.append((Write(change, copy, id in conflicts, forced=True), original))
            ids = []
            for (write, original), answer in zip(pairs, write_copies(target, pairs), strict=True):
                id = write.change.id
                if answer is WRITTEN:
                    written[id] = original.revision if original else None
                elif answer is CONFLICT:
                    conflicts.add(id)
                else:
                    failures[id] = answer
                    continue
                ids.append(id)
        return failures | dict.fromkeys(ids, CONFLICT)

    def _engine(self, name: str) -> Engine:
        if (target := self._target) is None or target[0] != name:
            index = replace(self._index, name=name)
            target = self._target = name, OpenSearch(self.store.index, index)
        return target[1]

    def _admin(self) -> Admin:
        return Admin(self.store.index, self._index)


def is_deleted(version: Version | None, tombstone: Version | None) -> bool:
    return covers(tombstone, version) and not mixed_kinds(version, tombstone)


def change_of(stored: Stored) -> Change:
    origin = stored.sender or "", stored.delivery_id or "", stored.received_at
    return Change(stored.id, stored.version or 0, stored.document, False, *origin)


def write_copies(target: Engine, pairs: Sequence[tuple[Write, Stored | None]]) -> list[Outcome]:
    """Makes each write with a stamp, unless its original is another indexer's and has none."""
    stamped = [original is None or original.sender is not None for _, original in pairs]
    answers = {}
    for kind in set(stamped):
        writes = [write for (write, _), its in zip(pairs, stamped, strict=True) if its is kind]
        answers[kind] = iter(target.write(writes, kind))
    return [next(answers[kind]) for kind in stamped]


def _is_copy(copy: Stored | None, original: Stored | None) -> bool:
    if copy is None or original is None:
        return copy is original
    if original.sender is None:
        return copy.sender is None and copy.document == original.document
    return change_of(copy) == change_of(original)


def _is_up_to_date(copy: Stored | None, original: Stored | None, tombstone: Version | None) -> bool:
    """True if the copy, which may come from the source, is at least as recent as the original."""
    if copy is None or is_deleted(copy.version, tombstone):
        return False
    if original is None or copy.version != original.version:
        return original is None or covers(copy.version, original.version)
    return fields.agrees(copy.document, original.document)
