"""Moving rows into the ledger. The application does so after a commit, and so do the workers.

A row is deleted only once the ledger has it, and giving it twice changes nothing. So any number of
relays may run at once, without locks, and may be killed at any point.

A row that is refused for capacity, or whose shard is down, is written again as a held row of its
lane, and so is every later one for that lane. New rows therefore wait for no other lane.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.records import AcceptResult
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.enqueue import (
    BATCH_BYTES,
    BATCH_EVENTS,
    IN_LEDGER,
    batches,
    refusal_of,
    store,
)
from hookline.sending.outbox.erased import unless_erased
from hookline.sending.outbox.letters import letter_of, outcome_of, row_in
from hookline.sending.outbox.parts import Part, parts_of
from hookline.sending.outbox.rows import NEW
from hookline.sending.outbox.table import Rows, Table
from hookline.sending.prepare import EncodedEvent

#: Calls a function that blocks on Redis. On an event loop, it does so in another thread.
Runner = Callable[[Callable[[], Any]], Any]


def directly(work: Callable[[], Any]) -> Any:
    return work()


def relay_new(
    table: Table, rows: Rows, run: Runner = directly, *, any_held: bool | None = None
) -> list[int]:
    """Relays the first of these new rows, and returns their ids. Raises StoreUnavailable.

    `any_held` is whether the table had held rows when these were read, if that is known.
    """
    ids, parts = run(partial(parts_of, rows, table.clock_lead))
    if any_held is None:
        any_held = table.first_held_after(NEW) is not None
    held = table.holding({part.held_for for part in parts}) if any_held else ()
    waiting = run(partial(_hand_over, parts, held))
    kept = {part.id for part in waiting}
    table.delete([id for id in ids if id not in kept])
    if kept and not table.replace(kept, [part.as_held_row() for part in waiting]):
        return [id for id in ids if id < min(kept)]
    return list(ids)


def relay_held(table: Table, rows: Rows) -> int:
    """Relays as many of one lane's held rows as it has room for, and returns how many."""
    try:
        ids, parts = parts_of(rows, table.clock_lead)
        done = set(ids) - {part.id for part in _hand_over(parts, ())}
    except StoreUnavailable:
        current_ledger().now()  # this raises too, unless only a shard that this lane needs is down
        return 0
    table.delete(done)
    return len(done)


def relay_letter(letter: bytes) -> Outcome:
    """The attempt that a replay of a dead letter of OUTBOX_LANE makes."""
    ids, parts = parts_of({0: row_in(letter)}, None)
    waiting = _store_in_order(parts, ())
    if failure := next((part.failure for part in parts if part.failure), None):
        return outcome_of(failure)
    if waiting or not ids:
        why = f"{waiting[0].lane} has no room" if waiting else "a newer Hookline wrote it"
        return Outcome(StatusClass.SERVER, error=why, no_effect=True)
    return Outcome(StatusClass.SUCCESS)


def _hand_over(parts: Sequence[Part], held: Collection[str]) -> list[Part]:
    """Stores each part, or a dead letter for it. Returns those that must wait, in order."""
    waiting = _store_in_order(parts, held)
    failed = [part for part in parts if part.failure]
    letters = batches(
        unless_erased(part.event, [letter_of(part, part.failure)])[0]
        for part in failed
        if part.failure
    )
    results = [result for batch in letters for result in _offer(batch)]
    waiting += [
        part for part, result in zip(failed, results, strict=True) if result not in IN_LEDGER
    ]
    return sorted(waiting, key=lambda part: part.id)


def _offer(events: Sequence[EncodedEvent], **options: bool) -> list[AcceptResult]:
    """It raises only if all of Redis is unavailable, even when these events share one shard."""
    try:
        return store(events, each_shard=True, **options)
    except StoreUnavailable:
        if not is_any_shard_up():
            raise
        return [AcceptResult.UNAVAILABLE] * len(events)


def is_any_shard_up() -> bool:
    """After a failure, whether other shards may still work. Always False on a single Redis."""
    with suppress(StoreUnavailable):
        return current_ledger().shards.count > 1 and current_ledger().now() > 0
    return False


def _store_in_order(parts: Sequence[Part], held: Collection[str]) -> list[Part]:
    """Returns the parts whose lane has no room, or whose shard is down.

    It sets `failure` for any other refusal.
    """
    full, waiting = set(held), []
    left = deque(part for part in parts if not part.failure)
    while left:
        batch: list[Part] = []
        count = size = 0
        while left and count < BATCH_EVENTS and size < BATCH_BYTES:
            if (part := left.popleft()).held_for in full:
                waiting.append(part)
            else:
                batch.append(part)
                count, size = count + len(part.entries), size + len(part.entries[0][1])
        # It must stop at a refusal, or a small event could pass a large one that did not fit.
        events = [event for part in batch for event in unless_erased(part.event, part.entries)]
        results = _offer(events, stop_at_refusal=True) if events else []
        place, untried = 0, []
        for part in batch:
            result = results[place] if place < len(results) else AcceptResult.UNTRIED
            place += len(part.entries)
            if result is AcceptResult.UNTRIED:
                untried.append(part)
            elif result in (AcceptResult.FULL, AcceptResult.UNAVAILABLE):
                full.add(part.held_for)
                waiting.append(part)
            elif result is AcceptResult.DISABLED and part.is_subscriber:
                continue
            elif refusal := refusal_of(part.entries[0][0], result):
                part.failure = result.value.decode(), str(refusal)
        left.extendleft(reversed(untried))
    return waiting
