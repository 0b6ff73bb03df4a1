"""Conditions: trouble that is not a dead letter, and lasts until its watcher says it is over.

A condition that holds is an incident, so it is paged, listed and resolved like any other.
"""

from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import Condition, Incident

__all__ = ["STALLED", "Condition", "condition_of", "open_conditions", "set_condition"]

STALLED = Condition(
    name="stalled",
    headline="Deliveries are stalled",
    next_action="Start or add workers with `hookline worker`, or raise the limit that holds the "
    "events back.",
)


def set_condition(
    condition: Condition,
    detail: str | None,
    *,
    lane: LaneId | None = None,
    index: str | None = None,
    owner: str | None = None,
) -> Incident | None:
    """Opens the condition's incident, or updates its detail. With no detail, resolves it.

    There is one incident for each lane or index, or for the deployment if neither is given. It
    pages once, to `owner` or else the owner of what it is about. Returns it while it is open.
    """
    incidents = current_ledger().incidents
    return incidents.set_condition(condition, detail, lane=lane, index=index, owner=owner)


def open_conditions(condition: Condition) -> list[Incident]:
    """The incident of every lane or index where the condition holds, and the deployment's."""
    return current_ledger().incidents.current(condition.name)


def condition_of(incident: Incident) -> Condition | None:
    """None for dead letters or a storm. Format 1 had only the stall, and stored no text for it."""
    return (incident.condition or STALLED) if incident.is_condition else None
