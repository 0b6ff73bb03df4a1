"""One sender, several routes: matching, storing, forwarding, operating and changing them."""

import json
import logging
import random
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.msgpack import decode as unpackb
from standardwebhooks import Webhook

from hookline import dlq, operations, settings
from hookline.cli import main
from hookline.errors import NotFound, SettingsError
from hookline.inbound import receive
from hookline.inbound.endpoint import store_with_short_retry
from hookline.inbound.refusals import unsaved
from hookline.inbound.sender_endpoint import endpoint_for
from hookline.ledger import current_ledger
from hookline.ledger.records import AcceptResult
from hookline.worker.launch import workers
from tests.support.inbound import SECRET, drained, ended, sender_toml, signed
from tests.support.ledger import client, key, lane_state
from tests.support.metrics import samples
from tests.support.waiting import eventually

OUR_SECRET = "whsec_" + b64encode(b"k" * 32).decode()
HOOKS = """
import json, pathlib
from hookline.inbound import Reject

def on_event(event):
    with open(pathlib.Path(__file__).parent / "seen.jsonl", "a") as seen:
        seen.write(json.dumps([event.sender, event.route, event.id, event.type]) + chr(10))

def refuse(event):
    raise Reject("no")
"""
HANDLER, FORWARD = 'handler = "hooks:on_event"\n', 'destination = "crm"\n'


def route(name, keys=HANDLER, sender="shop"):
    return f'[[senders.{sender}.routes]]\nname = "{name}"\n{keys}\n'


@pytest.fixture
def set_up(configure, receiver):
    Path("hooks.py").write_text(HOOKS)

    def write(*routes, own="", crm="", scheme="github"):
        text = f'[destinations.crm]\nurl = "{receiver.url()}"\nsecrets = ["{OUR_SECRET}"]\n{crm}\n'
        return configure(text + sender_toml(extra=own, scheme=scheme) + "".join(routes))

    return write


def send(id, type="issues", event=None, sender="shop", **headers):
    event = {} if event is None else event
    return receive(sender, *signed(event, id, X_GitHub_Event=type, **headers)).status


def routes_with(id):
    return sorted(r.lane.route_name or "" for r in current_ledger().deliveries.of_event(id))


def seen():
    return sorted(map(json.loads, Path("seen.jsonl").read_text().splitlines()), key=str)


def test_types_and_filters_choose_the_routes(set_up):
    set_up(
        route("issues", HANDLER + 'types = ["issue*", "label"]'),
        route("opened", HANDLER + "filter = \"action == 'opened' && event_type() != 'label'\""),
        route("acme", FORWARD + "types = \"push\"\nfilter = \"header('X-Tenant') == 'acme'\""),
    )
    opened = {"action": "opened"}
    for number, (type, event, headers, expected) in enumerate(
        [
            ("issues", opened, {}, ["issues", "opened"]),
            ("issue_comment", {}, {}, ["issues"]),
            ("label", opened, {}, ["issues"]),
            ("labels", {}, {}, []),
            ("push", {}, {"X_Tenant": "acme"}, ["acme"]),
            ("push", {}, {"X_Tenant": "other"}, []),
        ]
    ):
        assert send(f"e{number}", type, event, **headers) == (202 if expected else 200)
        assert routes_with(f"e{number}") == expected


def test_a_type_in_the_body_chooses_a_route(set_up):
    set_up(route("paid", HANDLER + 'types = "invoice.*"'), scheme="standard")

    def status(id, body):
        now = datetime.now(UTC)
        signature = Webhook(SECRET.encode()).sign(id, now, body)
        headers = {"webhook-id": id, "webhook-timestamp": str(int(now.timestamp()))}
        return receive("shop", headers | {"webhook-signature": signature}, body.encode()).status

    assert status("paid", '{"type": "invoice.paid"}') == 202
    assert status("other", '{"type": "invoices"}') == status("none", "{}") == 200
    assert status("unreadable", "<invoice/>") == 202  # to become a dead letter, not to vanish


