"""The reasons to page other than dead letters: Redis cannot store events, or work has stalled."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from hookline import settings
from hookline.errors import HooklineError, StoreUnavailable
from hookline.isolation import is_isolated
from hookline.ledger import LaneId, current_ledger, leases
from hookline.ledger.records import EVENT_QUEUES, Alarm, Incident, Queue
from hookline.ledger.script_constants import WORKER_SILENCE
from hookline.paging import lateness
from hookline.paging.conditions import STALLED, open_conditions, set_condition
from hookline.settings.values import format_duration

logger = logging.getLogger("hookline.alarms")

#: Milliseconds. The last attempt is made at the deadline itself, and needs time to start.
DEADLINE_GRACE = 60_000
#: Seconds without a failure before Redis counts as healthy again, since a full one flaps.
RECOVERY_TIME = 300
OUTAGE_PERIOD = RECOVERY_TIME
#: Seconds after which an outage that goes on pages again.
REMIND_AFTER = 3600
#: Seconds. After an outage of Redis, healthy workers need a moment to be seen again.
RECHECK_AFTER = 3
#: The most lanes that one check for stalls examines, which bounds its cost.
LANES_PER_RUN = 100

_raised: Alarm | None = None
_accepted: Alarm | None = None
_raised_at = _tried_at = _failed_at = -float("inf")
_period = 0


def in_background(work: Callable[[], object]) -> None:
    """Runs `work` in a non-daemon thread, so a script does not exit before its page is sent."""

    def run() -> None:
        try:
            work()
        except HooklineError as error:
            logger.warning("%s", error)

    if not is_isolated():  # the thread could outlast the test outbox, and then page for real
        threading.Thread(target=run, name="hookline-alarm", daemon=False).start()


def _page(subject: Incident | Alarm, resolve: bool = False) -> None:
    global _accepted
    from hookline.paging.terminal import PageNotAccepted, terminal_hook  # slow to import

    # A few quick tries: no worker will send this page again, and a failed job soon exits.
    for pause in (0.5, 2, None):
        try:
            terminal_hook(subject, resolve=resolve)
            break
        except PageNotAccepted:
            if pause is None:
                raise
            time.sleep(pause)
    if isinstance(subject, Alarm):
        _accepted = None if resolve else subject


def cannot_store(error: StoreUnavailable) -> None:
    """Pages when an outage begins and each hour that it lasts, under one key for all processes."""
    global _raised, _raised_at, _tried_at, _failed_at
    now = time.monotonic()
    if now - _failed_at > RECOVERY_TIME:
        _raised_at = -float("inf")  # this is another outage
    _failed_at, is_new = now, _raised is None or now - _raised_at > REMIND_AFTER
    if not is_new and (_accepted == _raised or now - _tried_at < 10):
        return
    if settings.current().redis_url is None and not settings.settings_path().exists():
        return  # nothing is deployed here, and the caller's error says how to begin
    if is_new or _raised is None:
        _raised, _raised_at = Alarm("store", str(error), _next_occurrence()), now
    _tried_at = now
    in_background(partial(_page, _raised))


def _next_occurrence() -> str:
    """Identifies an outage by the period in which it began, since processes cannot share an id.

    Two outages are at least a whole period apart, so they never get the same id.
    """
    global _period
    _period = max(int(time.time() // OUTAGE_PERIOD), _period + 1)
    return str(_period)


def can_store() -> None:
    """Resolves this process's alarm once Redis has been healthy for a while."""
    global _raised
    if _raised and time.monotonic() - _failed_at > RECOVERY_TIME:
        in_background(partial(_page, _raised, resolve=True))
        _raised = None


def watch_for_stall() -> None:
    """Opens and resolves stall incidents, and sends a page if no worker is there to do so."""
    if reason := _why_unserved():
        time.sleep(RECHECK_AFTER)
        reason = _why_unserved()
    if incident := set_condition(STALLED, reason):
        served_at = current_ledger().workers.last_served().get(Queue.DEAD_LETTER, 0)
        if current_ledger().now() - served_at > leases.LEASE_TIME:
            _page(incident)
    now = current_ledger().now()
    stalled = [incident.lane for incident in open_conditions(STALLED) if incident.lane]
    for lane in random.sample(stalled, min(len(stalled), LANES_PER_RUN)):
        # Resolve only once the lane's delay is under half of its deadline. Otherwise a lane that
        # hovers at the deadline would page again and again.
        if not lateness.why_late(lane, now, share=0.5):
            set_condition(STALLED, None, lane=lane)
    for lane, why in _late_lanes(LANES_PER_RUN):
        set_condition(STALLED, why, lane=lane)


def stall_reason() -> str | None:
    return _why_unserved() or next((why for _, why in _late_lanes(20)), None)


def _why_unserved() -> str | None:
    now, seen = current_ledger().now(), current_ledger().workers.last_served()
    for queue in Queue:
        silence = now - seen.get(queue, now)
        if silence > WORKER_SILENCE and current_ledger().lanes.count_due(queue, now):
            ago = format_duration(silence / 1000)
            return f"work is due on the {queue} queue, which no worker has served for {ago}"
    return None


def _late_lanes(count: int) -> Iterator[tuple[LaneId, str]]:
    """The late lanes, each with the reason.

    Queues that no worker serves are left out, because a single page covers all their lanes.
    """
    now, seen = current_ledger().now(), current_ledger().workers.last_served()
    for queue in EVENT_QUEUES:
        if now - seen.get(queue, now) <= WORKER_SILENCE:
            for lane in lateness.possibly_late(queue, now - DEADLINE_GRACE, count):
                if why := lateness.why_late(lane, now - DEADLINE_GRACE):
                    yield lane, why
