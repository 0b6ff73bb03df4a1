from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from hookline.errors import SettingsError
from hookline.search.change import Change, InvalidChange
from hookline.search.content import encode
from hookline.search.mapping import Mapping
from hookline.settings import Index
from hookline.settings.section import InvalidValues

SHOP = {
    "id": "product.id",
    "version": "product.version",
    "document": "product",
    "deleted": "action == 'deleted'",
}


def mapping(**keys):
    return Mapping("products", Index.parse(url="http://127.0.0.1:9200", **SHOP | keys))


@pytest.fixture
def transform(tmp_path, monkeypatch):
    (tmp_path / "shop_transform.py").write_text("def change(event):\n    return event['result']\n")
    monkeypatch.syspath_prepend(tmp_path)
    return mapping(transform="shop_transform:change")


def test_an_event_becomes_an_update_or_a_delete():
    product = {"id": 7, "version": 3}
    assert mapping().from_event({"product": product}, "shop", "d1") == Change(
        "7", 3, product, False, "shop", "d1"
    )
    assert mapping().from_event({"action": "deleted", "product": product}) == Change(
        "7", 3, None, True
    )


def test_a_filter_leaves_a_ping_out():
    assert mapping(filter="action != 'ping'").from_event(b'{"action": "ping"}') is None


@pytest.mark.parametrize("flag", [0, "false", "0", None, False])
def test_a_flag_that_says_no_deletes_nothing(flag):
    event = {"gone": flag, "product": {"id": 1, "version": 1}}
    assert not mapping(deleted="gone").from_event(event).deleted


def test_every_digit_of_a_document_survives():
    product = b'{"id":9007199254740993,"version":1,"a":7.10,"b":0.1,"c":1%b,"d":0.%b1}' % (
        (b"0" * 30,) * 2
    )
    change = mapping().from_event(b'{"product":%b}' % product)
    assert change.id == "9007199254740993"
    assert encode(change.document) == product.replace(b"0." + b"0" * 30 + b"1", b"1E-31")


def test_expressions_take_decimals_for_numbers():
    priced = mapping(
        filter="product.price > `7`",
        document="{up: ceil(product.price), text: to_string(product.price)}",
    )
    change = priced.from_event(b'{"product": {"id": 1, "version": 1, "price": 7.10}}')
    assert change.document == {"up": 8, "text": "7.10"}


@pytest.mark.parametrize(
    ("keys", "product", "words"),
    [
        ({}, {"version": 1}, r"products\.id \(product\.id\): the id is missing"),
        ({}, {"id": ["CANARY"], "version": 1}, "the id is a list"),
        ({}, {"id": "CANARY" * 100, "version": 1}, "512 bytes"),
        ({}, {"id": 1, "version": "CANARY"}, r"products\.version .* neither"),
        ({"document": "product.id"}, {"id": "CANARY", "version": 1}, "not an object"),
        ({"id": "abs(product.id)"}, {"id": "CANARY"}, "failed with JMESPathTypeError"),
    ],
)
def test_an_unusable_event_names_the_setting_and_quotes_nothing(keys, product, words):
    with pytest.raises(InvalidChange, match=words) as caught:
        mapping(**keys).from_event({"product": product})
    assert "CANARY" not in str(caught.value)


def test_a_function_may_return_a_dict_a_change_or_nothing(transform):
    result = {"id": 7, "version": "1970-01-01T00:00:01Z", "document": {"a": 1}}
    assert transform.from_event({"result": result}, "s") == Change("7", 10**6, {"a": 1}, sender="s")
    assert transform.from_event({"result": Change("7", 2, deleted=True)}).deleted
    assert transform.from_event({"result": None}) is None


def test_a_failing_function_keeps_its_message_out_of_the_error(transform):
    with pytest.raises(InvalidChange, match=r"transform raised KeyError$") as caught:
        transform.from_event({})
    assert caught.value.excerpt == "'result'"
    with pytest.raises(SettingsError, match="cannot be imported"):
        mapping(transform="shop_transform:absent")


@pytest.mark.parametrize(
    ("keys", "row"),
    [
        ({}, {"id": Decimal(7), "version": "3"}),
        ({"document": "@"}, {"product": {"id": 7, "version": 3}}),
        ({"document": "{sku: product.id, rev: product.version}"}, {"sku": "7", "rev": 3}),
        ({"version": "sequence", "row_version": "seq"}, {"id": 7.0, "seq": 3}),
    ],
)
def test_a_row_is_the_document_itself(keys, row):
    assert mapping(**keys).from_row(row) == Change("7", 3, row)


def test_a_sql_row_may_hold_uuids_and_times():
    row = {"id": UUID(int=1), "version": datetime(1970, 1, 1, 0, 0, 2, tzinfo=UTC)}
    assert mapping().from_row(row, deleted=True) == Change(str(UUID(int=1)), 2 * 10**6, None, True)


def test_a_version_outside_the_document_needs_a_setting_for_rows():
    with pytest.raises(SettingsError, match="row_version"):
        mapping(version="sequence").from_row({"id": 1})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "`url` is missing"),
        ({"engine": "algolia"}, "app_id"),
        ({"url": "http://127.0.0.1", "username": "u"}, "go together"),
        ({"url": "http://127.0.0.1", "id": "a..b"}, "JMESPath"),
    ],
)
def test_incomplete_settings_are_refused(keys, words):
    with pytest.raises(InvalidValues, match=words):
        Index.parse(**keys)


@pytest.mark.parametrize("document", ["{key: issue.id}", "issue.{key: id}"])
def test_a_stored_documents_id_is_found_under_the_key_that_it_was_given(document):
    index = Index.parse(url="http://127.0.0.1:1", id="issue.id", document=document)
    assert Mapping("issues", index).row_id.text == "key"
