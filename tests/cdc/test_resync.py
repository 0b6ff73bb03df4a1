"""Statements whose rows PostgreSQL does not send still reach the index."""

import time
from threading import Event

import pytest

from hookline.drift import review
from hookline.drift.reconcile import reconcile
from hookline.ledger import current_ledger
from hookline.paging.conditions import open_conditions
from hookline.search.cdc import alerts, follower, resync
from hookline.search.cdc.differences import Differences
from hookline.search.change import Change
from hookline.search.writer import writer_for
from tests.support.ledger import lane_id
from tests.support.waiting import eventually

QUEUED = "differences from the altered table have been queued"
FILL = "INSERT INTO products SELECT n, 1, n, 'né' FROM generate_series(1, 29) n"


@pytest.fixture(autouse=True)
def quick(monkeypatch, caplog):
    monkeypatch.setattr(resync, "LOOK_EVERY", 0)
    caplog.set_level("INFO", "hookline.cdc")


def partitioned(shop, catalogue, query=None):
    shop.sql(
        "CREATE TABLE products (id int PRIMARY KEY, version int, price int, notes text) "
        "PARTITION BY RANGE (id)"
    )
    for number in range(3):
        add_partition(shop, number)
    shop.set_up(columns=None, index=shop.index(catalogue, query))


def add_partition(shop, number):
    bounds = f"FROM ({number * 10}) TO ({number * 10 + 10})"
    shop.sql(f"CREATE TABLE part{number} PARTITION OF products FOR VALUES {bounds}")
    shop.sql(f"ALTER TABLE part{number} REPLICA IDENTITY FULL")


def matches(shop, catalogue, query="SELECT * FROM products"):
    eventually(lambda: catalogue.documents() == shop.rows(query), 60, interval=0.2)


@pytest.mark.parametrize("query", [None, "SELECT * FROM products WHERE price <> 10"])
def test_the_index_follows_partitions_rewrites_and_truncation(shop, catalogue, start_worker, query):
    partitioned(shop, catalogue, query)
    start_worker()
    with shop.following_here():
        for statement in (
            FILL,
            "DROP TABLE part0; ALTER TABLE products DETACH PARTITION part1",
            "ALTER TABLE products ATTACH PARTITION part1 FOR VALUES FROM (10) TO (20)",
            "TRUNCATE part2; ALTER TABLE products ALTER price TYPE int USING price - 1",
            "ALTER TABLE products DROP notes, ADD stock int DEFAULT 3",
            "TRUNCATE products; INSERT INTO products VALUES (12, 1, 99)",
        ):
            shop.sql(statement)
            matches(shop, catalogue, query or "SELECT * FROM products")
    assert review.list_items().total == 0


def test_changes_that_were_still_queued_or_dead_do_not_bring_a_dropped_row_back(
    shop, catalogue, start_worker, caplog
):
    partitioned(shop, catalogue)
    add_partition(shop, 3)
    shop.sql("INSERT INTO products VALUES (1, 1), (31, 1), (32, 1)")
    shop.sql("DROP TABLE part3")  # no follower has seen it in the catalog
    ledger = current_ledger()
    with shop.following_here():
        assert len(shop.queued()) == 3
        eventually(lambda: "will be compared" in caplog.text)
        last = max(ledger.lanes.waiting(lane_id(shop.lane), "fresh", 0, 3))
        assert ledger.deliveries.mark_dead([last], "budget")
        start_worker()
        eventually(lambda: QUEUED in caplog.text, 60)
        shop.settled()
        assert ledger.deliveries.replay([last]).done
        shop.settled()
    assert catalogue.documents().keys() == {"1"}


def test_what_the_stream_changes_during_the_comparison_stays(
    shop, catalogue, start_worker, monkeypatch, caplog
):
    shop.set_up(index=shop.index(catalogue))
    find = Differences.find

    def find_and_be_overtaken(self):
        find(self)
        shop.sql("UPDATE products SET price = -1 WHERE id = '1'")
        shop.sql("DELETE FROM products WHERE id = '2'")
        shop.catch_up()

    monkeypatch.setattr(Differences, "find", find_and_be_overtaken)
    start_worker()
    with shop.following_here():
        shop.sql(FILL)
        shop.sql("ALTER TABLE products ALTER price TYPE bigint USING price * 100")
        eventually(lambda: QUEUED in caplog.text, 60)
        shop.settled()
    assert catalogue.documents() == shop.rows()


