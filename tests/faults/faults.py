"""What goes wrong in a fault run, and when."""

import os
import random
import signal
import time
from collections import Counter
from typing import NamedTuple

import msgspec
import psutil

from hookline import send_webhook
from hookline.ledger import current_ledger
from tests.support.waiting import eventually
from tests.support.workers import Worker

#: How long each kind lasts at least and at most, in lease times.
KINDS = {
    "kill_worker": (0, 0),
    "freeze_worker": (1.8, 2.2),
    "stop_worker": (0, 0),
    "kill_redis": (0.05, 1.3),
    "freeze_redis": (0.05, 1.3),
    "cut_connections": (0.03, 0.1),
    "cut_settings": (0.7, 1),
    "start_stranger": (0, 0),
    "damage_record": (0, 0),
}
if hasattr(psutil, "RLIMIT_NOFILE"):  # not on macOS
    KINDS["run_out_of_files"] = (0.1, 0.3)


class Fault(NamedTuple):
    kind: str
    #: Seconds of calm before it, and seconds for which it lasts.
    calm: float
    length: float


def plan(kinds, rounds, lease, seed):
    """Each round has every kind once, in an order of its own. `kinds` is shaped as KINDS."""
    chance = random.Random(seed)
    return [
        Fault(kind, chance.uniform(0.7, 2), chance.uniform(*kinds[kind]) * lease)
        for _ in range(rounds)
        for kind in chance.sample(list(kinds), len(kinds))
    ]


class ServerTrouble:
    """What goes wrong with a single Redis, and with the link to it."""

    takeovers = ()

    def __init__(self, redis, link):
        self.redis, self.link = redis, link

    def kill_redis(self, seconds):
        self.redis.kill()
        time.sleep(seconds)
        self.redis.start()

    def freeze_redis(self, seconds):
        self.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.redis.process.send_signal(signal.SIGCONT)

    def cut_connections(self, seconds):
        self.link.deaf = True
        time.sleep(seconds)
        self.link.cut()


class Site:
    """Two workers and their Redis. Each kind of fault is a method, here or of `trouble`."""

    def __init__(self, folder, trouble, argv):
        self.folder, self.trouble, self.argv = folder, trouble, argv
        self.workers, self.started = [], []
        #: Each fault's kind, and when it began and ended in Unix time.
        self.history = []
        #: The refs of the extra events whose records were damaged.
        self.damaged = []
        #: Events that faults sent, the ids that they erased, and counts of what else they did.
        self.extra, self.erased, self.actions = [], set(), Counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.started:
            worker.kill()

    def add_worker(self):
        worker = Worker(self.folder / f"worker-{len(self.started)}.log", self.argv)
        self.started.append(worker)
        self.workers.append(worker)

    def suffer(self, fault):
        time.sleep(fault.calm)
        began = time.time()
        getattr(self.trouble if hasattr(self.trouble, fault.kind) else self, fault.kind)(
            fault.length
        )
        self.history.append((fault.kind, began, time.time()))

    def _holders(self):
        """The workers that hold leases from their latest batch."""
        for db in current_ledger().shards.all:
            for name in db.members(db.key("workers"), 0, -1):
                memo = db.command("GET", db.key("last_lease", name))
                leases = msgspec.msgpack.decode(memo)["leases"] if memo else []
                if leases and any(db.command("ZMSCORE", db.key("leases"), *leases)):
                    yield from (w for w in self.workers if f":{w.process.pid}:" in name)

    def _strike_busy_worker(self, number=signal.SIGCONT):
        """Signals one with attempts in flight, while there is any work, and returns it."""

        def caught():
            if worker := next(self._holders(), None):
                worker.signal(signal.SIGSTOP)  # so that they cannot end before the signal comes
                if worker in self._holders():
                    return worker
                worker.signal(signal.SIGCONT)
            return None

        try:
            worker = eventually(caught, timeout=3)
        except AssertionError:
            worker = self.workers[0].wait_until_ready()
        worker.signal(number)
        if number != signal.SIGSTOP:
            worker.signal(signal.SIGCONT)
        return worker

    def _replace_worker(self, number):
        self.workers.remove(self._strike_busy_worker(number))
        self.add_worker()

    def kill_worker(self, _):
        self._replace_worker(signal.SIGKILL)

    def stop_worker(self, _):
        self._replace_worker(signal.SIGTERM)

    def freeze_worker(self, seconds):
        worker = self._strike_busy_worker(signal.SIGSTOP)
        time.sleep(seconds)
        worker.signal(signal.SIGCONT)

    def cut_settings(self, seconds):
        """Leaves the file without its destinations, as a slow copy does."""
        path = self.folder / "hookline.toml"
        whole = path.read_text()
        path.write_text(whole[: whole.index("[destinations.")])
        time.sleep(seconds)
        path.write_text(whole)

    def start_stranger(self, _):
        """A worker of another environment, which must refuse to run."""
        log, env = self.folder / "stranger.log", {"HOOKLINE_ENVIRONMENT": "staging"}
        with Worker(log, self.argv, env) as stranger:
            assert stranger.process.wait(60) == os.EX_CONFIG, stranger.output

    def run_out_of_files(self, seconds):
        """The worker can use the files that it has open, and can open no more."""
        worker = psutil.Process(self._strike_busy_worker().process.pid)
        limits = worker.rlimit(psutil.RLIMIT_NOFILE)
        worker.rlimit(psutil.RLIMIT_NOFILE, (8, limits[1]))
        time.sleep(seconds)
        worker.rlimit(psutil.RLIMIT_NOFILE, limits)

    def damage_record(self, _):
        """Adds an event that falls due among the others, with a history that is not a list."""
        record = send_webhook.apply_async(["steady", 0], countdown=2).record()
        db = current_ledger().shards.of(record.lane)
        where = db.key("event", record.event_id), "steady"
        stored = msgspec.msgpack.decode(db.command("HGET", *where))
        db.command("HSET", *where, msgspec.msgpack.encode(stored | {"attempts": "text"}))
        self.damaged.append(record.ref)
