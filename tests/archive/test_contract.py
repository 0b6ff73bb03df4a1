"""What the archive promises, on SQLite and on PostgreSQL, fed by a real ledger."""

import os
import random
import time
from itertools import product

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import hookline
from hookline import dlq, operations
from hookline.archive import current_archive, tables
from hookline.archive.archive import Archive
from hookline.archive.connect import close_archive
from hookline.archive.pruning import Pruner
from hookline.archive.query import Query, Read
from hookline.errors import ArchiveUnavailable, NotFound
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.changes import Change
from hookline.ledger.records import Record, State, pack
from hookline.operations import LogFilter, archives
from tests.archive.conftest import DESTINATIONS
from tests.support.archive import archive_now, deliver_all, fail_all
from tests.support.ledger import also_on_cluster
from tests.support.waiting import eventually

send = hookline.send_webhook.delay


def count(archive, table):
    with archive._db.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def read_changes():
    """What an archiver holds between reading and writing."""
    began, changes = current_ledger().now(), current_ledger().changes.read()
    return changes, Read(began, current_ledger().now())


def logged(**where):
    return [d.event_id for d in operations.log(LogFilter(**where), limit=1000).deliveries]


def prune(archive):
    pruner = Pruner(archive)
    while pruner.step():
        pass


def made_up(event_id, lane, created_at, state, **fields):
    record = Record(
        destination=lane,
        event_id=event_id,
        lane=LaneId.parse(lane),
        state=state,
        created_at=created_at,
        revision=1,
        **fields,
    )
    return Change(record, pack(record), drop_payload=False)


def test_the_migrations_make_the_tables_that_the_queries_use(archive):
    with archive._db.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": tables.VERSION_TABLE}
        )
        assert compare_metadata(context, tables.metadata) == []
    assert archive._db.is_up_to_date()


def test_a_delivery_outlives_its_record_with_its_attempts_and_its_bytes(archive):
    body = os.urandom(50) + b"\0" * 40_000
    send("billing", body, event_id="a", source_job="run")
    fail_all("retry", wait=0.2)
    archive_now()
    eventually(lambda: deliver_all() or operations.job_counts("run").delivered)
    archive_now()

    assert current_ledger().deliveries.get("billing|a").is_mark
    [delivery] = operations.show("a").deliveries
    assert (delivery.state, delivery.source_job, delivery.has_payload) == ("delivered", "run", True)
    assert [attempt.status for attempt in delivery.attempts] == [503, 200]
    assert operations.payload(delivery.ref) == body
    assert operations.job_events("run") == operations.log().deliveries == [delivery]
    assert archive.space.used() < (200_000 if archive.path else 5000)


def test_a_payload_is_held_once_and_stays_until_its_last_delivery_is_erased(archive):
    hookline.publish("invoice.paid", {"invoice": 7}, event_id="a")
    deliver_all()
    archive_now()
    assert count(archive, tables.payloads) == 1
    assert logged(event_type="invoice.paid") == ["a", "a"]

    operations.erase("a", "billing")
    assert operations.payload("billing|a") is None
    assert b"invoice" in operations.payload("crm|a")
    operations.erase("a")
    assert count(archive, tables.payloads) == 0


def test_keep_payloads_false_keeps_the_history_but_no_payload_or_header(archive):
    send("private", {"card": 1}, event_id="a", headers={"X-Customer": "private-header"})
    archive_now()
    deliver_all()
    [row] = archive_now().log.of_events(["a"])
    assert (row.record.state, archive.log.envelope(row.id)) == ("delivered", None)
    assert count(archive, tables.payloads) == 0


def test_an_older_copy_loses_and_a_repeated_one_counts_once(archive):
    send("billing", {}, event_id="a")
    pending = read_changes()
    deliver_all()
    delivered = read_changes()
    for copy in (delivered, pending, delivered):
        archive.deliveries.copy(*copy)
    assert [row.record.state for row in archive.log.of_events(["a"])] == ["delivered"]
    assert sum(period.attempts for period in operations.attempts_over_time("billing")) == 1


def test_a_restored_redis_wins_although_its_revisions_are_lower(archive):
    newer, restored = (made_up("a", "billing", 1, state) for state in (State.DEAD, State.DELIVERED))
    newer.record.revision = 9
    archive.deliveries.copy([newer], Read(100, 101))
    archive.deliveries.copy([restored], Read(200, 201))
    assert archive.log.of_events(["a"])[0].record.state == "delivered"


