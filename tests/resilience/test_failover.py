"""With default settings, an event is accepted only once a replica has it, if there is one."""

import asyncio
import pickle
import re
import signal
import time
from contextlib import contextmanager, suppress

import pytest
import redis

import hookline
from hookline import StoreUnavailable, destinations, operations, send_webhook, settings, tenants
from hookline.inbound.endpoint import store_with_short_retry
from hookline.ledger import current_ledger, database, replicas
from hookline.ledger.database import Script
from hookline.operations import tokens
from hookline.sending.prepare import prepare
from tests.support.archive import SQLITE
from tests.support.ledger import key
from tests.support.redis_cluster import RedisCluster
from tests.support.sentinel import SERVICE, replicating, sentinel_group
from tests.support.waiting import eventually


@pytest.fixture
def pair(own_redis):
    primary = own_redis()
    replica = replicating(own_redis(replica_of=primary))
    eventually(lambda: primary.client().wait(1, 100))
    return primary, replica


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def send(id):
    return send_webhook.delay("shop", 1, event_id=id).id


def calls(server, command):
    return server.client().info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def url_of_user(server, *rules):
    server.client().execute_command("ACL", "SETUSER", "job", "on", ">pw", "~*", "&*", *rules)
    return server.url.replace("//", "//job:pw@")


def test_an_event_that_the_replica_lacks_is_not_accepted(deploy, pair):
    primary, replica = pair
    deploy(primary.url)
    assert replica.client().exists(key("event", send("first")))
    with frozen(replica), pytest.raises(StoreUnavailable, match="no replica confirmed"):
        send("second")
    assert replica.client().exists(key("event", send("second")))


@pytest.mark.parametrize(
    "revoke",
    [
        lambda: destinations.rotate_secret("ours", overlap=0),
        lambda: tenants.get("acme").destinations.remove("theirs"),
        lambda: operations.erase("first"),
        lambda: operations.erase("still-in-an-outbox"),
        lambda: tokens.revoke("service"),
        lambda: current_ledger().deliveries.discard(["shop|first"], even_pending=True),
        lambda: operations.pause("shop"),
        lambda: operations.disable("shop"),
        lambda: current_ledger().deliveries.replay(["shop|first"]),
    ],
)
def test_no_revocation_succeeds_that_a_failover_would_undo(deploy, pair, monkeypatch, revoke):
    primary, replica = pair
    deploy(primary.url, rest=SQLITE)
    destinations.add("ours", "https://ours.example.com/")
    tenants.create("acme").destinations.add("theirs", "https://theirs.example.com/")
    tokens.add("service")
    send("first")
    monkeypatch.setattr(database, "PATIENCE", 0)
    with frozen(replica), pytest.raises(StoreUnavailable, match="no replica confirmed"):
        revoke()


def test_a_call_that_a_silent_replica_fails_can_be_repeated(deploy, pair, monkeypatch):
    primary, replica = pair
    deploy(primary.url, rest=SQLITE)
    monkeypatch.setattr(database, "PATIENCE", 0)
    monkeypatch.setattr(replicas, "_TRUST_FOR", 0)
    send("first")
    calls = [
        lambda: tenants.create("acme"),
        lambda: destinations.add("ours", "https://ours.example.com/"),
        lambda: send_webhook.delay("shop", {"at": time.time_ns()}, event_id="second"),
    ]
    with frozen(replica):
        for call in calls:
            with pytest.raises(StoreUnavailable, match="no replica confirmed"):
                call()
    assert all(call() for call in calls)


@pytest.mark.parametrize(
    "call",
    [
        lambda id: send_webhook.delay("shop", 1, event_id=id),
        lambda id: asyncio.run(send_webhook.adelay("shop", 1, event_id=id)),
        lambda id: hookline.publish("invoice.paid", 1, event_id=id),
        lambda id: tenants.get("acme").publish("invoice.paid", 1, event_id=id),
        lambda id: hookline.send_many([{"destination": "shop", "payload": 1, "event_id": id}]),
    ],
    ids=["delay", "adelay", "publish", "tenant", "send_many"],
)
def test_a_call_that_raises_after_storing_gives_the_id_with_which_to_repeat_it(
    deploy, pair, monkeypatch, call
):
    primary, replica = pair
    deploy(primary.url, rest=f'events = ["*"]\n{SQLITE}')
    tenants.create("acme")
    monkeypatch.setattr(database, "PATIENCE", 0)
    monkeypatch.setattr(replicas, "_TRUST_FOR", 600)
    send("first")
    with frozen(replica), pytest.raises(hookline.HooklineError) as raised:
        call(None)
    assert len(primary.client().keys(key("event", "*"))) == 2
    error = pickle.loads(pickle.dumps(raised.value))
    id = error.in_doubt[0] if isinstance(error, hookline.PartialSend) else error.event_id
    assert "the write was made" in str(error)
    assert id in str(error) or "in_doubt" in str(error)
    call(id)
    assert len(primary.client().keys(key("event", "*"))) == 2


