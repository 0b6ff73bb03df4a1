"""Writes a batch of changes: reads the documents, plans, writes, and retries after a race."""

from collections.abc import Mapping as AnyMapping
from collections.abc import Sequence
from typing import Protocol

import msgspec

from hookline.errors import StoreUnavailable
from hookline.ledger.leases import store_failure
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change, Document, Version
from hookline.search.engines.base import (
    CONFLICT,
    STAMP_REFUSED,
    WRITTEN,
    Engine,
    EngineFailure,
    Stored,
    Write,
)
from hookline.search.family import Link
from hookline.search.mapping import Mapping
from hookline.search.mirror import Mirror, Swapped
from hookline.search.plan import REPEAT, Merge, Plan, Ties
from hookline.search.reader import Reader
from hookline.search.renaming import FormerNames
from hookline.search.tombstones import Tombstones
from hookline.search.versions import covers, join, rank

#: Races that one entity may lose before its changes are left to the retry policy.
MAX_RACES = 10

MOVED = Outcome(
    StatusClass.REVIEW, None, "moved", "the document has changed since it was read", no_effect=True
)


class WritePath(Protocol):
    """What a batch uses of its `Writer`."""

    name: str
    engine: Engine
    links: list[Link]
    former_names: FormerNames
    mapping: Mapping
    mirror: Mirror
    reader: Reader
    tombstones: Tombstones
    merge: Merge | None

    def send(self, writes: Sequence[Write]) -> list[Outcome]: ...


class _Entity(msgspec.Struct, gc=False):
    id: str
    #: The positions of its changes in the batch, oldest version first.
    positions: list[int]
    #: The combined version of this batch's deletes, and the tombstone that others left.
    deletes: Version | None = None
    tombstone: Version | None = None
    #: The version that the engine last answered with a conflict.
    blocked: Version | None = None
    races: int = 0
    wrote: bool = False

    def learn(self, tombstone: Version | None) -> bool:
        """Adopts `tombstone` and returns True if it shows a delete by another writer."""
        known = self.tombstone if self.deletes is None else join(self.deletes, self.tombstone)
        if tombstone is None or covers(known, tombstone):
            return False
        self.tombstone = tombstone
        return True


