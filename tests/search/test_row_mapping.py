"""What a mapping leaves out of events stays out when rows come."""

import random
import sqlite3
from contextlib import closing

import pytest

from hookline.doctor import index_checks
from hookline.drift.reconcile import reconcile
from hookline.errors import SettingsError
from hookline.search.change import Change
from hookline.search.mapping import Mapping
from hookline.settings import Index
from tests.support.catalogue import SQLITE, export, versions
from tests.support.changes import stored

PUBLIC = {"document": "{id: id, name: name, version: version}", "filter": "public"}
WRAPPED = {"id": "user.id", "version": "user.version", "document": "user"}
RENAMED = WRAPPED | {"document": "{key: user.id, title: user.name, version: user.version}"}
ANN = {"id": 1, "version": 2, "name": "Ann", "public": True, "password_hash": "x"}
BOB = ANN | {"id": 2, "name": "Bob", "public": False}
SHOWN = {"id": 1, "version": 2, "name": "Ann"}
TITLED = {"key": 1, "version": 2, "title": "Ann"}


def mapping(keys):
    return Mapping("users", Index.parse(url="http://127.0.0.1:9200", **keys))


@pytest.mark.parametrize(
    ("keys", "row", "document"),
    [
        (PUBLIC, ANN, SHOWN),
        (PUBLIC, BOB, None),
        (PUBLIC | {"document": "{name: name}"}, ANN, {"name": "Ann"}),
        (PUBLIC | {"row_filter": "@"}, SHOWN, SHOWN),
        ({"filter": "!zen"}, ANN, ANN),
        ({"filter": "public"}, BOB, None),
        (WRAPPED | {"filter": "action == 'saved'", "deleted": "action != 'saved'"}, BOB, BOB),
        (WRAPPED | {"filter": "user && event_type() == 'saved'"}, BOB, BOB),
        (WRAPPED | {"filter": "action == 'saved' && user.public"}, ANN, ANN),
        (WRAPPED | {"filter": "action == 'saved' && user.public"}, BOB, None),
        (WRAPPED | {"deleted": "action == 'deleted' || !(user.public)"}, BOB, None),
        (WRAPPED | {"row_document": "{name: name}"}, ANN, {"name": "Ann"}),
        (WRAPPED | {"document": "user.{name: name}"}, ANN, {"name": "Ann"}),
        (RENAMED, ANN, TITLED),
        (RENAMED, TITLED, TITLED),
        (RENAMED, {"id": 1, "version": 2}, {"key": 1, "version": 2}),
        (RENAMED | {"filter": "user.public"}, TITLED | {"public": 1}, TITLED),
        ({"transform": "json:loads", "row_document": "@", "row_version": "version"}, ANN, ANN),
    ],
)
def test_a_row_is_mapped_as_its_event_would_be(keys, row, document):
    change = Change(str(row.get("id", 1)), 2, document, deleted=document is None)
    assert mapping(keys).from_row(row) == change
    assert mapping(keys).from_listed_row(row) == (document and change)


@pytest.mark.parametrize(
    ("keys", "row", "setting"),
    [
        ({"transform": "json:loads", "row_version": "version"}, ANN, "row_document"),
        (WRAPPED | {"document": "merge(user, {password_hash: ''})"}, ANN, "row_document"),
        (WRAPPED | {"filter": "action == 'deleted' || user.public"}, BOB, "row_filter"),
        (WRAPPED | {"filter": "user.name == header('X-Name')"}, BOB, "row_filter"),
        (WRAPPED | {"filter": "user.public"}, SHOWN, "row_filter"),
        (PUBLIC | {"filter": "!private"}, ANN, "row_filter"),
        ({"document": "{id: id, version: version, name: alias}"}, ANN, "row_document"),
        ({"document": "{id: id, version: version, name: name[].first}"}, SHOWN, "row_document"),
    ],
)
def test_what_is_unclear_is_a_settings_error(keys, row, setting):
    with pytest.raises(SettingsError, match=f"indexes.users: .* set `{setting}`"):
        mapping(keys).from_row(row)


def test_doctor_says_so_before_any_row_is_read(bench):
    bench.writer(transform="json:loads", **SQLITE)
    assert "set `row_document`" in index_checks.findings()[0].summary


@pytest.mark.parametrize("seed", range(20))
def test_rows_and_events_agree_under_any_projection_and_filter(seed):
    chance, fields = random.Random(seed), list("abcde")
    at = chance.choice(["", "user.", "data.object."])
    pairs = [f"{chance.choice([f, f + '2'])}: {at}{f}" for f in chance.sample(fields, 3)]
    first, second, third = (at + field for field in chance.sample(fields, 3))
    mapped = mapping(
        {
            "id": f"{at}id",
            "version": f"{at}version",
            "document": f"{{{', '.join(pairs)}}}",
            "filter": f"{first} {chance.choice(['&&', '||'])} !({second})",
            "deleted": third,
        }
    )
    for _ in range(30):
        event = row = {"id": 1, "version": 1} | {f: chance.random() < 0.5 for f in fields}
        for key in reversed(at.split(".")[:-1]):
            event = {key: event}
        by_event = mapped.from_event(event)
        assert mapped.from_row(row).document == (by_event and by_event.document)


@pytest.mark.parametrize("source", ["function", "jsonl", "csv", "query"])
def test_reconcile_and_a_refetch_index_only_what_is_public(bench, source):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute(f"CREATE TABLE products ({', '.join(ANN)})")
        for row in (ANN, BOB):
            database.execute("INSERT INTO products VALUES (?, ?, ?, ?, ?)", list(row.values()))
    given = {
        "function": lambda: [ANN, BOB],
        "jsonl": export([ANN, BOB]),
        "csv": export(f"{','.join(ANN)}\n1,2,Ann,t,x\n2,2,Bob,f,x\n", "users.csv"),
    }
    writer = bench.writer(**PUBLIC, **SQLITE)
    assert reconcile("products", given.get(source), apply=True).in_sync
    assert (versions(writer), stored(writer, "1").document) == ({"1": 2}, SHOWN)

    for id in (1, 2):
        writer.write([Change(str(id), 2, SHOWN | {"id": id, "name": name}) for name in "xy"])
    assert (versions(writer), stored(writer, "1").document) == ({"1": 2}, SHOWN)
