"""Copying changes out of the ledger, and what still works once only marks are left."""

from hashlib import sha1

import pytest

from hookline import EventConflict, operations, send_webhook
from hookline.destinations.limits import publish_limits
from hookline.errors import NotFound, StoreUnavailable
from hookline.ledger import changes, current_ledger, new_token
from hookline.ledger.marks import bucket_of, read_mark
from hookline.ledger.records import AcceptResult, Entry, Queue, as_time
from hookline.pipeline.outcome import Outcome, StatusClass
from tests.support.ledger import client, key, lane_id, lane_state
from tests.support.ledger_audit import Audit
from tests.support.ledger_states import SHOP, accept, end_attempts

OK = Outcome(StatusClass.SUCCESS, 200)
CRM = '[destinations.crm]\nurl = "http://127.0.0.1:9/"\n'


@pytest.fixture(autouse=True)
def ledger(configure):
    configure(CRM + SHOP)
    publish_limits()
    current_ledger().changes.bind("first")
    expire_all()  # the sweep is paced from its first run
    yield current_ledger()
    for check in Audit().checks():
        check()


def copy_all():
    changes = current_ledger().changes
    while batch := changes.read():
        changes.confirm("first", batch)


def expire_all():
    while current_ledger().deliveries.expire():
        pass


def deliver_and_copy():
    end_attempts("delivered", OK)
    copy_all()


def test_a_mark_deduplicates_and_gives_the_outcome(ledger):
    sent = send_webhook.delay("crm", 1, event_id="a", source_job="nightly")
    deliver_and_copy()
    assert not Audit().records and not Audit().under("body")
    assert sent.get(0).is_mark and (sent.state, sent.get(0).job) == ("delivered", "nightly")
    assert [record.ref for record in ledger.deliveries.of_event("a")] == ["crm|a"]
    assert send_webhook.delay("crm", 1, event_id="a").state == "delivered"
    with pytest.raises(EventConflict):
        send_webhook.delay("crm", 2, event_id="a")


def test_python_reads_and_places_marks_as_lua_does(ledger):
    accept("crm", map(str, range(250)), job="nightly")
    accept("crm", ["discarded"], countdown=3_600_000)
    ledger.deliveries.discard(["crm|discarded"], even_pending=True)
    accept("crm", ["filtered"], is_filtered=True)
    deliver_and_copy()
    bucket_count = int(client().get(key("mark_buckets")))
    assert bucket_count == 7  # not a power of two, so some buckets are split and some are not
    for event_id in ("discarded", "filtered", *map(str, range(250))):
        in_lua = ledger.deliveries.get(f"crm|{event_id}")
        field = sha1(in_lua.ref.encode()).digest()[:12]
        mark = read_mark(client().hget(key("marks", bucket_of(field, bucket_count)), field))
        assert (mark.ended_at, mark.state) == (in_lua.ended_at, in_lua.state)
        assert (bool(mark.job_number), mark.is_filtered) == (bool(in_lua.job), in_lua.is_filtered)


def test_a_discarded_mark_starts_again_and_its_job_counts_it_once(ledger):
    for n in range(150):
        send_webhook.delay("crm", n, event_id=n, source_job="nightly")
    ledger.deliveries.discard([f"crm|{n}" for n in range(150)], even_pending=True)
    copy_all()
    with pytest.raises(EventConflict):
        send_webhook.delay("crm", "other", event_id=7)
    for n in range(150):
        assert send_webhook.delay("crm", n, event_id=n, source_job="nightly").state == "pending"
    deliver_and_copy()
    assert operations.wait("nightly") == operations.Counts(accepted=150, delivered=150)


def test_a_job_is_counted_since_a_time_and_forgotten_after_retention(ledger, redis_clock):
    accept("crm", ["old-1", "old-2"], job="nightly")
    deliver_and_copy()
    redis_clock.move(minutes=24 * 60)
    since = as_time(ledger.now())
    accept("crm", ["new"], job="nightly")
    deliver_and_copy()
    assert operations.wait("nightly").delivered == 3
    assert operations.wait("nightly", since=since).delivered == 1
    redis_clock.move(minutes=6.5 * 24 * 60)
    expire_all()
    assert operations.wait("nightly").delivered == ledger.marks.count() == 1
    redis_clock.move(minutes=24 * 60)
    expire_all()
    with pytest.raises(NotFound):
        operations.wait("nightly")


def test_a_record_that_changes_during_its_copy_is_copied_again(ledger):
    accept("crm", ["a"], body=b"private")
    end_attempts("delivered", OK)
    [stale] = ledger.changes.read()
    assert stale.payload == b"private"
    ledger.deliveries.erase(["crm|a"])
    ledger.changes.confirm("first", [stale])
    [latest] = ledger.changes.read()
    assert latest.drop_payload and latest.record.revision > stale.record.revision
    with pytest.raises(StoreUnavailable, match="no longer"):
        ledger.changes.confirm("second", [latest])


