"""Rebuilding an index with a new mapping, on a real OpenSearch."""

import itertools
import json
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from types import ModuleType

import pytest
import urllib3
from msgspec.structs import replace

from hookline.drift import reindex as reindexing
from hookline.drift.index_watch import watch_indexes
from hookline.drift.reconcile import reconcile
from hookline.drift.reindex import InvalidMapping, ReindexError, reindex, unfinished
from hookline.drift.reindex_copy import Copy
from hookline.errors import SettingsError
from hookline.ledger import current_ledger
from hookline.search.change import Change
from hookline.search.engines import opensearch_changes
from hookline.search.engines.base import EngineFailure
from hookline.search.engines.opensearch_admin import Admin
from hookline.search.mirror import Mirror
from hookline.search.writer import Writer
from tests.drift.test_with_workers import SQLITE as SQLITE_TABLE
from tests.drift.test_with_workers import drained, levels, post, shop, worker_settings  # noqa: F401
from tests.support.catalogue import SQLITE, fill_sqlite, index_rows, remove, row, versions
from tests.support.changes import before_next_write, delete, name_of, reasons, stored, update
from tests.support.ledger import client, key
from tests.support.waiting import eventually

FIELDS = {"id": {"type": "keyword"}, "version": {"type": "long"}, "name": {"type": "keyword"}}
MAPPING = {"mappings": {"dynamic": "strict", "properties": FIELDS}}


@pytest.fixture(autouse=True)
def indexes(bench, opensearch):
    """Lists the bench's indexes, and deletes them afterwards."""

    def names():
        return set(urllib3.request("GET", f"{opensearch.url}/{bench.name}*").json())

    yield names
    for name in names():
        urllib3.request("DELETE", f"{opensearch.url}/{name}")


def behind_an_alias(bench, **body):
    body = {"aliases": {bench.name: {}}} | body
    bench.call("PUT", "-first", body)


def at(stage, act):
    """A `progress` that runs `act` as a stage begins."""

    def progress(label, total):
        if label == stage:
            act()
        return nullcontext(lambda done: None)

    return progress


def before(monkeypatch, owner, method, act):
    original = getattr(owner, method)

    def preceded(*args):
        monkeypatch.setattr(owner, method, original)
        act()
        return original(*args)

    monkeypatch.setattr(owner, method, preceded)


def test_the_command_makes_an_alias_of_a_plain_index_and_keeps_the_old_one(bench, cli, indexes):
    reader = f"{bench.name}-read"
    settings = {"number_of_shards": 2, "max_result_window": 5}
    bench.call("PUT", body={"settings": settings, "aliases": {reader: {}}})
    index_rows(bench.writer(), *map(row, range(20)))
    bench.seed("adopted", {"name": "by another indexer"})
    Path("new.json").write_text(json.dumps(MAPPING))
    command = "reindex", "products", "--mapping", "new.json", "--json"
    done = json.loads(cli(*command).stdout)
    ((name, new),) = bench.call("GET").items()
    assert (name, done["documents"], done["rechecked"]) == (done["new_index"], 21, 0)
    assert new["mappings"]["properties"]["name"] == {"type": "keyword"}
    assert new["aliases"].keys() == {bench.name, reader}
    assert new["settings"]["index"]["number_of_shards"] == "2"
    writer = bench.writer()
    assert (stored(writer, "3").delivery_id, stored(writer, "adopted").version) == ("evt-3", None)
    assert reasons(writer, update(2, id="3")) == ["applied"]
    assert writer.presence.check() == "present"
    (old,) = done["old_indexes"]
    assert len(versions(bench.writer(name=old))) == 21
    bench.writer()
    assert old in cli("reindex", "products", "--drop-old").stdout
    assert indexes() == {name}


def test_an_alias_of_another_name_spares_a_plain_index(bench, indexes):
    bench.call("PUT")
    writer = bench.writer()
    reasons(writer, update(1), update(1, id="gone"))
    remove(writer, "gone", 2)
    Path("new.json").write_text(json.dumps(MAPPING))
    alias = f"{bench.name}-live"
    bench.call("PUT", f"/_alias/{alias}")
    writer = bench.writer(name=alias)
    done = reindex("products", "new.json")
    assert (done.old_indexes, indexes()) == ([bench.name], {bench.name, done.new_index})
    assert reasons(writer, update(2), update(1, id="gone")) == ["applied", "stale"]
    assert versions(writer) == {"a": 2}


