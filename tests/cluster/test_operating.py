"""Doctor, preflight, memory readings and Celery's control channel on a cluster."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import requests

from hookline import doctor, operations, send_webhook, settings
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.worker import memory_watch, preflight
from tests.support.celery_control import control
from tests.support.ledger import database, key
from tests.support.ledger_states import accept
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import eventually

NAMES = [f"d{n}" for n in range(20)]


@pytest.fixture
def cluster(request, configure, receiver, tmp_path):
    with RedisCluster(tmp_path / "cluster", replicas=getattr(request, "param", 0)) as cluster:
        tables = "".join(
            f'[destinations.{name}]\nurl = "{receiver.script("/", 200)}"\n' for name in NAMES
        )
        configure(f'redis_url = "{cluster.url}"\n{tables}')
        yield cluster


def about_redis():
    return "\n".join(f"{f.level}: {f.summary}" for f in doctor.findings() if f.check == "redis")


def name_on(node):
    return next(name for name in NAMES if database(name).node.endswith(f":{node.port}"))


@pytest.mark.parametrize("cluster", [1], indirect=True)
def test_doctor_and_a_starting_worker_check_every_node(cluster, start_worker):
    healthy = about_redis().splitlines()
    assert len(healthy) == 3 and all(
        line.startswith("ok") and "4 shards" in line for line in healthy
    )

    replica, strict = cluster.nodes[-1], cluster.nodes[1]
    replica.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    strict.ask("CONFIG", "SET", "cluster-require-full-coverage", "yes")
    eventually(lambda: f"problem: Redis at 127.0.0.1:{replica.port} may evict" in about_redis())
    assert f"these stop too: 127.0.0.1:{strict.port}" in about_redis()
    worker = start_worker(wait=False)
    assert worker.process.wait(60) == os.EX_CONFIG and f"{replica.port} may evict" in worker.output

    lost = cluster.nodes[2]
    replica.kill()
    lost.kill()
    found = about_redis()
    assert f"problem: Redis at 127.0.0.1:{lost.port} does not answer" in found
    assert "of 12 shards cannot be used" in found


def test_no_worker_starts_beside_the_keys_of_a_redis_that_became_a_cluster(cluster):
    assert preflight.problems(["webhooks"]) == []
    lanes = settings.current().key_prefix + "lanes"
    cluster.owner_of(lanes).ask("HSET", lanes, "billing", "")
    [problem] = preflight.problems(["webhooks"])
    assert "data of a single Redis" in problem


def test_the_memory_of_each_node_is_watched_by_itself(cluster):
    small = cluster.nodes[1]
    for node in cluster.nodes:
        node.ask("CONFIG", "SET", "maxmemory", "8mb" if node is small else "1000gb")
    memory_watch.watch_memory()
    accept(name_on(small), map(str, range(100)), body=bytes(4000))
    memory_watch.watch_memory()
    memory = operations.status().memory
    assert memory.nodes[f"127.0.0.1:{small.port}"].limit == 8 * 2**20 and len(memory.nodes) == 3
    assert memory.seconds_left < 3600  # the other nodes' room is of no use to it
    told = [db.counters(db.key("totals"))["nearby"] for db in current_ledger().shards.all]
    assert sorted(told) == [0] * 9 + [100] * 3


def test_workers_go_on_while_the_control_channels_shard_is_down(cluster, start_worker):
    def answers():
        return control().ping(timeout=1, limit=1)

    worker, first = start_worker(), cluster.owner_of(key("format"))
    eventually(answers)
    elsewhere = name_on(cluster.nodes[1])
    send_webhook.delay(elsewhere, 0).get(timeout=30)
    first.kill()
    eventually(lambda: "Connection to broker lost" in worker.output)
    send_webhook.delay(elsewhere, 1).get(timeout=30)
    first.start()
    cluster.settle()
    eventually(answers)
    cluster.move_slot(key("format"), to=cluster.nodes[2])
    eventually(answers)
    assert worker.stop() == 0


@pytest.mark.parametrize("cluster", [1], indirect=True)
def test_flower_and_control_commands_outlast_a_node_that_vanishes(cluster, start_worker):
    def is_seen_by_flower():
        control().enable_events()
        event_id = send_webhook.delay(name, 0).get(timeout=30).event_id
        with suppress(AssertionError):
            return eventually(lambda: event_id in requests.get(f"{address}/api/tasks").text, 2)

    first, name = cluster.owner_of(key("format")), name_on(cluster.nodes[1])
    successor = cluster.replica_of(first)
    start_worker()
    argv = [sys.executable, "-m", "hookline", "flower", "--port", "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as flower:
        try:
            address = flower.stdout.readline().split()[-1].rstrip("/")
            eventually(is_seen_by_flower, 60)
            assert "webhooks" in requests.get(f"{address}/api/queues/length").text

            first.process.send_signal(signal.SIGSTOP)  # its connections stay open
            eventually(lambda: successor.is_primary)
            with suppress(StoreUnavailable):
                database().command("PING")  # so that this process has noticed
            eventually(lambda: control().ping(timeout=1, limit=1), 60)
            eventually(is_seen_by_flower, 60)
        finally:
            flower.kill()
