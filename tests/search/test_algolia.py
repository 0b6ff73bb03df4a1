"""What is particular to Algolia, on the stand-in."""

import socket

import pytest
from algoliasearch.http.hosts import Host
from msgspec.structs import replace

from hookline.pipeline.outcome import StatusClass
from hookline.search.change import Change
from hookline.search.engines import algolia_client
from hookline.search.engines.base import IncompleteScan
from tests.support.changes import delete, name_of, reasons, stored, update


def test_a_write_is_done_only_when_its_task_is_published(algolia):
    algolia.server.publishing = False
    assert reasons(algolia.writer(timeout="1s"), update(1)) == ["timeout"]
    algolia.server.publishing = True
    assert algolia.writer().write([update(1)])[0].status_class is StatusClass.SUCCESS
    assert name_of(algolia.writer()) == "v1"


@pytest.mark.parametrize("version", [2**63 - 1, {"eu": 4}])
def test_a_query_can_match_only_the_documents_own_words(algolia, version):
    writer = algolia.writer(ties="last")
    reasons(writer, Change("a", version, {"name": "Red kettle"}, False, "shop", "évt-1"))
    assert algolia.server.words(algolia.name, "a") == {"red", "kettle"}
    found = stored(writer)
    assert (found.version, found.sender, found.delivery_id) == (version, "shop", "évt-1")
    assert found.document == {"name": "Red kettle"}


def test_a_stamp_that_is_a_plain_object_still_guards_its_record(algolia):
    stamp = {"sender": "shop", "delivery_id": "e", "version": "5", "write": "0"}
    algolia.seed("a", {"name": "v5", "_hookline": stamp})
    assert reasons(algolia.writer(), update(4)) == ["stale"]
    assert reasons(algolia.writer(), update(6)) == ["applied"]
    assert algolia.server.words(algolia.name, "a") == {"v6"}


def test_a_delete_spares_a_record_rewritten_after_it_was_marked(algolia):
    writer = algolia.writer()
    reasons(writer, update(1))

    def rewrite(method, path, body):
        if "deleteByQuery" in path:
            algolia.server.intercept = lambda *_: None
            reasons(writer, update(3))

    algolia.server.intercept = rewrite
    assert reasons(writer, delete(2)) == ["stale"]
    assert name_of(writer) == "v3"


def test_a_delete_that_the_filter_missed_is_not_called_done(algolia):
    writer = algolia.writer()
    reasons(writer, update(1))
    algolia.server.numeric_filters = False
    (outcome,) = writer.write([delete(2)])
    assert "numericAttributesForFiltering" in outcome.error
    algolia.server.numeric_filters = True
    assert reasons(writer, delete(2)) == ["applied"]
    assert stored(writer) is None


def test_a_delete_finishes_although_every_task_takes_longer_than_the_timeout(algolia):
    reasons(algolia.writer(), update(1))
    writer, algolia.server.publishing = algolia.writer(timeout="300ms"), False
    (outcome,) = writer.write([delete(2)])
    assert (outcome.reason, outcome.outage) == ("timeout", True)
    algolia.server.publish()
    assert writer.write([delete(2)])[0].status_class is StatusClass.SUCCESS
    assert algolia.server.indexes[algolia.name] == {}


def test_a_throttled_delete_is_retried_and_holds_up_no_update(algolia):
    writer = algolia.writer()
    reasons(writer, update(1))
    algolia.server.max_pending_deletes = 0
    outcomes = writer.write([delete(2), update(1, id="b")])
    assert [outcome.status_class for outcome in outcomes] == ["throttled", "success"]
    algolia.server.max_pending_deletes = 1
    assert reasons(writer, delete(2)) == ["applied"]


def test_the_fallback_hosts_are_tried_after_a_refusal(algolia, monkeypatch):
    usual = algolia_client.hosts_of("products", replace(algolia.index, url=None))
    assert [host.url.split(".", 1)[1] for host in usual] == ["algolia.net", *["algolianet.com"] * 3]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        addresses = f"127.0.0.1:{closed.getsockname()[1]}", algolia.server.url.split("//")[1]
        hosts = [Host(address, "http") for address in addresses]
        monkeypatch.setattr(algolia_client, "hosts_of", lambda *_: hosts)
        assert reasons(algolia.writer(), update(1)) == ["applied"]


def test_a_document_cannot_carry_a_command(algolia):
    command = {"_operation": "Increment", "value": 1}
    assert reasons(algolia.writer(), update(1, stock=command)) == ["mapping"]


@pytest.mark.parametrize(
    ("status", "expected"), [(429, ("throttled", False)), (503, ("transport", True))]
)
def test_a_failure_is_retried_and_the_next_attempt_is_not_held_back(algolia, status, expected):
    writer = algolia.writer()
    algolia.server.intercept = lambda *_: (status, {"message": "later"})
    (outcome,) = writer.write([update(1)])
    assert (outcome.status_class, outcome.outage) == expected
    algolia.server.intercept = lambda *_: None
    assert reasons(writer, update(1)) == ["applied"]


def test_a_wrong_key_is_auth_and_a_closed_port_an_outage(algolia):
    assert algolia.writer(api_key="wrong").write([update(1)])[0].status_class is StatusClass.AUTH
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        writer = algolia.writer(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert writer.write([update(1)])[0].outage


def test_a_scan_that_loses_its_index_part_way_fails(algolia):
    writer = algolia.writer()
    writer.write([update(1, id=str(n)) for n in range(1001)])
    algolia.server.intercept = lambda method, path, body: (
        (404, {"message": "Index does not exist"}) if b"cursor" in body else None
    )
    with pytest.raises(IncompleteScan):
        list(writer.reader.scan())