def test_stamps_move_from_redis_into_the_documents_and_tombstones_hold(bench):
    behind_an_alias(bench, **MAPPING)
    writer = bench.writer()
    reasons(writer, update(7), update({"eu": 2}, id="b"), update(1, id="gone"))
    remove(writer, "gone", 2)
    bench.seed("gone", row("gone"))  # as a snapshot's restore does
    reindex("products", MAPPING)
    client().delete(key("stamps", "products"))
    assert versions(bench.writer()) == {"a": 7, "b": {"eu": 2}}


def test_a_copy_that_lands_after_a_delete_or_a_rewind_is_undone(bench, monkeypatch):
    behind_an_alias(bench)
    writer = bench.writer()
    reasons(writer, update(5), update(5, id="b"), update(5, id="c"))

    def meanwhile():
        remove(writer, "b", 6)
        assert writer.force(update(4), stored(writer).revision, revive=True).reason == "applied"
        writer.settle(update(5, "settled", id="c"))

    before(monkeypatch, Copy, "_write", meanwhile)
    reindex("products", MAPPING)
    assert (versions(writer), name_of(writer, "c")) == ({"a": 4, "c": 5}, "settled")


def test_a_writer_that_sleeps_through_the_whole_rebuild_loses_nothing(bench):
    behind_an_alias(bench)
    late = Writer("products", bench.index)
    reasons(late, update(1))
    write = late.engine.write

    def to_the_old_index(writes, stamped):
        del late.engine.write
        reindex("products", MAPPING)
        return type(write.__self__)("products", old).write(writes, stamped)

    old = replace(bench.index, name=f"{bench.name}-first")
    late.engine.write = to_the_old_index
    assert reasons(late, update(2)) == ["applied"]
    assert name_of(bench.writer()) == "v2"


def test_writes_just_before_and_across_the_swap_are_kept(bench, monkeypatch):
    behind_an_alias(bench)
    writer = bench.writer()
    reasons(writer, update(1), update(1, id="b"))
    before(monkeypatch, Admin, "block_writes", lambda: reasons(writer, update(2)))
    before_next_write(writer, lambda: reindex("products", MAPPING))
    assert reasons(writer, update(3, id="b")) == ["applied"]
    assert versions(writer) == {"a": 2, "b": 3}


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_write_that_meets_the_block_waits_for_the_swap(bench, monkeypatch, is_plain):
    bench.call("PUT") if is_plain else behind_an_alias(bench)
    writer, is_waiting, writes = bench.writer(), threading.Event(), []
    reasons(writer, update(1), update(1, id="b"))
    before(monkeypatch, Mirror, "wait_for_block", is_waiting.set)

    def write():
        writes.append(pool.submit(reasons, writer, update(2), delete(2, id="b")))
        assert is_waiting.wait(30)

    before(monkeypatch, Admin, "swap", write)
    with ThreadPoolExecutor() as pool:
        reindex("products", MAPPING)
    assert (writes[0].result(), versions(writer)) == (["applied", "applied"], {"a": 2})


def sources(bench):
    bench.call("POST", "/_refresh")
    hits = bench.call("GET", "/_search?size=10000")["hits"]["hits"]
    return {hit["_id"]: hit["_source"]["name"] for hit in hits}


@pytest.mark.parametrize("seed", range(3))
def test_what_another_indexer_does_between_its_steps_is_kept(bench, monkeypatch, seed):
    monkeypatch.setattr(opensearch_changes, "_RANGES", 3)
    shards = {"settings": {"number_of_shards": seed + 1}}
    behind_an_alias(bench, **shards) if seed else bench.call("PUT", body=shards)
    writer, chance, names, expected = bench.writer(), random.Random(seed), itertools.count(), {}

    def change():
        for _ in range(20):
            id, name = str(chance.randrange(30)), f"n{next(names)}"
            if id in expected and chance.random() < 0.5:
                bench.call("DELETE", f"/_doc/{id}")
                del expected[id]
            else:
                bench.call("PUT", f"/_doc/{id}", {"name": name})
                expected[id] = name
        reasons(writer, update(1, id=name))
        bench.call("DELETE", f"/_doc/{name}")

    change()
    steps = (Admin, "create"), (Copy, "_write"), (Copy, "compare"), (Copy, "catch_up")
    for owner, step in (*steps, (Admin, "block_writes")):
        before(monkeypatch, owner, step, change)
    reindex("products", MAPPING | {"settings": {"number_of_shards": 2}})
    assert sources(bench) == expected


