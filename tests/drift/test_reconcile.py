import json
import os
import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from hookline.drift import repair, review, spill
from hookline.drift.reconcile import reconcile
from hookline.operations import audit
from hookline.search.engines import opensearch_hits
from hookline.search.engines.base import IncompleteScan
from hookline.search.sources import SourceError
from tests.support.catalogue import (
    SQLITE,
    drift,
    export,
    fill_sqlite,
    index_rows,
    remove,
    row,
    versions,
)
from tests.support.changes import before_next_write

SOURCE = [row("same"), row("stale", 2), row("missing"), row("ahead", 3)]


def drifted(bench):
    writer = bench.writer()
    index_rows(writer, row("same"), row("stale"), row("ahead", 9), row("orphan"))
    return writer


def test_drift_is_reported_and_only_apply_mends_it(any_bench):
    writer = drifted(any_bench)
    before = versions(writer)
    report = reconcile("products", lambda: SOURCE)
    assert drift(report) == {"missing": 1, "stale": 1, "ahead": 1, "orphaned": 1}
    assert versions(writer) == before
    assert review.list_items().total == 0

    report = reconcile("products", lambda: SOURCE, apply=True, actor="ops")
    assert versions(writer) == {"same": 1, "stale": 2, "missing": 1, "ahead": 9}
    assert (report.remaining, report.in_sync) == (1, False)
    assert [(i.kind, i.document_id) for i in review.list_items().items] == [("ahead", "ahead")]
    assert audit.entries()[0].detail == {"index": "products", "written": 2, "deleted": 1}


def test_an_empty_index_is_rebuilt(any_bench):
    rows = [row(n, n + 1) for n in range(700)]
    assert reconcile("products", export(rows), apply=True).written == 700
    assert versions(any_bench.writer()) == {r["id"]: r["version"] for r in rows}
    assert reconcile("products", export(rows)).in_sync


@pytest.mark.parametrize("seed", range(3))
def test_any_two_states_in_any_order_are_told_apart(bench, seed, monkeypatch):
    monkeypatch.setattr(spill, "_HELD", 37)
    chance = random.Random(seed)
    ours, theirs = (
        {str(n): chance.randint(1, 3) for n in chance.sample(range(400), 300)} for _ in range(2)
    )
    writer = bench.writer()
    index_rows(writer, *(row(*pair) for pair in ours.items()))
    report = reconcile(
        "products", lambda: (row(*p) for p in theirs.items()), apply=True, max_deletes=400
    )
    assert report.orphaned == report.deleted == len(ours.keys() - theirs.keys())
    assert report.ahead == sum(ours.get(id, 0) > version for id, version in theirs.items())
    assert versions(writer) == {id: max(v, ours.get(id, 0)) for id, v in theirs.items()}


def test_the_command_exits_non_zero_while_drift_remains(bench, cli):
    drifted(bench)
    file = export([*SOURCE[:3], row("ahead", 9)])
    dry = cli("reconcile", "products", "--from", file, "--json")
    assert (dry.exit_code, json.loads(dry.stdout)["remaining"]) == (1, 3)
    undated = cli("reconcile", "products", "--from", file, "--apply")
    assert (undated.exit_code, "--as-of" in undated.output) == (1, True)
    began = datetime.now(UTC).isoformat()
    assert cli("reconcile", "products", "--from", file, "--apply", "--as-of", began).exit_code == 0
    assert "matches its source" in cli("reconcile", "products", "--from", file).output
    assert "--from FILE" in cli("reconcile", "products").output


def test_events_that_land_during_the_run_are_no_drift_and_stay(any_bench):
    writer = any_bench.writer()
    index_rows(writer, row("same"), row("updated"), row("recreated"), row("deleted"))

    def source():
        yield from (row("same"), row("updated", 2), row("deleted", 2), row("brief"))
        index_rows(writer, row("updated", 3), row("recreated", 5), row("created"))
        remove(writer, "deleted", 2)
        remove(writer, "brief", 1)

    report = reconcile("products", source, apply=True)
    assert versions(writer) == {"same": 1, "updated": 3, "recreated": 5, "created": 1}
    assert (drift(report), report.caught_up, report.in_sync) == ({}, 4, True)


def test_an_orphan_that_is_written_just_before_its_delete_stays(any_bench):
    writer = any_bench.writer()
    index_rows(writer, row("same"), row("orphan"))
    before_next_write(writer, lambda: index_rows(writer, row("orphan", 2)))
    report = reconcile("products", lambda: [row("same")], apply=True)
    assert (report.deleted, versions(writer)) == (0, {"same": 1, "orphan": 2})


def test_a_document_written_after_the_export_is_left_alone(any_bench):
    writer = any_bench.writer()
    index_rows(writer, row("a"), row("old"))
    file, began = export([row("a")]), datetime.now(UTC)
    index_rows(writer, row("a", 2), row("new"))
    os.utime(file)
    report = reconcile("products", file, apply=True, as_of=began)
    assert versions(writer) == {"a": 2, "new": 1}
    assert (report.spared, report.reviewed) == (2, 0)


