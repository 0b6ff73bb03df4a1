"""Redis's CPU for deliveries to 1,000 destinations: on one Redis, and on a cluster of three nodes.

On one machine more nodes deliver no faster, so this shows how they share the work.
"""

from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.deliveries import Backlog
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer

LAYOUTS = {"one": "One Redis", "three": "Three nodes"}
_BACKLOG = Backlog(destinations=1000, timed=60_000)


def _cpu_seconds(server: RedisServer) -> float:
    with server.client() as client:
        info = client.info("cpu")
    return float(info["used_cpu_sys"] + info["used_cpu_user"])


def measure(rig: Rig, layout: str) -> Figures:
    servers = [rig.redis]
    if layout == "three":
        options = "--auto-aof-rewrite-percentage", 0
        cluster = RedisCluster(rig.dir / "cluster", *options, node_timeout=15_000)
        servers = rig.enter_context(cluster).nodes
        rig.redis = servers[0]

    def cpu_since(earlier: list[float]) -> list[float]:
        return [_cpu_seconds(server) - at for server, at in zip(servers, earlier, strict=True)]

    receiver, zero = _BACKLOG.prepare(rig), [0.0] * len(servers)
    first, last, total = _BACKLOG.counts(rig, "hookline")
    before = cpu_since(zero)
    _BACKLOG.fill(rig, "hookline")
    accepting = cpu_since(before)
    _BACKLOG.start(rig, "hookline")
    began, before = receiver.wait_for(first), cpu_since(zero)
    count, delivering = max(receiver.wait_for(last) - began, 1), cpu_since(before)
    times = sorted(receiver.log(total)["delivered"].values())
    return {
        "per_second": (last - first) / (times[last - 1] - times[first - 1]),
        "accept_us": sum(accepting) / total * 1e6,
        "redis_us": sum(delivering) / count * 1e6,
        "busiest_percent": max(delivering) / sum(delivering) * 100,
        **{f"node_{n}_us": own / count * 1e6 for n, own in enumerate(delivering, 1)},
    }


ROWS = [Row("cluster", "Redis's CPU on three nodes, against one", list(LAYOUTS), measure)]
