import pytest

from hookline.drift.index_watch import recheck_deleted_indexes, watch_indexes
from hookline.drift.reconcile import reconcile
from hookline.ledger import current_ledger
from hookline.search.engines.base import IndexMissing
from hookline.search.writer import Writer
from tests.drift.test_with_workers import drained, levels, post, shop  # noqa: F401
from tests.support.catalogue import index_rows, row, versions
from tests.support.changes import before_next_write, reasons, update
from tests.support.ledger import lane_state
from tests.support.waiting import eventually


def trouble():
    return [incident.detail for incident in current_ledger().incidents.current("index-deleted")]


def test_events_are_held_and_someone_is_paged(shop, bench, start_worker):  # noqa: F811
    writer, worker = shop(), start_worker()
    post(row("a"))
    drained()
    bench.drop()
    post(row("b"))
    eventually(lambda: "the engine no longer has the index" in worker.output)
    eventually(lambda: lane_state("sender:shop").open_until)
    assert (lane_state("sender:shop").pending, levels()["index products"]) == (1, "problem")
    assert '"logger":"hookline.page"' in worker.output

    bench.call("PUT")
    drained()
    eventually(lambda: not trouble())
    assert versions(writer) == {"b": 1}


def test_only_a_person_rebuilds_a_deleted_index(bench):
    index_rows(bench.writer(), row("a"))
    bench.drop()
    for options in ({}, {"apply": True, "orphans": "review"}):
        with pytest.raises(IndexMissing):
            reconcile("products", lambda: [row("a")], **options)
    assert reconcile("products", lambda: [row("a")], apply=True).written == 1


def test_an_index_that_was_replaced_unseen_pages_until_it_is_reconciled(bench):
    index_rows(bench.writer(), row("a"))
    bench.drop()
    bench.call("PUT")
    for _ in range(2):
        watch_indexes()
        assert "may lack documents" in trouble()[0]
    reconcile("products", lambda: [row("a")], apply=True)
    watch_indexes()
    assert trouble() == []


def test_an_index_that_the_engine_creates_for_a_write_in_flight_holds_events(bench):
    bench.call("PUT")
    writer = bench.writer()
    reasons(writer, update(1))
    before_next_write(writer, bench.drop)
    reasons(writer, update(2))
    with pytest.MonkeyPatch.context() as patch:  # another worker notices
        patch.setattr("hookline.drift.index_watch.writer_for", lambda n: Writer(n, bench.index))
        watch_indexes()
    assert "events are held" in trouble()[0]
    recheck_deleted_indexes()
    [held] = writer.write([update(1, id="b")])
    assert held.outage and versions(writer) == {"a": 2}
    assert reconcile("products", lambda: [row("a", 3), row("b")], apply=True).in_sync
    watch_indexes()
    assert trouble() == []
