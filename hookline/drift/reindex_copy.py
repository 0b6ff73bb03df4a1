"""Fills a new index from the old one or the source, compares it, and copies later changes."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from hookline import settings
from hookline.drift.events import own_sender
from hookline.drift.repair import MANY, with_retries
from hookline.drift.run import Progress
from hookline.drift.source_reader import SourceReader
from hookline.drift.spill import PARTS, Partitioned
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import UNVERSIONED, Change, Document, InvalidChange, Version
from hookline.search.content import encode
from hookline.search.engines.base import CONFLICT, WRITTEN, EngineFailure, Stored, Write
from hookline.search.engines.opensearch_changes import Deletes, Writes
from hookline.search.mirror import change_of, is_deleted, write_copies
from hookline.search.rebuild import Rebuild
from hookline.search.sources import SourceError
from hookline.search.writer import Writer, keep_tie_order
from hookline.settings import Index

_BATCH, _WRITERS, _EXAMPLES = 500, 2, 5
#: Seconds. After a round of catching up that is this short, writes may be blocked for the last.
_SHORT_ROUND = 0.3

T = TypeVar("T")
#: A change, and the old index's document that it copies, if any.
_Item = tuple[Change, Stored | None]


class ReindexError(HooklineError):
    """A reindex cannot go on. The alias is where it was."""


class Copy:
    def __init__(
        self,
        stack: ExitStack,
        live: Writer,
        index: Index,
        old: str,
        state: Rebuild,
        progress: Progress,
    ) -> None:
        self._stack, self._live, self._index = stack, live, index
        self._state, self._progress = state, progress
        old_index, self._new_index = (replace(index, name=name) for name in (old, state.target))
        live.former_names.inherit_once()
        # The alias may have a filter, which would hide some of the old index's documents.
        self._old, self._new = Writer(live.name, old_index), Writer(live.name, self._new_index)
        self._new.engine.takes_stamps()  # this reads the mapping, for its vector fields
        #: For each document that was read: its id, version and fingerprint.
        self._expected = Partitioned(stack)
        self._old_writes = Writes(live.name, old_index)
        self._old_deletes = stack.enter_context(closing(Deletes(live.name, old_index)))

    def fill(self, about: int) -> None:
        pages = self._source_pages() if self._state.from_source else self._old_pages()
        writing: deque[Future[None]] = deque()
        with self._progress("Copying", about) as advance, ThreadPoolExecutor(_WRITERS) as pool:
            for page in pages:
                tombstones = self._live.tombstones.get([change.id for change, _ in page])
                if tombstones:
                    page = [
                        p for p in page if not is_deleted(p[0].version, tombstones.get(p[0].id))
                    ]
                writing.append(pool.submit(self._write, page))
                self._expected.extend(
                    [(c.id, c.version, self._fingerprint(c.document or {})) for c, _ in page]
                )
                if len(writing) > _WRITERS:
                    writing.popleft().result()
                advance(self._expected.count)
            for write in writing:
                write.result()
        self._old_deletes.end_listing()
        self._new_writes = Writes(self._live.name, self._new_index)

    def compare(self) -> int:
        """Reads the new index back, and looks again at each document that is not as it was read.

        Returns how many those were. Live events explain most of them.
        """
        found, differing = Partitioned(self._stack), 0
        with (
            self._progress("Comparing", self._expected.count) as advance,
            closing(self._new.reader.pages(whole=True)) as pages,
        ):
            for page in pages:
                found.extend([(s.id, s.version or 0, self._fingerprint(s.document)) for s in page])
                advance(found.count)
        unexpected, lacking, changed = (Partitioned(self._stack, 1) for _ in range(3))
        for part in range(PARTS):
            held, read = {row[0]: row[1:] for row in found.part(part)}, set()
            for row in self._expected.part(part):
                read.add(row[0])
                if held.get(row[0]) != row[1:]:
                    (changed if row[0] in held else lacking).add(row)
            unexpected.extend([(id,) for id in held.keys() - read])
        for ids in _batches(row[0] for rows in (lacking, changed) for row in rows):
            differing += len(ids)
            self._mirror(ids, self._state)
        # What the source did not list stays only if the live index has it: an event put it there.
        for ids in _batches(row[0] for row in unexpected):
            differing += len(ids)
            self._mirror(ids, replace(self._state, from_source=False))
        for rows in _batches(lacking) if self._state.from_source else ():
            ids = [row[0] for row in rows]
            now, tombstones = self._new.reader.get(ids), self._live.tombstones.get(ids)
            if gone := [id for id in ids if id not in now and id not in tombstones]:
                raise ReindexError(f"the new index has lost the document {gone[0]!r}")
        return differing

    def catch_up(self) -> None:
        """Copies what has changed since the rebuild began, in rounds while those get shorter."""
        touched, before = current_ledger().indexes.scan_touched(self._live.name), inf
        with self._progress("Catching up", None) as advance:
            done = 0
            while True:
                began = time.monotonic()
                advance(done := done + self.copy_changes(touched))
                took, touched = time.monotonic() - began, iter(())
                if not _SHORT_ROUND < took < before * 0.8:
                    return
                before = took

    def copy_changes(self, others: Iterable[str] = ()) -> int:
        """Goes over what anyone has changed since the last call, and returns how many documents."""
        with ExitStack() as stack:
            changed, done = Partitioned(stack), 0
            # A document that came and went since then has left a trace only in the new index. That
            # is read first, so that each of its documents is either noted below or has gone by now.
            for page in self._new_writes.take():
                changed.extend([(stored.id,) for stored in page])
            for page in self._old_writes.take():
                self._old_deletes.note(page)
                changed.extend([(stored.id,) for stored in page])
            for ids in _batches(self._old_deletes.suspects()):
                if gone := list(set(ids) - self._live.reader.get(ids).keys()):
                    self._old_deletes.forget(gone)
                    self._mirror(gone, replace(self._state, from_source=False))
                    done += len(gone)
            for id in others:
                changed.add((id,))
            distinct = (id for part in range(PARTS) for id in {id for (id,) in changed.part(part)})
            for ids in _batches(distinct):
                self._mirror(ids, self._state)
                done += len(ids)
            return done

    def _list_old(self, whole: bool) -> Iterator[list[Stored]]:
        for page in self._stack.enter_context(closing(self._old.reader.pages(whole))):
            self._old_deletes.note(page)
            yield page

    def _old_pages(self) -> Iterator[list[_Item]]:
        for page in self._list_old(whole=True):
            yield [(change_of(stored), stored) for stored in page]

    def _source_pages(self) -> Iterator[list[_Item]]:
        source, live = SourceReader(self._live, self._index, None), Partitioned(self._stack)
        for page in self._list_old(whole=False):
            live.extend([(stored.id, stored.version or 0) for stored in page])
        yield from self._pages_of(_usable(source.changes([])))
        if source.may_skip_rows:
            yield from self._pages_of(self._skipped_rows(source, live))

    def _skipped_rows(self, source: SourceReader, live: Partitioned) -> Iterator[Change]:
        """Looks again for the documents of the live index that the source did not list."""
        unlisted = dict[str, Version]()
        for part in range(PARTS):
            listed = {row[0] for row in self._expected.part(part)}
            unlisted.update(row for row in live.part(part) if row[0] not in listed)
        for row in source.relisted(set(unlisted)) if unlisted else ():
            unlisted.pop(row.id, None)
            yield row
        for id, held in unlisted.items() if len(unlisted) <= MANY else ():
            if found := source.fetched(id):
                yield replace(found, version=held) if found.version == UNVERSIONED else found

    def _pages_of(self, changes: Iterable[Change]) -> Iterator[list[_Item]]:
        sender, now = own_sender(self._live.name), current_ledger().now()
        is_captured = self._live.name in settings.current().cdc
        for rows in _batches(changes):
            page: list[_Item] = []
            held = self._live.reader.get([row.id for row in rows if is_captured])
            for row in rows:
                change = replace(row, sender=sender, delivery_id=self._state.target)
                page.append((keep_tie_order(self._live.timed(change, now), held.get(row.id)), None))
            yield page

    def _write(self, page: list[_Item]) -> None:
        def write(items: list[_Item]) -> list[Outcome]:
            pairs = [(Write(change, None), original) for change, original in items]
            answers = write_copies(self._new.engine, pairs)
            # An event or an earlier run has already written these. The comparison corrects a copy
            # from the old index, but a source row has to go through the usual version check.
            taken = [at for at, answer in enumerate(answers) if answer is CONFLICT]
            judged = [WRITTEN] * len(taken)
            if self._state.from_source:
                judged = self._new.write([items[at][0] for at in taken], trail=False)
            for at, outcome in zip(taken, judged, strict=True):
                answers[at] = WRITTEN if outcome.reason in ("tie", "concurrent") else outcome
            return answers

        _check([change.id for change, _ in page], with_retries(write, page))

    def _mirror(self, ids: list[str], state: Rebuild) -> None:
        def mirror(some: list[str]) -> list[Outcome]:
            failures = self._live.mirror.copy(state, some)
            return [failures.get(id, WRITTEN) for id in some]

        _check(ids, with_retries(mirror, ids))

    def _fingerprint(self, document: Document) -> int:
        return hash(encode(self._new.engine.vectors.removed(document)))


def _usable(rows: Iterable[tuple[int, Change | InvalidChange]]) -> Iterator[Change]:
    for number, row in rows:
        if isinstance(row, InvalidChange):
            raise SourceError(f"row {number} of the source cannot be used: {row}")
        yield row


def _check(ids: Sequence[str], outcomes: Sequence[Outcome]) -> None:
    failed = [
        (id, outcome)
        for id, outcome in zip(ids, outcomes, strict=True)
        if outcome.status_class is not StatusClass.SUCCESS
    ]
    for _, outcome in failed:
        if outcome.status_class is not StatusClass.REVIEW:
            raise EngineFailure(outcome)
    if failed:
        lines = [
            f"  {id}: {outcome.excerpt or outcome.error}" for id, outcome in failed[:_EXAMPLES]
        ]
        first = "the new mapping refuses documents, such as these; change it or them"
        raise ReindexError("\n".join([first, *lines]))


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch
