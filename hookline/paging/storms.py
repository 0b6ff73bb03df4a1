"""Which incidents a storm's page names. ledger/lua/storm.lua decides which ones join a storm."""

from hookline import settings
from hookline.ledger import LaneKind, current_ledger
from hookline.ledger.records import Incident

#: Characters of names in one page, which every pager can carry. About 1,200 names fit.
MAX_NAMES_LENGTH = 40_000


def name_in_page(incident: Incident) -> str:
    return f"{incident.subject} ({incident.cause} {incident.id})"


def named_by(storm: Incident) -> list[Incident]:
    """The storm's incidents. Those of run-time destinations and call-time URLs come last."""
    in_settings = settings.current().destinations

    def is_a_customers(incident: Incident) -> bool:
        lane = incident.lane
        return bool(
            lane
            and lane.kind in (LaneKind.DESTINATION, LaneKind.ORIGIN)
            and lane.name not in in_settings
        )

    return sorted(current_ledger().incidents.members_of(storm), key=is_a_customers)


def trim_to_one_page(storm: Incident, owner: str) -> None:
    """Drops the incidents that are over, and leaves those that do not fit to the follow-up."""
    space, unnamed = MAX_NAMES_LENGTH, []
    for incident in named_by(storm):
        if incident.resolved_at:
            current_ledger().incidents.leave_storm(incident.id)  # its notice may not have come yet
        else:
            space -= len(name_in_page(incident))
        if incident.resolved_at or space < 0:
            unnamed.append(incident.id)
    current_ledger().incidents.defer(storm.id, owner, unnamed)
