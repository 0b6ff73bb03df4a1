"""A document in an index with a `parent` goes when its parent does."""

import random

import pytest

from hookline.errors import SettingsError
from hookline.search.engines.base import IncompleteScan
from hookline.search.writer import writer_for
from tests.support.catalogue import versions
from tests.support.changes import before_next_write, delete, reasons, update


@pytest.fixture
def family(any_bench, make_bench, configure):
    """The writers of issues and of their comments, whose `name` is their issue's id."""
    issues = make_bench("opensearch")
    configure(issues.toml("issues") + any_bench.toml("comments", parent="issues", parent_id="name"))
    return writer_for("issues"), writer_for("comments")


@pytest.mark.parametrize("seed", range(2))
def test_in_any_order_only_the_children_of_other_parents_stay(family, seed):
    issues, comments = family
    events = [(issues, update(1, id=id)) for id in ("1", "2", "1 2")]
    events += [(issues, delete(2, id=id)) for id in ("1", "2")] + [(issues, update(3, id="1 2"))]
    for issue in ("1", "2", "1 2", "never seen"):
        events += [(comments, update(v, issue, f"{issue}/{n}")) for n in "ab" for v in (1, 9)]
    random.Random(seed).shuffle(events)
    for writer, change in events:
        assert reasons(writer, change)[0] in ("applied", "stale")
    assert versions(comments) == {f"{i}/{n}": 9 for i in ("1 2", "never seen") for n in "ab"}


def test_a_child_that_is_written_during_its_parents_delete_goes_too(family):
    issues, comments = family
    before_next_write(comments, lambda: reasons(issues, delete(2, id="1")))
    assert (reasons(comments, update(1, "1")), versions(comments)) == (["stale"], {})


def test_a_parent_that_has_come_back_takes_children_again(family):
    issues, comments = family
    reasons(issues, delete(2, id="1"))
    reasons(issues, update(3, id="1"))
    assert reasons(comments, update(1, "1")) == ["applied"]
    assert (reasons(issues, delete(2, id="1")), versions(comments)) == (["stale"], {"a": 1})


def test_a_delete_is_retried_until_all_its_children_have_gone(family, monkeypatch):
    issues, comments = family
    comments.write([update(1, str(n % 250), str(n)) for n in range(500)])
    deletes = [delete(2, id=str(n)) for n in range(1, 250)]

    def fail(*_):
        raise IncompleteScan("a shard is down")

    with monkeypatch.context() as patch:
        patch.setattr(comments.engine, "find", fail)
        assert all(outcome.status_class.transient for outcome in issues.write(deletes))
    assert set(reasons(issues, *deletes)) == {"repeat"}
    assert versions(comments) == {"0": 1, "250": 1}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('parent = "issues"', "go together"),
        ('parent = "isues"\nparent_id = "a"', 'did you mean "issues"'),
        ('parent = "comments"\nparent_id = "a"', "has a parent itself"),
        ('parent = "issues"\nparent_id = "a[0]"', "must name a field"),
    ],
)
def test_settings_that_cannot_work_are_named(configure, keys, said):
    url = 'url = "http://127.0.0.1:1"'
    with pytest.raises(SettingsError, match=said):
        configure(f"[indexes.issues]\n{url}\n[indexes.comments]\n{url}\n{keys}")
        writer_for("comments")
