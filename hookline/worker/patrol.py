"""Chores that look after waiting events and dead letters."""

import random
from typing import Literal

from hookline.ledger import changing, reading
from hookline.ledger.calls import write
from hookline.ledger.changing import BATCH
from hookline.ledger.keys import key
from hookline.pipeline.decide import OUT_OF_BUDGET
from hookline.targets.lookup import target_of
from hookline.tasks import alarms

_KINDS: tuple[Literal["fresh", "retry"], ...] = ("fresh", "retry")
#: Records read to learn whether a whole batch is worth reading.
GLANCE = 10

_cursors: dict[str, int] = {}


def _next_of(name: str, scan: Literal["SSCAN", "ZSCAN"]) -> list[str]:
    """The next few hundred members, so that a round costs the same however many there are."""
    [(cursor, found)] = write((scan, key(name), _cursors.get(name, 0), "COUNT", 300))
    _cursors[name] = int(cursor)
    return [member.decode() for member in found[:: 2 if scan == "ZSCAN" else 1]]


def bury_overdue() -> bool:
    """Ends deliveries whose deadline passes while a breaker holds them."""
    buried = False
    for name in _next_of("breakers", "SSCAN"):
        lane, now = reading.lane(name), reading.now()
        for kind in _KINDS:
            # The head of the queue, and a sample, for events on a shorter policy than the head's.
            waiting = getattr(lane, kind, 0)
            for start in {0, random.randrange(0, waiting, GLANCE)} if waiting else ():
                refs = reading.waiting(name, kind, start, BATCH)
                if alarms.past_deadline(name, refs[:GLANCE], now):
                    overdue = alarms.past_deadline(name, refs, now)
                    buried |= bool(changing.bury(overdue, OUT_OF_BUDGET))
    return buried


def bury_removed() -> None:
    """Ends the waiting deliveries of destinations and senders that have left the settings."""
    for lane in reading.lanes():
        if lane.pending and target_of(lane.name) is None:
            changing.bury_waiting(lane.name, _KINDS, "contract:removed")


def replay_recovered() -> None:
    """For `auto_replay`: a batch a second of the letters that died before the latest success."""
    for incident in reading.incidents(_next_of("open_incidents", "ZSCAN")):
        target = target_of(incident.lane) if incident.cause == OUT_OF_BUDGET else None
        lane = reading.lane(incident.lane) if target and target.auto_replay else None
        if not (target and lane and lane.succeeded_at) or lane.open_until or lane.fresh > BATCH:
            continue
        letters, died = key("dead", "incident", incident.id), f"({lane.succeeded_at * 1000}"
        passed = _passed_over.get(incident.id, 0)
        refs = reading.members(letters, "-inf", died, "BYSCORE", "LIMIT", passed, BATCH)
        fit = [r.ref for r in reading.records(refs) if r.replays < target.auto_replay]
        _passed_over[incident.id] = passed + len(refs) - len(changing.replay(fit).done)
        if len(refs) < BATCH:
            del _passed_over[incident.id]


#: By incident, how many of its oldest letters have had all their replays or been overtaken.
_passed_over: dict[str, int] = {}
