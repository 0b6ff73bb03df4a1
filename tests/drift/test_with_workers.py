"""Signed events, real workers, a real source and a real index."""

import hashlib
import hmac
import itertools
import json
import random
import signal
import threading
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from hookline import dlq
from hookline.doctor import index_checks
from hookline.drift import periodic, review
from hookline.drift.reconcile import reconcile
from hookline.drift.trace import trace
from hookline.inbound import receive
from hookline.ledger import current_ledger
from hookline.search.cdc.rows import Captured, Unusable
from hookline.search.cdc.store import store_batch
from hookline.search.change import Change
from hookline.search.writer import writer_for
from hookline.worker.maintenance import Maintenance
from tests.support.catalogue import fill_sqlite, index_rows, row, versions
from tests.support.changes import name_of
from tests.support.ledger import client, key, lane_state, wait_for_command
from tests.support.waiting import eventually, free_port

SQLITE = 'source = { url = "sqlite:///shop.db", query = "SELECT * FROM products" }'


@pytest.fixture
def shop(bench, configure, opensearch):
    def set_up(more="", url=opensearch.url):
        configure(f"""
            [senders.shop]
            scheme = "github"
            secrets = ["s3cret"]
            index = "products"
            [indexes.products]
            url = "{url}"
            name = "{bench.name}"
            id = "product.id"
            version = "product.version"
            document = "product"
            deleted = "deleted"
            {more}
        """)
        return writer_for("products")

    return set_up


@pytest.fixture
def worker_settings(shop):
    shop()