@pytest.mark.parametrize("is_plain", [False, True])
def test_every_write_that_a_busy_indexer_was_told_had_succeeded_is_kept(bench, is_plain):
    shards = {"settings": {"number_of_shards": 2}}
    bench.call("PUT", body=shards) if is_plain else behind_an_alias(bench, **shards)
    index_rows(bench.writer(), *map(row, range(2500)))
    expected, stop = sources(bench), threading.Event()

    def index():
        chance = random.Random(1)
        while not stop.wait(0.002):
            id, name = str(chance.randrange(2600)), str(chance.random())
            try:
                if id in expected and chance.random() < 0.4:
                    bench.call("DELETE", f"/_doc/{id}")
                    del expected[id]
                else:
                    bench.call("PUT", f"/_doc/{id}", {"name": name})
                    expected[id] = name
            except EngineFailure as failure:
                assert failure.outcome.reason == "blocked"

    with ThreadPoolExecutor() as pool:
        indexing = pool.submit(index)
        try:
            reindex("products", MAPPING)
        finally:
            stop.set()
    indexing.result()
    assert sources(bench) == expected


def test_from_the_source_it_keeps_what_another_indexer_does(bench):
    index_rows(bench.writer(**SQLITE), row("a"), row("b"))
    fill_sqlite(row("a"), row("b"), row("missed"))

    def change():
        bench.seed("a", row("a", 2))
        bench.seed("c", row("c"))
        bench.call("DELETE", "/_doc/b")

    reindex("products", MAPPING, from_source=True, progress=at("Comparing", change))
    assert sources(bench) == {"a": "v2", "c": "v1", "missed": "v1"}


def test_the_documents_that_an_alias_filters_out_are_copied(bench):
    behind_an_alias(bench, aliases={bench.name: {"filter": {"term": {"name": "v1"}}}})
    reasons(writer := bench.writer(), update(1), update(2, id="b"))
    reindex("products", MAPPING)
    assert (sources(bench), name_of(writer, "b")) == ({"a": "v1"}, "v2")


def test_a_run_that_fails_under_the_block_lifts_it_but_not_an_operators(bench, monkeypatch):
    behind_an_alias(bench)
    before(monkeypatch, Admin, "block_writes", lambda: bench.seed("odd", {"colour": "red"}))
    with pytest.raises(ReindexError, match=r"odd: .*colour"):
        reindex("products", MAPPING)
    bench.call("DELETE", "/_doc/odd")
    block = at("Comparing", lambda: bench.call("PUT", "/_block/write"))
    reindex("products", MAPPING, progress=block)
    with pytest.raises(EngineFailure, match="cluster_block"):
        bench.call("PUT", "-first/_doc/a", {"name": "v1"})


def test_a_run_that_stalls_until_its_block_is_lifted_does_not_swap(bench, monkeypatch):
    behind_an_alias(bench)
    catch_up = reindexing._Job._catch_up

    def stalled(job, *args):
        kept = catch_up(job, *args)
        while job.store.read().blocked:
            current_ledger().indexes.unlock_run(job.store.lock)
            watch_indexes()
        bench.seed("late", {"name": "v1"})
        return kept

    monkeypatch.setattr(reindexing._Job, "_catch_up", stalled)
    with pytest.raises(ReindexError, match="taken over"):
        reindex("products", MAPPING)
    assert sources(bench) == {"late": "v1"}


