"""PostgreSQL, followers, Redis, workers and OpenSearch together."""

import random
import sys

import psycopg
import pytest

from hookline.drift import review
from hookline.drift.reconcile import reconcile
from hookline.inbound import receive
from hookline.search.change import Change
from hookline.search.engines.base import CONFLICT, Write
from hookline.search.writer import writer_for
from tests.support.inbound import drained, signed
from tests.support.ledger import lane_state
from tests.support.postgres_server import PostgresServer
from tests.support.shop_events import delete, update
from tests.support.waiting import eventually


def test_a_follower_killed_mid_transaction_is_replaced_and_nothing_is_lost_or_doubled(
    shop, catalogue, start_worker
):
    rows = 6000
    first = shop.set_up(index=catalogue.toml()).follow()
    shop.follow(until="standing by")
    shop.sql("INSERT INTO products SELECT n, 1, n FROM generate_series(1, %s) n", rows)
    eventually(lambda: (lane := lane_state(shop.lane)) and lane.pending, interval=0.001)
    first.kill()
    assert lane_state(shop.lane).pending < rows
    shop.sql("DELETE FROM products WHERE price <= 100")
    start_worker()

    lane = shop.settled()
    assert (lane.delivered, lane.dead) == (rows + 100, 0)
    assert lane.tally["duplicate"]
    assert catalogue.documents() == shop.rows()


def test_hookline_worker_follows_and_large_unchanged_columns_stay(shop, catalogue):
    large = random.Random(1).randbytes(100_000).hex(" ")
    argv = [sys.executable, "-m", "hookline", "worker", "--processes", "1"]
    worker = shop.set_up(index=catalogue.toml()).follow(argv=argv)
    shop.sql("INSERT INTO products VALUES ('a', 1, 1, %s), ('b', 1, 1, '')", large)
    shop.sql("UPDATE products SET version = 2, price = 2")
    shop.sql("UPDATE products SET id = 'c' WHERE id = 'b'")

    shop.settled()
    assert catalogue.documents() == shop.rows()
    assert catalogue.documents()["a"]["notes"] == large
    assert worker.stop() == 0


def test_webhooks_for_the_same_rows_interleave_and_never_tie(shop, catalogue, start_worker):
    chance, versions, late = random.Random(5), {}, []
    shop.set_up(index=catalogue.toml()).follow()
    start_worker()
    for step in range(400):
        id = f"p{chance.randrange(40)}"
        versions[id] = version = versions.get(id, 0) + 1
        if chance.random() < 0.2:
            shop.sql("DELETE FROM products WHERE id = %s", id)
            event = delete(id, version)
        else:
            shop.sql(
                "INSERT INTO products VALUES (%s, %s, %s) ON CONFLICT (id) "
                "DO UPDATE SET version = excluded.version, price = excluded.price",
                *(id, version, step),
            )
            # Not the row's content: it lacks `notes`, and has a field of its own.
            event = update(id, version, price=step, url="/p")
        late.append(signed(event, f"event-{step}"))
        while late and (chance.random() < 0.5 or step == 399):
            assert receive("shop", *late.pop(chance.randrange(len(late)))).status == 202

    captured, received = shop.settled(), drained("sender:shop")
    assert (captured.dead, received.dead) == (0, 0)
    assert catalogue.documents() == shop.rows()


def test_the_last_of_several_updates_at_one_version_wins(shop, catalogue, start_worker):
    shop.set_up("id text, version timestamptz, price int", index=catalogue.toml()).follow()
    start_worker(), start_worker()
    with shop.db.transaction():
        shop.sql("INSERT INTO products SELECT n, now(), 1 FROM generate_series(1, 300) n")
        shop.sql("UPDATE products SET price = 2, version = now()")
        shop.sql("UPDATE products SET price = 1, version = now()")

    assert shop.settled().dead == 0
    assert [document["price"] for document in catalogue.documents().values()] == [1] * 300


ALL = "SELECT * FROM products"
BOTH_WAYS = pytest.mark.parametrize("query", [None, ALL], ids=["from rows", "through a query"])


def is_in_sync(shop):
    report = reconcile("products", lambda: shop.rows().values())
    return report.in_sync and not review.list_items().items


@BOTH_WAYS
def test_a_row_created_again_at_a_lower_version_comes_back(shop, catalogue, start_worker, query):
    shop.set_up(index=shop.index(catalogue, query)).follow()
    start_worker()
    for statement in (
        "INSERT INTO products VALUES ('a', 5), ('b', 1)",
        "DELETE FROM products WHERE id = 'a'",
        "INSERT INTO products VALUES ('a', 1)",
        "UPDATE products SET version = 2",
        "UPDATE products SET version = 9",
    ):
        shop.sql(statement)
        shop.settled()
        assert catalogue.documents() == shop.rows()
        assert is_in_sync(shop)
    assert writer_for("products").reader.get(["a"])["a"].version == 9


