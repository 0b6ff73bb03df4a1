"""What goes wrong with Redis when it is a cluster of three primaries, each with a replica."""

import random
import signal
import time

from hookline.ledger import current_ledger
from tests.faults.load import DESTINATIONS
from tests.support.ledger import lane_id

#: How long each kind lasts at least and at most, in lease times.
KINDS = {"fail_over": (0, 0), "lose_primary": (0, 0.3), "move_shard": (0.05, 1.3)}


class ClusterTrouble:
    """Each kind of fault is a method. It strikes the first shard, or one that has much to do."""

    #: After these a replica may be in charge, without the last writes that its primary made.
    FAILOVERS = ("kill_redis", "freeze_redis", "lose_primary")

    def __init__(self, cluster, seed):
        self._cluster, self._chance = cluster, random.Random(seed)

    def _some_key(self):
        shards = current_ledger().shards
        busy = [shards.of(lane_id(name)) for name, (share, _) in DESTINATIONS.items() if share >= 1]
        return self._chance.choice([shards.first, *busy]).key("format")

    def _some_primary(self):
        return self._cluster.owner_of(self._some_key())

    def kill_redis(self, seconds):
        """Whether its replica takes over depends on how long it is away."""
        (node := self._some_primary()).kill()
        time.sleep(seconds)
        node.start()
        self._cluster.settle()

    def freeze_redis(self, seconds):
        (node := self._some_primary()).process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        node.process.send_signal(signal.SIGCONT)
        self._cluster.settle()

    def cut_connections(self, _):
        for node in self._cluster.nodes:
            for kind in ("normal", "pubsub"):
                node.ask("CLIENT", "KILL", "TYPE", kind)

    def fail_over(self, _):
        self._cluster.fail_over(self._some_primary())

    def lose_primary(self, seconds):
        """It comes back only after its replica has taken over."""
        self._cluster.crash(node := self._some_primary())
        time.sleep(seconds)
        node.start()
        self._cluster.settle()

    def move_shard(self, seconds):
        """For that long, the shard's keys are on two nodes."""
        owner = self._cluster.owner_of(key := self._some_key())
        target = self._chance.choice([n for n in self._cluster.primaries() if n is not owner])
        with self._cluster.moving_slot(key, target):
            time.sleep(seconds)
