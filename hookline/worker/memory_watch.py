"""The maintenance jobs that keep Redis from filling, and that page when they cannot."""

from hookline import settings
from hookline.destinations.lookup import target_of
from hookline.ledger import LaneKind, current_ledger
from hookline.operations.memory import MARKS_DANGER_SHARE, MARKS_SAFE_SHARE, describe, marks_warning
from hookline.paging.conditions import Condition, open_conditions, set_condition
from hookline.paging.wording import abbreviated

MEMORY_SHORT = Condition(
    name="memory-short",
    headline="Redis is short of memory, and refuses some events",
    next_action="Deliver, or export and discard, what they hold; or raise Redis's maxmemory.",
    command="hookline status",
)
HISTORY_MISSED = Condition(
    name="history-missed",
    headline="The archive has missed deliveries",
    next_action="Bring the archive back, or raise Redis's maxmemory. The missed history is lost.",
)
MARKS_FILLING = Condition(
    name="marks-filling",
    headline="Remembered event ids will fill Redis",
    next_action="Lower `retention`, and any longer `dedup_ttl`, to that; or raise maxmemory.",
)
#: Milliseconds without a further loss, after which the page for missed history resolves.
MISSED_QUIET_TIME = 3_600_000


def shed_history() -> bool:
    return bool(current_ledger().memory.shed())


def watch_memory() -> None:
    ledger = current_ledger()
    usage, backlog = ledger.memory.usage(), ledger.changes.backlog()
    ledger.memory.add_sample(usage)

    status, refusals = describe(usage), None
    if status.refused:
        refusals = f"it refuses {abbreviated(status.refused, 3)}; {status.summary()}"
    set_condition(MEMORY_SHORT, refusals)

    missed = None
    if backlog.missed_at and usage.at - backlog.missed_at < MISSED_QUIET_TIME:
        missed = f"Redis ran short of memory, and has dropped {backlog.missed:,} uncopied records"
    set_condition(HISTORY_MISSED, missed)

    # The incident resolves at a lower threshold than the one that opens it, so it does not flap.
    is_open = open_conditions(MARKS_FILLING)
    share = (MARKS_SAFE_SHARE + MARKS_DANGER_SHARE) / 2 if is_open else MARKS_DANGER_SHARE
    set_condition(MARKS_FILLING, marks_warning(usage, share))


def retire_lanes() -> None:
    """Hides the idle lanes of removed destinations and senders, and deletes those that are empty.

    A lane is empty only once its marks have expired, since its name may be added again.
    """
    ledger = current_ledger()
    expired_before = ledger.now() - settings.current().retention * 1000
    # Workers with different settings would each undo the other's work.
    workers_agree = len(set(ledger.workers.settings_digests().values())) <= 1
    found = {}
    for lane in ledger.lanes.stored():
        is_empty = not lane.kept and (lane.marked_at or 0) <= expired_before
        may_retire = not lane.pending and (is_empty or not lane.removed)
        if lane.id.kind is LaneKind.ORIGIN:
            if is_empty:
                found[lane.id] = False
        elif may_retire and workers_agree and target_of(lane.id) is None:
            found[lane.id] = True
    ledger.lanes.retire(found)