def test_an_event_that_no_route_takes_is_counted_logged_and_not_remembered(set_up, caplog):
    set_up(route("issues", HANDLER + 'types = "issues"'))
    with caplog.at_level(logging.INFO, "hookline.ledger"):
        assert send("p1", "push", {"secret": "CANARY"}) == 200
    assert '"transition":"ignored","event_id":"p1"' in caplog.text and "CANARY" not in caplog.text
    unsaved.flush()

    shop, issues = operations.status().senders
    assert (shop.ignored, shop.health, issues.ignored) == (1, "idle", 0)
    assert samples()["sender_ignored_total", "shop"] == 1
    assert "no route takes this push event" in CliRunner().invoke(main, ["show", "p1"]).output
    set_up(route("all"))
    assert send("p1", "push") == 202


def test_a_request_is_stored_for_all_its_routes_or_for_none(set_up):
    set_up(route("a"), route("b", HANDLER + "max_backlog = 1"), route("c"))
    assert send("first") == 202
    assert send("second") == 503
    assert routes_with("second") == []
    assert send("first") == 200
    operations.flush("shop/b", untried=True)
    assert send("second") == 202
    assert routes_with("second") == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_requests_keep_each_request_whole(set_up, seed):
    chance = random.Random(seed)
    limits = {name: chance.randint(20, 60) for name in "abc"}
    set_up(*(route(n, f'{HANDLER}types = "*{n}*"\nmax_backlog = {limits[n]}') for n in limits))
    types = {f"e{n}": "".join(chance.sample("abc", chance.randint(1, 3))) for n in range(150)}
    stored, pending = set(), dict.fromkeys(limits, 0)
    for _ in range(3):
        ids, requests, expected = chance.choices(list(types), k=200), [], []
        for id in ids:
            headers, body = signed({"pad": "x" * chance.choice([9, 20_000])}, id)
            headers = {k.lower(): v for k, v in headers.items()} | {"x-github-event": types[id]}
            requests.append((endpoint_for("shop").verify(headers, body).entries, body))
            if id in stored:
                expected.append(AcceptResult.DUPLICATE)
            elif any(pending[name] == limits[name] for name in types[id]):
                expected.append(AcceptResult.FULL)
            else:
                expected.append(AcceptResult.STORED)
                stored.add(id)
                pending |= {name: pending[name] + 1 for name in types[id]}
        assert store_with_short_retry(requests) == expected
    for id, type in types.items():
        assert routes_with(id) == (sorted(type) if id in stored else [])


def test_a_call_that_is_repeated_after_a_lost_reply_stores_once(set_up):
    set_up(route("a", HANDLER + "max_backlog = 1"), route("b"))
    headers, body = signed({}, "e")
    entries = endpoint_for("shop").verify({k.lower(): v for k, v in headers.items()}, body).entries
    for _ in range(2):
        accepted = current_ledger().deliveries.accept([(e, body) for e in entries], token="same")
        assert accepted.results == [AcceptResult.STORED] * 2
    assert lane_state("sender:shop/b").accepted == 1


def test_a_repeat_is_a_duplicate_however_the_routes_have_changed(set_up, start_worker):
    layouts = [
        lambda: set_up(own=FORWARD),
        lambda: set_up(route("a", FORWARD), route("b", FORWARD)),
        lambda: set_up(route("new", FORWARD), route("b", FORWARD), route("a", FORWARD)),
        lambda: set_up(route("b", FORWARD)),
        lambda: set_up(route("b", FORWARD), own=FORWARD),
    ]
    had = {}
    for number, layout in enumerate(layouts):
        layout()
        assert send(f"e{number}") == 202
        had[f"e{number}"] = routes_with(f"e{number}")
    for has_ended in (False, True):
        if has_ended:
            start_worker()
            eventually(lambda: operations.status().pending == 0)
        for layout in layouts:
            layout()
            assert {id: send(id) for id in had} == dict.fromkeys(had, 200)
        assert {id: routes_with(id) for id in had} == had


