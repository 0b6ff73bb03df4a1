"""Processes that start, and tokens that are revoked, while the first shard is down."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import requests

import hookline
from hookline import send_webhook
from hookline.destinations import unknown
from hookline.destinations.limits import publish_limits
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.records import State
from hookline.operations import audit, moving, tokens
from hookline.worker import preflight
from tests.cluster.test_shard_trouble import (
    ADDED,
    BROKEN,
    SECOND,
    TENANT,
    THIRD,
    frozen,
    killed,
    name_on,
    once_it_is_back,
)
from tests.support.api import TENANTS, ApiProcess
from tests.support.pager_standins import PagerDutyStandIn
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import eventually

NEW = name_on(2, "new")


@pytest.fixture
def world(configure, receiver, tmp_path):
    """`world.deploy(*names)` writes settings with those destinations."""
    with RedisCluster(tmp_path / "cluster") as cluster, PagerDutyStandIn() as pager:
        url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in cluster.nodes)

        def deploy(*names, keys="", top=f'environment = "live"\nredis_url = "{url}"'):
            tables = (f'[destinations.{n}]\nurl = "{receiver.url(f"/{n}")}"\n{keys}' for n in names)
            configure(f"""
                {top}
                allow_networks = ["127.0.0.0/8"]
                [paging]
                group_wait = 0.1
                pagerduty_key = "{pager.key}"
                pagerduty_url = "{pager.url}"
                {TENANTS}
                {"".join(tables)}
            """)

        deploy(SECOND, BROKEN)
        yield SimpleNamespace(first=cluster.nodes[0], pager=pager, deploy=deploy, url=url)


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=90)
    return done.stdout + done.stderr


@pytest.mark.parametrize("harm", [killed, frozen])
def test_a_deployment_is_rolled_out_meanwhile(world, harm, receiver, start_worker):
    receiver.script(f"/{BROKEN}", 401)
    hookline.destinations.add(ADDED, receiver.url("/added"))
    (tenant := hookline.tenant(TENANT)).destinations.add("orders", receiver.url("/orders"))
    assert start_worker().stop() == 0
    unknown_to_it = send_webhook.delay(ADDED, 1)
    tenant.publish("paid", 2, event_id="of-tenant")

    with harm(world.first):
        world.deploy(SECOND, BROKEN, NEW, keys="concurrency = 3\n")
        worker = start_worker()
        send = f"import hookline; print(hookline.send_webhook.delay({NEW!r}, 3).get(60).state)"
        assert "delivered" in python("-c", send).splitlines()
        send_webhook.delay(BROKEN, 4)
        eventually(lambda: any(BROKEN in text for text in world.pager.texts), timeout=60)
        db = current_ledger().shards.of(LaneId.destination(NEW))
        assert db.command("HEXISTS", db.key("limits"), NEW)
        eventually(lambda: any(it["event_id"] == unknown_to_it.id for it in worker.transitions))

    # What only the first shard could describe has waited, and spent no attempt.
    record = once_it_is_back(lambda: unknown_to_it.get(60))
    assert (record.state, record.tries) == (State.DELIVERED, 1)
    eventually(lambda: receiver.effects["of-tenant"], timeout=60)
    once_it_is_back(lambda: NEW in current_ledger().deployment.destination_names())


def test_a_worker_is_refused_for_the_same_reasons_meanwhile(
    world, configure, receiver, monkeypatch
):
    monkeypatch.setattr("hookline.settings.load._steady_time", lambda sign: 0)
    hookline.destinations.add(ADDED, receiver.url("/added"))
    hookline.destinations.remove(ADDED)
    publish_limits()
    with killed(world.first):
        assert preflight.problems(["webhooks"]) == []
        world.deploy(SECOND, top=f'environment = "staging"\nredis_url = "{world.url}"')
        assert 'belongs to the environment "live"' in preflight.problems(["webhooks"])[0]
        configure(f'environment = "live"\nredis_url = "{world.url}"')
        assert "has no tables" in preflight.problems(["webhooks"])[0]
        # It would inherit the events of the removed destination, so it waits to be told so.
        world.deploy(SECOND, ADDED)
        with pytest.raises(StoreUnavailable):
            preflight.problems(["webhooks"])


def test_the_first_worker_of_a_new_deployment_waits(world, start_worker):
    with killed(world.first):
        worker = start_worker(wait=False)
        eventually(lambda: "waiting for Redis, to check" in worker.output, timeout=60)
        assert current_ledger().deployment.environment() is None
    worker.wait_until_ready()
    assert "Frequent restarts" not in worker.output


@pytest.mark.parametrize("has_added", [False, True], ids=["the file's", "a run-time one"])
def test_a_new_process_publishes_only_if_it_knows_every_subscriber(world, has_added, receiver):
    world.deploy(THIRD, keys='events = ["*"]\n', top="")
    if has_added:
        hookline.destinations.add(ADDED, receiver.url("/added"), events=["*"])
    publish_limits()
    secret = tokens.add("moved")
    moving.move(world.url)
    world.deploy(THIRD, keys='events = ["*"]\n', top=f'redis_url = "{world.url}"')
    assert tokens.find(secret)
    with killed(world.first):
        output = python("-c", "import hookline; hookline.publish('paid', 1, event_id='e')")
        assert ("StoreUnavailable" in output) == has_added, output
        assert len(current_ledger().deliveries.get_many([f"{THIRD}|e"])) == (not has_added)
        # The move has also given the other shards the rest of what they need now.
        assert preflight.problems(["webhooks"]) == []
        tokens.revoke("moved")


def test_a_worker_gives_the_other_shards_the_copies_that_they_lack(world, receiver, start_worker):
    """They were down at the time, or an earlier version made no copy."""
    hookline.destinations.add(ADDED, receiver.url("/added"), events=["*"])
    tokens.add("leaked")
    others, names = current_ledger().shards.all[1:], ("destinations_changed", "tokens")
    for db in others:
        db.command("DEL", *map(db.key, names))
    worker = start_worker()
    eventually(lambda: all(db.command("EXISTS", *map(db.key, names)) == 2 for db in others))
    worker.stop()
    with killed(world.first):
        assert "StoreUnavailable" in python("-c", "import hookline; hookline.publish('paid', 1)")
        tokens.revoke("leaked")


def test_events_that_cannot_be_looked_up_are_put_off_for_longer_and_longer(monkeypatch):
    monkeypatch.setattr(unknown, "_failed_at", -1000.0)
    monkeypatch.setattr(unknown, "_failing_since", -1000.0)
    times = iter([0, 5, 100, 200, 300, 400, 500, 600, 700, 1000])
    monkeypatch.setattr(unknown, "time", SimpleNamespace(monotonic=lambda: next(times)))
    assert [unknown.wait_for_redis() for _ in range(10)] == [1, 1, 10, 20, 30, 40, 50, 60, 60, 1]


@pytest.mark.parametrize("harm", [killed, frozen])
def test_a_token_that_is_revoked_meanwhile_stays_revoked(world, harm, tmp_path):
    hookline.tenant(TENANT).destinations.add("orders", "https://hooks.example.com/in")
    kept, leaked = tokens.add("kept"), tokens.add("leaked")
    with ApiProcess(tmp_path / "api.log") as api:

        def status(secret, path=f"/api/v1/app/{TENANT}/endpoint"):
            headers = {"Authorization": f"Bearer {secret}"}
            return requests.get(api.url + path, headers=headers, timeout=60).status_code

        api.wait_until_ready()
        assert [status(kept), status(leaked)] == [200, 200]
        with harm(world.first):
            assert "Revoked leaked." in python("-m", "hookline", "tokens", "revoke", "leaked")
            assert [status(kept), status(leaked)] == [200, 503]
            with pytest.raises(StoreUnavailable):
                tokens.revoke("misspelt")

        # No worker runs, so the API has to find the revocation by itself.
        assert eventually(lambda: {status(leaked)} - {503}, timeout=90) == {401}
    assert once_it_is_back(lambda: [it.name for it in tokens.list_all()]) == ["kept"]
    [entry] = (it for it in audit.entries() if it.action == "revoke token")
    assert entry.detail == {"token": "leaked"}
    assert tokens.find(tokens.add("leaked"))


def test_a_worker_takes_a_revocation_to_the_first_shard(world, start_worker):
    digest = tokens.digest_of(tokens.add("leaked"))
    start_worker()
    with killed(world.first):
        tokens.revoke("leaked", "ada")
    once_it_is_back(lambda: any(it.actor == "ada" for it in audit.entries()))
    assert current_ledger().tokens.get_many([digest]) == [None]
