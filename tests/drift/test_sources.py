import sys
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from hookline.drift.reconcile import reconcile
from hookline.search.sources import SourceError, live
from tests.support.catalogue import SQLITE, fill_sqlite, index_rows, row, versions
from tests.support.changes import name_of, reasons, stored, update


@pytest.fixture
def database(postgres):
    with psycopg.connect(url := postgres.create_database(), autocommit=True) as connection:
        connection.url = url
        connection.execute("CREATE TABLE products (id int PRIMARY KEY, version int, name text)")
        yield connection


@pytest.fixture
def module(monkeypatch):
    """Writes the user's module `catalog` beside the settings."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Path("catalog.py").write_text
    sys.modules.pop("catalog", None)


def querying(bench, database, query="SELECT * FROM products -- 100%"):
    return bench.writer(**{"source.url": database.url, "source.query": query})


def test_postgres_values_keep_their_types(bench, database):
    query = """SELECT 1 AS id, timestamptz '2027-01-14 10:30:00.000001+01' AS version,
        7.10 AS price, '{"n": 0.10000000000000000001}'::jsonb AS extra, ARRAY['a'] AS tags"""
    writer = querying(bench, database, query)
    assert reconcile("products", apply=True).written == 1
    assert stored(writer, "1").document == {
        "id": 1,
        "version": "2027-01-14T09:30:00.000001Z",
        "price": Decimal("7.10"),
        "extra": {"n": Decimal("0.10000000000000000001")},
        "tags": ["a"],
    }
    assert reconcile("products").in_sync


def test_postgres_is_streamed_and_a_late_failure_deletes_nothing(bench, database):
    query = "SELECT n AS id, 1 + 0 / (4500 - n) AS version FROM generate_series(1, 5000) n"
    writer = querying(bench, database, query)
    assert next(writer.source.rows()) == {"id": 1, "version": 1}
    index_rows(writer, row(1), row(4999))
    with pytest.raises(SourceError, match="DivisionByZero"):
        reconcile("products", apply=True)
    assert versions(writer) == {"1": 1, "4999": 1}


def test_a_query_cannot_write(bench, database):
    database.execute("CREATE SEQUENCE numbers")
    querying(bench, database, "SELECT nextval('numbers') AS id, 1 AS version")
    with pytest.raises(SourceError, match="ReadOnly"):
        reconcile("products")


def test_a_refused_login_names_no_part_of_the_url(bench, database, cli):
    url = database.url.replace("postgres@", "CANARY:CANARY@") + "CANARY"
    bench.writer(**{"source.url": url, "source.query": "SELECT 1"})
    output = cli("reconcile", "products").output
    assert "cannot connect" in output
    assert "CANARY" not in output


@pytest.mark.parametrize("order", [("right", "wrong"), ("wrong", "right")])
def test_a_tie_is_refetched_from_postgres(bench, database, order):
    database.execute("INSERT INTO products VALUES (7, 9, 'right')")
    writer = querying(bench, database)
    assert "tie" not in [reasons(writer, update(9, name, id="7"))[0] for name in order]
    assert name_of(writer, "7") == "right"
    assert [writer.refetch(id) for id in ("8", "007", "' OR '1'='1")] == [None] * 3


def test_sqlite_is_reconciled_and_refetched_from(bench):
    fill_sqlite(row(7, 9, '["right"]'))
    query = "SELECT id + 0 AS id, version, name FROM products"
    writer = bench.writer(**SQLITE | {"source.query": query, "source.types.name": "json"})
    reasons(writer, update(9, "wrong", id="7"), update(9, "worse", id="7"))
    assert name_of(writer, "7") == ["right"]
    assert reconcile("products").in_sync


def test_a_missing_sqlite_file_is_not_created(bench):
    bench.writer(**SQLITE)
    with pytest.raises(SourceError, match="names no file"):
        reconcile("products")
    assert not Path("shop.db").exists()


@pytest.mark.parametrize(("limit", "reason"), [(30, "applied"), (-1, "tie")])
def test_a_function_is_searched_for_a_tie_unless_that_is_slow(
    bench, module, monkeypatch, limit, reason
):
    monkeypatch.setattr(live, "SEARCH_LIMIT", limit)
    module(f"def rows(): return {[row('b'), row('a', 9)]}")
    writer = bench.writer(**{"source.function": "catalog:rows"})
    assert reasons(writer, update(9, "wrong"), update(9, "worse"))[1] == reason


def test_a_row_that_paging_skipped_is_not_deleted(bench):
    writer, table = bench.writer(), [row(id) for id in "abcd"]
    index_rows(writer, *table, row("gone"))

    def pages():
        yield from table[:2]
        if table[0]["id"] == "a":
            del table[0]  # the next page now starts one row later
        yield from table[2:]

    report = reconcile("products", pages, apply=True)
    assert (report.orphaned, report.deleted, report.in_sync) == (1, 1, True)
    assert versions(writer).keys() == set("abcd")


def test_a_row_that_the_listing_skipped_is_no_orphan_if_fetch_finds_it(bench, module):
    module(f"def rows(): return {[row('a')]}\nfetch = { ({'b': row('b')}) }.get")
    writer = bench.writer(fetch="catalog:fetch", **{"source.function": "catalog:rows"})
    index_rows(writer, row("a"), row("b"), row("c"))
    reconcile("products", apply=True)
    assert versions(writer) == {"a": 1, "b": 1}