@pytest.mark.parametrize("was_copied", [False, True])
@pytest.mark.parametrize("action", ["erase", "discard"])
def test_no_late_copy_brings_a_dropped_payload_back(archive, action, was_copied):
    send("https://example.com/private-path", {"card": 1}, event_id="a")
    if was_copied:
        archive.deliveries.copy(*read_changes())
    fail_all()
    late = read_changes()
    operations.erase("a") if action == "erase" else dlq.discard(dlq.Filter(event_ids=["a"]))
    archive.deliveries.copy(*late)

    [row] = archive.log.of_events(["a"])
    assert (count(archive, tables.payloads), archive.log.envelope(row.id)) == (0, None)
    assert (row.record.attempts[0].excerpt is None) == (action == "erase")


def test_keep_payloads_false_keeps_out_answers_since_they_may_quote_the_payload(archive):
    for destination in "private", "billing":
        send(destination, {"card": 1}, event_id="a")
    fail_all()
    rows = archive_now().log.of_events(["a"])
    said = {row.record.destination: row.record.last_attempt.excerpt for row in rows}
    assert said == {"private": None, "billing": "private answer"}
    assert current_ledger().deliveries.get("private|a").last_attempt.excerpt == "private answer"


def test_a_discarded_payload_leaves_sqlites_files_at_once(configure, tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.glob("a.sqlite*"))

    configure(f'[archive]\nurl = "sqlite:///{tmp_path}/a.sqlite"\n')
    sent = send("https://a.example", "canary")
    archive_now()
    assert b"canary" in on_disk()
    sent.revoke()
    archive_now()
    assert b"canary" not in on_disk()
    close_archive()


def test_a_discarded_id_that_is_sent_again_keeps_its_new_payload(archive):
    send("billing", {"n": 1}, event_id="a")
    operations.erase("a")
    archive_now()
    time.sleep(0.002)
    send("billing", {"n": 1}, event_id="a")
    deliver_all()
    archive_now()
    assert operations.payload("billing|a") == b'{"n":1}'


def test_every_filter_pages_through_exactly_the_rows_that_match(archive):
    chance = random.Random(13)
    choices = {"job": [None, "j1", "j2"], "event_type": [None, "t1", "t2"]}
    changes = [
        made_up(
            f"e{n}",
            chance.choice(["billing", "crm", "sender:shop"]),
            chance.randrange(1000, 1040),
            chance.choice(list(State)),
            **{name: chance.choice(values) for name, values in choices.items()},
        )
        for n in range(300)
    ]
    for start in range(0, 300, 70):
        archive.deliveries.copy(changes[start : start + 70], Read(1, 1))
    records = sorted((change.record for change in changes), key=lambda record: record.created_at)

    lanes = [None, [LaneId.parse("crm")], [LaneId.parse("billing"), LaneId.parse("sender:shop")]]
    for its_lanes, job, type, states, (since, until) in product(
        lanes,
        [None, "j1", "none"],
        [None, "t2"],
        [State, [State.DEAD]],
        [(None, None), (1010, 1030)],
    ):
        query = Query(
            lanes=its_lanes, job=job, event_type=type, states=list(states), since=since, until=until
        )
        wanted = [r.event_id for r in records if query.matches(r) and r.state in query.states]
        newest_first, found, after = chance.random() < 0.5, [], None
        while rows := archive.log.page(query, 40, after, newest_first=newest_first):
            found, after = found + [row.record.event_id for row in rows], rows[-1].id
        assert found == (wanted[::-1] if newest_first else wanted), query


def test_a_page_takes_no_more_work_in_a_larger_archive(archive):
    """The filters are each common, and their combinations match only the oldest row or none."""
    queries = [
        Query(lanes=lanes, job=job, event_type=type, states=states)
        for lanes, job, type, states in product(
            [None, [LaneId.parse("crm")]], [None, "j0"], [None, "t0"], [list(State), [State.DEAD]]
        )
    ]

    def add(numbers):
        changes = [made_up(f"e{n}", ["billing", "crm"][n % 2], n, State.DELIVERED) for n in numbers]
        for n, change in zip(numbers, changes, strict=True):
            change.record.job, change.record.event_type = f"j{n % 2}", f"t{n % 2}"
        archive.deliveries.copy(changes, Read(1, 1))

    def work():
        with archive._db.writing() as connection:
            if archive.path:
                steps = []
                connection.connection.set_progress_handler(lambda: steps.append(1), 10)
                measure = steps.__len__
            else:
                connection.exec_driver_sql("ANALYZE")
                rows_read = (
                    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
                    "WHERE starts_with(relname, 'hookline_deliveries')"
                )
                measure = lambda: connection.scalar(sa.text(rows_read))  # noqa: E731
            costs = []
            for query in queries:
                before = measure()
                archive.log.page(query, 20)
                costs.append(measure() - before)
            return costs

    add(range(1, 200))
    small = work()
    add(range(200, 8000))
    assert max(small) > 20
    assert all(large <= 2 * each + 20 for each, large in zip(small, work(), strict=True))


