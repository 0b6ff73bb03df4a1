"""An index that has been deleted is not created again behind its owner's back."""

import pytest
import urllib3

from hookline.search.engines.base import IndexMissing
from tests.support.changes import before_next_write, delete, name_of, reasons, update


def drop(bench):
    if bench.algolia:
        del bench.server.indexes[bench.name]
    else:
        bench.drop()


def exists(bench, name):
    return urllib3.request("HEAD", f"{bench.index.url.reveal()}/{name}").status == 200


def test_changes_are_held_until_a_deleted_index_is_back(any_bench):
    writer = any_bench.writer()
    reasons(writer, update(1))
    drop(any_bench)
    for process in (writer, any_bench.writer()):
        outcomes = process.write([update(2), delete(1, "b")])
        assert {(outcome.reason, outcome.outage) for outcome in outcomes} == {("no index", True)}
        with pytest.raises(IndexMissing):
            list(process.reader.scan())
        assert process.presence.check() == "deleted"
    any_bench.seed("c", {"name": "restored"})
    assert (reasons(writer, update(2)), name_of(writer)) == (["applied"], "v2")


def test_no_index_takes_the_name_of_an_alias_that_goes_during_a_write(bench):
    alias = f"{bench.name}-alias"
    bench.call("PUT", body={"aliases": {alias: {}}})
    writer = bench.writer(name=alias)
    reasons(writer, update(1))
    behind = f"{bench.index.url.reveal()}/{bench.name}"
    before_next_write(writer, lambda: urllib3.request("DELETE", behind))
    assert reasons(writer, update(2)) == ["no index"]
    writer.presence.allow_creation()
    assert reasons(writer, update(2)) == ["no index"]
    assert not exists(bench, alias)


def test_the_engine_does_not_create_our_own_index_again_for_a_write_in_flight(bench):
    writer = bench.writer()
    reasons(writer, update(1))
    before_next_write(writer, bench.drop)
    assert reasons(writer, update(2)) == ["no index"]
    assert not exists(bench, bench.name)


def test_another_index_behind_our_own_alias_is_noticed(bench):
    writer = bench.writer()
    reasons(writer, update(1))
    bench.drop()
    bench.call("PUT", "-initial", {"aliases": {bench.name: {}}})
    assert writer.presence.check() == "replaced"


@pytest.mark.parametrize("kind", ["_template", "_index_template"])
@pytest.mark.parametrize(("pattern", "suffix"), [("*", "-initial"), ("", "")])
def test_a_new_index_gets_the_template_of_its_name(bench, opensearch, kind, pattern, suffix):
    body = {"mappings": {"properties": {"name": {"type": "keyword"}}}}
    body = body if kind == "_template" else {"template": body}
    template = f"{opensearch.url}/{kind}/{bench.name}"
    urllib3.request("PUT", template, json=body | {"index_patterns": [bench.name + pattern]})
    try:
        reasons(bench.writer(), update(1))
    finally:
        urllib3.request("DELETE", template)
    mappings = bench.call("GET", "/_mapping")[bench.name + suffix]["mappings"]
    assert mappings["properties"]["name"] == {"type": "keyword"}


@pytest.mark.parametrize("refused", ["_template", "-initial"])
def test_a_user_with_rights_to_only_the_name_gets_a_plain_index(proxied, refused):
    proxied.server.intercept = lambda method, path, body: refused in path and (403, {})
    assert reasons(proxied.writer(), update(1)) == ["applied"]
    assert list(proxied.call("GET")) == [proxied.name]


def test_an_index_under_a_new_name_is_created(bench):
    reasons(bench.writer(name=f"{bench.name}-old"), update(1))
    bench.drop()
    assert reasons(bench.writer(), update(1)) == ["applied"]


def test_an_index_that_another_has_replaced_is_noticed(bench):
    bench.call("PUT")
    writer = bench.writer()
    reasons(writer, update(1))
    before_next_write(writer, lambda: drop(bench))
    reasons(writer, update(2))  # the engine itself creates an index for this write
    assert writer.presence.check() == "recreated"
    writer.presence.accept_replacement()
    assert writer.presence.check() == "present"


def test_an_index_that_takes_the_name_of_an_alias_is_noticed(bench):
    behind = f"{bench.index.url.reveal()}/{bench.name}-1"
    urllib3.request("PUT", behind, json={"aliases": {bench.name: {}}})
    writer = bench.writer()
    reasons(writer, update(1))
    urllib3.request("DELETE", behind)
    bench.call("PUT")
    assert writer.presence.check() == "replaced"
    assert reasons(writer, update(2)) == ["applied"]


@pytest.mark.parametrize("refusal", [(403, {}), (410, {}), (200, {})])
def test_a_deleted_index_is_noticed_although_its_settings_are_hidden(proxied, refusal):
    proxied.server.intercept = lambda method, path, body: "_settings" in path and refusal
    assert reasons(proxied.writer(), update(1)) == ["applied"]
    drop(proxied)
    assert reasons(proxied.writer(), update(2)) == ["no index"]
