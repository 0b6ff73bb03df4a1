"""The periodic jobs. Every worker offers to run them, so any one worker is enough."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hookline import settings
from hookline.destinations.limits import publish_limits
from hookline.destinations.lookup import (
    policy_of,
    reread_settings,
    revision,
    target_of,
)
from hookline.destinations.unknown import end_removed, note_unknown_lanes
from hookline.drift import periodic
from hookline.drift.index_watch import recheck_deleted_indexes, watch_indexes
from hookline.drift.overtaken import Sweep
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, ScriptFailed, current_ledger, transitions
from hookline.ledger.dead_letters import Group
from hookline.ledger.deliveries import BATCH
from hookline.ledger.lanes import WAITING_SETS
from hookline.paging import alarms, other_data, script_faults
from hookline.pipeline.decide import OUT_OF_BUDGET
from hookline.search.cdc import alerts as cdc_alerts
from hookline.search.cdc.abandoned import keep_wanted_slots, watch_slots
from hookline.sending import celery_messages
from hookline.tenants.purging import purge_deleted_tenants
from hookline.worker import heartbeat, memory_watch
from hookline.worker.archiving import ArchiverParent
from hookline.worker.child_process import ChildProcess
from hookline.worker.compaction import Compactor
from hookline.worker.feeder import feeder
from hookline.worker.relaying import RelayParent
from hookline.worker.salvage import Salvager

logger = logging.getLogger("hookline.worker")

#: Seconds without Redis before a worker pages.
PAGE_AFTER_OUTAGE = 60
#: Records read to learn whether a whole batch is worth reading.
SAMPLE = 10
#: Lanes or incidents that one run of a job examines, which bounds its cost.
PER_RUN = 300


class Job(NamedTuple):
    #: Returns True to be run again at once.
    work: Callable[[], bool | None]
    every: float
    #: If true, a lock lets only one worker run it in each interval. Otherwise every worker runs it.
    shared: bool = True


class Maintenance:
    def __init__(self) -> None:
        #: The revisions of the settings at which the limits were last published, and at which
        #: removed lanes were last looked for.
        self._published: object = None
        self._swept: object = None
        self._breakers_cursor = self._incidents_cursor = 0
        #: By incident, how many of its oldest letters have had all their replays or been overtaken.
        self._not_replayable: dict[str, int] = {}
        self._reconciliations: dict[str, ChildProcess] = {}

    def start(self) -> None:
        is_sharded = current_ledger().shards.count > 1
        # This comes before the first lease. A shard that is down gets its limits once it is back.
        with suppress(*[StoreUnavailable] if is_sharded else []):
            self._publish()
        archiving, relay, ledger_watch = ArchiverParent(), RelayParent(), other_data.Watch()
        with suppress(StoreUnavailable):  # at once, since this worker may be stopped soon
            ledger_watch.watch_ledger()
        # It takes a second to start, and has to catch up with all that is delivered meanwhile.
        with suppress(StoreUnavailable, OSError):  # its job tries again
            archiving.keep_archiver()
        for job in (
            Job(self.follow_settings, 1, shared=False),
            Job(end_removed, 1, shared=False),
            Job(watch_redis, 1, shared=False),
            Job(ledger_watch.watch_ledger, 1, shared=False),
            Job(reclaim_leases, 1, shared=False),
            Job(celery_messages.import_waiting, 0.5, shared=False),
            Job(archiving.keep_archiver, 0.5, shared=False),
            Job(relay.keep_relay, 0.5, shared=False),
            Job(relay.watch_for_relay, 1, shared=False),
            *(_BETWEEN_SHARDS if is_sharded else []),
            Job(note_replicas, 0.5),
            Job(expire, 1),
            Job(purge_deleted_tenants, 1),
            Job(Compactor().rewrite_after_erasures, 300),
            Job(memory_watch.shed_history, 0.5),
            Job(memory_watch.watch_memory, 15),
            Job(memory_watch.retire_lanes, 15),
            Job(self.end_overdue, 1),
            Job(end_disabled, 1),
            Job(Salvager().salvage, 1),
            Job(self.replay_recovered, 1),
            Job(alarms.watch_for_stall, 5),
            Job(heartbeat.ping, 30),
            Job(self.start_reconciliations, 1, shared=False),
            Job(periodic.resolve_unscheduled, 30),
            Job(cdc_alerts.resolve_unfollowed, 30),
            Job(cdc_alerts.FollowerWatch().watch_followers, 10),
            Job(keep_wanted_slots, 5, shared=False),
            Job(watch_slots, 5),
            Job(Sweep().close_overtaken_items, 2),
            Job(watch_indexes, 5),
            Job(recheck_deleted_indexes, 1, shared=False),
        ):
            threading.Thread(target=_repeat, args=(job,), daemon=True).start()

    def follow_settings(self) -> None:
        reread_settings()
        self._publish()
        if self._swept != self._published:
            note_unknown_lanes()
            self._swept = self._published

    def _publish(self) -> None:
        now = current_ledger().shards.unless_first_is_down(revision)
        if now is None or now != self._published:
            publish_limits()
            self._published = now

    def end_overdue(self) -> bool:
        """Makes dead letters of deliveries whose deadline passes while a breaker holds them."""
        ledger, ended = current_ledger(), False
        self._breakers_cursor, ids = ledger.lanes.scan_open_breakers(self._breakers_cursor, PER_RUN)
        for id in ids:
            lane, now = ledger.lanes.get(id), ledger.now()
            for which in WAITING_SETS:
                # Look at the front and at a random place, as events may have different policies.
                waiting = getattr(lane, which, 0)
                for start in {0, random.randrange(0, waiting, SAMPLE)} if waiting else ():
                    refs = ledger.lanes.waiting(id, which, start, BATCH)
                    if _past_deadline(id, refs[:SAMPLE], now):
                        overdue = _past_deadline(id, refs, now)
                        ended |= bool(ledger.deliveries.mark_dead(overdue, OUT_OF_BUDGET))
        return ended

    def replay_recovered(self) -> None:
        """For `auto_replay`: a batch a second of the letters that died before the last success."""
        ledger = current_ledger()
        self._incidents_cursor, incidents = ledger.incidents.scan_open(
            self._incidents_cursor, PER_RUN
        )
        for incident in incidents:
            if incident.cause != OUT_OF_BUDGET or (id := incident.lane) is None:
                continue
            target = target_of(id)
            lane = ledger.lanes.get(id) if target and target.auto_replay else None
            if (
                target
                and lane
                and lane.succeeded_at
                and not lane.open_until
                and lane.fresh <= BATCH
            ):
                self._replay_batch(incident.id, lane.succeeded_at, target.auto_replay)

    def _replay_batch(self, incident: str, died_before: int, max_replays: int) -> None:
        ledger, skip = current_ledger(), self._not_replayable.get(incident, 0)
        group, high = Group("incident", incident), died_before * 1000 - 1
        refs = [ref for ref, _ in ledger.dead_letters.find(group, BATCH, high=high, skip=skip)]
        eligible = [r.ref for r in ledger.deliveries.get_many(refs) if r.replays < max_replays]
        replayed = ledger.deliveries.replay(eligible).done
        self._not_replayable[incident] = skip + len(refs) - len(replayed)
        if len(refs) < BATCH:
            del self._not_replayable[incident]

    def start_reconciliations(self) -> None:
        """Starts the periodic runs that are due, each in a process of its own."""
        running = self._reconciliations
        for name, child in list(running.items()):
            if (status := child.poll()) is not None:
                running.pop(name).close()
                if status < 0:  # it could not report that itself
                    periodic.alert(name, f"it was killed by signal {-status}, perhaps for memory")
        for name, index in settings.current().indexes.items():
            every = index.source and index.source.every
            if every and name not in running and (command := periodic.claim_if_due(name, every)):
                running[name] = ChildProcess(command)


def _past_deadline(id: LaneId, refs: list[str], now: int) -> list[str]:
    lane, target = current_ledger().lanes.get(id), target_of(id)
    if lane is None or lane.paused or not lane.open_until:
        return []
    return [
        record.ref
        for record in current_ledger().deliveries.get_many(refs)
        if (since := lane.deadline_start(record)) is not None
        and since + policy_of(record, target).max_elapsed * 1000 < now
    ]


def watch_redis() -> None:
    if feeder.longest_silence < PAGE_AFTER_OUTAGE:
        alarms.can_store()
        return
    try:
        # Redis may be fine: this process may have been suspended, as on a laptop that slept.
        current_ledger().server.check_reachable()
    except StoreUnavailable as error:
        alarms.cannot_store(error)


def note_replicas() -> None:
    if (now := settings.current()).redis_url and now.wait_for_replicas is None:
        current_ledger().server.note_replicas()


def reclaim_leases() -> bool:
    records, more = current_ledger().leases.reclaim()
    for record in records:
        transitions.log_transition("reclaimed", record)
    return more


def end_disabled() -> bool:
    return current_ledger().deliveries.end_disabled()


def pass_on_outcomes() -> bool:
    return current_ledger().relay.pass_on()


def pass_on_trails() -> bool:
    return bool(settings.current().indexes) and current_ledger().trails.pass_on()


def pass_on_revocations() -> None:
    current_ledger().tokens.finish_revoking()


def renew_copies() -> None:
    """A shard misses a copy if it is down at the time, or if an earlier version made none."""
    current_ledger().destinations.announce()
    current_ledger().tokens.copy_names()


_BETWEEN_SHARDS = (
    Job(pass_on_outcomes, 0.5),
    Job(pass_on_trails, 1),
    Job(pass_on_revocations, 1),
    Job(renew_copies, 30),
)


def expire() -> bool:
    return current_ledger().deliveries.expire()


def _try_lock(job: Job) -> bool:
    """The lock expires just before the job is due again."""
    return current_ledger().workers.try_lock(job.work.__name__, feeder.name, round(job.every * 900))


def _repeat(job: Job) -> None:
    while True:
        time.sleep(min(job.every, 1))
        try:
            if not job.shared or (feeder.is_serving and _try_lock(job)):
                while job.work() and feeder.is_serving:
                    time.sleep(0.001)
        except ScriptFailed as error:
            script_faults.report(error)
        except StoreUnavailable:
            pass  # the feeder has logged it
        except Exception:
            logger.warning("the maintenance job %s failed", job.work.__name__, exc_info=True)