def test_the_comparison_gives_way_to_the_next_step_of_a_migration(
    shop, catalogue, start_worker, monkeypatch, caplog
):
    shop.set_up(index=shop.index(catalogue))
    compare, reading = Differences._compare, Event()

    def slowly(self, change):
        if "to itself" not in caplog.text:
            reading.set()
            time.sleep(0.2)
        compare(self, change)

    monkeypatch.setattr(Differences, "_compare", slowly)
    start_worker()
    with shop.following_here():
        shop.sql(FILL)
        shop.sql("ALTER TABLE products DROP notes")
        assert reading.wait(60)
        shop.sql("ALTER TABLE products DROP price")
        eventually(lambda: "needs the table to itself" in caplog.text)
        matches(shop, catalogue)


def test_only_documents_that_came_from_the_table_are_deleted(shop, catalogue, start_worker, caplog):
    shop.set_up(index=shop.index(catalogue))
    reconcile("products", lambda: [{"id": "loaded", "version": 1}], apply=True)
    writer_for("products").write([Change("webhook", 1, {"id": "webhook"}, False, "shop", "e")])
    start_worker()
    with shop.following_here():
        shop.sql("INSERT INTO products VALUES ('row', 1)")
        shop.settled()
        catalogue.call("POST", "/_update/row", {"doc": {"added_elsewhere": True}})
        shop.sql("VACUUM FULL products")
        shop.sql("ALTER TABLE products ADD empty text")
        eventually(lambda: QUEUED in caplog.text, 60)
        assert shop.settled().accepted == 1
        shop.sql("TRUNCATE products")
        [item] = eventually(lambda: review.list_items().items, 60)
        shop.settled()
    assert item.kind == "truncate" and "hookline reconcile products" in item.summary
    assert catalogue.documents().keys() == {"webhook"}


def test_a_row_that_an_alteration_makes_unusable_keeps_its_document(shop, catalogue, start_worker):
    shop.set_up(index=shop.index(catalogue))
    start_worker()
    with shop.following_here():
        shop.sql("INSERT INTO products VALUES ('a', 1)")
        shop.sql("ALTER TABLE products ALTER version TYPE int USING NULL")
        [item] = eventually(lambda: review.list_items().items, 60)
        shop.settled()
    assert "the version is missing" in item.summary
    assert catalogue.documents().keys() == {"a"}


def test_an_empty_new_partition_needs_no_comparison(shop, catalogue, caplog):
    partitioned(shop, catalogue)
    add_partition(shop, 3)
    before = current_ledger().indexes.layout("products")
    with shop.following_here():
        eventually(lambda: current_ledger().indexes.layout("products") != before)
    assert "will be compared" not in caplog.text


def test_rows_that_the_role_may_not_see_page_and_are_not_deleted(
    shop, catalogue, start_worker, monkeypatch
):
    monkeypatch.setattr(follower, "CHECK_EVERY", 0)
    shop.set_up(index=shop.index(catalogue))
    role = shop.slot
    shop.sql(f"CREATE ROLE {role} LOGIN REPLICATION; GRANT SELECT ON products TO {role}")
    shop.sql("ALTER TABLE products ENABLE ROW LEVEL SECURITY")
    shop.url = shop.url.replace("postgres@", f"{role}@")
    shop.configure(index=shop.index(catalogue))
    start_worker()
    with shop.following_here():
        shop.sql(FILL)
        shop.sql("ALTER TABLE products DROP notes")
        [incident] = eventually(lambda: open_conditions(alerts.INCOMPLETE), 60)
        assert "row-level security" in incident.detail
        assert len(catalogue.documents()) == 29
        shop.sql("ALTER TABLE products DISABLE ROW LEVEL SECURITY")
        matches(shop, catalogue)
        eventually(lambda: not open_conditions(alerts.INCOMPLETE))