def test_ids_are_found_by_their_start_which_stays_text(archive):
    for id in ("inv-1", "inv-2", "inv_3", "Inv-4", "in%5"):
        send("billing", {}, event_id=id)
    assert operations.find_event_ids("inv-") == ["inv-1", "inv-2"]
    assert operations.find_event_ids("in%") == ["in%5"]
    assert operations.find_event_ids("in", limit=1) == ["in%5"]
    assert operations.find_event_ids("\0") == logged(job="\0") == []
    with pytest.raises(NotFound, match="start with it: inv-1, inv-2"):
        operations.show("inv-")


def test_latency_and_success_are_counted_for_each_lane(archive):
    hookline.send_many({"destination": "billing", "payload": n} for n in range(18))
    deliver_all(duration_ms=20)
    hookline.send_many({"destination": to, "payload": 0} for to in ("billing", "billing", "crm"))
    fail_all("retry", wait=600)
    for minutes in (1440, 600, 7):
        periods = [p for p in operations.attempts_over_time("billing", 2, minutes) if p.attempts]
        assert (sum(p.attempts for p in periods), sum(p.succeeded for p in periods)) == (20, 18)
        if len(periods) == 1:  # unless a period ended between the two batches
            assert (periods[0].success_rate, periods[0].p50_ms, periods[0].p95_ms) == (0.9, 20, 900)


def test_retention_deletes_what_has_ended_and_keeps_dead_letters(set_up):
    archive = set_up('retention = "50ms"')
    send("billing", {}, event_id="dead")
    fail_all()
    send("crm", {}, event_id="delivered")
    deliver_all()
    archive_now().deliveries.copy([made_up("abandoned", "crm", 1, State.PENDING)], Read(1, 1))
    eventually(lambda: prune(archive) or logged() == ["dead"])
    assert [count(archive, table) for table in (tables.payloads, tables.series)] == [1, 1]


def test_past_max_size_the_oldest_go_and_the_size_follows(set_up):
    archive = set_up('max_size = "1MB"')
    for batch in range(6):
        events = ({"event_id": f"{batch}-{n:02}", "payload": os.urandom(10_000)} for n in range(40))
        hookline.send_many({"destination": "billing", **event} for event in events)
        deliver_all()
        prune(archive_now())
    kept = logged()
    assert kept[0] == "5-39"
    assert 40 < len(kept) == count(archive, tables.payloads) < 100
    assert archive.space.used() <= 10**6


def test_another_archive_is_refused_until_it_is_adopted(archive, configure, archive_url):
    configure('[archive]\nurl = "sqlite:///other.sqlite"')
    with pytest.raises(ArchiveUnavailable, match="hookline archive adopt"):
        current_archive()
    archives.adopt()
    assert current_archive().id == current_ledger().changes.archive() != archive.id

    configure(f'key_prefix = "other-{archive.id}:"\n[archive]\nurl = "{archive_url}"')
    with pytest.raises(ArchiveUnavailable, match="Give each deployment its own"):
        current_archive()


@also_on_cluster
def test_a_new_archive_starts_with_the_pending_events_and_dead_letters(configure, set_up):
    def copied():
        rows = operations.log(limit=1000).deliveries
        return {row.event_id: row.state for row in rows}

    configure(DESTINATIONS)
    send("crm", "lost", event_id="dead")
    fail_all()
    hookline.send_many({"destination": "billing", "payload": n, "event_id": n} for n in range(700))
    expected = {"dead": "dead"} | {str(n): "pending" for n in range(700)}
    assert current_ledger().changes.backlog().count == 0  # nothing is listed for no archive

    set_up()
    assert current_ledger().changes.backlog().count > 0
    archive_now()
    assert copied() == expected
    assert current_ledger().changes.backlog().count == 0

    configure(f'[archive]\nurl = "sqlite:///other.sqlite"\n{DESTINATIONS}')
    archives.adopt()
    assert count(archive_now(), tables.payloads) == 701
    assert copied() == expected


def test_an_archive_of_a_newer_release_is_left_alone(archive, archive_url):
    with archive._db.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {tables.VERSION_TABLE} SET version_num = 'later'")
    close_archive()
    with pytest.raises(ArchiveUnavailable, match="newer Hookline"):
        Archive(archive_url).open("")
