"""What is checked before workers take any work."""

from collections.abc import Collection
from contextlib import suppress

from hookline import settings
from hookline.destinations.deployment import objection_to_worker
from hookline.destinations.lookup import sections_for, target_of
from hookline.destinations.whole_file import wait_for_whole_file
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger import Closed, current_ledger
from hookline.ledger.connect import ledger_at
from hookline.ledger.records import EVENT_QUEUES, Queue
from hookline.settings.paths import private_folder
from hookline.worker.private_redis import PrivateRedis


def problems(queues: Collection[str]) -> list[str]:
    """Why a worker on these queues must not start, each with its fix."""
    ledger = current_ledger()
    if ledger.server.has_moved():
        return [Closed.MOVED.reason]
    if objection := ledger.deployment.objection_to(settings.current().environment):
        return [objection]
    ledger.workers.check_may_wake()
    wait_for_whole_file(lambda key: True, sends=Queue.WEBHOOKS in queues)
    now = settings.current()
    found = ledger.server.problems(now.accept_risks)
    found += settings.check_secrets(now, sections_for(queues))
    if objection := objection_to_worker():
        found.append(objection)
    elif not (path := settings.settings_path()).exists():
        # No worker has recorded its settings yet. Only the pending events show that a file is
        # missing.
        unknown = [
            lane.id for lane in ledger.lanes.all() if lane.pending and not target_of(lane.id)
        ]
        if unknown:
            found.append(
                f"there is no {path}, but Redis holds events for {unknown[0]}; "
                "start it beside the settings file, or set HOOKLINE_CONFIG"
            )
    if not found and ledger.deployment.bind(now.environment) != now.environment:
        return problems(queues)  # another environment's worker was first, by a moment
    return found


def check_nothing_is_left_behind() -> None:
    """Raises SettingsError if `redis_url` leads away from a private Redis that holds work."""
    now = settings.current()
    if not now.redis_url or not (private := PrivateRedis()).has_data:
        return
    with private.unless_running(), ledger_at(private.url, now.key_prefix) as left:
        if left.server.has_moved():
            _check_archive_came_along()
            return
        left.migration.run()  # an older Hookline may have left it
        totals = left.stats.totals()
        pending, dead = (
            sum(totals[q][state] for q in EVENT_QUEUES) for state in ("pending", "dead")
        )
        added = len(left.destinations.changes_since(None).records)
        tenants = left.tenants.count()
        if not (pending or dead or added or tenants):
            return
        with suppress(StoreUnavailable):
            if left.deployment.is_same_as(current_ledger().deployment):
                return
    raise SettingsError(
        f"redis_url is set, but the private Redis in {private.folder} still holds work "
        f"(pending events: {pending:,}, dead letters: {dead:,}, run-time destinations: {added:,}, "
        f"tenants: {tenants:,}). "
        "Take it along with `hookline move --to URL`, giving the URL of redis_url. To leave it "
        "behind, rename that folder."
    )


def _check_archive_came_along() -> None:
    """The private Redis's archive is implied, and after a move the settings have to name it."""
    if settings.current().has_archive or not (path := private_folder() / "archive.sqlite").exists():
        return
    with suppress(StoreUnavailable):
        if current_ledger().changes.archive():
            raise SettingsError(
                "the deployment has been moved from the private Redis, but the settings do not "
                f'name its archive. Set url = "sqlite:///{path}" under [archive], or run '
                "`hookline archive detach` to go on without one."
            )
