"""While a node is down, operators see what answers, and are told what is missing."""

import json
import subprocess
import sys

import pytest

import hookline
from hookline import dlq, operations, tenants
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, current_ledger
from hookline.paging import alarms
from tests.cluster.test_shard_trouble import name_on
from tests.support.archive import SQLITE, archive_now
from tests.support.console import Console, kill
from tests.support.inbound import sender_toml
from tests.support.metrics import samples
from tests.support.redis_cluster import RedisCluster

SHOPS = [name_on(node, "shop") for node in range(3)]
SENDERS = [name_on(node, "sender", "sender:") for node in range(3)]
ADDED, LIVE = name_on(1, "added"), SHOPS[1]
URL = "http://127.0.0.1:9/"
each_kind_of_node = pytest.mark.parametrize("node", [0, 2], ids=["the first shard's", "another"])


@pytest.fixture
def cluster(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(alarms, "cannot_store", lambda _: None)
    with RedisCluster(tmp_path / "cluster") as cluster:
        tables = [f'[destinations.{name}]\nurl = "{URL}"\nevents = ["*"]\n' for name in SHOPS]
        tables += [sender_toml(name, f'destination = "{LIVE}"') for name in SENDERS]
        configure(f"""
            redis_url = "{cluster.nodes[1].url}"
            allow_networks = ["127.0.0.0/8"]
            [tenants]
            allow_networks = ["127.0.0.0/8"]
            {SQLITE}
            {"".join(tables)}
        """)
        hookline.destinations.add(ADDED, URL, events=["*"])
        yield cluster


def lose(cluster, node):
    """Each destination has a dead letter."""
    for name in (*SHOPS, ADDED):
        kill(name, [f"e-{name}"], job="nightly")
    archive_now()
    cluster.nodes[node].kill()


def run(*arguments):
    command = [sys.executable, "-m", "hookline", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@each_kind_of_node
def test_commands_print_what_answers_and_then_fail(cluster, node):
    lose(cluster, node)
    down = SHOPS[node]
    for command in (["status"], ["dlq", "list"], ["log"], ["show", f"e-{LIVE}"]):
        ended = run(*command)
        assert LIVE in ended.stdout and down not in ended.stdout, ended.stderr
        assert ended.returncode == 1 and "This leaves out" in ended.stderr
    status = json.loads(run("status", "--json").stdout)
    assert (status["dead"], len(status["incidents"]), len(status["senders"])) == (3, 3, 2)
    for part in ("4 of 12 shards", down, SENDERS[node], str(cluster.nodes[node].port)):
        assert part in status["missing"]
    assert "not in the shards that answer" in run("show", f"e-{down}").stderr


def test_only_what_needs_no_other_shard_is_counted_or_changed(cluster):
    lose(cluster, 2)
    for whole in (operations.status, dlq.count, lambda: dlq.discard(dlq.Filter())):
        with pytest.raises(StoreUnavailable):
            whole()
    with pytest.raises(StoreUnavailable):
        dlq.replay(dlq.Filter(destination=SHOPS[2]))
    assert dlq.replay(dlq.Filter(destination=LIVE, status_class="auth")).count == 1
    assert dlq.discard(dlq.Filter(refs=[f"{ADDED}|e-{ADDED}"])).count == 1


@each_kind_of_node
def test_a_scrape_has_no_counter_that_would_look_like_a_reset(cluster, node):
    assert (samples()["redis_up"], samples()["shards_down"]) == (1, 0)
    lose(cluster, node)
    found = samples()
    assert (found["redis_up"], found["shards_down"], found["dead_letters", "webhooks"]) == (0, 4, 3)
    assert found["destination_deaths_total", LIVE] == 1
    assert ("accepted_total", "outbound") not in found
    assert not [key for key in found if {SHOPS[node], SENDERS[node]} & set(key)]
    assert (("sender_ignored_total", SENDERS[1]) in found) == bool(node)


@each_kind_of_node
def test_the_console_shows_what_answers(cluster, node, tmp_path):
    kill(SHOPS[node], ["first"])
    [incident] = operations.list_incidents()
    lose(cluster, node)
    with Console(tmp_path / "console.log") as console:
        console.wait_until_ready()
        paths = ["/", "/destinations", "/dead-letters", "/incidents", "/log", "/job?name=nightly"]
        paths += [f"/destination?name={LIVE}", f"/search?q=e-{LIVE}"]
        for path in (*paths, f"/destination?name=sender:{SENDERS[1]}", "/review"):
            page = console.get(path)
            assert page.status_code == 200 and "leaves out 4 of 12 shards" in page.text, path
            assert LIVE in page.text or path not in paths
        for name in (SHOPS[node], f"sender:{SENDERS[node]}"):
            assert console.get(f"/destination?name={name}").status_code == 503
        page = console.get(f"/dead-letters?incident={incident.id}")
        assert page.status_code == 503 and "leaves out 4 of 12 shards" in page.text


def elsewhere(code):
    subprocess.run([sys.executable, "-c", f"import hookline, hookline.tenants; {code}"], check=True)


@pytest.mark.parametrize("is_stale", [False, True])
def test_without_the_first_shard_only_subscribers_known_to_be_current_are_used(cluster, is_stale):
    ids = (f"t{n}" for n in range(100))
    number_of = current_ledger().shards.number_of
    id = next(id for id in ids if number_of(LaneId.messages(f"{id}@1")) > 3)
    tenant = tenants.create(id)
    tenant.destinations.add("orders", URL)
    hookline.publish("invoice.paid", 0)
    tenant.publish("invoice.paid", 0)
    if is_stale:
        elsewhere(
            f"hookline.destinations.remove('{ADDED}');"
            f"hookline.tenants.get('{id}').destinations.remove('orders')"
        )
    cluster.nodes[0].kill()
    with pytest.raises(hookline.HooklineError) as failure:
        hookline.publish("invoice.paid", 1)
    if is_stale:
        assert type(failure.value) is StoreUnavailable
        with pytest.raises(StoreUnavailable):
            tenant.publish("invoice.paid", 1)
    else:
        assert list(failure.value.refused) == [SHOPS[0]]
        assert tenant.publish("invoice.paid", 1).destinations == ("orders",)
