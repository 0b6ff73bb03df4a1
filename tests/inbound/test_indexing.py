"""Signed events through real workers into a real OpenSearch."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from hookline import send_webhook
from hookline.errors import NotFound
from hookline.inbound import receive
from hookline.inbound.indexing import change_of
from hookline.ledger import LaneId, current_ledger
from hookline.search.change import Change
from hookline.search.internal_changes import enqueue_changes
from hookline.worker.launch import gevent_command
from tests.support.engine_proxy import EngineProxy
from tests.support.inbound import drained, ended, signed
from tests.support.pager_standins import SentryStandIn
from tests.support.shop_events import Catalogue, delete, shuffled_history, update
from tests.support.waiting import eventually
from tests.support.workers import PLAIN_CELERY


@pytest.fixture
def catalogue(opensearch):
    catalogue = Catalogue(opensearch.url)
    yield catalogue
    catalogue.call("DELETE", "")


def send(delivery_id, event, **headers):
    return receive("shop", *signed(event, delivery_id, **headers)).status


def outcome_of(delivery_id, event, **headers):
    assert send(delivery_id, event, **headers) == 202
    return ended(delivery_id).last_attempt.reason


@pytest.mark.parametrize(("seed", "dedup"), [(1, "true"), (2, "false"), (3, "false")])
def test_any_order_and_repetition_ends_in_the_same_index(
    configure, start_receiver, start_worker, catalogue, seed, dedup
):
    configure(catalogue.toml(f"dedup = {dedup}"))
    deliveries, documents = shuffled_history(random.Random(seed), products=80)
    start_worker(), start_worker()
    server = start_receiver()
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda d: server.post(*signed(d[1], d[0])).status, deliveries))

    lane = drained("sender:shop")
    assert catalogue.documents() == documents
    events = len(dict(deliveries) if dedup == "true" else deliveries)
    assert statuses.count(202) == lane.delivered == events
    assert statuses.count(200) == lane.tally.get("duplicate", 0) == len(deliveries) - events
    assert lane.tally["applied"] and lane.tally["stale"]


@pytest.mark.parametrize("argv", [None, PLAIN_CELERY], ids=["tuned", "plain"])
def test_each_event_says_what_became_of_it(configure, start_worker, catalogue, argv):
    configure(catalogue.toml())
    worker = start_worker(argv)
    form = b"payload=%7B%22product%22%3A%7B%22id%22%3A%22f%22%2C%22version%22%3A1%7D%7D"
    exact = b'{"product": {"id": "x", "version": 1, "price": 0.10000000000000000001}}'
    assert outcome_of("new", update("a", 9)) == "applied"
    assert outcome_of("old", update("a", 8)) == "stale"
    assert outcome_of("tie", update("a", 9, name="CANARY")) == "tie"
    assert outcome_of("ping", {"zen": "CANARY"}) == "ignored"
    assert outcome_of("unversioned", update("a", "CANARY")) == "mapping"
    assert outcome_of("xml", b"<CANARY/>") == "undecodable"
    assert outcome_of("form", form, Content_Type="application/x-www-form-urlencoded") == "applied"
    assert outcome_of("exact", exact) == "applied"

    assert [ended(id).cause for id in ("tie", "unversioned")] == ["review", "review"]
    assert b"0.10000000000000000001" in catalogue.call("GET", "/_doc/x").data
    stamp = catalogue.call("GET", "/_doc/a").json()["_source"]["_hookline"]
    assert (stamp["sender"], stamp["delivery_id"]) == ("shop", "new")
    tie = ended("tie")
    assert (
        change_of("products", tie, current_ledger().deliveries.body(tie)).document["name"]
        == "CANARY"
    )
    assert "CANARY" not in worker.output

    assert outcome_of("gone", delete("a", 9)) == "applied"
    assert set(catalogue.documents()) == {"f", "x"}


def test_a_backlog_goes_in_bulk_and_one_bad_document_spoils_no_other(
    configure, start_worker, catalogue
):
    with EngineProxy(catalogue.url) as proxy:
        configure(catalogue.toml(url=proxy.url))
        for number in range(100):
            send(f"d{number}", update(f"p{number}", 1, price="free" if number == 50 else number))
        start_worker()
        lane = drained("sender:shop")
    assert (lane.delivered, lane.dead, ended("d50").cause) == (99, 1, "review")
    assert len(catalogue.documents()) == 99
    assert 0 < sum("_bulk" in path for path in proxy.paths) <= 10


def test_events_that_wait_for_the_engine_outnumber_the_slots_and_leave_room_for_webhooks(
    configure, start_worker, catalogue, receiver
):
    may_answer, slots = threading.Event(), 30

    def hold_writes(method, path, body):
        if "_bulk" in path:
            may_answer.wait()

    def in_flight():
        return current_ledger().lanes.get(LaneId.sender("shop")).in_flight

    with EngineProxy(catalogue.url) as proxy:
        proxy.intercept = hold_writes
        configure(catalogue.toml(url=proxy.url) + f'[destinations.crm]\nurl = "{receiver.url()}"\n')
        for number in range(150):
            send(f"d{number}", update(f"p{number}", 1))
        start_worker(gevent_command(slots))
        try:
            eventually(lambda: in_flight() > 1.5 * slots)
            send_webhook.delay("crm", {})
            receiver.wait_for(1)
            assert in_flight() < 3 * slots
        finally:
            may_answer.set()
        assert drained("sender:shop").delivered == 150


def test_exhausted_writes_page_once_and_a_replay_passes_dedup_but_never_the_guard(
    configure, start_worker, catalogue
):
    with EngineProxy(catalogue.url) as proxy, SentryStandIn() as sentry:
        configure(
            catalogue.toml(url=proxy.url)
            + '[policies.search_sync]\nmax_attempts = 3\nbase_delay = "20ms"\njitter = "1ms"\n'
            + f'[paging]\ngroup_wait = "1s"\nsentry_dsn = "{sentry.dsn}"\n'
        )
        proxy.intercept = lambda _, path, __: (500, {}) if "_bulk" in path else None
        for id in "abc":
            send(id, update(id, 1))
        start_worker()
        letters = [ended(id) for id in "abc"]
        assert {(letter.cause, letter.tries) for letter in letters} == {("budget", 3)}
        eventually(lambda: sentry.events)

        proxy.intercept = lambda *_: None
        assert send("a", update("a", 1)) == 200
        assert outcome_of("b2", update("b", 2)) == outcome_of("c2", delete("c", 2)) == "applied"
        current_ledger().deliveries.replay([letter.ref for letter in letters])
        assert [ended(id).last_attempt.reason for id in "abc"] == ["applied", "stale", "stale"]
        assert {id: d["version"] for id, d in catalogue.documents().items()} == {"a": 1, "b": 2}
        assert len(sentry.events) == 1


def test_changes_that_hookline_finds_itself_take_the_same_path(configure, start_worker, catalogue):
    configure(catalogue.toml())
    start_worker()
    assert outcome_of("live", update("a", 5)) == "applied"
    changes = [
        (Change("a", 4, {"id": "a", "version": 4}), "0/1"),
        (Change("b", 2**63 - 1, {"price": Decimal("1.10")}), "0/2"),
    ]
    assert enqueue_changes("cdc", "products", changes) == 2
    assert enqueue_changes("cdc", "products", changes) == 0
    assert [ended(id).last_attempt.reason for id in ("0/1", "0/2")] == ["stale", "applied"]
    stored = catalogue.call("GET", "/_doc/b").data
    assert b"1.10" in stored and b'"cdc:products"' in stored
    enqueue_changes("reconcile", "products", [(Change("a", 6, deleted=True), "run-1/a")])
    assert ended("run-1/a").lane.text == "sender:reconcile:products"
    assert set(catalogue.documents()) == {"b"}
    with pytest.raises(NotFound):
        enqueue_changes("cdc", "nope", changes)
