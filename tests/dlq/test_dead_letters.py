import base64
import json
import random
import stat
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from hookline import HooklineError, NotFound, dlq, operations, send_many
from hookline.dlq import Filter
from hookline.ledger import current_ledger
from hookline.operations import audit
from tests.docs.pages import blocks
from tests.support.ledger import also_on_cluster, lane_id
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _destinations(configure, receiver):
    configure(f"""
        [destinations.billing]
        url = "{receiver.script("/billing", 401)}"
        [destinations.crm]
        url = "{receiver.script("/crm", 400)}"
    """)


def send(ids, destination="billing", payload=1, **options):
    send_many(
        {"destination": destination, "payload": payload, "event_id": i} | options for i in ids
    )


def kill(ids, destination="billing", **options):
    """Dead letters, in this order, with no worker."""
    send(ids, destination, **options)
    current_ledger().deliveries.mark_dead([f"{destination}|{id}" for id in ids], "flushed")


def numbered(count):
    return [f"e{n}" for n in range(count)]


def listed(where=None, limit=7, scan_limit=None):
    ids, cursor = [], None
    while True:
        page = dlq.list_letters(where, limit=limit, cursor=cursor, scan_limit=scan_limit)
        ids += [letter.event_id for letter in page.letters]
        if (cursor := page.next_cursor) is None:
            return ids


def test_pages_neither_repeat_nor_skip_while_letters_come_and_go():
    kill(numbered(30))
    first = dlq.list_letters(limit=10)
    assert first.total == 30
    dlq.discard(Filter(event_ids=["e29", "e20"]))
    kill(["late"])
    second = dlq.list_letters(limit=20, cursor=first.next_cursor)
    assert [d.event_id for d in first.letters + second.letters] == numbered(30)[::-1]
    assert second.next_cursor is None


def test_a_page_of_bounded_reach_may_be_empty_but_none_is_missed():
    kill(["wanted"], source_job="a")
    kill(numbered(10), source_job="b")
    kill(numbered(20), "crm", source_job="a")
    where = Filter(destination="billing", job="a")
    first = dlq.list_letters(where, scan_limit=4)
    assert (first.letters, first.total) == ([], None)
    assert listed(where, scan_limit=4) == ["wanted"]
    assert listed(scan_limit=4) == listed()


@also_on_cluster
def test_any_mix_of_filters_finds_what_a_plain_search_would():
    chance = random.Random(7)
    letters = [(id, chance.choice(["billing", "crm"]), chance.choice("abc")) for id in numbered(60)]
    for id, destination, job in letters:
        kill([id], destination, source_job=job)
    for _ in range(25):
        lane, job = chance.choice([None, "billing", "crm"]), chance.choice([None, *"abc"])
        ids = chance.choice([None, chance.sample(numbered(60), 20)])
        expected = [
            id
            for id, its_lane, its_job in reversed(letters)
            if lane in (None, its_lane) and job in (None, its_job) and (not ids or id in ids)
        ]
        where = Filter(destination=lane, job=job, event_ids=ids, status_class="none")
        assert listed(where) == expected
        assert dlq.count(where) == len(expected)


def test_since_and_until_go_by_the_time_of_death():
    kill(["early"])
    time.sleep(0.01)
    kill(["late"])
    moment = operations.show("late").deliveries[0].ended_at
    assert listed(Filter(since=moment)) == ["late"]
    assert listed(Filter(until=moment)) == ["early"]
    assert listed(Filter(since=datetime.now(UTC) + timedelta(days=1))) == []


def test_a_page_of_a_narrow_filter_does_not_read_the_other_letters(redis_server):
    kill(["rare"], "crm", source_job="nightly")
    kill(numbered(3000), source_job="nightly")
    with redis_server.client() as redis:
        before = redis.info()["total_net_output_bytes"]
        assert listed(Filter(job="nightly", destination="crm")) == ["rare"]
        assert len(dlq.list_letters(limit=3).letters) == 3
        assert redis.info()["total_net_output_bytes"] - before < 20_000


@pytest.mark.parametrize(
    "where",
    [
        Filter(destination="biling"),
        Filter(destination=""),
        Filter(job="nope"),
        Filter(incident="nope"),
        Filter(incident=""),
        Filter(event_ids=["nope"]),
        Filter(status_class="nope"),
    ],
)
def test_a_name_that_nothing_has_is_an_error_and_discards_nothing(where):
    kill(["one"])
    with pytest.raises(NotFound):
        dlq.discard(where)
    assert dlq.count() == 1


def test_an_empty_list_of_ids_chooses_nothing():
    kill(["one"])
    assert dlq.discard(Filter(event_ids=[])).count == dlq.discard(Filter(refs=[])).count == 0


def test_a_dry_run_changes_nothing_and_is_not_audited():
    kill(numbered(3))
    kill(["other"], "crm")
    for act in (dlq.replay, dlq.discard):
        assert act(Filter(), dry_run=True).by_destination == {"billing": 3, "crm": 1}
    assert (dlq.count(), audit.entries()) == (4, [])


def test_a_pinned_filter_spares_letters_that_died_after_it_was_confirmed():
    kill(["seen"])
    where = Filter().pinned()
    kill(["unseen"])
    assert dlq.discard(where).count == 1
    assert listed() == ["unseen"]


