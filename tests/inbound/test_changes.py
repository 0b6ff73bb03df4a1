"""What an index makes of a whole request: its headers, several changes, and thin events."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from hookline.drift import items, review
from hookline.errors import SettingsError
from hookline.inbound import receive
from hookline.ledger import current_ledger
from hookline.search.change import UNVERSIONED, Change
from hookline.search.thin import write_from_source
from hookline.search.writer import Writer, writer_for
from hookline.worker.launch import workers
from tests.support.catalogue import fill_sqlite, row
from tests.support.inbound import drained, ended, sender_toml, signed
from tests.support.shop_events import Catalogue
from tests.support.waiting import eventually

HOOKS = """
import json, pathlib
from hookline.search.change import Change
from hookline.search.writer import writer_for

def lines(data, event):
    for line in data["lines"]:
        yield {"id": line["sku"], "version": data["at"], "document": line | {"by": event.type}}
    yield from ({"id": id, "refetch": True} for id in data.get("touched", []))

def fetch(id):
    return json.loads((pathlib.Path(__file__).parent / "rows.json").read_text()).get(id)

def write(event):
    change = Change("a", event.data["at"], event.data["document"])
    [outcome] = writer_for("products").write([change])
    if outcome.reason == "tie" and event.data.get("insist"):
        writer_for("products").settle(change)
