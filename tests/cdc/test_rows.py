"""What each kind of row and statement becomes in the ledger. No worker runs."""

import random
from decimal import Decimal

from hookline.drift import review
from hookline.ledger import current_ledger
from hookline.search import content
from hookline.search.sources.sql import SqlSource
from hookline.settings.source import Source

LARGE = random.Random(1).randbytes(100_000).hex()  # too random to be compressed in line

#: A column's type, a value as SQL takes it, and that value in the document.
USUAL = [
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("numeric", "12345678901234567890.123456789", Decimal("12345678901234567890.123456789")),
    ("money_amount", "19.90", Decimal("19.90")),
    ("float8", "0.30000000000000004", 0.1 + 0.2),
    ("boolean", "false", False),
    ("text", 'naïve\n"☃"', 'naïve\n"☃"'),
    ("text", "", ""),
    ("text", None, None),
    ("timestamptz", "2027-01-14 10:30:00.123456+01", "2027-01-14T09:30:00.123456Z"),
    ("timestamp", "2027-01-14 10:30", "2027-01-14T10:30:00"),
    ("date", "2027-01-14", "2027-01-14"),
    (
        "jsonb",
        '{"a": [0.1234567890123456789, null]}',
        {"a": [Decimal(".1234567890123456789"), None]},
    ),
    ("int[]", "{{1,2},{3,NULL}}", [[1, 2], [3, None]]),
    ("text[]", '{"a,b","NULL"}', ["a,b", "NULL"]),
    ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("bytea", "\\x00ff", "AP8="),
    ("mood", "glad", "glad"),
]
ODD = [
    ("numeric", "NaN", None),
    ("float8", "-Infinity", None),
    ("timestamptz", "infinity", "infinity"),
    ("interval", "1 month 2 hours", "P1MT2H"),
    ("inet", "192.0.2.1/24", "192.0.2.1/24"),
    ("int4range", "[1,5]", "[1,6)"),
]


def summary(changes):
    return [(change.id, change.version, change.deleted) for change in changes]


def letters():
    return sorted(review.list_items().items, key=lambda item: item.event_id)


def test_a_row_is_the_same_document_for_cdc_and_for_reconcile(shop):
    kinds, texts, expected = zip(*USUAL, *ODD, strict=True)
    shop.sql("CREATE DOMAIN money_amount AS numeric(9, 2); CREATE TYPE mood AS ENUM ('glad')")
    for odd_default in ("TimeZone = 'Asia/Tokyo'", "DateStyle = 'German'", "bytea_output = escape"):
        shop.sql(f"ALTER DATABASE {shop.db.info.dbname} SET {odd_default}")
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(kinds))
    shop.set_up(f"id int, version int, {columns}").follow()
    shop.sql(f"INSERT INTO products VALUES (1, 1{', %s' * len(texts)})", *texts)

    [change] = shop.queued()
    assert list(change.document.values()) == [1, 1, *expected]
    source = Source.parse(url=shop.url, query="SELECT * FROM products")
    [row] = SqlSource("source", source, 30).rows()
    assert content.digest(row) == content.digest(change.document)


def test_a_delete_has_its_rows_version_and_a_new_key_deletes_the_old(shop):
    shop.set_up().follow()
    shop.sql("INSERT INTO products VALUES ('a', 3), ('b', 7)")
    shop.sql("UPDATE products SET id = 'c', version = 4 WHERE id = 'a'")
    shop.sql("DELETE FROM products WHERE id = 'b'")
    assert summary(shop.queued()[2:]) == [("a", 3, True), ("c", 4, False), ("b", 7, True)]


def test_columns_and_soft_deletes_follow_the_settings_through_changes_to_the_table(shop):
    cdc = 'columns = ["id", "version", "gone"]\ndeleted = "gone"'
    shop.set_up("secret text, id text, version int, gone date", cdc=cdc).follow()
    shop.sql("INSERT INTO products VALUES ('hidden', 'a', 1)")
    shop.sql("ALTER TABLE products DROP secret; ALTER TABLE products RENAME TO goods")
    shop.sql("UPDATE goods SET version = 2, gone = now()")
    shop.sql("UPDATE goods SET version = 3, gone = NULL")
    changes = shop.queued()
    assert summary(changes) == [("a", 1, False), ("a", 2, True), ("a", 3, False)]
    assert changes[0].document == {"id": "a", "version": 1, "gone": None}


def test_what_makes_no_document_is_a_dead_letter_and_later_rows_go_on(shop):
    follower = shop.set_up(head='max_payload = "100kB"').follow()
    shop.sql("INSERT INTO products VALUES ('a', NULL, 1, 'CANARY')")
    shop.sql("INSERT INTO products VALUES ('b', 1, 1, %s)", LARGE)
    shop.sql("INSERT INTO products VALUES ('c', 1)")

    assert summary(shop.queued()) == [("c", 1, False)]
    unversioned, large = letters()
    assert "the version is missing" in unversioned.summary
    assert b"CANARY" in current_ledger().deliveries.body(
        current_ledger().deliveries.get(unversioned.ref)
    )
    assert "max_payload" in large.summary
    assert "CANARY" not in follower.output + unversioned.summary


def test_a_partition_without_the_full_identity_gives_dead_letters_not_wrong_documents(shop):
    columns = "id text PRIMARY KEY, version int, notes text"
    shop.sql(f"CREATE TABLE products ({columns}) PARTITION BY LIST (id)")
    shop.set_up(columns=None).follow()
    shop.sql("CREATE TABLE later PARTITION OF products DEFAULT")
    shop.sql("INSERT INTO products VALUES ('a', 1, %s)", LARGE)
    shop.sql("UPDATE products SET version = 2")
    shop.sql("DELETE FROM products")

    assert summary(shop.queued()) == [("a", 1, False)]
    update, delete = letters()
    assert "large unchanged column notes" in update.summary
    assert "delete in public.products" in delete.summary
    shop.followers[0].stop()
    assert "ALTER TABLE public.later REPLICA IDENTITY FULL;" in shop.run().stderr
    shop.follow("--wait", until="public.later")
    shop.sql("INSERT INTO products VALUES ('b', 1)")
    assert summary(shop.queued())[-1] == ("b", 1, False)


def test_a_filter_may_read_a_column_that_is_not_indexed(shop):
    index, cdc = shop.index(keys='filter = "!private"'), 'columns = ["id", "version"]'
    shop.set_up("id text, version int, private bool", index=index, cdc=cdc).follow()
    shop.sql("INSERT INTO products VALUES ('a', 1, false), ('b', 1, true)")
    assert [change.document for change in shop.queued()] == [{"id": "a", "version": 1}, None]


def test_a_dead_letter_holds_no_column_that_the_mapping_leaves_out(shop):
    shop.set_up(index=shop.index(keys='document = "{id: id, version: version}"')).follow()
    shop.sql("INSERT INTO products VALUES ('a', NULL, 1, 'CANARY')")
    shop.catch_up()
    [item] = letters()
    deliveries = current_ledger().deliveries
    assert content.decode(deliveries.body(deliveries.get(item.ref)))["row"] == {
        "id": "a",
        "version": None,
    }
