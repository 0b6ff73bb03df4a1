"""Redis's memory for each delivered or indexed event, once an archive has copied 1,000,000.

Everything that Redis holds is counted. The delivered events belong to source jobs, and go through
the ledger's own transitions, without the HTTP requests and the archive's database. The indexed
ones go all the way: through `hookline receive` and the workers to OpenSearch and SQLite.
"""

from benchmarks.harness.archive import SQLITE, marks, use_archive
from benchmarks.harness.engine import Index
from benchmarks.harness.load import post_all
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import InvalidRound, Rig
from benchmarks.scenarios.deliveries import start_workers
from benchmarks.scenarios.inbound import start_server
from hookline import send_many
from hookline.destinations.limits import publish_limits
from hookline.ledger import current_ledger, new_token
from hookline.ledger.records import Queue
from hookline.pipeline.outcome import Outcome, StatusClass

DESTINATIONS, EVENTS_PER_JOB, REQUESTS = 10, 1000, 20_000


def deliver_and_copy(start: int, stop: int) -> int:
    """Returns how many marks there then are."""
    ledger, success = current_ledger(), Outcome(StatusClass.SUCCESS, 200)
    publish_limits()
    archive = ledger.changes.bind("benchmark")
    for first in range(start, stop, EVENTS_PER_JOB):
        send_many(
            {"destination": f"d{n % DESTINATIONS}", "payload": n, "source_job": f"job-{first}"}
            for n in range(first, min(first + EVENTS_PER_JOB, stop))
        )
        while leases := ledger.leases.grant("filler", [Queue.WEBHOOKS], 200, token=new_token())[0]:
            ledger.leases.finish([lease.result("delivered", success) for lease in leases])
        while changes := ledger.changes.read():
            ledger.changes.confirm(archive, changes)
    return ledger.marks.count()


def _used(rig: Rig) -> int:
    info = rig.redis.client().info("memory")
    return int(info["used_memory"] - info["mem_not_counted_for_evict"])


def delivered(rig: Rig, contender: str) -> Figures:
    count = rig.scaled(1_000_000)
    rig.configure(Receiver(rig).destinations(f"d{n}" for n in range(DESTINATIONS)))

    def used_after(start: int, stop: int) -> int:
        if (found := rig.call(deliver_and_copy, start=start, stop=stop)) != stop:
            raise InvalidRound(f"expected {stop} marks, and found {found}")
        return _used(rig)

    # The first events load the scripts, which an empty Redis does not hold.
    before = used_after(0, DESTINATIONS)
    after = used_after(DESTINATIONS, DESTINATIONS + count)
    return {"bytes_per_event": (after - before) / count}


def indexed(rig: Rig, contender: str) -> Figures:
    index, count, warm = Index(rig), rig.scaled(1_000_000), 1000
    port = start_server(rig, "hookline", index.engine, index.name)
    use_archive(rig, SQLITE)
    start_workers(rig, "hookline")

    def wait_for(goal: int) -> None:
        rig.until(lambda: marks(rig) >= goal, f"{goal:,} marks", interval=0.2)

    def used_after(start: int, stop: int) -> int:
        for first in range(start, stop, REQUESTS):
            post_all(port, range(first, min(first + REQUESTS, stop)))
            wait_for(first)
        wait_for(stop)
        rig.until(lambda: index.documents() == stop, f"{stop:,} documents", interval=0.2)
        return _used(rig)

    before = used_after(0, warm)
    return {"bytes_per_event": (used_after(warm, warm + count) - before) / count}


ROWS = [
    Row("marks", "Redis's memory per delivered event", ["hookline"], delivered, once=True),
    Row("marks-indexed", "Redis's memory per indexed event", ["hookline"], indexed, once=True),
]