def post(product, id=None, deleted=False):
    body = json.dumps({"product": product, "deleted": deleted}).encode()
    signature = "sha256=" + hmac.new(b"s3cret", body, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": id or uuid4().hex}
    assert receive("shop", headers, body).status == 202


def drained():
    eventually(lambda: not lane_state("sender:shop").pending, timeout=60)


def levels():
    return {finding.check: finding.level for finding in index_checks.findings()}


def test_reconciling_under_live_events_mends_the_lost_ones_and_harms_none(
    shop, postgres, start_worker
):
    url, stop = postgres.create_database(), threading.Event()
    writer = shop(f'source = {{ url = "{url}", query = "SELECT * FROM products" }}')
    database = psycopg.connect(url, autocommit=True)
    database.execute("CREATE TABLE products (id text PRIMARY KEY, version int, name text)")
    start_worker()

    def trade():
        chance = random.Random(1)
        for version in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            product, deleted = row(f"p{chance.randrange(150)}", version), chance.random() < 0.3
            with database.transaction():
                database.execute("DELETE FROM products WHERE id = %(id)s", product)
                if not deleted:
                    sql = "INSERT INTO products VALUES (%(id)s, %(version)s, %(name)s)"
                    database.execute(sql, product)
            if chance.random() < 0.8:
                post(product, deleted=deleted)

    (trader := threading.Thread(target=trade)).start()
    try:
        eventually(lambda: len(versions(writer)) > 50)
        reports = [reconcile("products", apply=True, max_deletes=150) for _ in range(12)]
    finally:
        stop.set()
        trader.join()
    drained()
    reports.append(reconcile("products", apply=True, max_deletes=150))
    with database:
        assert versions(writer) == dict(
            database.execute("SELECT id, version FROM products").fetchall()
        )
    assert all(report.in_sync for report in reports)
    assert sum(report.written for report in reports) > 0
    assert review.list_items().total == 0


def test_a_senders_tie_and_unreadable_event_are_reviewed(celery_setup, cli):
    writer = writer_for("products")
    post(row("a", 9, "first"))
    drained()
    post(row("a", 9, "second"), "evt-tie")
    post({"id": "b"}, "evt-bad")
    drained()
    assert {i.event_id: i.kind for i in review.list_items().items} == {
        "evt-tie": "tie",
        "evt-bad": "mapping",
    }
    assert "hookline review show evt-tie" in trace("products", "a").verdict
    assert "evt-bad" in cli("review").output

    review.resolve("evt-tie", "incoming", review.get_item("evt-tie").token)
    review.resolve("evt-bad", "edit", review.get_item("evt-bad").token, document=row("b", 2))
    assert (name_of(writer), name_of(writer, "b")) == ("second", "v2")
    assert lane_state("sender:shop").delivered == 3


def test_a_worker_refetches_a_tie_from_postgres(shop, postgres, start_worker):
    query = "SELECT 'a' AS id, 9 AS version, 'true' AS name"
    writer = shop(f'source = {{ url = "{postgres.url}", query = "{query}" }}')
    post(row("a", 9, "first"))
    post(row("a", 9, "second"))
    start_worker()
    drained()
    assert (name_of(writer), review.list_items().total) == ("true", 0)


def test_a_trace_tells_a_documents_story(shop, bench, start_worker, cli):
    fill_sqlite(row("a", 3))
    shop(SQLITE)
    post(row("a", 2), "evt-2")
    assert "evt-2 is still on its way" in trace("products", "a").verdict
    start_worker()
    drained()
    post(row("a", 1), "evt-1")
    drained()
    bench.seed("auto-id", row("a", 1))

    found = json.loads(cli("trace", "products", "a", "--json").stdout)
    assert [(e["delivery_id"], e["outcome"], e["dedup"]) for e in found["events"]] == [
        ("evt-2", "applied", "remembered"),
        ("evt-1", "stale", "remembered"),
    ]
    assert (found["source"]["version"], found["drift"]) == (3, "stale")
    assert [copy["id"] for copy in found["duplicates"]] == ["auto-id"]
    screen = cli("trace", "products", "a").output
    assert "_version 2, _seq_no 0, _primary_term 1" in screen
    assert "never delivered" in screen
    assert "both lack it" in trace("products", "other").verdict


def test_a_trace_says_what_it_could_not_read(shop):
    shop(SQLITE, url=f"http://127.0.0.1:{free_port()}")
    found = trace("products", "a")
    assert (found.verdict.split(":")[0], len(found.gaps)) == ("Unknown", 2)
    assert levels()["index products"] == "problem"


def test_one_worker_at_a_time_runs_the_schedule_and_a_killed_run_is_taken_up(shop, start_worker):
    Path("catalog.py").write_text(f"""
import os, time
def rows():
    with open("runs", "a") as log:
        print(os.getppid(), file=log)
    while not os.path.exists("go"):
        time.sleep(0.02)
    return {[row("missing"), row("ahead"), row("live")]}
""")
    Path("runs").touch()
    writer = shop('source = { function = "catalog:rows", every = "1h" }')
    index_rows(writer, row("ahead", 9), row("orphan"))
    workers = {str(w.process.pid): w for w in (start_worker(), start_worker())}
    eventually(Path("runs").read_text, timeout=60)

    post(row("live"))
    drained()
    # Only a worker that has no run asks for the lock, so a second try means the first was refused.
    wait_for_command("SET", key("lock", "reconcile", "products"), "NX", times=2)
    [runner] = Path("runs").read_text().split()
    workers[runner].signal(signal.SIGKILL)
    workers[runner].process.wait()
    client().execute_command("PEXPIRE", key("lock", "reconcile", "products"), 500)
    eventually(lambda: len(Path("runs").read_text().split()) == 2, timeout=60)
    Path("go").touch()

    report = eventually(lambda: periodic.latest("products")).report
    assert versions(writer) == {"missing": 1, "ahead": 9, "orphan": 1, "live": 1}
    assert (report.written, report.reviewed) == (1, 2)
    assert {item.kind for item in review.list_items().items} == {"ahead", "orphaned"}
    assert levels() == {"index products": "ok", "reconcile products": "warning"}


@pytest.mark.parametrize(
    ("body", "said"), [("raise OSError('CANARY')", "OSError"), ("time.sleep(600)", "timeout")]
)
def test_doctor_reports_a_run_that_fails_or_hangs(shop, body, said):
    Path("catalog.py").write_text(f"import time\ndef rows(): {body}")
    limit = 1 if said == "timeout" else 60
    shop(f'source = {{ function = "catalog:rows", every = "1h", timeout = {limit} }}')
    jobs = Maintenance()
    eventually(
        lambda: (
            jobs.start_reconciliations()
            or (periodic.latest("products") and not jobs._reconciliations)
        )
    )
    finding = index_checks.findings()[-1]
    assert (finding.level, said in finding.summary) == ("problem", True)
    assert "CANARY" not in finding.summary


def test_doctor_reports_an_overdue_run_and_a_sender_that_gives_up_too_soon(shop):
    shop()
    assert levels()["sender shop"] == "warning"
    shop('recovery_time = "2h"')
    assert levels()["sender shop"] == "problem"
    shop('source = { function = "catalog:rows", every = "1h" }')
    assert levels() == {"index products": "ok", "reconcile products": "ok"}
    client().execute_command(
        "HSET", key("drift", "products"), "since", current_ledger().now() - 600_000
    )
    assert levels()["reconcile products"] == "problem"


def test_a_trace_shows_that_a_captured_row_is_deduplicated(shop):
    shop()
    store_batch("products", [Captured("c1", Change("a", 1, row("a")))])
    assert [event.dedup for event in trace("products", "a").events] == ["remembered"]


def test_a_replay_decides_nothing_that_waits_for_a_person(shop, start_worker):
    writer = shop()
    index_rows(writer, row("a", 9), row("orphan"))
    reconcile("products", lambda: [row("a")], apply=True, orphans="review")
    store_batch(
        "products", [Unusable("c1", "mapping", "the version is missing", {"row": {"id": "b"}})]
    )
    start_worker()
    assert dlq.replay(dlq.Filter(status_class="review")).count == 3
    lanes = ("sender:reconcile:products", "sender:cdc:products")
    eventually(lambda: not any(lane_state(lane).pending for lane in lanes), timeout=60)
    assert versions(writer) == {"a": 9, "orphan": 1}
    eventually(lambda: review.list_items().total == 3)
    items = {item.kind: item for item in review.list_items().items}
    assert items.keys() == {"ahead", "orphaned", "mapping"}
    assert items["mapping"].summary == "the version is missing"
    assert "Correct the row in the table" in items["mapping"].advice
