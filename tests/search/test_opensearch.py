"""Stamps, logins and faults of OpenSearch and Elasticsearch, on a real OpenSearch."""

import json
import socket
import subprocess
import sys
from base64 import b64encode

import pytest

from hookline.pipeline.outcome import StatusClass
from hookline.search.engines import opensearch_client, opensearch_hits
from hookline.search.engines.base import IncompleteScan
from hookline.search.writer import writer_for
from hookline.testing.receiver import ScriptedReceiver
from tests.support.changes import delete, name_of, one_by_one, reasons, stored, update
from tests.support.ledger import client, key
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


def answering(fragment, status, reply):
    return lambda method, path, body: (status, reply) if fragment in path else None


def test_a_scalar_is_the_external_version_and_the_stamp_matches_no_query(bench):
    reasons(bench.writer(), update(9))
    hit = bench.call("GET", "/_doc/a")
    assert hit["_version"] == 9
    stamp = {"sender": "shop", "delivery_id": "update-9", "version": "9"}
    assert hit["_source"] == {"name": "v9", "_hookline": stamp}
    bench.call("POST", "/_refresh")
    assert [bench.call("GET", f"/_count?q={word}")["count"] for word in ("v9", "shop")] == [1, 0]


def test_a_strict_mapping_is_left_alone_and_an_audit_record_is_kept(make_bench):
    bench = make_bench("strict opensearch")
    before, writer = bench.call("GET", "/_mapping"), bench.writer()
    one_by_one(writer, *map(update, range(1, 10)))
    assert bench.call("GET", "/_doc/a")["_source"] == {"name": "v9"}
    assert bench.call("GET", "/_mapping") == before
    assert stored(writer).delivery_id == "update-9"
    assert len(stored(writer).redis_stamps) == 2


def test_a_strict_mapping_is_learnt_without_the_right_to_read_it(proxied):
    proxied.call("PUT", body={"mappings": {"dynamic": "strict", "properties": {}}})
    proxied.call("PUT", "/_mapping", {"properties": {"name": {"type": "keyword"}}})
    proxied.server.intercept = answering("_mapping", 403, {"error": {"type": "security_exception"}})
    writer = proxied.writer()
    assert reasons(writer, update(2), update(2, id="b", unmapped=1)) == ["applied", "mapping"]
    assert stored(writer).delivery_id == "update-2"


def test_a_delete_outlives_the_engines_memory_of_it(bench):
    bench.call("PUT", body={"settings": {"gc_deletes": "0s"}})
    assert one_by_one(bench.writer(), update(7), delete(9)) == ["applied", "applied"]
    bench.call("POST", "/_refresh")
    assert reasons(bench.writer(), update(8)) == ["stale"]
    assert stored(bench.writer()) is None


def test_each_item_of_a_bulk_reply_gets_its_own_outcome(proxied):
    writer = proxied.writer()
    reasons(writer, update(1, id="other"))
    cause = {"type": "number_format_exception", "reason": "For input string: CANARY"}
    items = [
        {"status": 201},
        {"status": 409, "error": {"type": "version_conflict_engine_exception"}},
        {"status": 429, "error": {"type": "rejected_execution_exception"}},
        {"status": 403, "error": {"type": "cluster_block_exception"}},
        {"status": 400, "error": {"type": "mapper_parsing_exception", "caused_by": cause}},
        {"status": 403, "error": {"type": "security_exception"}},
    ]

    def once(method, path, body):
        if "_bulk" in path:
            proxied.server.intercept = lambda *_: None
            reasons(writer, update(2, id="1"))
            return 200, {"items": [{"index": item} for item in items]}
        return None

    proxied.server.intercept = once
    outcomes = writer.write([update(1, id=str(n)) for n in range(6)])
    assert [(o.status_class, o.reason, o.outage) for o in outcomes] == [
        ("success", "applied", False),
        ("success", "stale", False),
        ("throttled", None, False),
        ("server", "blocked", True),
        ("review", "mapping", False),
        ("auth", None, False),
    ]
    assert "number_format_exception" in outcomes[4].error
    assert "CANARY" in outcomes[4].excerpt and "CANARY" not in outcomes[4].error