def test_a_document_that_the_new_mapping_refuses_stops_the_swap_but_not_its_event(bench, indexes):
    behind_an_alias(bench)
    writer, outcomes = bench.writer(), []
    reasons(writer, update(1))
    odd = update(1, id="odd", colour="red")
    with pytest.raises(ReindexError, match=r"odd: .*colour"):
        reindex(
            "products",
            MAPPING,
            progress=at("Comparing", lambda: outcomes.extend(reasons(writer, odd))),
        )
    assert (outcomes, list(bench.call("GET"))) == (["applied"], [f"{bench.name}-first"])
    assert levels()["index products"] == "warning"
    assert reindexing.abort("products")
    assert levels()["index products"] == "ok"
    assert (indexes(), unfinished("products")) == ({f"{bench.name}-first"}, None)


def test_from_the_source_it_gains_fields_and_drops_orphans_within_the_ceiling(bench):
    writer = bench.writer(**SQLITE)
    index_rows(writer, {"id": "a", "version": 1}, *map(row, range(12)))
    fill_sqlite(row("a"), row("missed", 3))
    repeat = at(
        "Copying", lambda: writer.write([writer.mapping.from_row({"id": "a", "version": 1})])
    )
    with pytest.raises(ReindexError, match="--max-deletes 11"):
        reindex("products", MAPPING, from_source=True, progress=repeat)
    reindex("products", MAPPING, from_source=True, max_deletes=11)
    assert reconcile("products").in_sync and name_of(writer) == "v1"


def test_from_a_function_it_keeps_the_rows_that_paging_skipped(bench, monkeypatch):
    listings = iter([[row("a")], [row("a"), row("skipped", 2)]])
    catalogue = ModuleType("paged_catalogue")
    catalogue.rows = lambda: next(listings)
    catalogue.fetch = {"skipped twice": row("skipped twice", 3)}.get
    monkeypatch.setitem(sys.modules, "paged_catalogue", catalogue)
    source = {"source.function": "paged_catalogue:rows", "fetch": "paged_catalogue:fetch"}
    writer = bench.writer(**source)
    index_rows(writer, *map(row, ("a", "skipped", "skipped twice", "orphan")))
    reindex("products", MAPPING, from_source=True)
    assert versions(writer) == {"a": 1, "skipped": 2, "skipped twice": 3}


def test_a_new_index_that_is_deleted_meanwhile_is_never_swapped_in(bench, opensearch):
    behind_an_alias(bench)
    reasons(bench.writer(), update(1))
    drop = at(
        "Copying", lambda: urllib3.request("DELETE", f"{opensearch.url}/{unfinished('products')}")
    )
    with pytest.raises(ReindexError, match="was deleted"):
        reindex("products", MAPPING, progress=drop)
    reindex("products", MAPPING)
    assert next(iter(bench.call("GET").values()))["mappings"]["dynamic"] == "strict"


KILLED_AT = """
import os, sys
from hookline.drift import reindex, reindex_copy
from hookline.search.engines.opensearch_admin import Admin
reindex.LOCK_SECONDS = 1
owner = Admin if hasattr(Admin, sys.argv[1]) else reindex_copy.Copy
step = getattr(owner, sys.argv[1])
setattr(owner, sys.argv[1], lambda *args, **more: (step(*args, **more), os.kill(os.getpid(), 9)))
reindex.reindex("products", "new.json")
"""


@pytest.mark.parametrize(
    "step", ["create", "fill", "compare", "block_writes", "clone", "catch_up", "swap"]
)
def test_after_a_kill_writes_go_on_and_another_run_finishes(bench, indexes, step):
    bench.call("PUT")
    writer = bench.writer()
    reasons(writer, update(1), update(1, id="b"), update(1, id="c"))
    Path("new.json").write_text(json.dumps(MAPPING))
    assert subprocess.run([sys.executable, "-c", KILLED_AT, step]).returncode == -signal.SIGKILL
    eventually(lambda: reasons(writer, update(2)) == ["applied"])
    remove(writer, "b", 2)
    target, done = unfinished("products"), reindex("products", "new.json")
    assert list(bench.call("GET")) == [target]
    assert indexes() == {target, *done.old_indexes}
    assert versions(writer) == {"a": 2, "c": 1}


