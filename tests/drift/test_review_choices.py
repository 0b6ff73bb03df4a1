"""A choice holds only against the state that its finding was made from."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from hookline import dlq
from hookline.cli import main
from hookline.doctor import index_checks
from hookline.drift import findings, periodic, review, selection
from hookline.drift.bulk_review import resolve_many
from hookline.drift.overtaken import Sweep
from hookline.drift.reconcile import reconcile
from hookline.drift.review import Selection
from hookline.ledger import current_ledger
from hookline.ledger.records import as_time
from hookline.search.change import Change
from tests.drift.test_review import as_scheduled, filed, resolve, tie
from tests.support.catalogue import SQLITE, fill_sqlite, index_rows, remove, row, versions
from tests.support.changes import name_of, reasons, stored, update


def only_item():
    [item] = review.list_items().items
    return review.get_item(item.ref)


LATER = {
    "a later version": lambda writer: index_rows(writer, row("a", 6)),
    "a later delete": lambda writer: remove(writer, "a", 6),
    "a delete at its version": lambda writer: remove(writer, "a", 5),
    "other content": lambda writer: writer.settle(update(5, "other")),
}


@pytest.mark.parametrize("named_by_version", [False, True])
@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("source", [row("a", 4), row("other")])
def test_a_finding_cannot_undo_what_came_after_it(
    bench, monkeypatch, source, later, named_by_version
):
    writer = bench.writer()
    index_rows(writer, row("a", 5), row("other"))
    with monkeypatch.context() as patch:
        if named_by_version:  # as stored format 1 named them
            name = property(
                lambda f: findings._name(f.why, f.change.id, f.change.version, f.index_version)
            )
            patch.setattr(findings.DriftFinding, "name", name)
        as_scheduled(source, row("other"))
    assert "incoming" in only_item().choices
    LATER[later](writer)
    before = stored(writer), writer.tombstones.get(["a"])

    for choice in ("incoming", "edit"):
        with pytest.raises(review.NotResolved, match="later version or a delete"):
            resolve(only_item(), choice, document=row("a", 4))
    assert resolve_many(Selection(), "incoming").overtaken == 1
    assert (stored(writer), writer.tombstones.get(["a"])) == before


def test_a_delete_just_before_the_document_is_set_back_keeps_its_tombstone(bench, monkeypatch):
    writer = bench.writer()
    index_rows(writer, row("a", 5))
    as_scheduled(row("a", 4))
    lift = writer.tombstones.remove
    monkeypatch.setattr(
        writer.tombstones,
        "remove",
        lambda id: (writer.tombstones.exchange([], {id: 6}), lift(id))[1],
    )
    with pytest.raises(review.MovedOn):
        resolve(only_item(), "incoming")
    assert (writer.tombstones.get(["a"]), versions(writer)) == ({"a": 6}, {"a": 5})


@pytest.mark.parametrize(
    ("then", "now"), [([], [row("a", 5)]), ([row("a", 4)], [row("a", 5)]), ([row("a", 4)], [])]
)
def test_a_finding_is_not_acted_on_once_the_source_has_changed(bench, then, now):
    fill_sqlite(row("other"), *then)
    writer = bench.writer(**SQLITE)
    index_rows(writer, row("a", 5), row("other"))
    reconcile("products", apply=True, orphans="review")
    fill_sqlite(row("other"), *now)
    with pytest.raises(review.Overtaken):
        resolve(only_item(), "incoming")
    assert (versions(writer)["a"], review.list_items().total) == (5, 0)


def test_a_source_that_fails_leaves_the_finding_alone(bench):
    fill_sqlite(row("other"))
    index_rows(bench.writer(**SQLITE), row("a"), row("other"))
    reconcile("products", apply=True, orphans="review")
    Path("shop.db").unlink()
    with pytest.raises(review.NotResolved, match="the source failed"):
        resolve(only_item(), "incoming")
    assert (name_of(bench.writer()), review.list_items().total) == ("v1", 1)


def test_discarded_findings_are_filed_again_and_kept_ones_are_not(bench, monkeypatch):
    index_rows(bench.writer(**SQLITE, **{"source.every": "1h"}), row("a"), row("b"), row("c"))

    def run():
        report = as_scheduled(row("a"))
        result = periodic.Result(as_time(current_ledger().now()), report)
        monkeypatch.setattr(periodic, "latest", lambda index: result)
        return report.newly_filed, report.kept

    assert run() == (2, 0)
    for _ in range(2):
        dlq.discard(dlq.Filter())
        assert "Nothing waits for review" in index_checks.findings()[-1].fix
        assert [run(), run()] == [(2, 0), (0, 0)]
    resolve_many(Selection(), "index")
    assert (run(), index_checks.findings()[-1].level) == ((0, 2), "ok")


def test_an_empty_filter_counts_what_it_selects(bench):
    index_rows(bench.writer(), row("a"), row("b"))
    as_scheduled(row("a"))
    assert selection.count(Selection()) == 1
    assert selection.count(Selection(sender="")) == selection.count(Selection(document_id="")) == 0


def test_a_finding_that_goes_and_comes_back_is_filed_again(bench):
    index_rows(bench.writer(), row("a"), row("b"))
    for rows, waiting in (([row("a")], 1), ([row("a"), row("b")], 0), ([row("a")], 1)):
        as_scheduled(*rows)
        assert review.list_items().total == waiting


def test_items_close_once_there_is_nothing_to_decide(bench, monkeypatch):
    monkeypatch.setattr("hookline.drift.overtaken.PER_SWEEP", 2)
    writer, sweep = bench.writer(), Sweep()
    for id in ("updated", "deleted", "settled", *"vwxyz"):
        filed(writer, update(9, "ours", id), update(9, "theirs", id))
    reasons(writer, update(10, id="updated"), Change("deleted", 9, deleted=True))
    writer.settle(update(9, "theirs", "settled"))
    for _ in range(4):
        sweep.close_overtaken_items()
    assert [item.document_id for item in review.list_items().items] == list("zyxwv")


def test_a_reconciliation_settles_the_ties_before_it(bench):
    writer = bench.writer()
    tie(writer)
    assert reconcile("products", lambda: [row("a", 9, "true")], apply=True).in_sync
    assert (name_of(writer), review.list_items().total) == ("true", 0)


def test_an_edited_version_is_stored_or_refused_but_never_ignored(bench):
    writer = bench.writer()
    shown = filed(writer, *(writer.mapping.from_row(row("a", 9, name)) for name in "xy"))
    for version, words in ((8, "is behind the index's, 9"), ("soon", "is not a valid version")):
        with pytest.raises(review.NotResolved, match=words):
            resolve(shown, "edit", document=row("a", version))
    assert resolve(shown, "edit", document=row("a", 12)).summary.endswith("at version 12")
    assert (versions(writer), reasons(writer, update(11))) == ({"a": 12}, ["stale"])


def test_two_people_at_once_are_told_who_was_first(bench):
    shown, together = tie(bench.writer()), threading.Barrier(2)

    def choose(actor):
        together.wait()
        try:
            return resolve(shown, "incoming", actor=actor) and actor
        except review.AlreadyResolved as error:
            return error

    with ThreadPoolExecutor(2) as pool:
        first, late = sorted(pool.map(choose, ["ana", "bo"]), key=lambda r: not isinstance(r, str))
    assert f"{first} kept the incoming side at" in str(late)


@pytest.fixture
def findings_of_two_kinds(bench):
    writer = bench.writer()
    index_rows(writer, row("same"), *(row(f"{kind}{n}", 5) for kind in "ao" for n in range(3)))
    as_scheduled(row("same"), *(row(f"a{n}", 4) for n in range(3)))
    return writer


def test_the_command_filters_and_makes_one_choice_for_many(findings_of_two_kinds, cli):
    def listed(*filters):
        return json.loads(cli("review", "list", "--json", *filters).stdout)

    assert listed("--kind", "ahead", "--limit", 1)["total"] == 3
    assert [item["kind"] for item in listed("--id", "o1")["items"]] == ["orphaned"]
    assert listed("--sender", "shop")["total"] == 0
    orphans = "review", "resolve", "--kind", "orphaned", "--keep", "incoming"
    assert "Resolve 3 items (3 orphaned)" in cli(*orphans).output
    assert len(versions(findings_of_two_kinds)) == 7
    assert "Resolved 3 items" in cli(*orphans, "--yes").output

    refused = cli("review", "resolve", "--all", "--refetch", "--yes")
    assert (refused.exit_code, "Left 3 items waiting" in refused.output) == (1, True)
    first, second, _ = (item["event_id"] for item in listed()["items"])
    cli("review", "resolve", first, second, "--keep", "incoming", "--yes")
    assert sorted(versions(findings_of_two_kinds).values()) == [1, 4, 4, 5]
    assert "kept the incoming side at" in cli("review", "show", first).output


def test_the_command_steps_through_the_items(findings_of_two_kinds):
    answers = "incoming\nskip\ndiscard\nn\nindex\n"
    result = CliRunner().invoke(main, ["review", "step", "--kind", "orphaned"], input=answers)
    assert "1 item left" in result.output
    assert len(versions(findings_of_two_kinds)) == 6


def test_an_edit_at_the_terminal_outlives_a_colleague_who_was_first(bench, monkeypatch, tmp_path):
    shown = tie(bench.writer())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(
        click, "edit", lambda *_, **__: resolve(shown, "index", actor="bo") and '{"name": "typed"}'
    )
    said = CliRunner().invoke(main, ["review", "step"], input="edit\n").output
    assert "bo kept the index's side" in said
    assert Path(re.search(r"kept in (\S+);", said)[1]).read_text() == '{"name": "typed"}'