@pytest.mark.parametrize("block", ["write", "read_only_allow_delete", "close"])
def test_a_blocked_or_closed_index_is_an_outage(bench, block):
    writer = bench.writer()
    reasons(writer, update(1))
    if block == "close":
        bench.call("POST", "/_close")
    else:
        bench.call("PUT", "/_settings", {f"index.blocks.{block}": True})
    (outcome,) = writer.write([update(2)])
    assert outcome.outage and outcome.status_class.transient


def test_a_delete_that_met_a_block_is_carried_out_on_retry(bench):
    writer = bench.writer()
    reasons(writer, update(1))
    bench.call("PUT", "/_settings", {"index.blocks.write": True})
    assert reasons(writer, delete(2)) == ["blocked"]
    bench.call("PUT", "/_settings", {"index.blocks.write": False})
    assert reasons(writer, delete(2)) == ["applied"]
    assert stored(writer) is None


def test_an_unreachable_engine_is_an_outage_that_names_no_secret(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        writer = bench.writer(url=f"http://u:CANARY@127.0.0.1:{closed.getsockname()[1]}/CANARY")
        (outcome,) = writer.write([update(1)])
    assert (outcome.status_class, outcome.outage) == (StatusClass.TRANSPORT, True)
    assert "CANARY" not in repr(outcome)


def test_an_engine_that_died_under_a_pooled_connection_is_an_outage(bench):
    with ScriptedReceiver() as engine:
        writer = bench.writer(url=engine.url("/"))
        writer.write([update(1)])
    (outcome,) = writer.write([update(2)])
    assert (outcome.reason, outcome.no_effect, outcome.outage) == ("refused", False, True)


@pytest.mark.parametrize("reply", [b"<html>", {}, {"items": []}, {"items": [{"index": {}}]}])
def test_a_200_that_acknowledges_no_item_is_not_success(proxied, reply):
    proxied.server.intercept = answering("_bulk", 200, reply)
    assert reasons(proxied.writer(), update(1)) == ["reply"]


def test_logins_and_certificates_are_checked(proxied, monkeypatch):
    monkeypatch.setattr(opensearch_client, "LOGIN_GRACE", 0)
    assert proxied.writer(api_key="wrong").write([update(1)])[0].status_class is StatusClass.AUTH
    assert reasons(proxied.writer(ca_file=None), update(1)) == ["tls"]
    assert proxied.writer(ca_file="absent.pem").write([update(1)])[0].outage
    proxied.server.authorization = "Basic " + b64encode("elastic:p@ß".encode()).decode()
    writer = proxied.writer(api_key=None, username="elastic", password="p@ß")
    assert reasons(writer, update(1)) == ["applied"]


def test_an_oversized_batch_is_split_down_to_the_document_at_fault(proxied):
    proxied.server.intercept = lambda method, path, body: (413, b"") if len(body) > 2000 else None
    changes = [update(1, id=str(n)) for n in range(40)] + [update(1, "x" * 3000)]
    assert reasons(proxied.writer(), *changes) == ["applied"] * 40 + ["mapping"]


def test_a_read_whose_reply_is_too_large_is_split(bench, monkeypatch):
    writer = bench.writer()
    changes = [update(1, "x" * 1000, id=str(n)) for n in range(20)]
    writer.write(changes)
    monkeypatch.setattr(opensearch_client, "MAX_REPLY_BYTES", 5000)
    assert reasons(writer, *changes) == ["repeat"] * 20


def test_a_batch_costs_two_requests_whatever_its_size(proxied):
    writer = proxied.writer()
    reasons(writer, update(1))
    proxied.server.paths.clear()
    changes = [update(v, id=str(n)) for n in range(200) for v in (1, 2)]
    writer.write([*changes, delete(2), update(1)])
    assert [path.split("/")[2][:5] for path in proxied.server.paths] == ["_mget", "_bulk"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda page: (404, {"error": {"type": "search_phase_execution_exception"}}),
        lambda page: (200, page | {"timed_out": True}),
        lambda page: (200, page | {"_shards": {"total": 2, "successful": 1}}),
        lambda page: (200, page | {"hits": {"hits": []}}),
    ],
)
def test_a_scan_that_misses_documents_fails(proxied, monkeypatch, spoil):
    monkeypatch.setattr(opensearch_hits, "SCAN_PAGE", 2)
    writer, server = proxied.writer(), proxied.server
    writer.write([update(1, id=str(n)) for n in range(5)])
    server.intercept = lambda method, path, body: (
        spoil(json.loads(server.forward(method, path, body)[1]))
        if (method, path) == ("POST", "/_search/scroll")
        else None
    )
    with pytest.raises(IncompleteScan):
        list(writer.reader.scan())


