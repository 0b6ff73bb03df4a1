"""Each shard's client on a real cluster: finding its node, and following it."""

import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from redis.crc import key_slot

from hookline.errors import AccessDenied, SettingsError, StoreUnavailable
from hookline.ledger import cluster as cluster_module
from hookline.ledger.clients import shard_clients
from hookline.ledger.database import Database, Script
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import eventually, free_port


def databases(url, prefix=None):
    return [Database(*each) for each in shard_clients(url, prefix or f"{uuid4().hex[:8]}:")]


def count(db, names=("a",), **options):
    """Adds one to each of several keys, in one script."""
    commands = [("INCR", db.key("lock", name)) for name in names]
    return db.run(Script("transaction"), {"commands": commands}, **options)


def on(node, dbs):
    return [db for db in dbs if db.node.endswith(f":{node.port}")]


def test_a_single_redis_is_one_shard_with_the_prefix_as_it_is(redis_server):
    [db] = databases(redis_server.url, "plain:")
    assert (db.key("format"), db.node) == ("plain:format", "")


def test_a_cluster_has_as_many_shards_on_each_primary(redis_cluster):
    dbs = databases(redis_cluster.url)
    assert list(Counter(db.node for db in dbs).values()) == [4, 4, 4]
    for db in dbs:
        assert count(db, "ab") == [1, 1]
        assert db.pipeline(("GET", db.key("lock", name)) for name in "ab") == [b"1", b"1"]
        assert redis_cluster.owner_of(db.key("format")).ask("GET", db.key("lock", "a")) == "1"


def test_a_prefix_with_its_own_hash_tag_is_one_shard(redis_cluster):
    [db] = databases(redis_cluster.url, "{mine}:")
    assert count(db, [uuid4().hex]) == [1]
    with pytest.raises(SettingsError, match="must begin a whole"):
        databases(redis_cluster.url, "{}:")


def test_a_url_that_cannot_be_right_is_explained(redis_cluster, redis_server):
    with pytest.raises(SettingsError, match="cluster, which has only /0"):
        databases(redis_cluster.url.removesuffix("0") + "3")
    with pytest.raises(SettingsError, match="several hosts, but they are not a Redis Cluster"):
        databases(f"redis://127.0.0.1:{redis_server.port},127.0.0.1:{free_port()}")


def test_a_url_may_name_a_node_that_is_down_before_one_that_is_up(redis_cluster):
    dead = f"127.0.0.1:{free_port()}"
    with pytest.raises(StoreUnavailable):
        databases(f"redis://{dead}")
    dbs = databases(f"redis://{dead},127.0.0.1:{redis_cluster.nodes[1].port}/0")
    assert [count(db) for db in dbs] == [[1]] * 12


def test_the_rules_that_an_acl_refusal_advises_are_enough(redis_cluster):
    def url_with(*rules):
        user = uuid4().hex
        for node in redis_cluster.nodes:
            node.ask("ACL", "SETUSER", user, "on", ">secret", *rules)
        return redis_cluster.url.replace("//", f"//{user}:secret@")

    with pytest.raises(AccessDenied, match=r"cluster\|slots"):
        databases(url_with("~*", "+@all", "-cluster"))
    with pytest.raises(AccessDenied, match=r"rules: ~acl:\* ") as refusal:
        count(databases(url_with("~other:*", "+@all"), "acl:")[0])
    advised = str(refusal.value).partition("rules: ")[2].split()
    assert [count(db) for db in databases(url_with(*advised, "-info"), "acl:")] == [[1]] * 12


def test_tls_and_a_password_reach_every_node(tmp_path):
    with RedisCluster(tmp_path, tls=True, password="p@ss/word") as cluster:
        assert [count(db) for db in databases(cluster.url)] == [[1]] * 12


def test_a_new_connection_waits_for_a_moving_slot_whose_shard_key_is_not_on_the_old_node(tmp_path):
    with RedisCluster(tmp_path) as cluster:
        [db] = databases(cluster.url, "{one}:")
        target = next(node for node in cluster.nodes if node is not cluster.owner_of(db.prefix))
        with cluster.moving_slot(db.prefix, to=target):
            for call in (lambda: count(db, retry_for=0), lambda: db.command("GET", db.prefix)):
                with pytest.raises(StoreUnavailable, match="being moved"):
                    call()
        assert count(db) == [1]


