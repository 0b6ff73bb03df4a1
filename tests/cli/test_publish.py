import json

import pytest
from click.testing import CliRunner

import hookline
from hookline import operations
from hookline.cli import main


def publish(*args, code=0, input=None):
    result = CliRunner().invoke(main, ["publish", *args], input=input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def _subscribers(configure, receiver):
    configure(f"""
        archive.url = "sqlite:///archive.sqlite"
        tenants.allow_networks = ["127.0.0.1/32"]
        destinations.crm = {{url = "{receiver.url("/crm")}", events = ["invoice.*"]}}
        [destinations.small]
        url = "{receiver.url("/small")}"
        events = ["invoice.paid"]
        max_backlog = 1
    """)


def test_it_reaches_subscribers_or_one_tenant_once(receiver, start_worker):
    acme = hookline.tenant("acme").destinations
    acme.add("eu", receiver.url("/eu"), channels=["eu"])
    acme.add("us", receiver.url("/us"), channels=["us"])
    for _ in range(2):
        ours = publish("invoice.paid", "--id", "a", "--job", "run", input='{"sum": 7.10}')
        theirs = publish("invoice.paid", "2", "--id", "b", "--tenant", "acme", "--channel", "eu")
    assert ours.stdout == "a\n" and "no worker is running" in ours.stderr
    assert theirs.stdout == "b\n" and "already has" in theirs.stderr
    start_worker()
    assert operations.wait("run", timeout=60).delivered == 2
    assert sorted((r.path, r.event_id, r.body) for r in receiver.wait_for(3)) == [
        ("/crm", "a", b'{"sum":7.10}'),
        ("/eu", "b", b"2"),
        ("/small", "a", b'{"sum":7.10}'),
    ]


def test_it_says_who_did_not_get_the_event():
    assert "No destination takes" in publish("order.made", "1").stderr
    publish("invoice.paid", "1")
    partial = publish("invoice.paid", "2", "--json", code=1)
    said = json.loads(partial.stdout)
    assert said["destinations"] == ["crm"] and "max_backlog" in said["refused"]["small"]
    assert f"--id {said['event_id']}" in partial.stderr
    publish("invoice.sent", "1", "--id", "a")
    conflict = publish("invoice.sent", "2", "--id", "a", code=1).stderr
    assert "a new event_id" in conflict and "--id a" not in conflict


@pytest.mark.parametrize(
    ("args", "code", "complaint"),
    [
        (["a.b", "{"], 1, "not JSON"),
        (['{"type": "left out"}', "1"], 1, "event type"),
        (["a.b", "1", "--tenant", "nobody"], 1, "no tenant 'nobody'"),
        (["a.b", "1", "--tenant", ""], 1, "no tenant ''"),
        (["a.b", "1", "--tenant", "acme", "--job", "run"], 2, "neither --source-job"),
        (["a.b", "1", "--channel", "eu"], 2, "needs --tenant"),
    ],
)
def test_mistakes_queue_nothing(args, code, complaint):
    assert complaint in publish(*args, code=code).stderr
    assert operations.status().accepted == 0 and not hookline.tenants.list_page().items