def test_a_letter_that_dies_again_during_a_replay_is_replayed_once():
    kill(numbered(1250))
    report = dlq.replay(
        Filter(),
        on_progress=lambda _: current_ledger().deliveries.mark_waiting_dead(
            lane_id("billing"), ["fresh"], "flushed"
        ),
    )
    assert report.count == dlq.count() == 1250
    assert {
        r.replays
        for r in current_ledger().deliveries.get_many(f"billing|{id}" for id in numbered(1250))
    } == {1}


def test_a_stopped_replay_is_audited_and_the_same_call_does_the_rest():
    kill(numbered(250))
    stop = threading.Event()
    report = dlq.replay(Filter(), stop=stop, on_progress=lambda _: stop.set(), actor="tester")
    assert (report.count, report.interrupted, dlq.count()) == (100, True, 150)
    [entry] = audit.entries()
    assert (entry.actor, entry.action) == ("tester", "replay")
    assert entry.detail == {"filter": {}, "count": 100, "interrupted": True}
    assert dlq.replay(Filter()).count == 150


def test_work_that_is_under_way_already_has_an_audit_entry():
    kill(["one"])
    seen = []
    dlq.discard(Filter(), on_progress=lambda _: seen.extend(audit.entries()))
    assert [entry.detail for entry in seen] == [{"filter": {}, "count": 1, "unfinished": True}]


def test_a_rate_spreads_a_replay_out():
    kill(numbered(12))
    counts, began = [], time.monotonic()
    dlq.replay(Filter(), rate=40, on_progress=lambda report: counts.append(report.count))
    assert counts == [4, 8, 12]
    assert time.monotonic() - began >= 0.2


def test_class_and_incident_choose_by_what_real_attempts_met(start_worker, receiver):
    start_worker()
    send(["a", "b"])
    send(["c"], "crm")
    eventually(lambda: dlq.count() == 3)
    assert listed(Filter(status_class="contract")) == ["c"]
    receiver.script("/billing", 200)
    incident = operations.show("a").deliveries[0].incident
    assert dlq.replay(Filter(incident=incident)).count == 2
    assert operations.wait(event_ids=["a", "b"], timeout=30).delivered == 2
    assert [a.status for a in operations.show("a").deliveries[0].attempts] == [401, 200]
    assert operations.get_incident(incident).resolved_at


def test_overtaken_letters_are_skipped_unless_named_and_forced(start_worker, receiver):
    kill(["old"], ordering_key="k")
    receiver.script("/billing", 200)
    start_worker()
    send(["new"], ordering_key="k")
    operations.wait(event_ids=["new"], timeout=30)
    for dry_run in (True, False):
        report = dlq.replay(Filter(), dry_run=dry_run)
        assert (report.count, report.overtaken, report.overtaken_ids) == (0, 1, ["old"])
    with pytest.raises(ValueError, match="event id"):
        dlq.replay(Filter(), force=True)
    assert dlq.replay(Filter(event_ids=["old"]), force=True).count == 1
    assert operations.wait(event_ids=["old"], timeout=30).delivered == 1


def test_letters_with_one_key_go_out_as_they_were_sent_however_they_died(start_worker, receiver):
    ids = numbered(120)
    send(ids, ordering_key="k")
    current_ledger().deliveries.mark_dead([f"billing|{id}" for id in reversed(ids)], "flushed")
    receiver.script("/billing", 200)
    assert dlq.replay(Filter()).count == 120
    start_worker()
    assert [request.event_id for request in receiver.wait_for(120, timeout=60)] == ids


def test_an_export_holds_the_exact_payloads_in_a_private_file(tmp_path):
    text = '{"city": "Київ",\n "price": 7.10}'
    kill(["text"], payload=text.encode(), headers={"X-Token": "CANARY"})
    kill(["binary"], payload=b"\xff\x00")
    path = tmp_path / "letters.jsonl"
    assert dlq.export(Filter(), path) == 2
    first, second = map(json.loads, path.read_bytes().splitlines())
    assert (first["event_id"], first["cause"], first["payload"]) == ("text", "flushed", text)
    assert base64.b64decode(second["payload_base64"]) == b"\xff\x00"
    assert b"CANARY" not in path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert dlq.count() == audit.entries()[0].detail["count"] == 2


def test_an_export_replaces_no_file_and_leaves_no_half_of_one(tmp_path):
    kill(numbered(2))
    (tmp_path / "kept").write_text("earlier")
    with pytest.raises(HooklineError, match="already exists"):
        dlq.export(Filter(), tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "earlier"
    with pytest.raises(ZeroDivisionError):
        dlq.export(Filter(), tmp_path / "half", on_progress=lambda _: 1 / 0)
    assert not (tmp_path / "half").exists()


def test_the_manuals_python_example_runs(start_worker, capsys):
    start_worker()
    send(["refused"])
    eventually(dlq.count)
    [example] = blocks("docs/reference/commands.md", "python")
    exec(example.content, {})
    assert "refused The receiver refused our credentials" in capsys.readouterr().out
    assert audit.entries()[0].actor == "key-rotation"


def test_one_url_chooses_only_its_own_letters_and_an_origin_all_of_them():
    ann, bob = "https://hooks.example/ann?key=CANARY", "https://hooks.example/bob"
    send(numbered(9), ann)
    send(numbered(9), bob)
    operations.flush(ann, untried=True)
    assert dlq.count(Filter(destination="https://hooks.example/")) == 18
    assert sorted(listed(Filter(destination=ann), limit=2)) == numbered(9)
    assert len(operations.erase("e0", ann)) == 1
    assert dlq.discard(Filter(destination=ann)).count == 8
    assert dlq.count(Filter(destination=bob)) == dlq.count() == 9
    assert "CANARY" not in repr(audit.entries())