@pytest.mark.parametrize("step", ["block_writes", "swap"])
def test_after_a_kill_the_workers_lift_the_block_though_no_event_comes(bench, step):
    behind_an_alias(bench)
    Path("new.json").write_text(json.dumps(MAPPING))
    assert subprocess.run([sys.executable, "-c", KILLED_AT, step]).returncode == -signal.SIGKILL

    def is_blocked():
        return bench.call("GET", "-first/_settings/index.blocks.write")

    assert is_blocked()
    eventually(lambda: watch_indexes() or not is_blocked())


def test_only_one_runs_at_a_time(bench, monkeypatch):
    monkeypatch.setattr(reindexing, "LOCK_SECONDS", 1)
    behind_an_alias(bench)

    def second():
        with pytest.raises(ReindexError, match="another reindex"):
            reindexing.abort("products")

    reindex("products", MAPPING, progress=at("Copying", second))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"mappings": {"properties": {},}}', "line 1"),
        ("[]", "must be a JSON object"),
        ('{"mappings": {}, "setings": {}}', "'setings'"),
        ('{"properties": {"a": {}, "a": {}}}', "'a' twice"),
        ('{"properties": {"a": {"type": "txet"}}}', "txet"),
        ('{"_source": {"enabled": false}}', "_source"),
    ],
)
def test_a_bad_mapping_is_named_and_changes_nothing(bench, indexes, text, said):
    behind_an_alias(bench)
    Path("new.json").write_text(text)
    with pytest.raises(InvalidMapping, match=said):
        reindex("products", "new.json")
    assert (indexes(), unfinished("products")) == ({f"{bench.name}-first"}, None)


def test_what_the_engine_says_of_an_index_serves_as_a_mapping(bench):
    reasons(bench.writer(), update(1))
    for _ in range(2):
        assert reindex("products", bench.call("GET")).documents == 1


@pytest.mark.parametrize("alias", [{}, {"filter": {"term": {"name": "v2"}}}])
def test_an_index_with_custom_routing_is_refused(bench, indexes, alias):
    behind_an_alias(bench, aliases={bench.name: alias})
    bench.call("PUT", "/_doc/a?routing=acme", {"name": "v1"})
    with pytest.raises(ReindexError, match="custom routing"):
        reindex("products", MAPPING)
    assert indexes() == {f"{bench.name}-first"}


def test_algolia_is_refused_by_name(make_bench):
    make_bench("algolia stand-in")
    with pytest.raises(SettingsError, match="Algolia"):
        reindex("products", MAPPING)


@pytest.mark.parametrize(
    ("made", "options"), [("by Hookline", []), ("as an alias", ["--from-source"]), ("plain", [])]
)
def test_under_live_events_queries_never_fail_and_it_ends_equal_to_the_source(
    bench,
    shop,  # noqa: F811
    opensearch,
    start_worker,
    made,
    options,
):
    if made == "as an alias":
        behind_an_alias(bench)
    elif made == "plain":
        bench.call("PUT")
    rows, stop, events, answers = [row(n) for n in range(3000)], threading.Event(), [], []
    fill_sqlite(*rows)
    index_rows(shop(SQLITE_TABLE), *rows)
    bench.call("POST", "/_refresh")
    start_worker()

    def trade():
        chance = random.Random(1)
        with closing(sqlite3.connect("shop.db", isolation_level=None, timeout=60)) as database:
            for version in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count(2)):
                product, deleted = row(chance.randrange(2800, 3100), version), chance.random() < 0.3
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    database.execute("DELETE FROM products WHERE id = :id", product)
                    if not deleted:
                        database.execute(
                            "INSERT INTO products VALUES (:id, :version, :name)", product
                        )
                post(product, deleted=deleted)
                events.append(version)

    def query():
        while not stop.wait(0.01):
            reply = urllib3.request("GET", f"{opensearch.url}/{bench.name}/_count", retries=False)
            answers.append(reply.json().get("count", 0) >= 2800)

    threads = [threading.Thread(target=work) for work in (trade, query)]
    Path("new.json").write_text(json.dumps(MAPPING))
    command = [sys.executable, "-m", "hookline", "reindex", "products", "--mapping", "new.json"]
    try:
        for thread in threads:
            thread.start()
        subprocess.run([*command, *options], check=True)
        sent = len(events)
        eventually(lambda: len(events) > sent + 20)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    drained()
    runs = [is_whole for is_whole, _ in itertools.groupby(answers)]
    # The engine fails queries at the moment when an alias takes over a plain index's own name.
    assert runs == [True] or (made == "plain" and runs == [True, False, True])
    assert sent > 0
    assert next(iter(bench.call("GET").values()))["mappings"]["dynamic"] == "strict"
    assert reconcile("products").in_sync


