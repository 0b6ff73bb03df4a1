"""`send_webhook` as a step in a user's own Celery app, run by that app's own worker."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hookline import operations
from hookline.ledger import current_ledger
from tests.support.waiting import eventually

APP = """
import os, hookline
from celery import Celery, chain, chord, group
from hookline import send_webhook

app = Celery("shop", broker=os.environ["SHOP_REDIS"], backend=os.environ["SHOP_REDIS"])
app.conf.task_default_queue = os.environ["SHOP_QUEUE"]

@app.task
def total(n):
    return {"total": n}

@app.task
def same(value):
    return value

@app.task
def broken():
    raise ValueError
"""
REGISTERED = APP + "hookline.register(app)\nhookline.register(app)\n"
CELERY = [sys.executable, "-m", "celery", "-A", "shop", "worker", "--pool=solo", "-l", "INFO"]
CELERY += ["--without-mingle", "--without-gossip"]
FLOWS = """
from decimal import Decimal
import pandas as pd

def step(id, payload="CANARY"):
    return send_webhook.si("billing", payload, event_id=id)

flows = [
    chain(total.s(1), step("chain", {"sum": Decimal("7.10")}), same.s()),
    chain(step("first", pd.DataFrame({"a": [None]})), same.s()),
    chain(total.s(2), send_webhook.s("billing", event_id="result")),
    chord([total.s(3), total.s(4)], send_webhook.s("billing", event_id="chord")),
    chord([total.s(5)], step("immutable-chord", b"\\xff")),
    chord([step("header-1"), step("header-2")], same.s()),
    send_webhook.si("billing", 1).set(event_id="set"),
]
print([result.get(timeout=60, interval=0.02) for result in [flow.delay() for flow in flows]])
total.apply_async([6], link=step("link"))
broken.apply_async(link_error=step("errback"))
for _ in range(2):  # as when a broker delivers one message twice
    send_webhook.si("billing", 7).apply_async(task_id="task-7")
total.delay(0).get(timeout=60)
"""


@pytest.fixture
def shop(configure, redis_server, monkeypatch, tmp_path):
    """Writes the user's app, and returns a function that runs code beside it."""
    configure('[destinations.billing]\nurl = "https://billing.invalid"\nmax_backlog = 100')
    monkeypatch.setenv("SHOP_REDIS", redis_server.url.replace("unix://", "redis+socket://"))
    monkeypatch.setenv("SHOP_QUEUE", f"shop-{os.urandom(6).hex()}")

    def run(code, app=REGISTERED):
        Path("shop.py").write_text(app)
        argv = [sys.executable, "-c", f"from shop import *\n{code}"]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    Path("shop.py").write_text(REGISTERED)
    return run


def test_chains_links_and_chords_are_delivered(shop, configure, receiver, start_worker):
    configure(f'[destinations.billing]\nurl = "{receiver.url()}"')
    theirs = start_worker(CELERY, wait=False)
    # No worker of Hookline's runs yet: a step succeeds once its event is stored.
    ids = ["chain", "first", "result", "chord", "immutable-chord", ["header-1", "header-2"], "set"]
    assert shop(FLOWS) == f"{ids}\n"
    start_worker()
    assert {request.event_id: request.body for request in receiver.wait_for(11)} == {
        "chain": b'{"sum":"7.10"}',
        "first": b'[{"a":null}]',
        "result": b'{"total":2}',
        "chord": b'[{"total":3},{"total":4}]',
        "immutable-chord": b"\xff",
        **dict.fromkeys(["header-1", "header-2", "link", "errback"], b'"CANARY"'),
        "set": b"1",
        "task-7": b"7",
    }
    assert theirs.output.count("hookline.send_webhook[task-7] succeeded") == 2
    assert operations.status().accepted == 11
    assert "CANARY" not in theirs.output


def test_a_step_waits_for_room_and_one_that_cannot_work_fails(shop, configure, start_worker):
    configure('[destinations.billing]\nurl = "https://billing.invalid"\nmax_backlog = 1')
    theirs = start_worker(CELERY, wait=False)
    shop("""if True:
        send_webhook.delay("billing", 0, event_id="in-the-way")
        chain(total.s(1), send_webhook.s("billing").set(event_id="late"), same.s()).delay()
        chain(total.s(1), send_webhook.si("biling", 1)).delay()
        chain(total.s(1), send_webhook.s("billing", 1)).delay()
    """)
    for text in "Retry in", "did you mean 'billing'", "build it with .si()":
        eventually(lambda text=text: text in theirs.output, timeout=60)
    deliveries = current_ledger().deliveries
    deliveries.discard(["billing|in-the-way"], even_pending=True)
    eventually(lambda: theirs.output.count(": 'late'") == 2, timeout=60)
    assert deliveries.body(deliveries.get("billing|late")) == b'{"total":1}'


def complaints(*calls):
    catch = "try:\n    {}\nexcept Exception as error:\n    print(error)\n"
    return "".join(map(catch.format, calls))


def test_without_register_a_step_is_refused_and_nothing_is_queued(shop, redis_server):
    calls = [
        'send_webhook.si("billing", 1)',
        'send_webhook.s("billing")',
        'chain(total.s(1), send_webhook.s("billing", 1)).delay()',
        'chain(send_webhook.s("billing", 1), total.s()).delay()',
        'total.apply_async([1], link=send_webhook.s("billing", 1))',
        'chord([total.s(1)], send_webhook.s("billing", 1)).delay()',
    ]
    said = shop(complaints(*calls), app=APP).splitlines()
    assert ["hookline.register(app)" in line for line in said] == [True] * len(calls)
    assert not redis_server.client().exists(os.environ["SHOP_QUEUE"])
    assert operations.status().accepted == 0


def test_mistakes_are_raised_as_the_step_is_built(shop):
    calls = [
        'send_webhook.si("billing", object())',
        'send_webhook.si("billing", 1, eventid="a")',
        "hookline.register(hookline.app)",
    ]
    payload, option, app = shop(complaints(*calls)).splitlines()
    assert "no JSON form" in payload and "did you mean 'event_id'" in option and "own" in app


def test_register_leaves_the_app_unconfigured_and_an_eager_step_reaches_the_outbox(shop):
    shop("""if True:
        from hookline.testing import Outbox
        assert not app.finalized and not app.configured
        app.conf.task_always_eager = True
        with Outbox() as outbox:
            chain(total.s(1), send_webhook.s("billing")).delay()
        assert [event.payload for event in outbox] == [{"total": 1}]
    """)
