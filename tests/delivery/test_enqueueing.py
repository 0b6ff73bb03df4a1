import json
import logging
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest

import hookline
from hookline import send_many, send_webhook
from hookline.ledger import current_ledger
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def billing(deploy, receiver):
    deploy(f'[destinations.billing]\nurl = "{receiver.url("/in")}"\nmax_backlog = 600')


def accepted():
    return current_ledger().stats.totals()["webhooks"]["accepted"]


@pytest.mark.parametrize(
    ("destination", "payload", "options", "error", "words"),
    [
        ("biling", {}, {}, hookline.InvalidDestination, "did you mean 'billing'"),
        ("http://a..test/", {}, {}, hookline.InvalidDestination, "host name"),
        (None, {}, {}, hookline.InvalidDestination, "a name or a URL"),
        ("billing", float("nan"), {}, hookline.InvalidPayload, "(?i)nan"),
        ("billing", "\ud800", {}, hookline.InvalidPayload, "surrogate"),
        ("billing", b"x" * (26 << 20), {}, hookline.InvalidPayload, "max_payload"),
        ("billing", {}, {"event_id": "a\r\nb"}, hookline.InvalidEvent, "event_id"),
        ("billing", {}, {"event_id": ""}, hookline.InvalidEvent, "event_id"),
        ("billing", {}, {"event_id": "x" * 201}, hookline.InvalidEvent, "200"),
        ("billing", {}, {"event_id": 1.5}, hookline.InvalidEvent, "float"),
        ("billing", {}, {"source_job": "\x1b[2J"}, hookline.InvalidEvent, "source_job"),
        ("billing", {}, {"policy": "multiday"}, hookline.InvalidEvent, "multi_day"),
        ("billing", {}, {"headers": {"X": "a\nb"}}, hookline.InvalidEvent, "line break"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_bad_input_is_refused_and_nothing_is_queued(destination, payload, options, error, words):
    with pytest.raises(error, match=words):
        send_webhook.delay(destination, payload, **options)
    assert accepted() == 0


def test_ids_may_be_numbers_or_uuids_and_are_generated_if_left_out():
    assert send_webhook.delay("billing", {}, event_id=7).id == "7"
    assert send_webhook.delay("billing", {}, event_id=UUID(int=1)).id == str(UUID(int=1))
    assert send_webhook.delay("billing", {}).id != send_webhook.delay("billing", {}).id


def test_an_id_sent_again_is_a_no_op_or_a_conflict():
    for _ in range(2):
        send_webhook.delay("billing", {"rows": 1}, event_id="a")
    with pytest.raises(hookline.EventConflict, match="new event_id"):
        send_webhook.delay("billing", {"rows": 2}, event_id="a")
    assert accepted() == 1


@pytest.mark.parametrize(("status", "may_change"), [(400, True), (500, False)])
def test_a_dead_event_takes_other_bytes_only_if_no_attempt_can_have_acted(
    celery_setup, receiver, status, may_change
):
    receiver.script("/in", status)
    send_webhook.delay("billing", "wrong", event_id="a").get(30, propagate=False)
    receiver.script("/in", 200)
    if not may_change:
        with pytest.raises(hookline.EventConflict):
            send_webhook.delay("billing", "right", event_id="a")
    payload = "right" if may_change else "wrong"

    record = send_webhook.delay("billing", payload, event_id="a").get(30)

    assert json.loads(receiver.requests[-1].body) == payload
    assert record.attempts[0].status == status
    assert accepted() == 1


def test_send_many_says_which_events_it_stored():
    events = [{"destination": "billing", "payload": n, "event_id": f"e{n}"} for n in range(400)]
    events[321]["payload"] = float("inf")
    with pytest.raises(hookline.PartialSend) as raised:
        send_many(iter(events))
    assert raised.value.stored == [f"e{n}" for n in range(321)]
    assert isinstance(raised.value.__cause__, hookline.InvalidPayload)
    assert accepted() == 321


def test_a_full_backlog_refuses_more():
    with pytest.raises(hookline.PartialSend) as raised:
        send_many({"destination": "billing", "payload": n} for n in range(2000))
    assert len(raised.value.stored) == accepted() == 600
    with pytest.raises(hookline.BacklogFull, match="max_backlog"):
        send_webhook.delay("billing", {})


def test_countdown_and_eta_hold_an_event_back(celery_setup, receiver):
    began = time.time()
    send_webhook.apply_async(("billing", 1), countdown=0.7)
    send_webhook.apply_async(("billing", 2), eta=datetime.now(UTC) + timedelta(seconds=0.7))
    never = send_webhook.apply_async(("billing", 3), countdown=3600)
    assert min(request.time for request in receiver.wait_for(2)) >= began + 0.699
    with pytest.raises(TimeoutError):
        never.get(0.05)
    with pytest.raises(hookline.InvalidEvent, match="time zone"):
        send_webhook.apply_async(("billing", 4), eta=datetime.now())


def test_large_bytes_headers_and_content_type_arrive_as_given(celery_setup, receiver):
    body = os.urandom(3 << 20)
    send_webhook.delay("billing", body, headers={"X-Run": "7"}, content_type="text/csv").get(30)
    [request] = receiver.requests
    assert request.body == body
    assert (request.headers["X-Run"], request.headers["Content-Type"]) == ("7", "text/csv")


def test_a_call_time_url_reaches_a_private_address_only_if_allowed(celery_setup, deploy, receiver):
    refused = send_webhook.delay(receiver.url("/a"), {}).get(30, propagate=False)
    assert (refused.cause, refused.lane.text) == ("contract:address", receiver.url(""))
    assert "allow_networks" in refused.last_attempt.error
    assert not receiver.requests

    deploy(top='allow_networks = ["127.0.0.0/8"]')
    eventually(
        lambda: send_webhook.delay(receiver.url("/a"), {}).get(30, propagate=False).cause is None
    )
    for path in ("/a", "/b"):
        send_webhook.delay(receiver.url(path), {}, event_id="same").get(30)
    assert len(current_ledger().deliveries.of_event("same")) == 2


LAZY = """
import sys
from unittest import mock
from hookline import send_webhook
send_webhook.delay("billing", 1)
assert not {"celery.app", "hookline.ledger.incidents"} & set(sys.modules)
with mock.patch.object(send_webhook, "delay") as delay:
    send_webhook.delay("billing", 2)
assert delay.called
import celery
assert isinstance(send_webhook, celery.Task) and send_webhook.name == "hookline.send_webhook"
send_webhook.s("billing", 3).delay()
"""


def test_send_webhook_is_a_celery_task_that_enqueues_without_loading_celery():
    subprocess.run([sys.executable, "-c", LAZY], check=True)
    assert accepted() == 2


@pytest.mark.parametrize("setup", ["pass", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_hosts_garbage_collector_as_it_was(setup):
    code = f"""
import gc
{setup}
def state(): return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 1000
before = state()
from hookline import send_webhook
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_each_subject_of_the_ledger_loads_on_first_use():
    ledger = current_ledger()
    for name, kind in type(ledger).__annotations__.items():
        assert type(getattr(ledger, name)).__name__ == kind


def test_accepting_is_logged(caplog):
    with caplog.at_level(logging.INFO, "hookline"):
        send_webhook.delay("billing", {}, event_id="a", source_job="nightly")
    [entry] = map(json.loads, caplog.messages)
    assert (entry["transition"], entry["event_id"], entry["source_job"]) == (
        "accepted",
        "a",
        "nightly",
    )


GUEST = """
import logging, socket, sys, threading
from celery import Celery, current_app
host = Celery("host")
connect = socket.socket.connect
socket.socket.connect = None
from hookline import send_webhook
socket.socket.connect = connect
assert threading.active_count() == 1
send_webhook.delay("billing", {})
assert current_app._get_current_object() is host
assert not any(name.startswith("hookline") for name in host.tasks)
assert not logging.root.handlers
assert not {"gevent", "jmespath", "requests", "rich", "sentry_sdk", "sqlalchemy"} & set(sys.modules)
"""


def test_hookline_is_a_good_guest_and_needs_no_secrets_to_enqueue(deploy):
    deploy('[destinations.billing]\nurl = "env:UNSET_URL"\nsecrets = ["env:UNSET_SECRET"]')
    env = os.environ | {"CELERY_BROKER_URL": "memory://", "CELERY_RESULT_BACKEND": "nonsense://"}
    subprocess.run([sys.executable, "-c", GUEST], check=True, env=env)
    assert accepted() == 1
