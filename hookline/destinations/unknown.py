"""Events for a destination or sender that a worker's settings do not have.

It may have been removed, or it may only be new. So its events are held, and become dead letters
once no worker has known it for the whole grace period.
"""

import logging
import math
import time

from hookline.destinations.lookup import target_of
from hookline.ledger import LaneId, LaneKind, current_ledger
from hookline.ledger.lanes import WAITING_SETS

logger = logging.getLogger("hookline.worker")

#: Seconds.
UNKNOWN_GRACE = 1800.0
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 60.0
#: The unknown lanes that this process has already logged a warning about.
_reported: set[LaneId] = set()
#: When look-ups began to fail in this process, and when the latest did. On the monotonic clock.
_failing_since = _failed_at = -math.inf


def wait_for_settings(lane: LaneId) -> float | None:
    """Seconds for which to put off an unknown lane's event. None if the lane is gone for good."""
    ledger = current_ledger()
    now = ledger.now()
    unknown_for = (now - ledger.deployment.note_unknown(lane, now)) / 1000
    if _is_gone(lane, unknown_for):
        return None
    if lane not in _reported:
        _reported.add(lane)
        logger.warning(
            "the settings do not have %s; its events are held, and become dead letters "
            "if no worker has it for %g minutes",
            lane,
            UNKNOWN_GRACE / 60,
        )
    return _wait_after(unknown_for)


def wait_for_redis() -> float:
    """Seconds for which to put off an event whose lane cannot be looked up just now.

    A cluster's other shards go on granting leases while the first is down. The wait grows, so that
    a backlog which this worker cannot send does not keep it busy.
    """
    global _failing_since, _failed_at
    now = time.monotonic()
    if now - _failed_at > 2 * _LONGEST_WAIT:
        _failing_since = now
    _failed_at = now
    return _wait_after(now - _failing_since)


def _wait_after(seconds: float) -> float:
    return min(max(seconds / 10, _SHORTEST_WAIT), _LONGEST_WAIT)


def note_unknown_lanes() -> None:
    """Starts the grace period even of lanes that are paused, or have nothing due."""
    ledger = current_ledger()
    for lane in ledger.lanes.all():
        if lane.pending and target_of(lane.id) is None:
            ledger.deployment.note_unknown(lane.id, ledger.now())


def end_removed() -> None:
    """Makes dead letters of the events of lanes that are gone for good.

    Every worker runs this, because a lane is no longer unknown once any worker has its settings.
    """
    ledger = current_ledger()
    for id, since in ledger.deployment.unknown_lanes().items():
        if target_of(id) or not ((lane := ledger.lanes.get(id)) and lane.pending):
            ledger.deployment.forget_unknown(id)
        elif _is_gone(id, (ledger.now() - since) / 1000):
            ledger.deliveries.mark_waiting_dead(id, WAITING_SETS, "contract:removed")


def _is_gone(lane: LaneId, unknown_for: float) -> bool:
    """A run-time destination needs no grace, since Redis itself says that it has been removed."""
    return (
        unknown_for >= UNKNOWN_GRACE
        or bool(lane.tenant)
        or (
            lane.kind is LaneKind.DESTINATION
            and current_ledger().destinations.latest_generation(lane.name) >= lane.generation
            # The settings file may have adopted its name a moment ago.
            and lane.text not in current_ledger().deployment.destination_names()
        )
    )