class Batch:
    """With `revisions`, a change is written only if its document is still at that revision."""

    def __init__(
        self,
        writer: WritePath,
        changes: Sequence[Change],
        ties: Ties = Ties.REVIEW,
        revisions: AnyMapping[str, str] | None = None,
    ) -> None:
        self._writer, self._changes, self._ties, self._revisions = writer, changes, ties, revisions
        self._outcomes = [CONFLICT] * len(changes)

    def run(self) -> list[Outcome]:
        outcomes = self._write_and_mirror()
        for link in self._writer.links:
            link.follow(self._writer.name, self._changes, outcomes)
        return outcomes

    def _write_and_mirror(self) -> list[Outcome]:
        mirror, changes = self._writer.mirror, self._changes
        try:
            self._writer.former_names.inherit_once()
            live = mirror.live()
            outcomes = self._write()
            blocked = [at for at, outcome in enumerate(outcomes) if outcome.reason == "blocked"]
            if blocked and mirror.wait_for_block(live):
                rest = Batch(
                    self._writer, [changes[at] for at in blocked], self._ties, self._revisions
                )
                for at, outcome in zip(blocked, rest._write(), strict=True):
                    outcomes[at] = outcome
            pairs = list(zip(changes, outcomes, strict=True))
            ended = {change.id for change, outcome in pairs if not outcome.status_class.transient}
            if ended and (failures := mirror.follow(list(ended), live)):
                return [failures.get(change.id, outcome) for change, outcome in pairs]
        except Swapped:
            again = Batch(self._writer, changes, self._ties, self._revisions)._write_and_mirror()
            return [
                first if second is REPEAT and first.status_class is StatusClass.SUCCESS else second
                for first, second in zip(outcomes, again, strict=True)
            ]
        except EngineFailure as failure:
            return [failure.outcome] * len(changes)
        except StoreUnavailable as error:
            return [store_failure(error)] * len(changes)
        return outcomes

    def _write(self) -> list[Outcome]:
        pending = self._entities()
        try:
            # Record tombstones before reading. A concurrent writer whose document our read misses
            # will then see them when it checks after its own write.
            deletes = {e.id: e.deletes for e in pending if e.deletes is not None}
            known = self._writer.tombstones.exchange([e.id for e in pending], deletes)
            for entity in pending:
                entity.tombstone = known.get(entity.id)
            while pending:
                pending = self._round(pending)
        except EngineFailure as failure:
            self._fail(pending, failure.outcome)
        except StoreUnavailable as error:
            self._fail(pending, store_failure(error))
        return self._outcomes

    def _entities(self) -> list[_Entity]:
        entities: dict[str, _Entity] = {}
        changes = self._changes
        for position, change in enumerate(changes):
            entity = entities.get(change.id)
            if entity is None:
                entity = entities[change.id] = _Entity(change.id, [position])
            else:
                entity.positions.append(position)
            if change.deleted:
                entity.deletes = join(change.version, entity.deletes)
        for entity in entities.values():
            if len(entity.positions) > 1:
                entity.positions.sort(key=lambda p: (rank(changes[p].version), changes[p].deleted))
        return list(entities.values())

    def _round(self, entities: list[_Entity]) -> list[_Entity]:
        """Reads, plans and writes once. Returns the entities that need another pass."""
        writer, changes, outcomes = self._writer, self._changes, self._outcomes
        try:
            found = writer.reader.get([entity.id for entity in entities])
        except EngineFailure as failure:
            if failure.ids is None:
                raise
            self._fail([e for e in entities if e.id in failure.ids], failure.outcome)
            return [e for e in entities if e.id not in failure.ids]

        planned, writes, revisions = [], [], self._revisions
        change_at, is_same, merge = changes.__getitem__, self._is_same, writer.merge
        for entity in entities:
            seen = found.get(entity.id)
            if revisions and seen and seen.revision != revisions[entity.id] and not entity.wrote:
                self._fail([entity], MOVED)
                continue
            own = [*map(change_at, entity.positions)]
            plan = Plan(own, seen, entity.tombstone, is_same, merge, self._ties)
            for number, position in enumerate(entity.positions):
                outcomes[position] = plan.verdicts[number]
            if change := plan.result or _unconfirmed(plan, seen):
                planned.append((entity, plan.cause))
                writes.append(
                    Write(change, seen, entity.blocked == change.version, bool(revisions))
                )
        if not writes:
            return []

        answers = writer.send(writes)
        tombstones = writer.tombstones.get([write.change.id for write in writes])
        again = []
        for (entity, cause), write, answer in zip(planned, writes, answers, strict=True):
            overtaken = entity.id in tombstones and entity.learn(tombstones[entity.id])
            if answer is WRITTEN and (write.change.deleted or not overtaken):
                continue
            if answer is WRITTEN or answer is CONFLICT or answer is STAMP_REFUSED:
                entity.races, entity.wrote = entity.races + 1, answer is WRITTEN
                entity.blocked = write.change.version if answer is CONFLICT else None
                if entity.races < MAX_RACES:
                    again.append(entity)
                else:
                    self._fail([entity], CONFLICT)
            elif answer.status_class is StatusClass.REVIEW and cause is not None:
                # The engine rejected only this change, so try again with the earlier ones.
                outcomes[entity.positions.pop(cause)] = answer
                again.append(entity)
            else:
                self._fail([entity], answer)
        return again

    def _is_same(self, document: Document, held: Document) -> bool:
        engine = self._writer.engine
        return engine.digest(engine.vectors.aligned(document, held)) == engine.digest(held)

    def _fail(self, entities: Sequence[_Entity], outcome: Outcome) -> None:
        for entity in entities:
            for position in entity.positions:
                self._outcomes[position] = outcome


def _unconfirmed(plan: Plan, seen: Stored | None) -> Change | None:
    """Returns the stored document as a change, if its version may never have been written.

    A stamp in Redis can come from a write that failed while the index held equal content. Writing
    the document again raises the engine's version, which stops writers that read the earlier one.
    """
    if seen and seen.redis_stamps and REPEAT in plan.verdicts and seen.version is not None:
        sender, delivery_id = seen.sender or "", seen.delivery_id or ""
        if seen.version != seen.engine_version:
            return Change(
                seen.id, seen.version, seen.document, False, sender, delivery_id, seen.received_at
            )
    return None