def test_events_that_wait_follow_their_route_through_renames(set_up, start_worker):
    set_up(own=HANDLER)
    assert send("from-own") == 202
    set_up(route("old"), route("gone", 'handler = "hooks:refuse"'))
    assert send("from-old") == 202
    set_up(route("new", HANDLER + "concurrency = 1"))
    assert send("from-new") == 202
    start_worker(workers(0)[0].argv)

    for lane in ("sender:shop", "sender:shop/old", "sender:shop/new"):
        assert drained(lane).delivered == 1
    assert [line[2] for line in seen()] == ["from-new", "from-old", "from-own"]
    limits = unpackb(client().hget(key("limits"), "sender:shop/old"))
    assert (limits["queue"], limits["concurrency"]) == ("handlers", 1)
    removed = lane_state("sender:shop/gone")
    assert (removed.delivered, removed.pending + removed.dead) == (0, 1)


def test_each_route_has_its_own_pause_dead_letters_and_counts(set_up, start_worker):
    refuse = 'handler = "hooks:refuse"\n'
    routes = route("good"), route("bad", refuse), route("worse", refuse + 'owner = "ops"')
    set_up(*routes, own='concurrency = 1\nowner = "shop-team"')
    operations.pause("shop/worse")
    start_worker(workers(0)[0].argv)
    assert [send(f"e{n}") for n in range(3)] == [202] * 3
    assert (drained("sender:shop/good").delivered, drained("sender:shop/bad").dead) == (3, 3)
    assert seen() == [["shop", "good", f"e{n}", "issues"] for n in range(3)]
    rows = [(s.name, s.health, s.pending, s.dead) for s in operations.status().senders]
    assert rows == [
        ("shop", "failing", 3, 3),
        ("shop/bad", "failing", 0, 3),
        ("shop/good", "ok", 0, 0),
        ("shop/worse", "paused", 3, 0),
    ]

    assert operations.resume("shop").changed
    drained("sender:shop/worse")

    def letters(name):
        found, cursor = [], None
        while True:
            page = dlq.list_letters(dlq.Filter(destination=name), limit=2, cursor=cursor)
            found += [(letter.destination, letter.owner) for letter in page.letters]
            if (cursor := page.next_cursor) is None:
                return found

    bad, worse = [("sender:shop/bad", "shop-team")] * 3, [("sender:shop/worse", "ops")] * 3
    assert (letters("shop/bad"), letters("shop"), letters("shop/good")) == (bad, worse + bad, [])
    assert len(operations.show("e0", "shop").deliveries) == 3
    assert [d.state for d in operations.show("e0", "shop/good").deliveries] == ["delivered"]
    metrics = samples()
    assert (metrics["route_dead_letters", "shop/bad"], metrics["sender_dead_letters", "shop"]) == (
        3,
        6,
    )
    with pytest.raises(NotFound, match="the nearest is 'shop/good'"):
        operations.pause("shop/godo")


def test_a_filter_that_fails_loses_nothing_and_is_asked_again_on_replay(set_up, start_worker):
    set_up(route("bugs", FORWARD + "filter = \"contains(labels, 'bug')\""))
    worker = start_worker()
    assert send("e", event={"title": "CANARY"}) == 202
    assert ended("e").cause == "contract:filter"
    assert "CANARY" not in worker.output
    worker.stop()

    set_up(route("bugs", FORWARD + "filter = \"labels && contains(labels, 'bug')\""))
    current_ledger().deliveries.replay([ended("e").ref])
    start_worker()
    assert drained("sender:shop/bugs").tally["ignored"] == 1
    assert lane_state("crm") is None