def test_no_script_runs_while_its_slot_is_on_two_nodes(tmp_path):
    with RedisCluster(tmp_path) as cluster, ThreadPoolExecutor() as threads:
        db, neighbour, *_ = databases(cluster.url)
        names, source, target = "abcdefghij", *cluster.nodes[:2]
        count(db, names)
        with cluster.moving_slot(db.key("format"), to=target):
            with pytest.raises(StoreUnavailable, match="being moved"):
                count(db, names, retry_for=0)
            assert count(neighbour, retry_for=0) == [1]
            source.ask("CONFIG", "RESETSTAT")
            waiting = threads.submit(count, db, names)
            eventually(lambda: "errorstat_ASK" in source.ask("INFO", "errorstats"))
        assert waiting.result() == [2] * 10
        assert db.pipeline(("GET", db.key("lock", name)) for name in names) == [b"2"] * 10
        assert db in on(target, [db])

        cluster.move_slot(db.key("format"), to=source)
        assert db.pipeline([("GET", db.key("lock", "a"))]) == [b"2"]
        cluster.move_slot(db.key("format"), to=target)
        assert db.command("GET", db.key("lock", "a")) == b"2"


def test_calls_follow_a_failover_even_of_the_node_in_the_url(tmp_path):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        dbs, seed = databases(cluster.url), cluster.nodes[0]
        assert [count(db, replicas=1) for db in dbs] == [[1]] * 12
        cluster.fail_over(cluster.nodes[1])
        assert [count(db, replicas=1) for db in dbs] == [[2]] * 12
        successor = cluster.crash(seed)
        assert [db.command("GET", db.key("lock", "a")) for db in dbs] == [b"2"] * 12
        assert [count(db) for db in dbs] == [[3]] * 12
        with pytest.raises(StoreUnavailable, match="0 of 1 replicas"):
            count(on(successor, dbs)[0], replicas=1)

        db = on(frozen := cluster.nodes[2], dbs)[0]
        replica = cluster.replica_of(frozen)
        frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: all(frozen.port not in row for row in replica.slot_map()))
        eventually(lambda: all(frozen.port not in row for row in successor.slot_map()))
        assert count(db, "b") == [1]


def test_a_frozen_node_holds_up_only_calls_to_its_own_shards(tmp_path):
    with RedisCluster(tmp_path, node_timeout=60_000) as cluster, ThreadPoolExecutor() as threads:
        dbs, frozen = databases(cluster.url), cluster.nodes[0]
        its, others = on(frozen, dbs), on(cluster.nodes[1], dbs)
        assert [count(db) for db in dbs] == [[1]] * 12
        frozen.process.send_signal(signal.SIGSTOP)
        held = threads.submit(count, its[0], retry_for=60)
        with pytest.raises(StoreUnavailable, match="Timeout"):
            count(its[1], retry_for=0)
        with pytest.raises(StoreUnavailable, match=f"{frozen.port} does not answer"):
            count(its[2])
        assert [count(db, retry_for=0) for db in others] == [[2]] * 4
        assert not held.done()
        frozen.process.send_signal(signal.SIGCONT)
        assert held.result()[0] >= 2  # a call whose reply is lost is sent again


def test_a_process_with_another_number_of_shards_is_refused(redis_cluster, monkeypatch):
    prefix = f"{uuid4().hex[:8]}:"
    assert count(databases(redis_cluster.url, prefix)[0]) == [1]
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "_TAGS", cluster_module._TAGS[:6])
        db = databases(redis_cluster.url, prefix)[0]
    for call in [lambda: count(db), lambda: db.command("INCR", db.key("lock", "a"))] * 2:
        with pytest.raises(StoreUnavailable, match="into 12 shards, but this process would use 6"):
            call()
    assert count(databases(redis_cluster.url, prefix)[0]) == [2]


def test_a_shard_that_a_failover_left_on_two_nodes_waits_to_be_put_together(tmp_path):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        db, neighbour, *_ = databases(cluster.url, "torn:")
        names, source, target = "abcdefghij", *cluster.nodes[:2]
        slot, moved = key_slot(db.prefix.encode()), [db.key("lock", name) for name in names[:5]]
        count(db, names)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        source.ask("MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, "KEYS", *moved)
        assert count(neighbour, replicas=1) == [1]
        successor = cluster.replica_of(source)
        source.kill()
        eventually(lambda: successor.is_primary, timeout=60)
        assert successor.ask("EXISTS", *(db.key("lock", name) for name in names)) == 5

        def names_the_other_part(call):
            # The importing node still gives out the address of the one that is down.
            with pytest.raises(StoreUnavailable) as refusal:
                call()
            return f"is on 127.0.0.1:{target.port}" in str(refusal.value)

        newcomer = databases(successor.url, "torn:")[0]
        eventually(lambda: names_the_other_part(lambda: count(db, names)))
        eventually(lambda: names_the_other_part(lambda: newcomer.command("GET", moved[0])))
        assert count(neighbour) == [2]

        source.start()
        eventually(lambda: not source.is_primary)
        fix = ["redis-cli", "--cluster", "fix", f"127.0.0.1:{successor.port}", "--cluster-yes"]
        subprocess.run(fix, check=True, timeout=60)
        assert count(db, names) == [2] * 10