def test_a_delivery_that_is_sent_again_during_its_copy_is_not_shrunk(ledger):
    accept("crm", ["a"])
    end_attempts("delivered", OK)
    [stale] = ledger.changes.read()
    entry = Entry("crm", "a", lane_id("crm"), Queue.WEBHOOKS, 10, previous=stale.record)
    assert ledger.deliveries.accept([(entry, stale.payload)]).results == [AcceptResult.STORED]
    ledger.changes.confirm("first", [stale])
    assert ledger.deliveries.get("crm|a").state == "pending"
    end_attempts("delivered", OK)
    # Even an ending in the same millisecond is another revision.
    stale.record.ended_at = ledger.deliveries.get("crm|a").ended_at
    ledger.changes.confirm("first", [stale])
    assert ledger.deliveries.is_whole("crm|a")


def test_both_ways_of_confirming_leave_the_same_and_are_safe_to_repeat(ledger, monkeypatch):
    def stored():
        audit = Audit()
        return {name: audit.keys[name] for name in audit.keys.keys() - {"clock", "mark_sweep"}}

    accept("crm", map(str, range(100)), job="nightly")
    accept("sender:shop", ["0", "1"], Queue.INDEXES)
    end_attempts("delivered", OK)
    copied = ledger.changes.read()
    before = {
        name: client().dump(name) for name in client().keys(key("format").replace("format", "*"))
    }
    with monkeypatch.context() as quick:
        quick.setattr(changes, "_CONFIRM", None)  # so that it cannot be used
        ledger.changes.confirm("first", copied)
    quickly = stored()
    ledger.changes.confirm("first", copied)
    assert stored() == quickly and ledger.marks.count() == 102

    client().delete(*client().keys(key("format").replace("format", "*")))
    for name, dumped in before.items():
        client().restore(name, 0, dumped)
    monkeypatch.setattr(changes, "_confirm_delivered", lambda db, archive, some: some)
    ledger.changes.confirm("first", copied)
    assert stored() == quickly


@pytest.mark.usefixtures("one_shard")
def test_neither_ended_nor_pending_changes_keep_the_others_waiting(ledger, redis_clock):
    def next_ids():
        return {change.record.event_id for change in ledger.changes.read(count=4)}

    accept("crm", ["1", "2", "3", "4"])
    end_attempts("delivered", OK)
    redis_clock.move(minutes=1)
    accept("crm", ["a", "b", "c", "d"])
    assert next_ids() == set("1234")
    copy_all()

    accept("sender:shop", ["e", "f", "g", "h"], Queue.HANDLERS)
    ledger.lanes.set_paused(lane_id("sender:shop"), Queue.HANDLERS, True)
    redis_clock.move(minutes=1)
    end_attempts("delivered", OK)
    assert next_ids() == set("abef")


def test_a_payload_is_handed_over_once_and_copying_keeps_a_lease_valid(ledger):
    accept("crm", ["a"], body=b"private")
    [lease], _ = ledger.leases.grant("w", [Queue.WEBHOOKS], 1, token=new_token())
    copy_all()
    [record] = ledger.leases.finish([lease.result("delivered", OK)])
    assert record.tries == 1 and not Audit().under("body")
    [change] = ledger.changes.read()
    assert change.payload is None and not change.drop_payload


@pytest.mark.usefixtures("one_shard")
def test_lowering_retention_frees_marks_but_not_within_dedup_ttl(ledger, configure, redis_clock):
    accept("crm", map(str, range(3000)))
    accept("sender:shop", ["inbound"], Queue.INDEXES)
    deliver_and_copy()
    buckets = [key("marks", number) for number in Audit().under("marks")]
    assert {client().object("encoding", bucket) for bucket in buckets} == {b"listpack"}
    assert sum(map(client().memory_usage, buckets)) < 45 * 3000
    assert len(ledger.deliveries.get_many(f"crm|{n}" for n in range(3000))) == 3000

    redis_clock.move(minutes=10)
    configure(f'retention = "5m"\n{CRM}{SHOP}')
    publish_limits()
    expire_all()
    assert ledger.marks.count() == int(client().get(key("mark_buckets"))) == 1
    accept("sender:shop", ["inbound"], Queue.INDEXES)
    assert lane_state("sender:shop").tally["duplicate"] == 1
    assert send_webhook.delay("crm", "other bytes", event_id="7").state == "pending"


def test_a_repeated_call_still_reports_a_conflict_within_its_batch(ledger):
    token = new_token()
    for _ in range(2):
        batch = [(Entry("crm", "a", lane_id("crm"), Queue.WEBHOOKS, 9), b) for b in (b"1", b"2")]
        results = ledger.deliveries.accept(batch, token=token).results
        assert results == [AcceptResult.STORED, AcceptResult.CONFLICT]
