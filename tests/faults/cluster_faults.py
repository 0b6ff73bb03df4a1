"""What goes wrong with Redis when it is a cluster of three primaries, each with a replica."""

import random
import signal
import time
from contextlib import contextmanager

from hookline.ledger import current_ledger
from tests.faults.load import DESTINATIONS
from tests.support.ledger import lane_id

#: How long each kind lasts at least and at most, in lease times.
KINDS = {"fail_over": (0, 0), "lose_primary": (0, 0.3), "move_shard": (0.05, 1.3)}


class ClusterTrouble:
    """Each kind of fault is a method. It strikes the first shard, or one that has much to do."""

    def __init__(self, cluster, seed):
        self._cluster, self._chance = cluster, random.Random(seed)
        #: For each unplanned failover: its shards, when their primary was struck, and when that
        #: had learnt of its successor. Its replica may lack the last writes that it made.
        self.takeovers = []

    def _some_key(self):
        shards = current_ledger().shards
        busy = [shards.of(lane_id(name)) for name, (share, _) in DESTINATIONS.items() if share >= 1]
        return self._chance.choice([shards.first, *busy]).key("format")

    def _some_primary(self):
        return self._cluster.owner_of(self._some_key())

    @contextmanager
    def _striking(self):
        """Gives a primary, and notes it if its replica is in charge afterwards."""
        node, keys = self._some_primary(), [db.key("format") for db in current_ledger().shards.all]
        shards = {n for n, key in enumerate(keys) if self._cluster.owner_of(key) is node}
        began = time.time()
        yield node
        self._cluster.settle()
        if not node.is_primary:
            self.takeovers.append((shards, began, time.time()))

    def kill_redis(self, seconds):
        """Whether its replica takes over depends on how long it is away."""
        with self._striking() as node:
            node.kill()
            time.sleep(seconds)
            node.start()

    def freeze_redis(self, seconds):
        with self._striking() as node:
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            node.process.send_signal(signal.SIGCONT)

    def cut_connections(self, _):
        for node in self._cluster.nodes:
            for kind in ("normal", "pubsub"):
                node.ask("CLIENT", "KILL", "TYPE", kind)

    def fail_over(self, _):
        self._cluster.fail_over(self._some_primary())

    def lose_primary(self, seconds):
        """It comes back only after its replica has taken over."""
        with self._striking() as node:
            self._cluster.crash(node)
            time.sleep(seconds)
            node.start()

    def move_shard(self, seconds):
        """For that long, the shard's keys are on two nodes."""
        owner = self._cluster.owner_of(key := self._some_key())
        target = self._chance.choice([n for n in self._cluster.primaries() if n is not owner])
        with self._cluster.moving_slot(key, target):
            time.sleep(seconds)