@BOTH_WAYS
def test_the_later_commit_wins_although_its_now_is_earlier(shop, catalogue, start_worker, query):
    index = shop.index(catalogue, query, 'version = "updated_at"')
    shop.set_up("id text, updated_at timestamptz, price int", index=index).follow()
    start_worker()
    shop.sql("INSERT INTO products VALUES ('a', now(), 1)")
    with psycopg.connect(shop.url) as slow:
        slow.execute("SELECT now()")
        shop.sql("UPDATE products SET price = 2, updated_at = now()")
        shop.settled()
        late_webhook = writer_for("products").mapping.from_event(shop.rows()["a"], "shop", "e")
        slow.execute("UPDATE products SET price = 3, updated_at = now()")
    shop.settled()
    assert writer_for("products").write([late_webhook])[0].reason == "stale"
    assert catalogue.documents()["a"]["price"] == 3
    assert reconcile("products", None if query else lambda: [catalogue.documents()["a"]]).in_sync

    shop.sql("DELETE FROM products")
    assert (shop.settled().dead, catalogue.documents()) == (0, {})


@BOTH_WAYS
def test_a_webhook_with_a_higher_version_outranks_a_later_commit(
    shop, catalogue, start_worker, query
):
    shop.set_up(index=shop.index(catalogue, query)).follow()
    start_worker()
    writer_for("products").write([Change("a", 7, {"price": 7}, sender="shop", delivery_id="e")])
    shop.sql("INSERT INTO products VALUES ('a', 6, 6)")
    shop.settled()
    assert catalogue.documents() == {"a": {"price": 7}}


@BOTH_WAYS
@pytest.mark.parametrize("keys", ["", "versioned = false"])
def test_any_history_of_versions_ends_as_the_table_does(shop, catalogue, start_worker, query, keys):
    chance = random.Random(3)
    version = "" if keys else ", version int"
    shop.set_up(f"id int PRIMARY KEY, price int{version}", index=shop.index(catalogue, query, keys))
    follower = shop.follow()
    start_worker()
    for step in range(300):
        id = chance.randrange(15)
        values = (id, step) if keys else (id, step, chance.randrange(6))
        if chance.random() < 0.3:
            shop.sql("DELETE FROM products WHERE id = %s", id)
        else:
            shop.sql(
                f"INSERT INTO products VALUES {values} ON CONFLICT (id) DO UPDATE SET "
                f"price = excluded.price{version and ', version = excluded.version'}"
            )
        if step % 50 == 0:
            shop.catch_up()
        if step == 190:  # PostgreSQL then sends again what was stored but not confirmed
            follower.kill()
            shop.follow()
    assert shop.settled().dead == 0
    assert catalogue.documents() == shop.rows()
    assert reconcile("products", lambda: shop.rows().values(), apply=True).in_sync
    assert catalogue.documents() == shop.rows()


def test_reconcile_mends_a_table_with_no_versions(shop, catalogue, start_worker):
    shop.sql("CREATE TABLE products AS SELECT n id, n price FROM generate_series(1, 3) n")
    shop.set_up(None, index=shop.index(catalogue, ALL, "versioned = false")).follow()
    start_worker()
    catalogue.call("PUT", "/_doc/1", {"id": 1, "price": 0})
    catalogue.call("PUT", "/_doc/4", {"id": 4, "price": 0})
    assert reconcile("products", apply=True).in_sync
    shop.sql("INSERT INTO products VALUES (4, 4); UPDATE products SET price = 9 WHERE id = 2")
    shop.settled()
    assert catalogue.documents() == shop.rows()


@BOTH_WAYS
def test_what_the_mapping_leaves_out_never_reaches_the_index(shop, catalogue, start_worker, query):
    keys = 'document = "{id: id, name: name, version: version}"\nfilter = "public"'
    columns = "id text, version int, name text, public bool, password_hash text"
    shop.set_up(columns, index=shop.index(catalogue, query, keys)).follow()
    start_worker()
    shop.sql("INSERT INTO products VALUES ('a', 1, 'A', true, 'x'), ('b', 1, 'B', false, 'x')")
    shop.settled()
    assert catalogue.documents() == {"a": {"id": "a", "name": "A", "version": 1}}
    shop.sql("UPDATE products SET public = NOT public")
    shop.settled()
    assert catalogue.documents() == {"b": {"id": "b", "name": "B", "version": 1}}


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["float8", "numeric"])
def test_a_whole_number_does_not_make_its_field_an_integer(
    shop, catalogue, start_worker, query, kind
):
    shop.set_up(f"id int, version int, rating {kind}", index=shop.index(catalogue, query)).follow()
    start_worker()
    for values in ("1, 1, 4", "2, 1, 4.7"):
        shop.sql(f"INSERT INTO products VALUES ({values})")
        shop.settled()
    catalogue.call("POST", "/_refresh")
    found = catalogue.call("POST", "/_count", {"query": {"range": {"rating": {"gte": 4.5}}}})
    assert found.json()["count"] == 1