"""


@pytest.fixture
def catalogue(opensearch, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    catalogue = Catalogue(opensearch.url)
    yield catalogue
    catalogue.call("DELETE", "")


def toml(catalogue, index, sender='index = "products"'):
    table = f'[indexes.products]\nurl = "{catalogue.url}"\nname = "{catalogue.name}"\n'
    return sender_toml(extra=sender) + table + index


def send(id, event, type="stock", **headers):
    assert receive("shop", *signed(event, id, X_GitHub_Event=type, **headers)).status == 202


def test_expressions_read_the_type_a_header_and_the_time(configure, start_worker, catalogue):
    index = """
        id = "join('/', [header('X-Tenant'), id])"
        version = "received_at()"
        document = "{type: event_type(), at: received_at(), absent: header('X-Absent')}"
    """
    configure(toml(catalogue, index))
    send("e1", {"id": "a"}, X_Tenant="acme", X_Other="CANARY")
    [record] = current_ledger().deliveries.of_event("e1")
    assert record.headers == {"x-github-event": "stock", "x-tenant": "acme"}
    start_worker()

    assert ended("e1").last_attempt.reason == "applied"
    document = catalogue.documents()["acme/a"]
    assert round(datetime.fromisoformat(document.pop("at")).timestamp() * 1000) == record.created_at
    assert document == {"type": "stock", "absent": None}


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("header(name)", "one name in single quotes"),
        ("header('Authorization')", "may hold a credential"),
        ("a && !issue.pull_request", r"write !\(a.b\)"),
        ("event_type(id)", "takes no arguments"),
        ("a[?eventtype() == 'x']", r"there is no function eventtype\(\)"),
    ],
)
def test_an_expression_that_cannot_work_is_a_settings_error(configure, expression, message):
    with pytest.raises(SettingsError, match=message):
        configure(f'[indexes.products]\nurl = "http://127.0.0.1:1"\nid = "{expression}"')


def test_each_change_of_a_transform_that_needs_review_is_an_item_of_its_own(
    configure, start_worker, catalogue
):
    def order(**prices):
        return {"at": 1, "lines": [{"sku": sku, "price": price} for sku, price in prices.items()]}

    configure(toml(catalogue, 'transform = "hooks:lines"'))
    start_worker()
    send("first", order(a=1, b=1), "order")
    assert ended("first").last_attempt.note == "2 changes: 2 applied, 0 in review"
    send("second", order(a=2, b=2, c=2), "order")
    assert drained("sender:shop").dead == 2

    waiting = {item.document_id: item for item in items.list_items().items}
    assert {id: item.kind for id, item in waiting.items()} == {"a": "tie", "b": "tie"}
    review.resolve(waiting["a"].ref, "incoming", items.get_item(waiting["a"].ref).token)
    assert [item.document_id for item in items.list_items().items] == ["b"]
    prices = {id: (each["price"], each["by"]) for id, each in catalogue.documents().items()}
    assert prices == {"a": (2, "order"), "b": (1, "order"), "c": (2, "order")}


@pytest.mark.parametrize(("lag", "is_retried"), [(4, False), (60, True)])
def test_a_thin_event_is_not_read_from_a_replica_before_its_lag(
    configure, start_worker, catalogue, lag, is_retried
):
    fill_sqlite(row("a"))
    source = f'url = "sqlite:///shop.db"\nquery = "SELECT * FROM products"\nlag = {lag}'
    configure(toml(catalogue, f"refetch = true\n[indexes.products.source]\n{source}"))
    start_worker()
    send("e1", {"id": "a"})
    if is_retried:
        attempt = eventually(lambda: current_ledger().deliveries.of_event("e1")[0].last_attempt)
        assert "`lag`" in attempt.error and 10 < attempt.retry_after_seconds <= lag
        assert catalogue.documents() == {}
    else:
        record = ended("e1")
        assert record.ended_at - record.created_at >= lag * 1000
        assert catalogue.documents() == {"a": row("a")}


def test_a_thin_event_stores_what_the_source_has(configure, start_worker, catalogue, tmp_path):
    def outcome(event, rows, type="stock"):
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        send(id := f"e{random.random()}", event, type)
        return ended(id).last_attempt.reason

    configure(toml(catalogue, """fetch = "hooks:fetch"\nrefetch = "event_type() == 'stock'" """))
    start_worker()
    kettle = {"id": "a", "version": 5, "name": "Kettle", "stock": 3}
    assert outcome(kettle, {}, "product") == "applied"
    assert outcome({"id": "a", "stock": 9}, {"a": kettle | {"stock": 2}}) == "applied"
    assert catalogue.documents() == {"a": kettle | {"stock": 2}}
    assert outcome({"id": "unknown"}, {}) == "ignored"
    assert outcome({"id": "a"}, {}) == "applied"
    assert outcome(kettle, {}, "product") == "stale"
    assert catalogue.documents() == {}


def test_a_transform_mixes_whole_and_thin_changes(configure, start_worker, catalogue, tmp_path):
    (tmp_path / "rows.json").write_text('{"b": {"id": "b", "version": 4}}')
    index = 'transform = "hooks:lines"\nfetch = "hooks:fetch"\nrow_document = "@"\n'
    configure(toml(catalogue, index + 'row_id = "id"\nrow_version = "version"'))
    start_worker()
    send("e", {"at": 1, "lines": [{"sku": "a"}], "touched": ["b"]})
    assert ended("e").state == "delivered"
    expected = {"a": {"sku": "a", "by": "stock"}, "b": {"id": "b", "version": 4}}
    assert catalogue.documents() == expected


@pytest.mark.parametrize("is_new", [True, False])
def test_a_slow_read_of_the_source_never_undoes_a_later_one(configure, catalogue, is_new):
    now = configure(toml(catalogue, ""))
    thin, source, reads = Change("a", UNVERSIONED), {"stock": 3}, []

    def fetch(id):
        answer = Change(id, 5, dict(source))
        reads.append(answer)
        if len(reads) == 1:  # meanwhile the stock falls, and another worker stores that
            source["stock"] = 2
            with ThreadPoolExecutor() as pool:
                pool.submit(write_from_source, writer, [thin]).result()
        return answer

    writer = Writer("products", now.indexes["products"], refetch=fetch)
    if not is_new:
        writer.write([Change("a", 5, {"stock": 2})])
    [outcome] = write_from_source(writer, [thin])
    assert outcome.status_class == "success"
    assert catalogue.documents() == {"a": {"stock": 2}}


def test_refetch_needs_a_source(configure):
    with pytest.raises(SettingsError, match="set `fetch` or a live source"):
        configure('[indexes.products]\nurl = "http://127.0.0.1:1"\nrefetch = true')


def test_a_handlers_write_that_did_not_land_is_not_delivered(configure, start_worker, catalogue):
    def end(id, at, insist=False, **document):
        send(id, {"at": at, "document": document, "insist": insist})
        return ended(id)

    configure(toml(catalogue, "", 'handler = "hooks:write"\nconcurrency = 1'))
    start_worker(workers(0)[0].argv)
    assert end("new", 2, price=1).state == end("stale", 1, price=0).state == "delivered"
    assert end("tie", 2, price=2).cause == "contract:unwritten"
    refused = end("refused", 3, price="CANARY")
    assert refused.cause == "contract:unwritten"
    assert "CANARY" not in refused.last_attempt.error
    assert end("settled", 2, insist=True, price=3).state == "delivered"
    assert catalogue.documents() == {"a": {"price": 3}}

    catalogue.call("PUT", "/_settings", {"index.blocks.write": True})
    send("blocked", {"at": 4, "document": {"price": 4}})
    [held] = eventually(
        lambda: [r for r in current_ledger().deliveries.of_event("blocked") if r.attempts]
    )
    assert held.state == "pending"
    assert writer_for("products").reader.get(["a"])["a"].version == 2
