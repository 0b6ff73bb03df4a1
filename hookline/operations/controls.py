"""Pausing, disabling and flushing. Each leaves an entry in the audit trail."""

import msgspec

from hookline.destinations.lookup import name_of, queue_of, target_of
from hookline.destinations.routes import lanes_within
from hookline.errors import InvalidDestination
from hookline.ledger import LaneKind, current_ledger
from hookline.ledger.lanes import WaitingSet
from hookline.ledger.records import Queue, Record
from hookline.operations import audit
from hookline.operations.bulk import Report
from hookline.operations.names import lane_named

#: Why a replay or resend skips a delivery. It completes "Skipped 3 ...".
DISABLED = "for a destination that is disabled; see `hookline enable`"


class PauseState(msgspec.Struct):
    destination: str
    paused: bool
    #: False if it was already in that state.
    changed: bool
    pending: int


class DisabledState(msgspec.Struct):
    destination: str
    disabled: bool
    #: False if it was already in that state.
    changed: bool
    pending: int
    dead: int


class Flushed(msgspec.Struct):
    destination: str
    count: int
    dry_run: bool


def pause(destination: str, *, actor: str | None = None) -> PauseState:
    """Events are still accepted, and wait without spending attempts. Those in flight finish."""
    return _set_paused("pause", destination, actor)


def resume(
    destination: str, *, paused_by: int | None = None, actor: str | None = None
) -> PauseState:
    """Held events get a fresh deadline. It also closes the breaker and forgets a 429's slowdown.

    `paused_by` is a time on the ledger's clock. A pause that began after it stays.
    """
    return _set_paused("resume", destination, actor, paused_by)


def try_again(destination: str, *, actor: str | None = None) -> PauseState:
    """Closes the breaker and forgets a 429's slowdown, unless the destination is paused."""
    return _set_paused("try again", destination, actor, paused_by=0)


def _set_paused(
    action: str, name: str, actor: str | None, paused_by: int | None = None
) -> PauseState:
    lane, paused = lane_named(name), action == "pause"
    lanes, changed, states = current_ledger().lanes, False, []
    for each in lanes_within(lane):
        before, target = lanes.get(each), target_of(each)
        queue = queue_of(target) if target else Queue.WEBHOOKS
        states.append(after := lanes.set_paused(each, queue, paused, paused_by))
        changed |= bool(before and before.paused) != after.paused
    pending = sum(state.pending for state in states)
    if any(state.paused == paused for state in states):
        audit.record(action, {"filter": {"destination": name_of(lane)}, "count": pending}, actor)
    return PauseState(name_of(lane), any(state.paused for state in states), changed, pending)


def disable(destination: str, *, actor: str | None = None) -> DisabledState:
    """It takes no more events, and those that wait for it become dead letters."""
    return _set_disabled("disable", destination, actor)


def enable(destination: str, *, actor: str | None = None) -> DisabledState:
    """Its dead letters stay dead until they are replayed."""
    return _set_disabled("enable", destination, actor)


def _set_disabled(action: str, name: str, actor: str | None) -> DisabledState:
    lane, lanes, disabled = lane_named(name), current_ledger().lanes, action == "disable"
    if lane.kind is not LaneKind.DESTINATION or lane.is_messages:
        raise InvalidDestination(
            f"only a named destination can be disabled; `hookline pause` holds the events of {lane}"
        )
    before = lanes.get(lane)
    after = lanes.set_disabled(lane, disabled)
    if changed := bool(before and before.disabled) != disabled:
        detail = {"filter": {"destination": name_of(lane)}, "count": after.pending}
        audit.record(action, detail, actor)
    return DisabledState(name_of(lane), disabled, changed, after.pending, after.dead)


def without_disabled(records: list[Record], report: Report) -> list[Record]:
    """Leaves out the records of disabled destinations, and reports them as skipped."""
    states = map(current_ledger().lanes.get, {record.lane for record in records})
    disabled = {state.id for state in states if state and state.disabled}
    kept = [record for record in records if record.lane not in disabled]
    report.skip(DISABLED, len(records) - len(kept))
    return kept


def flush(
    destination: str, *, untried: bool = False, dry_run: bool = False, actor: str | None = None
) -> Flushed:
    """Makes dead letters of the deliveries that wait for a retry; with `untried`, of all that wait.

    Like any other dead letters they open an incident, and can be replayed.
    """
    lane = lane_named(destination)
    if dry_run:
        states = filter(None, map(current_ledger().lanes.get, lanes_within(lane)))
        waiting = sum(s.pending - s.in_flight if untried else s.retry for s in states)
        return Flushed(name_of(lane), waiting, dry_run=True)
    sets: list[WaitingSet] = ["retry", "fresh"] if untried else ["retry"]
    chosen = {"destination": name_of(lane)} | ({"untried": True} if untried else {})
    with audit.recording("flush", {"filter": chosen}, actor) as detail:
        detail["count"] = count = sum(
            current_ledger().deliveries.mark_waiting_dead(each, sets, "flushed")
            for each in lanes_within(lane)
        )
    return Flushed(name_of(lane), count, dry_run=False)
