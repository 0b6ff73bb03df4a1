"""Moving rows into the ledger. The application does so after a commit, and so do the workers.

A row is deleted only once the ledger has it, and giving it twice changes nothing. So any number of
relays may run at once, without locks, and may be killed at any point.

A row that is refused for capacity is written again as a held row of its lane, and so is every
later one for that lane. New rows therefore never wait for a lane other than their own.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.records import AcceptResult
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.enqueue import BATCH_BYTES, BATCH_EVENTS, batches, refusal_of, store
from hookline.sending.outbox.letters import letter_of, outcome_of, row_in
from hookline.sending.outbox.parts import Part, parts_of
from hookline.sending.outbox.table import Rows, Table

#: Calls a function that waits for Redis. An event loop's caller has another thread do so.
Runner = Callable[[Callable[[], Any]], Any]
_HAS_IT = (AcceptResult.STORED, AcceptResult.DUPLICATE)


def directly(work: Callable[[], Any]) -> Any:
    return work()


def relay_new(table: Table, rows: Rows, run: Runner = directly) -> list[int]:
    """Relays the first of these new rows, and returns their ids. Raises StoreUnavailable."""
    ids, parts = run(partial(parts_of, rows))
    held = table.holding({part.held_for for part in parts})
    waiting = run(partial(_hand_over, parts, held))
    kept = {part.id for part in waiting}
    table.delete([id for id in ids if id not in kept])
    if kept and not table.replace(kept, [part.as_held_row() for part in waiting]):
        return [id for id in ids if id < min(kept)]
    return list(ids)


def relay_held(table: Table, rows: Rows) -> int:
    """Relays as many of one lane's held rows as it has room for, and returns how many."""
    ids, parts = parts_of(rows)
    try:
        done = set(ids) - {part.id for part in _hand_over(parts, ())}
    except StoreUnavailable:
        current_ledger().now()  # this raises too, unless only the lane's own shard is down
        return 0
    table.delete(done)
    return len(done)


def relay_letter(letter: bytes) -> Outcome:
    """The attempt that a replay of a dead letter of OUTBOX_LANE makes."""
    ids, parts = parts_of({0: row_in(letter)})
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
    letters = batches(letter_of(part, part.failure) for part in failed if part.failure)
    results = [result for batch in letters for result in store(batch, each_shard=True)]
    waiting += [part for part, result in zip(failed, results, strict=True) if result not in _HAS_IT]
    return sorted(waiting, key=lambda part: part.id)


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
        events = [event for part in batch for event in part.entries]
        results = store(events, each_shard=True, stop_at_refusal=True) if events else []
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