@pytest.mark.parametrize("trail_has_expired", [False, True])
def test_a_copied_export_deletes_no_document_that_was_created_since(any_bench, trail_has_expired):
    writer, rows = any_bench.writer(), [row("a"), row("missing")]
    index_rows(writer, row("a"))
    writer.write([writer.mapping.from_row(row("new"), "shop", "e")], trail=not trail_has_expired)
    report = reconcile("products", export(rows), apply=True)
    assert versions(writer) == {"a": 1, "missing": 1, "new": 1}
    assert (report.spared, report.in_sync) == (1, False)


def dated_export(rows):
    time.sleep(0.02)
    began = datetime.now(UTC)
    return {"source": export(rows), "as_of": began}


def test_another_indexers_orphan_is_deleted_only_if_it_was_seen_before_the_export(any_bench):
    for id in ("a", "gone", "rewritten"):
        any_bench.seed(id, row(id))
    first = dated_export([row("a")])
    for _ in range(2):
        report = reconcile("products", apply=True, **first)
        assert (report.deleted, report.spared) == (0, 2)

    second = dated_export([row("a")])
    any_bench.seed("new", row("new"))
    any_bench.seed("rewritten", row("rewritten", name="back in stock"))
    assert reconcile("products", second["source"], apply=True).deleted == 0
    report = reconcile("products", apply=True, **second)
    assert (report.deleted, report.spared) == (1, 2)
    assert versions(any_bench.writer()).keys() == {"a", "new", "rewritten"}


def test_a_report_of_very_many_orphans_counts_as_a_sighting_too(bench, monkeypatch):
    monkeypatch.setattr("hookline.drift.run.MANY", 1)
    for id in ("a", "b", "c"):
        bench.seed(id, row(id))
    reconcile("products", export([row("a")]), max_deletes=2)
    assert reconcile("products", apply=True, max_deletes=2, **dated_export([row("a")])).deleted == 2


def test_an_old_timestamp_does_not_prove_that_another_indexer_wrote_before_the_export(bench):
    kept = row("a", "2026-01-01T00:00:00Z")
    bench.seed("a", kept)
    dated = dated_export([kept])
    bench.seed("imported", row("imported", "2025-01-01T00:00:00Z"))
    assert reconcile("products", dated["source"], apply=True).deleted == 0
    assert reconcile("products", apply=True, **dated).deleted == 0
    assert reconcile("products", apply=True, **dated_export([kept])).deleted == 1


def test_another_indexers_update_of_our_document_is_newer_than_the_export(bench):
    index_rows(bench.writer(), row("a"), row("b"))
    dated = dated_export([row("a")])
    bench.call("POST", "/_update/b", {"doc": {"version": 2}})
    assert reconcile("products", apply=True, **dated).spared == 1


def test_a_replica_that_lags_reports_another_indexers_orphan_and_keeps_it(bench, cli):
    writer = bench.writer(**SQLITE, **{"source.lag": "1m"})
    fill_sqlite(row("a"))
    for id in ("a", "new"):
        bench.seed(id, row(id))
    result = cli("reconcile", "products", "--apply")
    assert (result.exit_code, "after its `lag`" in result.output) == (1, True)
    assert versions(writer) == {"a": 1, "new": 1}


@pytest.mark.parametrize("cause", ["trail_ttl", "rebuild"])
def test_an_export_deletes_nothing_if_later_writes_left_no_trail(bench, cause, monkeypatch):
    monkeypatch.setattr(repair, "MANY", 1)
    file, began = export([row("a")]), datetime.now(UTC)
    if cause == "trail_ttl":
        began -= timedelta(days=8)
    time.sleep(0.02)
    reconcile("products", lambda: [row("a"), row("b")], apply=True)
    report = reconcile("products", file, apply=True, as_of=began)
    assert cause in report.problems[0]
    assert versions(bench.writer()) == {"a": 1, "b": 1}


def test_a_replica_that_lags_orphans_nothing(bench):
    writer = bench.writer(**{"source.lag": "1m"})
    index_rows(writer, row("a", 2), row("b"))
    assert reconcile("products", lambda: [row("a")], apply=True).in_sync
    assert versions(writer) == {"a": 2, "b": 1}


def test_a_deleted_document_is_not_brought_back(any_bench):
    writer = any_bench.writer()
    remove(writer, "a", 5)
    remove(writer, "b", 5)
    report = reconcile("products", lambda: [row("a", 5), row("b", 6)], apply=True)
    assert (drift(report), versions(writer)) == ({"ahead": 1, "missing": 1}, {"b": 6})


