"""Builds a new index beside the live one, and moves the alias to it.

Each step is stored before it is taken, so a run that is killed anywhere can be run again.
"""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from hookline import settings
from hookline.drift.mapping_file import Definition, InvalidMapping, read_definition
from hookline.drift.reindex_copy import Copy, ReindexError
from hookline.drift.run import Progress, default_ceiling, no_progress
from hookline.drift.snapshot_age import note_untraced_writes
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.operations import audit
from hookline.search.content import digest
from hookline.search.engines.base import EngineFailure
from hookline.search.engines.opensearch_admin import Admin, Description
from hookline.search.rebuild import Rebuild
from hookline.search.writer import writer_for

__all__ = [
    "InvalidMapping",
    "ReindexError",
    "Reindexed",
    "abort",
    "drop_old",
    "reindex",
    "unfinished",
]

#: How long a killed run keeps the next one waiting.
LOCK_SECONDS = 10.0


class Reindexed(msgspec.Struct):
    index: str
    alias: str
    new_index: str
    documents: int
    #: Documents that the comparison looked at again, mostly because of live events.
    rechecked: int
    #: Earlier indexes, which stay until `drop_old`.
    old_indexes: list[str]


def reindex(
    index: str,
    mapping: str | os.PathLike[str] | Mapping[str, Any],
    *,
    from_source: bool = False,
    max_deletes: int | None = None,
    progress: Progress = no_progress,
    actor: str | None = None,
) -> Reindexed:
    """Builds an index with `mapping`, a file or a dict, and moves the aliases to it.

    Live events go to both indexes from the start until the swap or `abort`, even if this raises.
    """
    definition = read_definition(mapping)
    with _locked(index) as job, audit.recording("reindex", {"index": index}, actor):
        return job.run(definition, from_source, max_deletes, progress)


def abort(index: str, *, actor: str | None = None) -> str | None:
    """Deletes the index that an unfinished run was building, and returns its name."""
    with _locked(index) as job, audit.recording("reindex abort", {"index": index}, actor):
        return job.discard()


def drop_old(index: str, *, actor: str | None = None) -> list[str]:
    """Deletes the indexes that earlier runs have replaced, and returns their names."""
    with _locked(index) as job, audit.recording("reindex drop-old", {"index": index}, actor):
        return job.drop_old()


def unfinished(index: str) -> str | None:
    """Returns the name of the index that is being built, or was until its run stopped."""
    return writer_for(index).mirror.store.read().target or None


@contextmanager
def _locked(name: str) -> Iterator["_Job"]:
    job, locks, ended = _Job(name), current_ledger().indexes, threading.Event()
    deadline = time.monotonic() + LOCK_SECONDS * 1.2
    while not locks.try_lock_run(job.store.lock, job.token, int(LOCK_SECONDS * 1000)):
        if time.monotonic() > deadline:
            raise ReindexError(f"another reindex of {name} is running; wait for it, or stop it")
        time.sleep(0.05)

    def keep_lock() -> None:
        while not ended.wait(LOCK_SECONDS / 5):
            with suppress(StoreUnavailable, ReindexError):
                job.renew_lock()

    keeper = threading.Thread(target=keep_lock, daemon=True)
    keeper.start()
    try:
        job.recover()
        yield job
    except EngineFailure as failure:
        detail = f" ({failure.outcome.excerpt})" if failure.outcome.excerpt else ""
        raise ReindexError(f"{failure}{detail}") from None
    finally:
        ended.set()
        keeper.join()
        with suppress(StoreUnavailable):
            locks.unlock_own_run(job.store.lock, job.token)


