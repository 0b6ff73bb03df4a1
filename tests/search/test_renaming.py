"""Renaming [indexes.NAME] keeps what Redis knows of the same index of the engine."""

import pytest

from hookline.drift.index_watch import watch_indexes
from hookline.search.change import Change
from tests.support.catalogue import index_rows, remove, row, versions
from tests.support.changes import reasons, update


def test_a_deleted_document_stays_deleted_and_the_newest_still_wins(any_bench):
    writer = any_bench.writer()
    reasons(writer, update(1, id="gone"), Change("kept", 5, {"name": "has no version"}))
    remove(writer, "gone", 2)
    renamed = any_bench.writer(table="catalogue")
    late = update(1, id="gone"), update(4, id="kept")
    assert reasons(renamed, *late) == ["stale", "stale"]
    assert versions(renamed) == {"kept": 5}


@pytest.mark.parametrize("tables", [("products", "catalogue"), ("catalogue", "products")])
def test_deletes_during_a_rollout_or_before_a_rollback_follow(bench, tables):
    index_rows(bench.writer(), row("a"))
    index_rows(bench.writer(table="catalogue"), row("b"))
    remove(bench.writer(table=tables[0]), "a", 2)
    writer = bench.writer(table=tables[1])
    watch_indexes()
    assert reasons(writer, update(1, id="a")) == ["stale"]


@pytest.mark.parametrize("is_recreated", [False, True])
def test_another_index_of_the_engine_starts_afresh(bench, make_bench, is_recreated):
    index_rows(writer := bench.writer(), row("a"))
    remove(writer, "a", 2)
    if is_recreated:
        bench.drop()
        bench.call("PUT")
    other = bench if is_recreated else make_bench("opensearch")
    assert reasons(other.writer(table="catalogue"), update(1, id="a")) == ["applied"]


def test_a_later_delete_or_stamp_of_the_same_document_follows_too(any_bench):
    reasons(writer := any_bench.writer(), update(1, id="gone"), update(1, id="kept"))
    remove(writer, "gone", 2)
    index_rows(any_bench.writer(table="catalogue"), row("b"))
    reasons(writer := any_bench.writer(), update(5, id="kept"))
    renamed = any_bench.writer(table="catalogue")
    watch_indexes()
    assert reasons(renamed, update(4, id="kept")) == ["stale"]
    remove(any_bench.writer(), "gone", 4)
    renamed = any_bench.writer(table="catalogue")
    watch_indexes()
    assert reasons(renamed, update(3, id="gone")) == ["stale"]
