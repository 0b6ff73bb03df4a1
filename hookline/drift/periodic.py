"""Reconciling on a schedule, on one worker at a time. Each run is a process of its own."""

import sys
from datetime import datetime

import msgspec

from hookline import settings
from hookline.drift.report import Report
from hookline.ledger import current_ledger, new_token
from hookline.paging.conditions import Condition, open_conditions, set_condition

#: The lock's lifetime in milliseconds. A live run renews it, so this is how long a killed run goes
#: unnoticed.
LOCK_TTL = 15_000
#: Seconds until a failed run is tried again, unless the next one is due sooner.
RETRY_AFTER = 300

FAILED = Condition(
    name="reconcile-failed",
    headline="A periodic reconciliation failed or was held back",
    next_action="Run `hookline reconcile` to see more. The next clean periodic run ends this.",
)


class Result(msgspec.Struct):
    """How a periodic run ended: with a report, or with an error."""

    at: datetime
    report: Report | None = None
    error: str | None = None

    @property
    def trouble(self) -> str | None:
        """Why the run may have left the index stale, such as the deletion ceiling."""
        return ("; ".join(self.report.problems) if self.report else self.error) or None


def alert(index: str, trouble: str | None) -> None:
    """Pages about a run's trouble, or resolves the page if it had none."""
    set_condition(FAILED, trouble, index=index)


def resolve_unscheduled() -> None:
    """Resolves the page of each index that no longer has a periodic run."""
    for incident in open_conditions(FAILED):
        index = settings.current().indexes.get(incident.index or "")
        if not (index and index.source and index.source.every):
            set_condition(FAILED, None, index=incident.index)


def latest(index: str) -> Result | None:
    stored = current_ledger().indexes.last_run(index)
    return msgspec.json.decode(stored, type=Result) if stored else None


def due_at(index: str, every: float) -> float:
    """Returns when the next run is due, in seconds since 1970.

    An index that has never had a run is due from the first time that this was called for it.
    """
    if result := latest(index):
        return result.at.timestamp() + (min(every, RETRY_AFTER) if result.error else every)
    ledger = current_ledger()
    return ledger.indexes.scheduled_since(index, ledger.now()) / 1000


def claim_if_due(index: str, every: float) -> list[str] | None:
    """Takes the index's lock if a run is due, and returns the command that makes the run."""
    ledger, due, token = current_ledger(), due_at(index, every), new_token()
    if due > ledger.now() / 1000 or not ledger.indexes.try_lock_run(index, token, LOCK_TTL):
        return None
    if due_at(index, every) == due:
        return [sys.executable, "-m", "hookline.drift.periodic_run", index, token]
    ledger.indexes.unlock_run(index)  # another worker's run ended just before we took the lock
    return None