@BOTH_WAYS
@pytest.mark.parametrize(
    ("encoding", "bad", "good"),
    [("SQL_ASCII", r"caf\351", r"caf\303\251"), ("WIN1252", r"\201", r"caf\351")],
)
def test_bytes_that_are_no_text_cost_one_review_item(
    open_shop, postgres, catalogue, query, encoding, bad, good
):
    shop = open_shop(postgres, f"--encoding={encoding}", "--template=template0")
    shop.set_up(index=shop.index(catalogue, query)).follow()
    shop.sql(f"INSERT INTO products VALUES ('a', 1, 1, E'{bad}'), ('b', 1, 1, E'{good}')")
    assert [change.document["notes"] for change in shop.queued()] == ["café"]
    assert [item.kind for item in review.list_items().items] == ["mapping"]


def test_fetch_gives_a_row_the_version_that_its_document_has(shop, tmp_path, monkeypatch):
    (tmp_path / "shop_fetch.py").write_text("def row(id): return {'id': id, 'version': 2}")
    monkeypatch.syspath_prepend(tmp_path)
    shop.set_up(index=shop.index(keys='fetch = "shop_fetch:row"'))
    shop.sql("INSERT INTO products VALUES ('a', 5); UPDATE products SET version = 2")
    with shop.following_here():
        assert [change.version for change in shop.queued()] == [5, 5]
    assert [writer_for("products").refetch(id).version for id in "ab"] == [5, 2]


def test_a_slow_worker_cannot_put_an_earlier_row_over_a_later_one(configure, catalogue):
    configure(catalogue.toml())
    writer = writer_for("products")
    first, second, third = (
        Change("a", 7, {"price": n}, sender="cdc:products", delivery_id=str(n)) for n in (1, 2, 3)
    )
    writer.write([first])
    seen = writer.reader.get(["a"])["a"]
    writer.write([third])

    assert writer.send([Write(second, seen)]) == [CONFLICT]
    assert writer.write([second])[0].reason == "stale"
    assert catalogue.documents() == {"a": {"price": 3}}


def write_queued(shop, index, done):
    """Writes the changes that a follower has queued, in place of a worker."""
    shop.lane = f"sender:cdc:{index}"
    with shop.following_here(index):
        changes = [change for change in shop.queued() if change not in done]
    writer_for(index).write(changes)
    done += changes


@pytest.mark.parametrize("is_rolled_out", [False, True])
def test_a_renamed_index_goes_on_from_the_versions_that_were_captured(
    shop, catalogue, configure, is_rolled_out
):
    def named(index):
        text = shop.toml(index=shop.index(catalogue))
        configure(
            text.replace("indexes.products", f"indexes.{index}").replace(
                "cdc.products", f"cdc.{index}"
            )
        )
        return index

    done = []
    shop.set_up(index=shop.index(catalogue))
    shop.sql("INSERT INTO products VALUES ('a', 5, 1); UPDATE products SET version = 2")
    write_queued(shop, "products", done)
    if is_rolled_out:  # a worker with the new name has started, and the old follower goes on
        writer_for(named("goods")).former_names.inherit()
        shop.sql("UPDATE products SET version = 9; UPDATE products SET version = 2")
        write_queued(shop, named("products"), done)
    shop.sql("UPDATE products SET version = 3, price = 2")
    write_queued(shop, named("goods"), done)
    assert catalogue.documents() == shop.rows()


def test_the_last_commit_wins_on_a_server_whose_positions_are_lower(open_shop, catalogue):
    done = []
    with PostgresServer() as older, PostgresServer() as newer:
        first, second = open_shop(newer), open_shop(older)
        first.sql("SELECT pg_switch_wal()")
        for price, shop in enumerate((first, second)):
            shop.set_up(index=shop.index(catalogue, keys="versioned = false"))
            shop.sql("INSERT INTO products VALUES ('a', 1, %s)", price)
            write_queued(shop, "products", done)
        assert catalogue.documents() == second.rows()
        second.sql("UPDATE products SET price = 7")
        write_queued(second, "products", done)
        assert catalogue.documents() == second.rows()
