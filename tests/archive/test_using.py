"""The log, resend, retry and wait, from Python and at the command line."""

import json
import math
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import hookline
from hookline import doctor, operations
from hookline.archive import current_archive, space
from hookline.archive.copying import copy_batch
from hookline.cli import main
from hookline.errors import ArchiveUnavailable, BacklogFull
from hookline.ledger import current_ledger
from hookline.operations import LogFilter, audit
from tests.archive.conftest import DESTINATIONS
from tests.support.archive import SQLITE, archive_now, deliver_all, fail_all
from tests.support.ledger import client, key, lane_state, members
from tests.support.waiting import eventually, free_port

send = hookline.send_webhook.delay


def run(*words, code=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def delivered(*ids, to="billing", **options):
    hookline.send_many({"destination": to, "payload": id, "event_id": id, **options} for id in ids)
    deliver_all()
    archive_now()


def archive_findings():
    return [finding for finding in doctor.findings() if finding.check == "archive"]


def test_get_returns_the_whole_record_after_it_has_shrunk(archive, configure, monkeypatch):
    monkeypatch.setattr("hookline.sending.result._archive_failed_at", -math.inf)
    sent = send("billing", 1)
    deliver_all()
    whole = sent.get(0)
    archive_now()
    assert sent.record().is_mark and not sent.get(0).is_mark
    assert sent.get(0).attempts == whole.attempts != ()

    configure(f'[archive]\nurl = "env:UNSET_ARCHIVE_URL"\n{DESTINATIONS}')
    assert sent.get(0).is_mark and sent.get(0).state == "delivered"


@pytest.fixture
def sqlite(configure):
    configure(SQLITE + DESTINATIONS)


def test_the_log_pages_and_is_shaped_as_show(sqlite):
    delivered("a", "b", "c", source_job="run")
    send("crm", {}, event_id="d")
    first = run("log", "--limit", "2", "--destination", "billing", "--json")
    rest = run("log", "--destination", "billing", "--cursor", first.stderr.split()[-1], "--json")
    assert [d["event_id"] for d in json.loads(first.stdout)] == ["c", "b"]
    assert rest.stdout == run("show", "a", "--json").stdout
    assert " d " in run("log", "--state", "pending", "--since", "1h").stdout
    assert run("log", "--until", "1h").stdout == "No deliveries match.\n"
    assert run("show", "a", "--payload").stdout == '"a"'
    assert "nearest is 'billing'" in run("log", "--destination", "biling", code=1).stderr
    assert "not a cursor" in run("log", "--cursor", "x", code=1).stderr


def test_a_resend_keeps_the_id_bytes_headers_and_history(archive):
    url = "https://example.com/customers/7"
    delivered("a", to=url, headers={"X-Shop": "7"})
    delivered("b", to="https://example.com/customers/8")
    assert operations.wait(event_ids=["a"]).delivered == 1
    assert operations.resend(LogFilter(destination=url), actor="me").count == 1

    [record] = current_ledger().deliveries.of_event("a")
    assert (record.envelope.url, record.envelope.headers) == (url, {"X-Shop": "7"})
    assert (record.state, current_ledger().deliveries.body(record)) == ("pending", b'"a"')
    [entry] = audit.entries()
    assert (entry.action, entry.actor, entry.detail["count"]) == ("resend", "me", 1)
    assert "customers" not in str(entry.detail)
    deliver_all()
    archive_now()
    [delivery] = operations.show("a").deliveries
    assert (len(delivery.attempts), delivery.replays, delivery.has_payload) == (2, 1, True)


def test_a_resend_gives_each_event_its_own_payload_and_headers_across_queries(archive):
    sizes = {"a": 700_000, "b": 1, "c": 700_000, "d": 300, "e": 2}
    for id, size in sizes.items():
        send("billing", id.encode() * size, event_id=id, headers={"X-Id": id} if size > 1 else None)
    deliver_all()
    archive_now()
    assert operations.resend(LogFilter(event_ids=list(sizes))).count == 5
    for id, size in sizes.items():
        record = current_ledger().deliveries.get(f"billing|{id}")
        assert current_ledger().deliveries.body(record) == id.encode() * size
        assert record.headers == ({"X-Id": id} if size > 1 else {})
    assert "missing" in run("resend", "a", "missing", "--yes", code=1).stderr


def test_a_resend_says_what_it_skips(sqlite):
    send("billing", {}, event_id="dead")
    fail_all()
    delivered("erased", "fine")
    delivered("private", to="private")
    operations.erase("erased")
    told = run("resend", "dead", "erased", "fine", "private", "--dry-run").stdout
    assert "Would resend 1 event for billing" in told
    assert "2 with no payload" in told
    assert "1 in the dead letters" in told
    assert lane_state("billing").pending == 0
    run("resend", "erased", "--yes", code=1)
    assert "pass --yes" in run("resend", "fine", code=2).stderr
    run("resend", "--yes", code=2)


def test_a_confirmed_resend_takes_nothing_twice_and_nothing_that_came_later(sqlite):
    delivered("a")
    where = LogFilter(destination="billing").pinned()
    assert operations.resend(where).count == 1
    while current_ledger().now() <= where.through:
        pass
    delivered("b")
    assert operations.resend(where).count == 0


def test_a_resend_keeps_the_order_of_an_ordering_key(sqlite):
    ids = [str(n) for n in range(30)]
    delivered(*ids, ordering_key="customer")
    operations.resend(LogFilter(destination="billing"))
    records = current_ledger().deliveries.get_many(f"billing|{id}" for id in ids)
    assert [record.place for record in records] == sorted({record.place for record in records})


def test_an_interrupted_resend_and_a_full_backlog_say_where_to_go_on(configure):
    configure(f'{SQLITE}[destinations.billing]\nurl = "http://127.0.0.1:9"\nmax_backlog = 3')
    for id in "abcde":
        delivered(id)
    stop, where = threading.Event(), LogFilter(destination="billing").pinned()
    report = operations.resend(where, rate=10, stop=stop, on_progress=lambda _: stop.set())
    assert (report.count, report.resume_since) == (1, operations.show("a").deliveries[0].created_at)
    with pytest.raises(BacklogFull, match=r"resent 2, then stopped.*--since"):
        operations.resend(where)
    assert audit.entries()[0].detail["count"] == 2


def test_retry_makes_only_waiting_retries_due(configure):
    configure(DESTINATIONS)
    hookline.send_many(
        {"destination": to, "payload": 0, "event_id": to} for to in ("billing", "crm")
    )
    fail_all("retry", wait=600)
    hookline.send_webhook.apply_async(["billing", {}], {"event_id": "later"}, countdown=600)
    assert "1 not waiting" in run("retry", "later").stdout
    assert "pass --yes" in run("retry", code=2).stderr
    assert json.loads(run("retry", "--destination", "billing", "--json").stdout)["count"] == 1
    deliver_all()
    assert [lane_state(name).delivered for name in ("billing", "crm")] == [1, 0]
    run("retry", "crm")
    deliver_all()
    assert lane_state("crm").delivered == 1


def test_wait_fails_for_a_job_that_queued_too_few(sqlite):
    delivered("a", "b", source_job="run")
    run("wait", "run", "--expect", "2")
    assert "Expected 3 events, but 2" in run("wait", "run", "--expect", "3", code=5).stderr
    run("wait", "never-ran", "--expect", "3", "--timeout", "50ms", code=5)

    def late(counts):
        delivered("c", source_job="run")

    assert operations.wait("run", expect=3, timeout=60, on_progress=late).delivered == 3


def test_without_an_archive_each_command_says_how_to_get_one(configure):
    configure(DESTINATIONS)
    send("billing", {}, event_id="a")
    deliver_all()
    for words in (["log"], ["resend", "a", "--yes"], ["show", "a", "--payload"]):
        assert "under [archive]" in run(*words, code=1).stderr
    assert "delivered" in run("show", "a").stdout
    assert "under [archive]" in archive_findings()[0].summary


def test_settings_that_lose_the_archive_are_a_problem_until_it_is_detached(sqlite, configure):
    delivered("a")
    assert [finding.level for finding in archive_findings()] == ["ok"]
    configure(DESTINATIONS)
    assert "hookline archive detach" in archive_findings()[0].fix
    run("archive", "detach", "--yes")
    assert [finding.level for finding in archive_findings()] == ["ok"]


def test_while_the_archive_is_down_redis_answers_and_an_erasure_waits(sqlite, configure):
    delivered("a")
    send("billing", {}, event_id="dead")
    fail_all()
    configure(f'[archive]\nurl = "postgresql://me:hunter2@127.0.0.1:{free_port()}/x"{DESTINATIONS}')
    assert "delivered" in run("show", "a").stdout
    run("dlq", "replay", "dead", "--yes")
    told = run("erase", "a", "--yes", code=1).stderr + archive_findings()[0].summary
    assert "workers will erase it" in told
    assert "hunter2" not in told

    configure(SQLITE + DESTINATIONS)
    assert not archive_now().log.of_events(["a"])[0].record.has_body


def test_an_erased_payload_is_gone_from_sqlites_files_which_are_private(sqlite, tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.glob("archive.sqlite*"))

    send("billing", {"card": "4242-4242"}, event_id="a")
    deliver_all()
    archive_now()
    assert b"4242-4242" in on_disk()
    run("erase", "a", "--yes")
    assert b"4242-4242" not in on_disk()
    assert {file.stat().st_mode & 0o077 for file in tmp_path.glob("archive.sqlite*")} == {0}


def test_sqlite_stops_growing_before_its_disk_is_full_and_loses_nothing(sqlite, monkeypatch):
    archive = archive_now()
    send("billing", os.urandom(500_000), event_id="a")
    deliver_all()
    with monkeypatch.context() as short:
        usage = SimpleNamespace(total=10**10, free=10**8)
        short.setattr(space, "shutil", SimpleNamespace(disk_usage=lambda _: usage))
        with pytest.raises(ArchiveUnavailable, match="full"):
            copy_batch(archive)
    if shutil.disk_usage(archive.path).free > 2**31:
        assert archive_now().log.of_events(["a"])[0].record.has_body


def test_enqueueing_never_imports_the_archive(sqlite):
    program = """if True:
        import sys, hookline
        hookline.send_webhook.delay("billing", {})
        hookline.publish("invoice.paid", {})
        assert not [name for name in sys.modules if name.startswith(("hookline.archive", "sqlal"))]
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_while_a_backlog_drains_the_ended_are_copied_first_and_the_rest_after(sqlite):
    current_archive()
    changes = current_ledger().changes
    operations.pause("crm")
    hookline.send_many({"destination": "crm", "payload": n} for n in range(40))
    old = dict.fromkeys(members("changed"), 1)
    client().zadd(key("changed"), old)
    hookline.send_many({"destination": "billing", "payload": n} for n in range(10))
    deliver_all()

    def states():
        return Counter(change.record.state for change in changes.read(count=20, min_age=1))

    eventually(lambda: states() == {"delivered": 10, "pending": 1})
    copy_batch(current_archive(), min_age=1)
    assert changes.backlog().count == 0


def test_a_damaged_record_holds_up_no_other(sqlite):
    for id in "ab":
        send("billing", {}, event_id=id)
    client().hset(key("event", "a"), "billing", b"\x81\xa1v\x02")
    assert [delivery.event_id for delivery in operations.log().deliveries] == ["b"]
