"""A real Redis Cluster for tests, with ways to fail it over and to move its slots."""

from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually, free_port


class ClusterNode(RedisServer):
    def __init__(self, dir, *extra_args, node_timeout, **options):
        self.bus_port = free_port()
        super().__init__(
            dir,
            *("--cluster-enabled", "yes", "--cluster-port", self.bus_port),
            *("--cluster-node-timeout", node_timeout, "--cluster-require-full-coverage", "no"),
            # A replica may take over however new or out of touch it is.
            *("--cluster-replica-validity-factor", 0, "--cluster-allow-replica-migration", "no"),
            *("--repl-ping-replica-period", 1),
            *(("--tls-cluster", "yes", "--tls-replication", "yes") if options.get("tls") else ()),
            *extra_args,
            **options,
        )

    def ask(self, *command):
        """The reply as Redis gives it, without redis-py's conversions."""
        with self.client(protocol=2, decode_responses=True, socket_timeout=5) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    @property
    def id(self):
        return self.ask("CLUSTER", "MYID")

    @property
    def is_primary(self):
        return self.running and self.ask("ROLE")[0] == "master"

    def slot_map(self):
        """(first slot, last slot, the primary's port, how many replicas), as this node sees it."""
        return sorted((r[0], r[1], r[2][1], len(r) - 3) for r in self.ask("CLUSTER", "SLOTS"))


class RedisCluster:
    """`with RedisCluster(tmp_path, replicas=1) as cluster`: three primaries, and so many of each.

    A node is failed over after `node_timeout` ms of silence. `extra_args` and `options` are those
    of RedisServer. A primary that is down with no replica takes only its own slots with it.
    """

    def __init__(self, dir, *extra_args, replicas=0, node_timeout=2000, **options):
        self.nodes = [
            ClusterNode(dir / f"node-{n}", *extra_args, node_timeout=node_timeout, **options)
            for n in range(3 * (1 + replicas))
        ]
        for node in self.nodes[1:] if options.get("tls") else ():
            for name in ("server.pem", "ca.pem"):
                (node.dir / name).write_bytes((self.nodes[0].dir / name).read_bytes())

    @property
    def url(self):
        """It names only the first node."""
        return self.nodes[0].url

    def __enter__(self):
        with ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node)
            self._form()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.close()

    def _form(self):
        for n, node in enumerate(self.nodes[:3]):
            first, end = (REDIS_CLUSTER_HASH_SLOTS * k // 3 for k in (n, n + 1))
            node.ask("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for one, other in combinations(self.nodes, 2):
            one.ask("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        for n, replica in enumerate(self.nodes[3:]):
            primary = self.nodes[n % 3].id
            eventually(lambda: primary in replica.ask("CLUSTER", "NODES"))  # noqa: B023
            replica.ask("CLUSTER", "REPLICATE", primary)
        self.settle()

    def settle(self):
        """Waits until the running nodes agree, and each replica among them could take over."""

        def is_settled():
            running = [node for node in self.nodes if node.running]
            links = [role[3] for node in running if (role := node.ask("ROLE"))[0] == "slave"]
            maps = {tuple(row[:3] for row in node.slot_map()) for node in running}
            return (
                set(links) <= {"connected"}
                and len(maps) == 1
                and all("cluster_state:ok" in node.ask("CLUSTER", "INFO") for node in running)
                and all(self._replicas_known_to(node) >= len(links) for node in running)
            )

        def is_known_to_be_settled():
            # A replica refuses CLUSTER commands while it loads its primary's snapshot.
            with suppress(redis.BusyLoadingError, redis.TimeoutError):
                return is_settled()

        eventually(is_known_to_be_settled, timeout=90, interval=0.1)

    def _replicas_known_to(self, node):
        flags = (line.split()[2] for line in node.ask("CLUSTER", "NODES").splitlines())
        return sum(each.endswith("slave") for each in flags)

    def primaries(self):
        return [node for node in self.nodes if node.is_primary]

    def owner_of(self, key):
        """The primary that holds the key's slot."""
        slot, witness = key_slot(key.encode()), next(node for node in self.nodes if node.running)
        port = next(row[2] for row in witness.slot_map() if row[0] <= slot <= row[1])
        return next(node for node in self.nodes if node.port == port)

    def replica_of(self, primary):
        roles = ((node, node.ask("ROLE")) for node in self.nodes if node.running)
        return next(node for node, r in roles if r[0] == "slave" and r[2] == primary.port)

    def fail_over(self, primary):
        """A planned failover, after which `primary` is a replica. Returns the new primary."""
        replica = self.replica_of(primary)

        def has_taken_over():
            with suppress(redis.ResponseError):  # it has, since the last look
                replica.ask("CLUSTER", "FAILOVER")
            return replica.is_primary

        eventually(has_taken_over, timeout=60, interval=0.5)
        self.settle()
        return replica

    def crash(self, primary):
        """Kills it, and returns its replica once that has taken over."""
        replica = self.replica_of(primary)
        primary.kill()
        eventually(lambda: replica.is_primary, timeout=60, interval=0.1)
        self.settle()
        return replica

    def move_slot(self, key, to):
        """Moves the key's slot to another primary, by the steps of `redis-cli --cluster`."""
        with self.moving_slot(key, to):
            pass

    @contextmanager
    def moving_slot(self, key, to):
        """During the block, half of the keys in the key's slot have moved."""
        slot, source = key_slot(key.encode()), self.owner_of(key)
        to.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id)
        login = ("AUTH", to.password) if to.password else ()

        def move(count):
            with source.client(protocol=2) as client:
                client.response_callbacks.clear()
                if keys := client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, count):
                    where = "127.0.0.1", to.port, "", 0, 30_000
                    client.execute_command("MIGRATE", *where, *login, "KEYS", *keys)
            return keys

        move(source.ask("CLUSTER", "COUNTKEYSINSLOT", slot) // 2)
        try:
            yield
        finally:
            while move(1000):
                pass
            others = [node for node in self.primaries() if node not in (to, source)]
            for node in (to, source, *others):
                node.ask("CLUSTER", "SETSLOT", slot, "NODE", to.id)
            self.settle()
