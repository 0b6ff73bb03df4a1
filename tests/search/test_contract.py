"""What every engine must do alike."""

from decimal import Decimal

import pytest

from hookline.pipeline.outcome import StatusClass
from hookline.search.change import Change
from hookline.search.versions import MAX_VERSION
from tests.support.changes import (
    before_next_write,
    delete,
    name_of,
    one_by_one,
    reasons,
    stored,
    update,
)


@pytest.fixture
def writer(any_bench):
    return any_bench.writer()


class Killed(BaseException):
    pass


def test_the_newest_version_wins_and_repeats_are_told_from_ties(writer):
    writer.engine.ping()
    found = one_by_one(writer, update(0), update(5), update(4), update(5), update(5, "other"))
    assert found == ["applied", "applied", "stale", "repeat", "tie"]
    now = stored(writer)
    assert (now.document, now.version) == ({"name": "v5"}, 5)
    assert (now.sender, now.delivery_id) == ("shop", "update-5")


def test_a_repeat_is_known_by_content_not_by_stamp_order_or_spelling(writer):
    first = Change("a", 1, {"name": "x", "price": Decimal("7.10"), "extra": {"n": 1}}, sender="p")
    again = Change("a", 1, {"extra": {"n": 1.0}, "price": 7.1, "name": "x"}, sender="q")
    other = Change("a", 1, {"extra": {"n": True}, "price": 7.1, "name": "x"})
    assert one_by_one(writer, first, again, other) == ["applied", "repeat", "tie"]
    assert stored(writer).sender == "p"


def test_a_newer_document_replaces_the_whole_of_the_older(writer):
    one_by_one(writer, update(1, price=3), update(2))
    assert stored(writer).document == {"name": "v2"}
    assert reasons(writer, update(2)) == ["repeat"]


def test_digits_and_text_survive(writer):
    extra = {"n": 2**53 + 1, "d": Decimal("0.10000000000000000001"), "t": 'Київ 🎮\n"'}
    id = 'a/b "ї"\n'
    assert reasons(writer, update(1, id=id, extra=extra)) == ["applied"]
    assert stored(writer, id).document["extra"] == extra
    assert one_by_one(writer, delete(1, id), update(1, id=id)) == ["applied", "stale"]


def test_versions_are_exact_to_64_bits(writer):
    top = MAX_VERSION
    changes = update(top - 3), update(top - 2), delete(top - 1), delete(top - 2), update(top - 1)
    assert one_by_one(writer, *changes) == ["applied", "applied", "applied", "stale", "stale"]
    assert reasons(writer, update(top)) == ["applied"]
    assert stored(writer).version == top


def test_changes_of_one_id_in_a_batch_take_effect_in_version_order(writer):
    reasons(writer, update(2))
    found = reasons(writer, update(5), delete(4), update(1), update(3), update(5), update(3, "x"))
    assert found == ["applied", "applied", "stale", "applied", "repeat", "stale"]
    assert name_of(writer) == "v5"


def test_a_delete_wins_a_tie_in_either_order_and_a_newer_update_re_creates(writer):
    assert one_by_one(writer, update(9), delete(8), delete(9), delete(9), update(9)) == [
        *("applied", "stale", "applied", "repeat", "stale")
    ]
    assert one_by_one(writer, delete(9, "b"), update(9, id="b")) == ["applied", "stale"]
    assert list(writer.reader.scan()) == []
    assert one_by_one(writer, update(10), delete(9)) == ["applied", "stale"]
    assert name_of(writer) == "v10"


def test_a_write_that_a_tombstone_overtakes_is_deleted_again(writer):
    before_next_write(writer, lambda: writer.tombstones.exchange([], {"a": 9}))
    assert reasons(writer, update(8)) == ["stale"]
    assert stored(writer) is None


def test_a_retry_cleans_up_after_a_worker_that_died_before_its_check(writer):
    def die(ids):
        del writer.tombstones.get
        raise Killed

    before_next_write(writer, lambda: writer.tombstones.exchange([], {"a": 9}))
    writer.tombstones.get = die
    with pytest.raises(Killed):
        writer.write([update(8)])
    assert name_of(writer) == "v8"
    assert reasons(writer, update(8)) == ["stale"]
    assert stored(writer) is None


@pytest.mark.parametrize(
    ("slow", "fast"),
    [(update(3), [update(4)]), (delete(3), [update(4)]), (update(2), [delete(3), update(4)])],
)
def test_a_slow_writer_cannot_undo_a_newer_write(writer, slow, fast):
    reasons(writer, update(1))
    before_next_write(writer, lambda: one_by_one(writer, *fast))
    assert reasons(writer, slow) == ["stale"]
    assert name_of(writer) == "v4"


def test_a_settled_tie_does_not_hide_the_next_version(writer):
    reasons(writer, update(9))
    assert writer.settle(update(9, "chosen")).reason == "applied"
    assert (name_of(writer), stored(writer).engine_version) == ("chosen", 9)
    assert one_by_one(writer, update(9), update(10)) == ["tie", "applied"]
    assert writer.settle(update(9, "late")).reason == "stale"


def test_a_tie_is_refetched_in_either_order(writer):
    writer.refetch = lambda id: update(9, "true", id=id)
    one_by_one(writer, update(9, "true"), update(9, "false"))
    one_by_one(writer, update(9, "false", id="b"), update(9, "true", id="b"))
    assert reasons(writer, update(9, "x", id="c"), update(9, "y", id="c")) == ["applied"] * 2
    assert [name_of(writer, id) for id in "abc"] == ["true"] * 3


