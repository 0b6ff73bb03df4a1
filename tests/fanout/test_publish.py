import asyncio
import pickle
import subprocess
import sys
import time
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hookline
from hookline import destinations, publish, send_webhook
from hookline.destinations.subscriptions import Subscriptions
from hookline.ledger import current_ledger
from hookline.sending import publish as publishing
from tests.support.ledger import client, key
from tests.support.redis_server import RedisServer


def table(name, events, url="https://receiver.invalid/in", extra=""):
    return f'[destinations.{name}]\nurl = "{url}"\nevents = {events}\n{extra}\n'


def test_each_subscriber_gets_the_same_id_bytes_and_type(configure, receiver, start_worker):
    configure(
        'allow_networks = ["127.0.0.1"]\n'
        + table("exact", ["invoice.paid", "invoice.*"], receiver.url("/exact"))
        + table("other", ["order.*"], receiver.url("/other"))
        + table("silent", [], receiver.url("/silent"))
    )
    destinations.add("customer", receiver.url("/customer"), events="*")
    published = publish("invoice.paid", {"n": 1}, event_id="i-1", headers={"X-Run": "7"})
    assert len(client().keys(key("body", "*"))) == 1
    start_worker()
    assert set(published.get(30)) == {"exact", "customer"}
    seen = [
        (r.path, r.event_id, r.body, r.headers["webhook-event-type"], r.headers["X-Run"])
        for r in receiver.requests
    ]
    assert sorted(seen) == [
        (path, "i-1", b'{"n":1}', "invoice.paid", "7") for path in ("/customer", "/exact")
    ]


def test_a_full_or_conflicting_subscriber_costs_the_others_nothing(configure):
    configure(
        table("full", ["a"], extra="max_backlog = 1") + table("used", ["a"]) + table("fine", ["a"])
    )
    send_webhook.delay("full", 0)
    send_webhook.delay("used", "other bytes", event_id="e")
    with pytest.raises(hookline.PartialPublish, match="1 destinations but not for 2") as caught:
        publish("a", 1, event_id="e")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.published.destinations == ("fine",)
    assert {name: type(why) for name, why in error.refused.items()} == {
        "full": hookline.BacklogFull,
        "used": hookline.EventConflict,
    }
    assert current_ledger().deliveries.get("fine|e").state == "pending"


def test_a_publish_that_redis_cut_short_can_be_finished(configure, monkeypatch):
    configure("".join(table(f"d{n}", ["a"]) for n in range(300)))
    store, calls = publishing.store, []

    def store_once(batch, **options):
        calls.append(batch)
        if len(calls) == 2:
            raise hookline.StoreUnavailable("gone")
        return store(batch, **options)

    monkeypatch.setattr(publishing, "store", store_once)
    with pytest.raises(hookline.PartialPublish) as caught:
        publish("a", 1)
    published, refused = caught.value.published, caught.value.refused
    assert (len(published.destinations), len({*published.destinations, *refused})) == (250, 300)
    assert len(publish("a", 1, event_id=published.id).destinations) == 300
    assert current_ledger().stats.totals()["webhooks"]["accepted"] == 300


def test_a_large_payload_is_held_once(configure):
    configure("".join(table(f"d{n}", ["a"]) for n in range(30)))
    body = b"x" * 200_000
    published = publish("a", body)
    assert len(client().keys(key("body", "*"))) == 1
    assert [
        current_ledger().deliveries.body(r)
        for r in current_ledger().deliveries.of_event(published.id)
    ] == [body] * 30


def test_an_event_is_checked_even_if_nobody_subscribes(configure):
    configure()
    assert publish("a", 1).destinations == ()
    for event_type in ("", "a b", "a\r\nX: 1", "a.*", None, "a" * 201):
        with pytest.raises(hookline.InvalidEvent, match="event type"):
            publish(event_type, 1)
    with pytest.raises(hookline.InvalidPayload):
        publish("a", object())
    with pytest.raises(hookline.InvalidEvent, match="leave it out"):
        publish("a", 1, headers={"Webhook-Event-Type": "b"})
    with pytest.raises(TypeError, match="did you mean 'source_job'"):
        publish("a", 1, sourcejob="x")


@given(st.lists(st.lists(st.text("ab.*", max_size=4))), st.text("ab.", min_size=1, max_size=4))
def test_subscriptions_match_as_shell_patterns_do(patterns, event_type):
    known = {str(n): SimpleNamespace(events=own, max_backlog=1) for n, own in enumerate(patterns)}
    expected = {n for n in known if any(fnmatchcase(event_type, p) for p in known[n].events)}
    assert {lane.name for lane in Subscriptions(known).to(event_type)} == expected


def test_each_async_caller_gets_its_own_answer(configure):
    configure(table("a", ["t"]))

    async def main():
        return await asyncio.gather(
            send_webhook.adelay("a", 1, event_id="x"),
            send_webhook.adelay("nowhere", 1),
            send_webhook.adelay("a", 2, event_id="x"),
            hookline.apublish("t", 1),
            *(send_webhook.adelay("a", n, event_id=n) for n in range(600)),
            return_exceptions=True,
        )

    first, unknown, conflict, published, *rest = asyncio.run(main())
    assert (first.id, first.state, published.destinations) == ("x", "pending", ("a",))
    assert (type(unknown), type(conflict)) == (hookline.InvalidDestination, hookline.EventConflict)
    assert [sent.id for sent in rest] == [str(n) for n in range(600)]
    assert current_ledger().stats.totals()["webhooks"]["accepted"] == 602


def test_the_event_loop_runs_on_while_redis_is_slow(configure, tmp_path):
    with RedisServer(tmp_path) as server:
        configure(f'redis_url = "{server.url}"\n' + table("a", ["t"]))
        admin = server.client()
        admin.client_pause(30_000, all=False)

        async def main():
            calls = asyncio.gather(send_webhook.adelay("a", 1), hookline.apublish("t", 1))
            deadline = time.monotonic() + 20
            while admin.info("clients")["blocked_clients"] < 2:
                assert time.monotonic() < deadline
                await asyncio.sleep(0.01)
            admin.client_unpause()
            await calls

        asyncio.run(main())
        assert current_ledger().stats.totals()["webhooks"]["accepted"] == 2


def test_enqueueing_loads_no_http_stack_and_no_tracing(configure):
    configure(table("a", ["t"]))
    script = """
import sys, hookline
hookline.send_webhook.delay("a", 1)
hookline.publish("t", 1)
heavy = {"requests", "urllib3", "gevent", "sentry_sdk", "opentelemetry.sdk.trace"}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