def test_a_tenants_destination_is_not_added_in_the_first_second_of_a_silence(
    deploy, pair, monkeypatch
):
    """The API's clients repeat such a call, which would add a second endpoint with another id."""
    primary, replica = pair
    deploy(primary.url, rest=SQLITE)
    monkeypatch.setattr(database, "PATIENCE", 0)
    monkeypatch.setattr(replicas, "_TRUST_FOR", 600)
    theirs = tenants.create("acme").destinations
    with frozen(replica), pytest.raises(StoreUnavailable, match="the write was not made"):
        theirs.add("orders", "https://orders.example.com/")
    assert theirs.add("orders", "https://orders.example.com/")


def test_a_received_event_is_stored_though_the_replica_is_silent(deploy, pair, monkeypatch):
    primary, replica = pair
    deploy(primary.url)
    monkeypatch.setattr(database, "PATIENCE", 0)
    entry, body = prepare("shop", 1, event_id="first")
    with frozen(replica), pytest.raises(StoreUnavailable, match="no replica confirmed"):
        store_with_short_retry([([entry], body)])
    assert primary.client().exists(key("event", "first"))


def test_zero_waits_for_no_replica(deploy, pair):
    primary, replica = pair
    deploy(primary.url, top="wait_for_replicas = 0")
    with frozen(replica):
        assert send("first") == "first"


def test_a_single_redis_is_seldom_asked_and_never_waited_for(deploy, own_redis):
    deploy((server := own_redis()).url)
    for n in range(300):
        send(f"e{n}")
    assert calls(server, "wait") == 0 and calls(server, "eval") < 30

    replica = replicating(own_redis(replica_of=server))
    eventually(lambda: send("again") and calls(server, "wait"))
    assert replica.client().exists(key("event", send("last")))


def test_no_call_fails_when_the_replica_stops(deploy, pair):
    primary, replica = pair
    deploy(primary.url)
    send("first")
    replica.kill()
    assert send("second") == "second"


def test_sending_goes_on_without_a_replica_that_stays_silent(deploy, pair, monkeypatch):
    primary, replica = pair
    impatient = Script("replicas")
    impatient.source, count = re.subn(r"\b45\b", "2", impatient.source)  # LONGEST_SILENCE
    assert count == 1
    monkeypatch.setattr(database, "_REPLICAS", impatient)
    deploy(primary.url)
    send("first")

    def is_accepted():
        with suppress(StoreUnavailable):
            return send("second")

    with frozen(replica):
        eventually(is_accepted, 30)
        assert primary.client().info("replication")["connected_slaves"] == 1


def test_a_promoted_replica_accepts_without_waiting(deploy, pair):
    primary, replica = pair
    deploy(primary.url)
    send("first")
    replica.client().replicaof("NO", "ONE")
    deploy(replica.url)
    assert send("second") == "second" and calls(replica, "wait") == 0


def test_a_planned_failover_under_load_loses_and_refuses_nothing(deploy, redis_server, tmp_path):
    """The old primary goes on taking writes for some seconds, and then forgets them."""
    with sentinel_group(tmp_path) as group:
        deploy(group.url)
        ids = [send("first")]
        port = int(group.url.partition(f"/{SERVICE}")[0].rpartition(":")[2])
        with redis.Redis("127.0.0.1", port, password="watch") as sentinel:
            sentinel.execute_command("SENTINEL", "FAILOVER", SERVICE)
            while sentinel.sentinel_master(SERVICE)["port"] != group.replica.port:
                ids.append(send(f"e{len(ids)}"))
        ids.append(send("last"))
        assert group.replica.client().exists(*(key("event", id) for id in ids)) == len(ids)


def test_a_job_that_may_not_use_info_goes_by_what_workers_have_seen(
    deploy, pair, start_worker, monkeypatch
):
    primary, replica = pair
    deploy(primary.url)
    start_worker()
    eventually(lambda: primary.client().exists(key("lock", "replica")))
    monkeypatch.setenv("HOOKLINE_REDIS_URL", url_of_user(primary, "+@all", "-@dangerous"))
    settings.use(None)
    with frozen(replica), pytest.raises(StoreUnavailable, match="no replica confirmed"):
        send("first")
    assert "job" in {entry["username"] for entry in primary.client().acl_log()}


@pytest.mark.parametrize("denied", ["-@dangerous", "-wait"])
def test_a_redis_that_will_not_say_or_wait_still_accepts(deploy, pair, denied):
    deploy(url_of_user(pair[0], "+@all", denied))
    assert [send("first"), send("second")] == ["first", "second"]


def test_a_cluster_waits_for_the_replica_and_goes_on_after_a_crash(deploy, redis_server, tmp_path):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        deploy(cluster.url)
        send("first")
        [primary] = [node for node in cluster.nodes[:3] if calls(node, "wait")]
        cluster.crash(primary)
        eventually(lambda: not current_ledger().server.unreachable_shards())
        send("second")
        assert len(current_ledger().deliveries.get_many(["shop|first", "shop|second"])) == 2
