"""The transitions that operators and chores make."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hookline.ledger import reading
from hookline.ledger.calls import LedgerScript, new_token
from hookline.ledger.journal import announce
from hookline.ledger.records import (
    Incident,
    Lane,
    Limits,
    Queue,
    Record,
    decode_incident,
    decode_lane,
    decode_record,
)
from hookline.pipeline.outcome import Outcome

#: Records per script call. It keeps each call to a few milliseconds of Redis's time.
BATCH = 100

_change = LedgerScript("change")
_pause = LedgerScript("pause")
_configure = LedgerScript("configure")
_condition = LedgerScript("condition")
_expire = LedgerScript("expire")


class Changed(NamedTuple):
    done: list[Record]
    #: Letters not replayed, because a later event with their ordering key has been delivered.
    overtaken: list[Record]


def _apply(
    action: Literal["replay", "discard", "bury", "settle", "erase"],
    transition: str,
    refs: Sequence[str],
    **options: object,
) -> Changed:
    """Refs that are gone, or are in no state for the action, are passed over."""
    changed, refs = Changed([], []), list(dict.fromkeys(refs))
    taken = 0
    while taken < len(refs):
        args = {"action": action, "refs": refs[taken : taken + BATCH], "token": new_token()}
        for answer, packed in _change.run(args | options):
            taken += 1
            if answer == b"done":
                changed.done.append(decode_record(packed))
                announce(transition, changed.done[-1])
            elif answer == b"overtaken":
                changed.overtaken.append(decode_record(packed))
    return changed


def replay(refs: Sequence[str], *, even_overtaken: bool = False) -> Changed:
    """Queues dead letters again, with their id and history and a fresh budget."""
    return _apply("replay", "replayed", refs, even_overtaken=even_overtaken)


def discard(refs: Sequence[str], *, even_pending: bool = False) -> list[Record]:
    """Gives up on dead letters, and drops their payloads."""
    return _apply("discard", "discarded", refs, even_pending=even_pending).done


def bury(refs: Sequence[str], cause: str) -> list[Record]:
    """Makes dead letters of waiting deliveries. Those in flight are left to finish."""
    return _apply("bury", "dead", refs, cause=cause).done


def bury_waiting(lane: str, kinds: Sequence[Literal["fresh", "retry"]], cause: str) -> int:
    """Buries all of a lane's waiting deliveries of these kinds. Returns how many."""
    count = 0
    while refs := [ref for kind in kinds for ref in reading.waiting(lane, kind, 0, BATCH)]:
        count += len(bury(refs, cause))
    return count


def settle(refs: Sequence[str], outcome: Outcome) -> list[Record]:
    """Counts dead letters as delivered, because a person has dealt with them."""
    return _apply("settle", "delivered", refs, outcome=outcome).done


def erase(refs: Sequence[str]) -> list[Record]:
    """Drops payloads and response excerpts. Deliveries that had not ended are discarded."""
    return _apply("erase", "erased", refs).done


def set_paused(lane: str, queue: Queue, paused: bool) -> Lane:
    return decode_lane(lane, _pause.run({"lane": lane, "queue": queue, "paused": paused}))


def configure(limits: Mapping[str, Limits]) -> None:
    entries = list(limits.items())
    for start in range(0, len(entries), BATCH):
        _configure.run({"limits": dict(entries[start : start + BATCH])})


def set_condition(cause: str, detail: str | None) -> Incident | None:
    """Opens the condition's incident unless it is open; with no detail, resolves it."""
    packed = _condition.run({"cause": cause, "detail": detail})
    return decode_incident(packed) if packed else None


def expire() -> bool:
    """Forgets a batch of ended records whose time is up. True if there may be more."""
    return bool(_expire.run({"count": 3 * BATCH}))
