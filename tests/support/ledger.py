"""Looking into the current ledger, and at the Redis beneath it."""

from hookline.ledger import LaneId, current_ledger
from tests.support.waiting import eventually

lane_id = LaneId.parse


def database():
    return current_ledger().shards.first


def client():
    return database()._client


def key(name, *parts):
    return database().key(name, *parts)


def members(name):
    """All of the sorted set that has this name in the list of keys."""
    return database().members(key(name), 0, -1)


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
    return [text.decode() for text in client().smembers(key("breakers"))]