def test_a_listing_that_fails_on_page_3_of_10_changes_nothing(bench):
    writer = bench.writer()
    index_rows(writer, *map(row, range(10)))

    def pages():
        yield from (row(0, 2), row(1, 2))
        raise ConnectionError("CANARY")

    with pytest.raises(SourceError, match="ConnectionError after 2 rows") as caught:
        reconcile("products", pages, apply=True)
    assert "CANARY" not in str(caught.value)
    assert versions(writer) == {str(n): 1 for n in range(10)}


@pytest.mark.parametrize("text", ["", "\n", "id,version\n"])
def test_an_empty_source_deletes_nothing(bench, cli, text):
    index_rows(bench.writer(), row("a"))
    result = cli(
        "reconcile", "products", "--from", export(text, "e.csv"), "--apply", "--max-deletes", 9
    )
    assert (result.exit_code, versions(bench.writer())) == (1, {"a": 1})
    assert "source is empty" in result.output


def test_an_incomplete_scan_of_the_index_changes_nothing(proxied, monkeypatch):
    monkeypatch.setattr(opensearch_hits, "SCAN_PAGE", 2)
    writer = drifted(proxied)
    proxied.server.intercept = lambda method, path, body: path == "/_search/scroll" and (404, {})
    with pytest.raises(IncompleteScan):
        reconcile("products", lambda: SOURCE, apply=True)
    assert writer.reader.get(["orphan", "missing"]).keys() == {"orphan"}


def test_an_engine_that_stops_taking_writes_is_reported(proxied, monkeypatch):
    monkeypatch.setattr(repair, "_PAUSES", (0,))
    drifted(proxied)
    proxied.server.intercept = lambda method, path, body: "_bulk" in path and (503, {})
    report = reconcile("products", lambda: SOURCE, apply=True)
    assert "stopped part-way" in report.problems[0]
    assert (report.written, report.deleted, report.in_sync) == (0, 0, False)


def test_an_unusable_row_stops_deletions_but_not_mending(bench):
    writer = drifted(bench)
    report = reconcile("products", lambda: [*SOURCE, row("orphan", None)], apply=True)
    assert report.problems[0].startswith("row 5 of the source was left out")
    assert (report.written, versions(writer)["orphan"]) == (2, 1)


def test_deletions_stop_at_the_ceiling(bench):
    writer = bench.writer()
    index_rows(writer, *map(row, range(12)))
    report = reconcile("products", lambda: [row(0)], apply=True)
    assert "--max-deletes 11" in report.problems[0]
    assert len(versions(writer)) == 12
    assert reconcile("products", lambda: [row(0)], apply=True, max_deletes=11).in_sync


def test_a_source_that_shares_no_id_deletes_nothing(bench):
    index_rows(bench.writer(), row("a"))
    assert reconcile("products", lambda: [row("b")], apply=True).deleted == 0


def test_rows_that_were_read_before_the_scan_are_refused(bench):
    with pytest.raises(TypeError, match="function"):
        reconcile("products", [row("a")])


def test_a_document_that_the_mapping_refuses_is_filed_once(bench):
    bench.call("PUT", body={"mappings": {"properties": {"name": {"type": "long"}}}})
    rows = [row("a", name=7), row("b", name="seven")]
    reports = [reconcile("products", lambda: rows, apply=True) for _ in range(2)]
    assert [(r.written, r.newly_filed, r.remaining) for r in reports] == [(1, 1, 1), (0, 0, 1)]
    assert [item.kind for item in review.list_items().items] == ["mapping"]


def test_documents_of_an_earlier_indexer_are_compared_by_their_own_field(any_bench):
    any_bench.seed("a", row("a", 2), times=4)
    any_bench.seed("b", row("b", 2), times=4)
    any_bench.seed("c", {"name": "no version"})
    report = reconcile("products", lambda: [row("a", 2), row("b", 3), row("c")], apply=True)
    assert (drift(report), versions(any_bench.writer())) == ({"stale": 2}, {"a": 2, "b": 3, "c": 1})


def test_version_vectors_are_compared(bench):
    writer, both = bench.writer(), {"eu": 2, "us": 2}
    index_rows(writer, *(row(id, both) for id in ("same", "stale", "ahead", "fork", "orphan")))
    rows = [row("same", both), row("stale", {"eu": 3, "us": 2}), row("ahead", {"eu": 1, "us": 2})]
    rows.append(row("fork", {"eu": 3, "us": 1}))
    report = reconcile("products", lambda: rows, apply=True)
    assert drift(report) == {"stale": 1, "ahead": 1, "concurrent": 1, "orphaned": 1}
    items = {item.kind: item for item in review.list_items().items}
    assert items.keys() == {"ahead", "concurrent"}
    review.resolve(items["ahead"].ref, "incoming", review.get_item(items["ahead"].ref).token)
    assert drift(reconcile("products", lambda: rows)) == {"concurrent": 1}