def test_the_fetch_setting_settles_ties_and_its_failures_are_retried(bench, tmp_path, monkeypatch):
    (tmp_path / "shop_source.py").write_text(
        "ROWS = {'a': {'id': 'a', 'version': 9, 'name': 'true'}, 'gone': None,\n"
        "        'lagging': {'id': 'lagging', 'version': 8}}\n"
        "def fetch(id):\n    return ROWS[id]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    writer, ids = bench.writer(fetch="shop_source:fetch"), ["a", "gone", "lagging", "raises"]
    writer.write([update(9, id=id) for id in ids])
    outcomes = writer.write([update(9, "other", id=id) for id in ids])
    assert [(o.status_class, o.reason) for o in outcomes] == [
        *(("success", "applied"), ("review", "tie"), ("server", "refetch"), ("server", "refetch"))
    ]
    assert [name_of(writer, id) for id in ids] == ["true", "v9", "v9", "v9"]


def test_the_trail_is_bounded_and_expires(bench):

    writer = bench.writer(trail_length=3, trail_ttl="1h")
    one_by_one(writer, update(1), update(2**62 + 1), update(2), delete(2**62 + 1))
    assert [(t.delivery_id[:6], t.version, t.outcome) for t in writer.trail.read("a")] == [
        *(("update", 2**62 + 1, "applied"), ("update", 2, "stale")),
        ("delete", 2**62 + 1, "applied"),
    ]
    short_lived = bench.writer(trail_ttl="1ms")
    eventually(lambda: short_lived.trail.read("a") == [])
    assert client().ttl(key("tombstones", "products")) == -1


def test_greenlets_share_a_writer(bench):
    program = """
from gevent import monkey; monkey.patch_all()
import gevent
from hookline.search.change import Change
from hookline.search.writer import writer_for
write = writer_for("products").write
jobs = [gevent.spawn(write, [Change("a", v, {"name": f"v{v}"})]) for v in range(20, 0, -1)]
assert {job.get()[0].reason for job in jobs} <= {"applied", "stale"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert name_of(bench.writer()) == "v20"


def test_writes_go_on_while_redis_is_full_and_wait_while_it_is_away(bench, tmp_path, configure):

    (tmp_path / "redis").mkdir()
    with RedisServer(tmp_path / "redis") as redis:
        table = f'[indexes.own]\nurl = "{bench.index.url.reveal()}"\nname = "{bench.name}"'
        configure(f'redis_url = "{redis.url}"\n{table}')
        client().config_set("maxmemory", 1)
        found = one_by_one(writer_for("own"), update(1), delete(2), update(1))
        assert found == ["applied", "applied", "stale"]
    (outcome,) = writer_for("own").write([update(3)])
    assert outcome.status_class.transient and outcome.reason == "redis"