def test_the_engines_own_versions_do_not_hide_new_writes(any_bench, writer):
    any_bench.seed("a", {"name": "old"}, times=8)
    found = one_by_one(writer, update(2), update(1), update(2), update(3), delete(4), update(5))
    assert found == ["applied", "stale", "repeat", "applied", "applied", "applied"]
    assert one_by_one(writer, update(4), update(50), update(49)) == ["stale", "applied", "stale"]
    assert name_of(writer) == "v50"


def test_an_adopted_document_is_not_replaced_by_an_older_event(any_bench, writer):
    any_bench.seed("a", {"name": "old", "version": 50})
    assert one_by_one(writer, update(10), delete(20)) == ["stale", "stale"]
    assert name_of(writer) == "old"
    assert reasons(writer, update(51)) == ["applied"]


def test_vectors_dominate_or_go_to_review(writer):
    found = one_by_one(
        writer,
        update({"x": 1}, "first"),
        update({"x": 2, "y": 1}, "second"),
        update({"x": 2}, "older"),
        update({"x": 3}, "concurrent"),
        delete({"y": 2}),
        delete({"x": 2, "y": 2}),
        update({"x": 2, "y": 1}, "second"),
        update({"x": 3}, "concurrent"),
        update({"x": 3, "y": 2}, "reborn"),
    )
    assert found == [
        *("applied", "applied", "stale", "concurrent", "concurrent"),
        *("applied", "stale", "concurrent", "applied"),
    ]
    assert name_of(writer) == "reborn"


def test_a_merge_loses_no_racing_write(writer):
    writer.merge = lambda old, new: {"name": "".join(sorted(old["name"] + new["name"]))}
    reasons(writer, update({"x": 1}, "x"))
    before_next_write(writer, lambda: reasons(writer, update({"z": 1}, "z")))
    assert one_by_one(writer, update({"y": 1}, "y"), update({"y": 1}, "y")) == ["applied", "stale"]
    assert (name_of(writer), stored(writer).version) == ("xyz", {"x": 1, "y": 1, "z": 1})


def test_force_goes_back_a_version_only_if_nothing_has_moved(writer):
    reasons(writer, update(8))
    shown = stored(writer).revision
    reasons(writer, update(9))
    assert writer.force(update(3), shown).reason == "moved"
    before_next_write(writer, lambda: reasons(writer, update(10)))
    assert writer.force(update(3), stored(writer).revision).reason == "moved"
    assert writer.force(update(3), stored(writer).revision).reason == "applied"
    assert one_by_one(writer, update(2), update(4)) == ["stale", "applied"]


def test_a_forced_choice_between_vectors_makes_both_stale(writer):
    sides = update({"x": 1}, "x"), update({"y": 1}, "y")
    assert one_by_one(writer, *sides) == ["applied", "concurrent"]
    assert writer.force(sides[1], stored(writer).revision).reason == "applied"
    assert one_by_one(writer, *sides) == ["stale", "stale"]
    assert name_of(writer) == "y"


def test_orphans_are_deleted_only_if_unchanged_and_stay_deleted(writer):
    reasons(writer, update(1), update(1, id="b"))
    scanned = sorted(writer.reader.scan(), key=lambda s: s.id)
    reasons(writer, update(2, id="b"))
    assert [outcome.reason for outcome in writer.delete_orphans(scanned)] == ["applied", "moved"]
    assert (name_of(writer), name_of(writer, "b")) == (None, "v2")
    assert reasons(writer, update(1)) == ["stale"]
    assert writer.force(update(1), None).reason == "stale"
    assert writer.force(update(1), None, revive=True).reason == "applied"
    assert name_of(writer) == "v1"


def test_a_scan_gives_every_id_with_the_sources_version(any_bench, writer):
    assert list(writer.reader.scan()) == []
    writer.write([update(n, id=f"n{n}") for n in range(2100)])
    any_bench.seed("adopted", {"version": 70})
    any_bench.seed("unknown", {"name": "x"})
    expected = {f"n{n}": n for n in range(2100)} | {"adopted": 70, "unknown": None}
    assert {s.id: s.version for s in writer.reader.scan()} == expected


def test_other_documents_of_the_same_entity_are_found(any_bench, writer):
    for id, entity in [("p-1", "p-1"), ("copy", "p-1"), ("near", "p-1-b")]:
        any_bench.seed(id, {"id": entity, "version": 3})
    assert [(s.id, s.version) for s in writer.reader.duplicates("p-1")] == [("copy", 3)]


def test_one_unwritable_document_does_not_spoil_99(any_bench, writer):
    reasons(writer, update(1, id="first", price=1.5))
    changes = [update(1, id=str(n), price=n) for n in range(99)]
    changes.insert(40, update(2, id="0", price="CANARY" * 2000))
    outcomes = writer.write(changes)
    bad = outcomes.pop(40)
    assert (bad.status_class, bad.reason) == (StatusClass.REVIEW, "mapping")
    assert bad.excerpt and "CANARY" not in bad.error
    assert {outcome.reason for outcome in outcomes} == {"applied"}
    assert len(writer.reader.get([str(n) for n in range(99)])) == 99
    assert name_of(writer, "0") == "v1"


def test_changes_that_cannot_be_sent_fail_alone(writer):
    bad = update(1, id="x" * 513), update(-1, id="b"), update(1, "\ud800", id="c"), Change("d", 1)
    assert reasons(writer, *bad, update(1)) == ["mapping"] * 4 + ["applied"]


def test_a_deleted_document_is_revived_at_an_earlier_version_with_the_same_content(any_bench):
    writer = any_bench.writer()
    one_by_one(writer, update(7, "same"), delete(8))
    assert writer.force(update(5, "same"), None, revive=True).reason == "applied"
    assert stored(writer).version == 5