def test_after_ctrl_c_it_says_how_to_go_on(bench, cli, monkeypatch):
    behind_an_alias(bench)
    Path("new.json").write_text(json.dumps(MAPPING))
    before(monkeypatch, Copy, "compare", lambda: signal.raise_signal(signal.SIGINT))
    stopped, target = cli("reindex", "products", "--mapping", "new.json"), unfinished("products")
    assert stopped.exit_code == 1 and "--abort" in stopped.stderr
    assert target in cli("reindex", "products", "--mapping", "new.json").stdout


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_written_between_its_steps_the_new_index_equals_the_old(
    bench, monkeypatch, seed
):
    behind_an_alias(bench, **(MAPPING if seed % 2 else {}))
    writer, chance = bench.writer(), random.Random(seed)

    def write():
        for _ in range(10):
            id, version = str(chance.randrange(8)), chance.randrange(1, 9)
            change, seen = update(version, f"n{chance.randrange(3)}", id), stored(writer, id)
            match chance.randrange(4):
                case 0:
                    remove(writer, id, version)
                case 1:
                    writer.settle(change)
                case 2:
                    writer.force(change, seen and seen.revision, revive=True)
                case 3:
                    writer.write([change])

    def contents(writer):
        pages = writer.reader.pages(whole=True)
        return {s.id: (s.version, s.document) for page in pages for s in page}

    write()
    steps = (Admin, "create"), (Copy, "_write"), (Copy, "compare"), (Copy, "catch_up")
    for owner, step in (*steps, (Admin, "block_writes")):
        before(monkeypatch, owner, step, write)
    (old,) = reindex("products", MAPPING).old_indexes
    assert contents(writer) == contents(bench.writer(name=old)) != {}


def test_a_guarded_write_that_crosses_the_swap_never_matches_a_later_state(bench):
    behind_an_alias(bench)
    writer, other = bench.writer(), Writer("products", bench.index)
    reasons(writer, update({"eu": 1}))
    # The document is the first write to each index, so it has the same `_seq_no` in all of them.
    for count in (1, 3):

        def overtake(count=count):
            reasons(other, update({"eu": count + 2}))
            reindex("products", MAPPING)

        before_next_write(writer, overtake)
        assert reasons(writer, update({"eu": count + 1})) == ["stale"]
        assert versions(writer) == {"a": {"eu": count + 2}}


def test_from_the_source_an_earlier_captured_row_still_loses(bench, shop):  # noqa: F811
    cdc = '[cdc.products]\nurl = "postgresql://localhost/unused"\ntable = "products"'
    writer = shop(f"{SQLITE_TABLE}\n{cdc}")
    first, second = (Change("a", 1, row("a", name=n), False, "cdc:products", n) for n in "12")
    fill_sqlite(second.document)
    reasons(writer, second)
    reindex("products", MAPPING, from_source=True)
    assert (reasons(writer, first), name_of(writer)) == (["stale"], "2")


def test_a_reconciliation_that_a_swap_interrupts_does_not_report_a_match(bench):
    behind_an_alias(bench)
    index_rows(bench.writer(), row("b"), row("a"))
    swap = at("Comparing", lambda: reindex("products", MAPPING))
    report = reconcile("products", lambda: [row("a", name="new"), row("b")], progress=swap)
    assert not report.in_sync and "run it again" in report.problems[0]


def test_what_is_left_of_a_deleted_index_is_not_swapped_in(bench):
    reasons(bench.writer(), update(1))
    replace = at("Catching up", lambda: (bench.drop(), bench.call("PUT")))
    with pytest.raises(ReindexError, match="replaced"):
        reindex("products", MAPPING, progress=replace)
    with pytest.raises(ReindexError, match="may lack documents"):
        reindex("products", MAPPING)
