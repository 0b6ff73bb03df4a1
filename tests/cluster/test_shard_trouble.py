"""A node that is down or hangs holds up only the lanes of its own shards."""

import asyncio
import os
import signal
import threading
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from uuid import uuid4

import pytest
import requests
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

import hookline
from hookline import send_webhook
from hookline.archive import current_archive
from hookline.archive.copying import copy_batch
from hookline.errors import PartialSend, StoreUnavailable
from hookline.inbound import receive
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.placement import shard_of
from hookline.ledger.records import State
from hookline.ledger.trails import Trails
from hookline.operations import tokens
from hookline.paging import alarms
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change
from hookline.search.trail import Trail
from hookline.search.writer import writer_for
from hookline.sending.outbox import polling, with_sqlalchemy
from hookline.sending.outbox.table import BATCH_ROWS
from hookline.sending.publish import PartialPublish
from hookline.tenants import accounts
from hookline.testing.receiver import Reply
from tests.outbox.application import create_table
from tests.support.api import TENANTS, ApiProcess
from tests.support.archive import SQLITE
from tests.support.inbound import Receiver, ended, sender_toml, signed
from tests.support.ledger import lane_id
from tests.support.ledger_audit import audit_every_shard
from tests.support.opensearch_server import drop_index
from tests.support.pager_standins import PagerDutyStandIn
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import eventually


