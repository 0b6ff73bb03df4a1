import json
import signal
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from hookline import send_many, send_webhook
from hookline.inbound import receive
from hookline.ledger import current_ledger
from hookline.tasks.app import app
from hookline.telemetry.flower import feed
from hookline.testing import HANG, Reply
from hookline.worker.launch import gevent_command
from tests.support.celery_control import control
from tests.support.celery_nodes import LocalWorker
from tests.support.engine_proxy import EngineProxy
from tests.support.inbound import signed
from tests.support.redis_server import RedisServer
from tests.support.shop_events import Catalogue, update
from tests.support.waiting import eventually


@contextmanager
def task_events():
    events, own = [], control()
    with own.app.connection() as connection:
        receiver = own.app.events.Receiver(connection, handlers={"*": events.append})

        def capture():
            with suppress(Exception):
                receiver.capture(wakeup=False)

        thread = threading.Thread(target=capture, daemon=True)
        thread.start()
        eventually(lambda: events)
        eventually(lambda: own.enable_events(reply=True, limit=1))
        yield events
        receiver.should_stop = True
        thread.join(10)


@pytest.fixture
def worker_settings(configure, receiver):
    configure(
        f'[destinations.ok]\nurl = "{receiver.url()}"\n'
        f'[destinations.down]\nurl = "{receiver.url("/down")}"\n'
        f'[destinations.shut]\nurl = "{receiver.url("/shut")}"\n'
    )


def test_failures_are_shown_when_successes_have_spent_the_budget(celery_setup, receiver):
    receiver.script("/down", 503)
    receiver.script("/shut", 401)
    worker = celery_setup.worker
    with task_events() as events:
        names = ["ok"] * 1500 + ["down", "shut"] * 15
        send_many({"destination": name, "payload": 1} for name in names[:1500])
        receiver.wait_for(700)
        send_many({"destination": name, "payload": 1} for name in names[1500:])
        receiver.wait_for(len(names))
        assert worker.stop() == 0

        def kinds():
            return Counter(event["type"] for event in events)

        eventually(lambda: kinds()["task-retried"] == kinds()["task-failed"] == 15)
        eventually(lambda: kinds()["task-started"] == kinds()["task-succeeded"] + 30)
        assert 250 <= kinds()["task-succeeded"] < 1500


def test_an_index_write_is_active_until_the_engine_answers_and_ends_as_it_says(
    configure, start_worker, opensearch
):
    catalogue, may_answer = Catalogue(opensearch.url), threading.Event()

    def hold_writes(method, path, body):
        if "_bulk" in path:
            may_answer.wait()

    def active():
        replies = control().inspect(limit=1).active() or {}
        return sorted(task["args"][1] for tasks in replies.values() for task in tasks)

    def endings():
        ended = ("task-succeeded", "task-failed", "task-retried")
        return sorted((e["uuid"].split("~")[0], e["type"]) for e in events if e["type"] in ended)

    with EngineProxy(catalogue.url) as proxy:
        proxy.intercept = hold_writes
        configure(catalogue.toml(url=proxy.url))
        worker = start_worker()
        with task_events() as events:
            receive("shop", *signed(update("a", 1, price=1), "good"))
            receive("shop", *signed(update("b", 1, price="free"), "bad"))
            try:
                eventually(lambda: active() == ["bad", "good"])
                worker.process.terminate()  # a warm shutdown waits for them
            finally:
                may_answer.set()
            eventually(lambda: endings() == [("bad", "task-failed"), ("good", "task-succeeded")])
    assert set(catalogue.documents()) == {"a"}
    catalogue.call("DELETE", "")


def test_an_attempt_that_ends_during_shutdown_is_still_shown(celery_setup, receiver):
    receiver.script("/", Reply(delay=1))
    worker = celery_setup.worker
    with task_events() as events:
        send_webhook.delay("ok", 1, event_id="e")
        receiver.wait_for(1)
        assert worker.stop() == 0
        eventually(lambda: [e for e in events if e["type"] == "task-succeeded"])


def test_events_do_not_pile_up_while_redis_is_away(configure, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_WAITING", 5)
    monkeypatch.setattr(feed, "FLUSH_EVERY", 1e6)
    with RedisServer(tmp_path) as server:
        configure(f'redis_url = "{server.url}"')
    own = feed.Feed(SimpleNamespace(app=app, hostname="w"))
    for _ in range(2):
        own._waiting.extend({"n": n} for n in range(4))
        own.flush()
    assert [event["n"] for event in own._waiting] == [3, 0, 1, 2, 3]
    own._waiting.clear()


def test_inspect_shows_attempts_in_flight_and_nothing_private(
    configure, receiver, start_worker, tmp_path
):
    with RedisServer(tmp_path, password="private-password") as server:
        url = receiver.script("/private-path", HANG)
        configure(f"""
            redis_url = "{server.url}"
            allow_networks = ["127.0.0.1"]
            urls.secrets = ["private-secret"]
        """)
        start_worker()
        send_webhook.delay(url, "private-payload", event_id="e", headers={"X": "private-header"})
        receiver.wait_for(1)
        inspect = control().inspect(timeout=20, limit=1)
        [[active]] = inspect.active().values()
        assert active["args"] == [receiver.url(""), "e"]
        views = ("conf", "stats", "report", "reserved", "scheduled", "registered", "active_queues")
        answers = [getattr(inspect, view)() for view in views] + [inspect.query_task(active["id"])]
        assert all(answers)
        assert "error" not in {
            name for a in answers for b in a.values() if isinstance(b, dict) for name in b
        }
        assert "private-" not in repr([active, answers])


def test_task_signals_reach_their_listeners(configure, receiver, start_worker, tmp_path):
    """A pager's module is one way for a user's code to come into the tuned worker."""
    url = receiver.script("/", 503, 200)
    configure(f"""
        policies.default.base_delay = "20ms"
        paging = {{callable = "listening:page", group_wait = 0.1}}
        destinations.a.url = "{url}"
        destinations.refusing.url = "{receiver.script("/refusing", 400)}"
    """)
    program = """
from celery import signals
for name in ("task_prerun", "task_retry", "task_success"):
    getattr(signals, name).connect(lambda name=name, **_: print("heard", name), weak=False)
def page(*_): print("paged")
"""
    (tmp_path / "listening.py").write_text(program)
    worker = LocalWorker(start_worker(env={"PYTHONPATH": str(tmp_path), "PYTHONUNBUFFERED": "1"}))
    send_webhook.delay("refusing", 1)
    worker.assert_log_exists("paged")
    send_webhook.delay("a", 1).get(30)
    worker.assert_log_exists("heard task_success")
    assert (worker.logs().count("heard task_prerun"), worker.logs().count("heard task_retry")) == (
        2,
        1,
    )


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_standard_output_is_json_lines_to_the_end(configure, receiver, ending):
    url = receiver.script("/", Reply(delay=1))
    configure(f'[destinations.a]\nurl = "{url}"')
    with subprocess.Popen(
        gevent_command(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as worker:
        try:
            send_webhook.delay("a", 1, event_id="e")
            receiver.wait_for(1, timeout=60)
            worker.send_signal(ending)
            output, errors = worker.communicate(timeout=60)
        finally:
            worker.kill()
    lines = [json.loads(line) for line in output.splitlines()]
    assert any("shutdown" in line.get("message", "") for line in lines)
    assert b"Traceback" not in output + errors
    if ending != signal.SIGQUIT:
        assert current_ledger().deliveries.get("a|e").state == "delivered"
        assert "delivered" in [line.get("transition") for line in lines]