def test_a_destination_gets_the_bytes_signed_again_under_the_senders_id(
    set_up, start_worker, receiver
):
    other = sender_toml("other", FORWARD + "dedup = false")
    set_up(route("a", FORWARD), route("b", FORWARD), other)
    start_worker()
    body = b'{ "price":  1.10,\n"name": "caf\xc3\xa9" }'
    assert send("7", event=body, Authorization="CANARY") == 202
    assert send("7", event=body, sender="other") == send("7", event=body, sender="other") == 202
    assert send("é " * 150, event=b"<not-json/>", Content_Type="text/xml") == 202
    eventually(lambda: operations.status().pending == 0)

    got = {request.event_id: request for request in receiver.requests}
    assert len(got) == len(receiver.requests) == 4
    ours = got["shop:7"]
    assert ours.body == body and Webhook(OUR_SECRET).verify(body, dict(ours.headers))
    assert ours.headers["hookline-sender"] == "shop"
    assert ours.headers["x-github-event"] == ours.headers["webhook-event-type"] == "issues"
    assert "CANARY" not in str(ours.headers) and "x-hub-signature-256" not in ours.headers
    [odd] = [request for id, request in got.items() if id.startswith("shop:sha256:")]
    assert (odd.body, odd.headers["content-type"]) == (b"<not-json/>", "text/xml")


@pytest.mark.parametrize("key", ["id", "entity"])
def test_the_senders_token_cannot_become_an_id_or_an_entity(configure, key):
    sender = '[senders.s]\nscheme = "token"\ntoken_header = "X-Key"\nsecrets = ["t"]\n'
    named = "" if key == "id" else route("a", sender="s")
    with pytest.raises(SettingsError, match=f"in {key} names the signature"):
        configure(sender + HANDLER + named + f"{key} = \"header('X-Key')\"")


def test_a_forward_waits_for_room_at_its_destination(set_up, start_worker, receiver):
    set_up(route("a", FORWARD), crm="max_backlog = 1")
    operations.pause("crm")
    start_worker()
    assert send("e1") == 202
    drained("sender:shop/a")
    assert send("e2") == 202
    eventually(lambda: lane_state("sender:shop/a").open_until)
    assert (lane_state("crm").pending, lane_state("sender:shop/a").pending) == (1, 1)

    operations.resume("crm")
    drained("crm")
    operations.resume("shop")
    receiver.wait_for(2)
    assert {request.event_id for request in receiver.requests} == {"shop:e1", "shop:e2"}


def test_a_route_inherits_limits_but_not_those_meant_for_an_index(set_up):
    index = '[indexes.products]\nurl = "http://127.0.0.1:1"\n'
    own = 'index = "products"\nconcurrency = 500\ntimeout = 3'
    set_up(route("a"), route("b", 'index = "products"\ntimeout = 9'), index, own=own)
    found = {n: (r.concurrency, r.timeout, r.policy) for n, r in settings.current().routes.items()}
    assert found == {
        "shop": (500, 3, "search_sync"),
        "shop/a": (4, 3, "default"),
        "shop/b": (4000, 9, "search_sync"),
    }


@pytest.mark.parametrize(
    ("routes", "own", "message"),
    [
        ([route("a"), route("a")], "", 'two of its routes are called "a"'),
        ([route("a", "")], "", "exactly one of"),
        ([route("a", HANDLER + FORWARD)], "", "exactly one of"),
        ([route("a", 'destination = "crn"')], "", 'routes.a.destination.*did you mean "crm"'),
        ([route("a", 'index = "products"')], "", r"there is no \[indexes.products\]"),
        ([route("a/b")], "", "a name is up to"),
        ([route("a", HANDLER + "types = []")], "", "at least one event type"),
        ([route("a", HANDLER + 'type = "x"')], "", "types"),
        ([route("a")], 'types = "x"', "set them on each"),
        ([route("a")], 'entity = "id"', "for a handler"),
    ],
)
def test_a_mistake_in_a_route_is_named(set_up, routes, own, message):
    with pytest.raises(SettingsError, match=message):
        set_up(*routes, own=own)
