"""The page for work that nobody is doing."""

import threading

from hookline import send_webhook
from hookline.ledger import current_ledger
from hookline.ledger.records import Queue
from hookline.ledger.script_constants import WORKER_SILENCE
from hookline.paging import alarms
from hookline.paging.conditions import STALLED, open_conditions
from hookline.testing.receiver import HANG
from hookline.worker.launch import command as worker_command
from tests.faults.launcher import command
from tests.support.ledger import client, key, lane_id
from tests.support.redis_clock import RedisClock
from tests.support.waiting import eventually


def go_unserved(queue):
    client().hset(key("seen"), queue, current_ledger().now() - WORKER_SILENCE - 1000)


def test_enqueueing_pages_once_when_no_worker_is_left_and_a_worker_resolves_it(
    deploy, pager, start_worker
):
    deploy()
    send_webhook.delay("shop", 1)
    go_unserved(Queue.WEBHOOKS)
    for n in range(3):
        client().delete(key("lock", "stalled"))  # a minute passes
        send_webhook.delay("shop", n)
        for thread in threading.enumerate():
            if thread.name == "hookline-alarm":
                thread.join()
    assert pager.calls == 1 and "no worker has served" in pager.texts[0]
    start_worker()
    eventually(lambda: not pager.open)
    assert pager.calls == 2


def test_a_worker_that_is_only_late_to_reconnect_is_no_stall(deploy, pager):
    deploy()
    send_webhook.delay("shop", 1)
    go_unserved(Queue.WEBHOOKS)
    threading.Timer(0.5, current_ledger().leases.renew, ["worker", [Queue.WEBHOOKS], []]).start()
    alarms.watch_for_stall()
    assert pager.calls == 0


def test_paused_and_future_work_is_not_stalled(deploy):
    deploy()
    send_webhook.apply_async(["shop", 1], countdown=3600)
    go_unserved(Queue.WEBHOOKS)
    assert alarms.stall_reason() is None
    current_ledger().lanes.set_paused(lane_id("shop"), Queue.WEBHOOKS, True)
    client().set(key("lock", "stalled"), "another process")
    send_webhook.delay("shop", 2)
    assert alarms.stall_reason() is None
    current_ledger().lanes.set_paused(lane_id("shop"), Queue.WEBHOOKS, False)
    assert alarms.stall_reason()


def test_work_past_its_deadline_pages_until_it_moves(deploy, receiver, pager, start_worker):
    limits = "timeout = 60\nconcurrency = {}\n[policies.default]\nmax_elapsed = 0.2"
    deploy(rest=limits.format(1))
    receiver.script("/shop", lambda request: HANG if request.body == b"1" else 200)
    send_webhook.delay("shop", 1, event_id="a")
    stuck = send_webhook.delay("shop", 2, event_id="b")
    start_worker(command(DEADLINE_GRACE=0))
    assert "shop are past their deadline" in eventually(lambda: pager.texts)[0]
    deploy(rest=limits.format(2))
    assert stuck.get(30).state == "delivered"
    eventually(lambda: not pager.open)
    assert len(pager.alerts) == 1


def test_pages_that_no_worker_takes_are_a_stall(deploy, receiver, pager, start_worker):
    deploy()
    receiver.script("/shop", 401)
    send_webhook.delay("shop", 1)
    go_unserved(Queue.DEAD_LETTER)
    start_worker(worker_command("gevent", 10, Queue.WEBHOOKS))
    assert "due on the dead_letter queue" in eventually(lambda: pager.texts)[0]


def test_each_late_destination_pages_its_own_owner_and_loses_nothing(
    deploy, pager, start_worker, monkeypatch
):
    url = 'url = "http://127.0.0.1:9/"'
    deploy(rest=f'owner = "shop-team"\n[destinations.crm]\n{url}\nowner = "crm-team"')
    clock, results = RedisClock(monkeypatch), [send_webhook.delay(n, 1) for n in ("shop", "crm")]

    def stalled_after(minutes):
        clock.move(minutes)
        current_ledger().leases.renew("busy worker", list(Queue), [])
        alarms.watch_for_stall()
        return sorted(str(incident.lane) for incident in open_conditions(STALLED))

    assert stalled_after(45.5) == []
    assert stalled_after(1) == ["crm", "shop"]
    assert [result.record().state for result in results] == ["pending", "pending"]
    start_worker(worker_command("gevent", 10, Queue.DEAD_LETTER))
    eventually(lambda: len(pager.alerts) == 2)
    for name in "shop", "crm":
        assert any(f"for {name} are" in text and f"{name}-team" in text for text in pager.texts)
    current_ledger().deliveries.discard([results[0].record().ref], even_pending=True)
    assert stalled_after(0) == ["crm"]
