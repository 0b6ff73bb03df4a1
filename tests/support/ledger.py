"""Looking into the current ledger, and at the Redis beneath it."""

import pytest

from hookline.ledger import LaneId, current_ledger
from hookline.ledger.leases import Leases
from tests.support.waiting import eventually

lane_id = LaneId.parse
#: Runs a test on a single Redis, and again on a cluster.
also_on_cluster = pytest.mark.parametrize(
    "configure", ["single", pytest.param("cluster", marks=pytest.mark.slow)], indirect=True
)
_grant = Leases.grant


def grant_from_any_shard(self, worker, queues, count, **options):
    """Stands in for `Leases.grant`, so that a test which leases by itself need name no shard."""
    if "shard" in options:
        return _grant(self, worker, queues, count, **options)
    leases, waits = [], []
    for shard in range(current_ledger().shards.count):
        if len(leases) < count:
            more, wait = _grant(self, worker, queues, count - len(leases), shard=shard, **options)
            leases, waits = leases + more, [*waits, wait]
    return leases, min(waits)


def database(lane=None):
    """The first shard, or that of the lane with this text."""
    shards = current_ledger().shards
    return shards.of(lane_id(lane)) if lane else shards.first


def client():
    return database()._client


def key(name, *parts):
    return database().key(name, *parts)


def members(name):
    """All of the sorted set that has this name in the list of keys."""
    rows = current_ledger().shards.ranked([name], 0, 10**9, only_reachable=True)
    return [member for member, _ in rows]


def wait_for_command(*words, times=1):
    """Waits until Redis has run, from now on, so many commands that have all of these words."""
    seen = []

    def has_run_enough():
        while len(seen) < times and monitor.connection.can_read():
            if set(words) <= set((command := monitor.next_command()["command"]).split(" ")):
                seen.append(command)
        return len(seen) == times

    with client().monitor() as monitor:
        eventually(has_run_enough, timeout=60)


def lane_state(text):
    return current_ledger().lanes.get(lane_id(text))


def open_breakers():
    found = current_ledger().shards.each(lambda db: db.command("SMEMBERS", db.key("breakers")))
    return [text.decode() for own in found for text in own]
