"""What is checked before workers take any work."""

from collections.abc import Collection

from hookline import settings
from hookline.destinations.deployment import objection_to_worker
from hookline.destinations.lookup import sections_for, target_of
from hookline.destinations.whole_file import wait_for_whole_file
from hookline.ledger import Closed, LaneId, current_ledger
from hookline.ledger.records import Queue
from hookline.paging.other_data import objection_to_other_data
from hookline.worker.left_behind import objection_to_leaving


def problems(queues: Collection[str]) -> list[str]:
    """Why a worker on these queues must not start, each with its fix."""
    ledger = current_ledger()
    if ledger.server.has_moved():
        return [Closed.MOVED.reason]
    if ledger.snapshots.is_restoring():
        return [Closed.RESTORING.reason]
    if objection := objection_to_leaving() or objection_to_other_data():
        return [objection]
    if objection := ledger.deployment.objection_to(settings.current().environment):
        return [objection]
    ledger.workers.check_may_wake()
    wait_for_whole_file(lambda key: True, sends=Queue.WEBHOOKS in queues)
    now = settings.current()
    found = ledger.server.problems(now.accept_risks)
    found += settings.check_secrets(now, sections_for(queues))
    if objection := objection_to_worker():
        found.append(objection)
    elif not (path := settings.settings_path()).exists() and (
        unknown := ledger.shards.unless_first_is_down(_unknown_lanes)
    ):
        # No worker has recorded its settings yet. Only the pending events show that a file is
        # missing.
        found.append(
            f"there is no {path}, but Redis holds events for {unknown[0]}; "
            "start it beside the settings file, or set HOOKLINE_CONFIG"
        )
    if not found and ledger.deployment.bind(now.environment) != now.environment:
        return problems(queues)  # another environment's worker was first, by a moment
    return found


def _unknown_lanes() -> list[LaneId]:
    lanes = current_ledger().lanes.all(only_reachable=True)
    return [lane.id for lane in lanes if lane.pending and not target_of(lane.id)]