def name_on(node, stem, kind=""):
    """A name whose lane is on this one of three nodes."""
    names = (f"{stem}{n}" for n in count())
    return next(name for name in names if shard_of(lane_id(kind + name), 12) // 4 == node)


FIRST, SECOND, THIRD = (name_on(node, "shop") for node in range(3))
BROKEN, ADDED = name_on(1, "broken"), name_on(1, "added")
TENANT = next(f"acme{n}" for n in count() if shard_of(LaneId.messages(f"acme{n}@1"), 12) // 4 == 1)
SENDERS = [name_on(node, "sender", "sender:") for node in range(3)]


@pytest.fixture
def world(configure, receiver, tmp_path, monkeypatch):
    """A destination on each node, and a sender on each that forwards to the next node's."""
    for name in ("_raised", "_accepted"):
        monkeypatch.setattr(alarms, name, None)
    with RedisCluster(tmp_path / "cluster") as cluster, PagerDutyStandIn() as pager:
        tables = [
            f'[destinations.{name}]\nurl = "{receiver.url(f"/{name}")}"\nevents = ["*"]\n'
            "timeout = 90\n"
            for name in (FIRST, SECOND, THIRD)
        ]
        routes = zip(SENDERS, (SECOND, THIRD, FIRST), strict=True)
        tables += [sender_toml(name, f'destination = "{to}"') for name, to in routes]
        configure(f"""
            redis_url = "{cluster.url}"
            allow_networks = ["127.0.0.0/8"]
            [paging]
            group_wait = 0.1
            pagerduty_key = "{pager.key}"
            pagerduty_url = "{pager.url}"
            [destinations.{BROKEN}]
            url = "{receiver.script("/broken", 401)}"
            [outcomes.tell]
            destination = "{SECOND}"
            {"".join(tables)}
        """)
        yield SimpleNamespace(cluster=cluster, pager=pager)


@contextmanager
def killed(node):
    node.kill()
    yield
    node.start()


@contextmanager
def frozen(node):
    os.kill(node.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(node.pid, signal.SIGCONT)


def once_it_is_back(call):
    def answer():
        try:
            return call()
        except StoreUnavailable:
            return None

    return eventually(answer, timeout=90)


@pytest.mark.parametrize("harm", [killed, frozen])
def test_other_shards_deliver_receive_and_page(world, harm, receiver, start_worker, tmp_path):
    arrived, released = threading.Event(), threading.Event()

    def hold_until_released(request):
        arrived.set()
        released.wait(90)
        return Reply()

    receiver.script(f"/{THIRD}", hold_until_released)
    start_worker()
    in_flight = send_webhook.delay(THIRD, "in flight")
    assert arrived.wait(60)
    with Receiver(tmp_path / "receive.log") as endpoint, harm(world.cluster.nodes[2]):
        released.set()
        with pytest.raises(PartialPublish) as partly:
            hookline.publish("invoice.paid", 1)
        assert isinstance(partly.value.refused.pop(THIRD), StoreUnavailable)
        assert not partly.value.refused and set(partly.value.published.get(60)) == {FIRST, SECOND}

        with pytest.raises(PartialSend) as stop:
            hookline.send_many({"destination": to, "payload": 2} for to in (FIRST, THIRD, SECOND))
        assert (len(stop.value.stored), list(stop.value.also_stored)) == (1, [2])

        async def send_together():
            calls = (send_webhook.adelay(to, 3) for to in (THIRD, SECOND))
            return await asyncio.gather(*calls, return_exceptions=True)

        failed, sent = asyncio.run(send_together())
        assert isinstance(failed, StoreUnavailable) and sent.get(60).state is State.DELIVERED

        statuses = [endpoint.post(*signed({}, name), name).status for name in SENDERS]
        assert [status // 100 for status in statuses] == [2, 2, 5]
        send_webhook.delay(BROKEN, 5)
        eventually(lambda: any(BROKEN in text for text in world.pager.texts), timeout=60)
        eventually(lambda: any(b"delivery.died" in it.body for it in receiver.requests), timeout=60)

    assert once_it_is_back(lambda: in_flight.get(60)).tries == 1
    # What was forwarded to the shard that was down has waited for it, and spent no attempt.
    eventually(lambda: any(it.path == f"/{THIRD}" and it.body == b"{}" for it in receiver.requests))
    [forwarded] = current_ledger().deliveries.of_event(SENDERS[1])
    assert forwarded.tries <= 1
    assert receiver.effects[in_flight.id] == 1


def test_known_destinations_work_while_the_first_shard_is_down(world, receiver, start_worker):
    hookline.destinations.add(ADDED, receiver.url("/added"))
    worker = start_worker()
    send_webhook.delay(ADDED, 0).get(60)
    with killed(world.cluster.nodes[0]):
        for name in (ADDED, THIRD, ADDED):
            assert send_webhook.delay(name, 1).get(60).state is State.DELIVERED
        send_webhook.delay(BROKEN, 2)
        eventually(lambda: any(BROKEN in text for text in world.pager.texts), timeout=60)
        with pytest.raises(StoreUnavailable):
            send_webhook.delay(FIRST, 3)
    # The outcome event has waited in its own shard.
    eventually(lambda: any(b"delivery.died" in it.body for it in receiver.requests), timeout=90)
    assert once_it_is_back(lambda: send_webhook.delay(FIRST, 4).get(60))
    worker.stop()
    audit_every_shard()


def test_a_worker_starts_while_a_shard_is_down(world, receiver, start_worker):
    waiting = send_webhook.delay(THIRD, 1)
    with killed(world.cluster.nodes[2]):
        start_worker()
        assert send_webhook.delay(SECOND, 2).get(60).state is State.DELIVERED
    assert once_it_is_back(lambda: waiting.get(60)).state is State.DELIVERED
    eventually(lambda: once_it_is_back(current_ledger().lanes.has_limits))


@pytest.mark.parametrize("node", [0, 2], ids=["with the first shard", "another"])
def test_an_outbox_row_waits_only_for_the_shards_that_it_needs(world, node, monkeypatch, tmp_path):
    monkeypatch.setattr(polling, "PAUSE", 0)
    create_table(url := f"sqlite:///{tmp_path}/db")
    table, down = with_sqlalchemy.table_at(url), (FIRST, SECOND, THIRD)[node]
    monkeypatch.setattr(with_sqlalchemy, "send_now", lambda *_: None)
    # From now on, only the first shard can say who the subscribers are.
    hookline.destinations.add(ADDED, "https://hooks.example.com/in")
    with Session(create_engine(url)) as session, session.begin():
        for _ in range(BATCH_ROWS):
            send_webhook.delay_on_commit(down, 1, using=session)
        hookline.publish_on_commit("invoice.paid", 2, event_id="2", ordering_key="k", using=session)
        send_webhook.delay_on_commit(SECOND, 3, event_id="3", ordering_key="k", using=session)
        send_webhook.delay_on_commit(SECOND, 4, event_id="4", using=session)

    def relay():
        poller = polling.Poller(table)
        while poller.step() | poller.step():
            pass
        found = current_ledger().deliveries.get_many(f"{SECOND}|{id}" for id in "234")
        return {record.event_id: record.place for record in found}

    assert current_ledger().now()
    with killed(world.cluster.nodes[node]):
        assert list(relay()) == (["2", "3", "4"] if node else ["4"])
    once_it_is_back(lambda: relay() and not table.last_id())
    assert (places := relay())["2"] < places["3"]
    assert current_ledger().lanes.get(lane_id(down)).pending == BATCH_ROWS + 1


def test_an_index_write_needs_only_the_shard_of_the_indexs_first_sender(
    configure, opensearch, start_worker, tmp_path
):
    index, (_, feeder, other) = f"products-{uuid4().hex}", SENDERS

    def send(sender, id, **body):
        assert receive(sender, *signed({"id": 1, **body}, id)).status < 300
        return lambda: current_ledger().deliveries.get(f"sender:{sender}|{id}")

    def outcome_of(record):
        return eventually(lambda: record().last_attempt, 60).reason

    with RedisCluster(tmp_path / "cluster") as cluster:
        configure(f"""
            redis_url = "{cluster.nodes[2].url}"
            {sender_toml(feeder, f'index = "{index}"')}
            {sender_toml(other, f'index = "{index}"')}
            [indexes.{index}]
            url = "{opensearch.url}"
            id = "id"
            version = "version"
            deleted = "gone"
        """)
        requests.put(f"{opensearch.url}/{index}", timeout=60).raise_for_status()
        worker = start_worker()
        assert outcome_of(send(feeder, "a", version=1)) == "applied"
        with killed(cluster.nodes[0]):
            assert outcome_of(send(feeder, "b", version=3, gone=True)) == "applied"
            worker.stop()
            start_worker()
            assert outcome_of(send(other, "c", version=2)) == "stale"
        trails = current_ledger().trails
        once_it_is_back(lambda: sum(len(batch.items) for _, batch in trails.read()) == 3)
        assert [entry.delivery_id for entry in writer_for(index).trail.read("1")] == list("abc")

        with killed(cluster.nodes[1]):
            waiting = send(other, "d", version=4)
            assert (outcome_of(waiting), waiting().used) == ("redis", 0)
        record = once_it_is_back(lambda: ended("d"))
        assert (record.state, record.tries) == (State.DELIVERED, 1)
        drop_index(opensearch.url, index)


def test_a_trail_is_read_once_wherever_it_has_got_to(configure, redis_cluster, monkeypatch):
    tables = '[indexes.products]\nurl = "http://127.0.0.1:9"\nid = "id"\nversion = "version"\n'
    url = f'redis_url = "{redis_cluster.url}"\n'
    configure(url + sender_toml(SENDERS[1], 'index = "products"') + tables)
    trail = Trail("products", 100, 3600)
    for version in range(60):
        trail.add([Change("1", version, {})], [Outcome(StatusClass.SUCCESS)])
    # The keys stay where they are when another sender takes over.
    configure(url + sender_toml(SENDERS[2], 'index = "products"') + tables)
    trails, entries = Trails(current_ledger().shards), trail.read("1")
    assert [entry.version for entry in entries] == list(range(60))
    assert len(list(trails.on_the_way("products"))) == 60

    with monkeypatch.context() as patch:
        patch.setattr("hookline.ledger.trails._remove", lambda *_, **__: None)  # as if killed
        trails.pass_on()
    assert trail.read("1") == entries
    while trails.pass_on():
        pass
    assert trail.read("1") == entries and len(list(trails.read())) == 60
    assert not list(trails.on_the_way("products"))


@pytest.mark.parametrize("harm", [killed, frozen])
def test_the_api_and_the_archiver_go_on_while_the_first_shard_is_down(
    configure, harm, receiver, start_worker, tmp_path
):
    name = TENANT
    with RedisCluster(tmp_path / "cluster") as cluster:
        configure(f'redis_url = "{cluster.url}"\n{TENANTS}')
        (tenant := hookline.tenant(name)).destinations.add("orders", receiver.url("/orders"))
        kept, revoked, unseen = map(tokens.add, ("kept", "revoked", "unseen"))
        link, logged_out = (tenant.portal_url().partition("#key=")[2] for _ in range(2))
        start_worker()
        with ApiProcess(tmp_path / "api.log") as api:

            def call(secret, path=f"/api/v1/app/{name}/endpoint", **body):
                headers = {"Authorization": f"Bearer {secret}"}
                method = "POST" if body else "GET"
                return requests.request(method, api.url + path, json=body or None, headers=headers)

            def publish_and_find_in_the_archive():
                sent = call(kept, f"/api/v1/app/{name}/msg", eventType="paid", payload={"n": 1})
                assert sent.status_code == 202, sent.text
                path = f"/api/v1/app/{name}/endpoint/orders/msg?status=0"
                eventually(lambda: sent.json()["id"] in call(kept, path).text, 60, 0.2)

            api.wait_until_ready()
            assert [call(it).status_code for it in (kept, revoked, link, logged_out)] == [200] * 4
            publish_and_find_in_the_archive()
            tokens.revoke("revoked")
            tokens.log_out(tokens.find(logged_out))

            with harm(cluster.nodes[0]):
                assert [call(it).status_code for it in (logged_out, unseen)] == [503] * 2
                eventually(lambda: call(revoked).status_code == 503, timeout=5)
                publish_and_find_in_the_archive()
                assert call(link).status_code == 200
                for page in ("", "deliveries"):
                    assert "orders" in call(link, f"/portal/{page}").text
                assert call(kept, url=receiver.url("/new")).status_code == 503
                publish_and_find_in_the_archive()


def test_a_token_is_remembered_neither_past_its_expiry_nor_for_long(world, monkeypatch):
    lasting, old = tokens.add("lasting"), tokens.add("old")
    brief = tokens.add_portal_token("acme", 1, lifetime=60)
    expiring = tokens.find(brief)
    assert tokens.find(lasting) and expiring
    with monkeypatch.context() as patch:
        patch.setattr("hookline.ledger.tokens.REMEMBERED_FOR", 0)
        assert tokens.find(old)
    with killed(world.cluster.nodes[0]):
        assert tokens.find(brief) == expiring
        monkeypatch.setattr("hookline.ledger.tokens.time_of", lambda _: expiring.expires_at)
        assert tokens.find(lasting).name == "lasting"
        for secret in (old, brief):
            with pytest.raises(StoreUnavailable):
                tokens.find(secret)


def test_archiving_without_the_first_shard_leaves_out_what_it_must(configure, tmp_path):
    name = TENANT
    with RedisCluster(tmp_path / "cluster") as cluster:
        table = f'[destinations.{SECOND}]\nurl = "https://a.example"\n'
        configure(tables := f'redis_url = "{cluster.url}"\n{SQLITE}{table}')
        hookline.destinations.add(ADDED, "https://a.example", keep_payloads=False)
        hookline.tenant(name).publish("paid", 1, event_id="e")
        scope = accounts.delete(accounts.Account(name))
        for to in (ADDED, SECOND):
            send_webhook.apply_async([to, 1], {"event_id": "e"})
        configure(tables + "timeout = 9\n")  # so that the registry must be read again
        archive, roles = current_archive(), current_ledger().roles

        def archived(scope=""):
            copy_batch(archive)
            return {row.record.destination for row in archive.log.of_events(["e"], scope)}

        assert roles.hold("archiver", "this one", 60_000)
        with killed(cluster.nodes[0]):
            assert not roles.hold("archiver", "another", 60_000)
            assert roles.hold("archiver", "this one", 60_000)
            assert archived() == {SECOND} and not archived(scope)
        once_it_is_back(lambda: archived() == {SECOND, ADDED})