class _Job:
    def __init__(self, name: str) -> None:
        self._writer, self._index = writer_for(name), settings.current().indexes[name]
        if self._index.engine == "algolia":
            raise SettingsError(
                f"indexes.{name} is on Algolia, which has no mappings or aliases, so reindex does "
                "not apply; change its settings in Algolia, which rebuilds the index by itself"
            )
        self._admin, self.store = Admin(name, self._index), self._writer.mirror.store
        self.token, self.state = uuid4().hex, Rebuild()
        #: The last run's request, if it was killed after it had moved the alias.
        self._finished_request = ""

    def renew_lock(self) -> None:
        """Takes the lock again if it has only run out, as in an outage of Redis."""
        locks, lock = current_ledger().indexes, (self.store.lock, self.token)
        life = int(LOCK_SECONDS * 1000)
        if not (locks.renew_run_lock(*lock, life) or locks.try_lock_run(*lock, life)):
            raise ReindexError("another reindex has taken over from this one")

    def recover(self) -> None:
        """Finishes or undoes the step in which the last run was killed."""
        self.state = self.store.read()
        self._unblock()
        if self.state.target and self.state.target in self._admin.behind_alias():
            self._finished_request = self.state.request
            self._finish()

    def run(
        self, definition: Definition, from_source: bool, max_deletes: int | None, progress: Progress
    ) -> Reindexed:
        request = digest(asdict(definition) | {"from_source": from_source})
        if request == self._finished_request:
            return self._result(0)
        old_name, old = self._live_index()
        self._check_request(definition, old_name, old, from_source)
        self._prepare(definition, old_name, old, request, from_source)
        if from_source and self._index.source:
            # A replica must first have what was written before the mirroring began.
            time.sleep(self._index.source.lag)
        with ExitStack() as stack:
            copy = Copy(stack, self._writer, self._index, old_name, self.state, progress)
            copy.fill(about=self._admin.count(old_name))
            rechecked = copy.compare()
            if from_source:
                self._check_losses(old_name, max_deletes)
                note_untraced_writes(self._writer.name)
            # From here on a write fails unless it reaches both indexes.
            self._save(replace(self.state, phase="swapping"))
            stack.callback(self._unblock)
            try:
                kept = self._catch_up(copy, old_name, old)
            except BaseException:
                self._save(replace(self.state, phase="building"))
                raise
            self._admin.count(self.state.target)  # this refreshes it, so that queries see it whole
            moving = self._live_index()[1].aliases
            aliases = {self._admin.name: {}, **moving, **definition.aliases}
            self._save(replace(self.state, old=_with_name(self.state.old, kept)))
            self._admin.swap(old_name, moving, self.state.target, aliases)
        self._finish()
        return self._result(rechecked)

    def discard(self) -> str | None:
        if not (target := self.state.target):
            return None
        self._save(self._idle_state(self.state.live, _with_name(self.state.old, target)))
        current_ledger().indexes.clear_touched(self._writer.name)
        self._drop(target)
        return target

    def drop_old(self) -> list[str]:
        """Never drops the index that the alias points at, as it may after a failed swap."""
        in_use, _ = self._live_index()
        dropped = [name for name in self.state.old if name != in_use]
        for name in dropped:
            self._drop(name)
        return dropped

    def _drop(self, name: str) -> None:
        self._admin.drop(name)
        self._save(replace(self.state, old=tuple(n for n in self.state.old if n != name)))

    def _live_index(self) -> tuple[str, Description]:
        found, name = self._admin.behind_alias(), self._admin.name
        if not found:
            raise ReindexError(f"the engine has no open index or alias {name}; create it first")
        if len(found) > 1:
            raise ReindexError(f"{name} stands for {len(found)} indexes; point it at one")
        return next(iter(found.items()))

    def _check_request(
        self, definition: Definition, old_name: str, old: Description, from_source: bool
    ) -> None:
        if from_source and not self._writer.source:
            name = self._writer.name
            raise SettingsError(
                f"--from-source needs a query or function in [indexes.{name}.source]"
            )
        if not from_source and self._writer.presence.check() in ("replaced", "recreated"):
            # The swap would resolve the page that says so.
            raise ReindexError(
                "the index was deleted, and the one that has its name now may lack documents; "
                f"pass --from-source, or first run `hookline reconcile {self._writer.name} --apply`"
            )
        if self._admin.count(old_name, having="_routing"):
            raise ReindexError(
                "the live index has documents with custom routing, which their copies would lose"
            )
        if _hides_fields(old.mappings):
            raise ReindexError(
                "the live index keeps fields out of `_source`, so they cannot be copied; fill a "
                "new index with `hookline reconcile --apply` instead"
            )
        kept = definition.mappings.get("_source", {})
        if (
            not isinstance(kept, dict)
            or kept.get("enabled") in (False, "false")
            or kept.get("includes")
        ):
            raise InvalidMapping(
                "Hookline reads documents back, so the mapping must keep `_source`"
            )

    def _prepare(
        self,
        definition: Definition,
        old_name: str,
        old: Description,
        request: str,
        from_source: bool,
    ) -> None:
        """Continues the unfinished index if it was made for this request, or creates one."""
        if self.state.request != request or not self._target():
            self.discard()
            target = f"{self._admin.name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{self.token[:4]}"
            self._save(replace(self.state, target=target, from_source=from_source, request=request))
            try:
                self._admin.create(
                    target, definition.mappings, definition.settings_over(old.settings)
                )
            except EngineFailure as failure:
                if failure.outcome.status != 400:
                    raise
                self.discard()
                raise InvalidMapping(
                    f"the engine refuses the mapping: {failure.outcome.excerpt}"
                ) from None
        if (new := self._target()) is None:
            raise ReindexError(f"{self.state.target} has been deleted")
        if not self.state.uuid:
            self._separate_terms(old_name)
        # A template may have given it an alias that is in use, and queries would see both indexes.
        self._admin.remove_aliases(self.state.target, new.aliases.keys() & old.aliases.keys())
        self._save(replace(self.state, uuid=new.uuid, phase="building"))

    def _separate_terms(self, old_name: str) -> None:
        """Gives the two indexes different primary terms.

        A write that is guarded by `if_seq_no` may be planned before the swap and arrive after it.
        Under one term, a later state of its document could have the same number in the new index.
        """
        if old_name == self.state.raised:
            return  # the new index's terms, which start at 1, are lower
        try:
            self._admin.raise_terms(self.state.target, above=old_name)
        except EngineFailure as failure:
            if failure.outcome.status_class.transient:
                raise
            return  # some hosted engines cannot close an index
        self._save(replace(self.state, raised=self.state.target))

    def _target(self) -> Description | None:
        """Returns None if it was deleted, even if a write has had the engine create it again."""
        found = self._admin.describe(self.state.target).get(self.state.target)
        return found if found and self.state.uuid in ("", found.uuid) else None

    def _check_losses(self, old_name: str, ceiling: int | None) -> None:
        before, after = self._admin.count(old_name), self._admin.count(self.state.target)
        if ceiling is None and self._index.source:
            ceiling = self._index.source.max_deletes
        if ceiling is None:
            ceiling = default_ceiling(before) if after else 0
        if before - after > ceiling:
            raise ReindexError(
                f"the source gives {after:,} documents where the live index has {before:,}; if "
                f"that is right, pass --max-deletes {before - after}"
            )

    def _catch_up(self, copy: Copy, old_name: str, old: Description) -> str:
        """Leaves the old index blocked, and the new one equal to it. Returns the name to keep."""
        try:
            copy.catch_up()
        except EngineFailure:
            self._check_unchanged(old_name, old)  # this would be the clearer cause
            raise
        # Another indexer's writes are not mirrored, so only a block makes one round the last.
        if not self._check_unchanged(old_name, old).blocks_writes:
            self._save(replace(self.state, blocked=old_name))
            if not self._admin.block_writes(old_name):
                raise ReindexError(f"the writes to {old_name} did not end in time")
        copy.copy_changes()
        kept = self._clone(old_name) if old_name == self._admin.name else old_name
        if not self._check_unchanged(old_name, old).blocks_writes:
            raise ReindexError(f"the block on writes to {old_name} was lifted too soon")
        return kept

    def _unblock(self) -> None:
        if self.state.blocked:
            self._admin.unblock_writes(self.state.blocked)
            self._save(replace(self.state, blocked=""))

    def _clone(self, name: str) -> str:
        """Keeps the old index under another name, since the alias is about to take its own."""
        clone = f"{name}-before{self.state.target.removeprefix(name)}"
        self._admin.drop(clone)
        self._save(replace(self.state, old=_with_name(self.state.old, clone)))
        if not self._admin.clone(name, clone):
            raise ReindexError(f"{clone}, which is to keep the old index, did not start in time")
        return clone

    def _check_unchanged(self, old_name: str, old: Description) -> Description:
        """Returns the old index as it is now."""
        if self._target() is None:
            raise ReindexError(f"{self.state.target} was deleted while it was being built")
        name, now = self._live_index()
        if (name, now.uuid) != (old_name, old.uuid):
            raise ReindexError(
                f"{self._admin.name} was moved or replaced while the new index was being built"
            )
        return now

    def _finish(self) -> None:
        self._save(self._idle_state(self.state.target, self.state.old))
        current_ledger().indexes.clear_touched(self._writer.name)
        self._writer.presence.check()

    def _idle_state(self, live: str, old: tuple[str, ...]) -> Rebuild:
        return Rebuild(live=live, old=old, raised=self.state.raised)

    def _result(self, rechecked: int) -> Reindexed:
        name, alias, state = self._writer.name, self._admin.name, self.state
        return Reindexed(name, alias, state.live, self._admin.count(alias), rechecked, [*state.old])

    def _save(self, state: Rebuild) -> None:
        self.renew_lock()
        if self.store.read() not in (self.state, state):
            raise ReindexError("another reindex has taken over from this one")
        self.store.save(state)
        self.state = state


def _with_name(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*names, name)))


def _hides_fields(mappings: Mapping[str, Any]) -> bool:
    kept = mappings.get("_source", {})
    return kept.get("enabled") is False or bool(kept.get("includes") or kept.get("excludes"))
