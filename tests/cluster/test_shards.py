"""One deployment over a cluster's shards: where things go, and that reads see all of them."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hookline
from hookline import dlq, operations, send_webhook
from hookline.archive import current_archive
from hookline.errors import EventConflict, PartialSend
from hookline.ledger import LaneId, current_ledger
from hookline.ledger.cluster import tagged_prefixes
from hookline.ledger.placement import shard_of, shard_of_ref
from hookline.ledger.records import State, ref_of
from hookline.sending.enqueue import batches
from hookline.sending.prepare import prepare
from hookline.sending.publish import PartialPublish
from tests.support.archive import SQLITE, archive_now, deliver_all, fail_all
from tests.support.console import kill
from tests.support.ledger import lane_id, members
from tests.support.ledger_audit import audit_every_shard
from tests.support.waiting import eventually

NAMES = [f"d{n}" for n in range(40)]
on_cluster = pytest.mark.parametrize("configure", ["cluster"], indirect=True)
names = st.from_regex(r"[A-Za-z0-9_.-]{1,20}", fullmatch=True)


def destinations(url="http://127.0.0.1:9/"):
    return "".join(f'[destinations.{name}]\nurl = "{url}"\nevents = ["*"]\n' for name in NAMES)


def events(count, **options):
    return [
        {"destination": NAMES[n % len(NAMES)], "payload": n, "event_id": f"e{n}", **options}
        for n in range(count)
    ]


def test_lanes_stay_in_the_shards_that_stored_data_has_them_in():
    lanes = ["billing", "https://example.com", "sender:shop", "acme@7/orders", "sender:outcomes:x"]
    assert [shard_of(lane_id(text), 12) for text in lanes] == [6, 7, 4, 5, 0]


@on_cluster
def test_an_outcome_event_stays_in_its_shard_until_replicas_have_it_too(configure):
    text = f'{destinations()}[outcomes.tell]\ndestination = "d0"\n'
    configure(f"wait_for_replicas = 1\n{text}")  # this cluster has none
    ledger = current_ledger()
    name = next(name for name in NAMES if shard_of(lane_id(name), 12))
    kill(name, ["e1"])
    db = ledger.shards.of(lane_id(name))
    ledger.relay.pass_on()
    assert db.command("XLEN", db.key("relay")) > 0
    configure(text)
    ledger.relay.pass_on()
    assert db.command("XLEN", db.key("relay")) == 0


def test_shards_stay_under_the_prefixes_that_stored_data_has():
    """No key records them, so any other count or tag would strand a deployment's data."""
    tags = "s0hg s1bw s2vk s3ob s4tg s5tu s6wk s7xx s8ed s9bo s10na s11ar"
    assert tagged_prefixes("hookline:") == [f"hookline:{{{tag}}}:" for tag in tags.split()]


@given(names, names, st.integers(2, 10**6))
def test_what_one_script_changes_together_shares_a_shard(name, part, generation):
    families = [
        [LaneId.destination(name), LaneId.destination(name, generation)],
        [LaneId.sender(name), LaneId.sender(f"{name}/{part}")],
        [LaneId.messages(f"{name}@1"), LaneId.destination(part, 3, f"{name}@{generation}")],
    ]
    for lanes in families:
        refs = [ref_of(lane.text + end, "a|b#c") for lane in lanes for end in ("", "#0f")]
        found = {shard_of(lane, 12) for lane in lanes} | {shard_of_ref(ref, 12) for ref in refs}
        assert len(found) == 1


@pytest.mark.parametrize("form", ["d{}", "customer-{:04}", "https://c{}.example", "t{}@5/orders"])
def test_a_thousand_lanes_spread_over_three_nodes(form):
    by_node = Counter(shard_of(lane_id(form.format(n)), 12) // 4 for n in range(1000))
    assert max(by_node.values()) < 380


@on_cluster
def test_counts_jobs_and_dead_letters_are_read_from_every_shard(configure):
    configure(destinations())
    hookline.send_many(events(400, source_job="nightly"))
    by_url = [send_webhook.delay(f"https://c{n}.example/x", n) for n in range(20)]
    fail_all()
    ledger = current_ledger()
    assert all(ledger.shards.each(lambda db: db.command("EXISTS", db.key("dead"))))
    assert ledger.stats.totals()["webhooks"]["dead"] == dlq.count() == 420
    assert ledger.deliveries.job_counts("nightly")["dead"] == 400
    assert len(operations.list_incidents(limit=100)) == ledger.incidents.count_open() == 60
    assert {ledger.deliveries.of_event(sent.id)[0].state for sent in by_url} == {State.DEAD}

    listed, cursor = [], None
    while not listed or cursor:
        page = dlq.list_letters(limit=7, cursor=cursor)
        listed, cursor = listed + [letter.event_id for letter in page.letters], page.next_cursor
    assert sorted(listed) == sorted([*(f"e{n}" for n in range(400)), *(s.id for s in by_url)])
    pages = [ledger.deliveries.job_refs("nightly", start, 150) for start in (0, 150, 300)]
    assert len({ref for page in pages for ref in page}) == 400

    assert dlq.replay(dlq.Filter()).count == 420
    deliver_all()
    assert {sent.get(0).state for sent in by_url} == {State.DELIVERED}
    assert ledger.deliveries.job_counts("nightly", 0)["delivered"] == 400
    audit_every_shard()


@on_cluster
def test_the_archive_copies_every_shard_and_marks_still_deduplicate(configure):
    configure(SQLITE + destinations())
    current_archive()
    hookline.send_many(events(200))
    published = hookline.publish("invoice.paid", {"n": 1})
    deliver_all()
    archive_now()
    assert members("ended") == members("changed") == []
    assert current_ledger().marks.count() == 240
    assert len(current_ledger().deliveries.of_event(published.id)) == len(NAMES)
    hookline.send_many(events(200))
    assert current_ledger().stats.totals()["webhooks"]["pending"] == 0
    audit_every_shard()


@on_cluster
def test_a_refusal_stops_its_own_shard_and_send_many_says_what_the_others_took(configure):
    configure(destinations())
    send_webhook.delay("d5", "other bytes", event_id="e45")
    with pytest.raises(PartialSend) as stop:
        hookline.send_many(batch := events(200))
    assert isinstance(stop.value.__cause__, EventConflict)
    assert stop.value.stored == [f"e{n}" for n in range(45)]
    shard = {name: shard_of(lane_id(name), 12) for name in NAMES}
    elsewhere = [n for n in range(46, 200) if shard[batch[n]["destination"]] != shard["d5"]]
    assert stop.value.also_stored == {n: f"e{n}" for n in elsewhere}
    assert current_ledger().stats.totals()["webhooks"]["pending"] == 1 + 45 + len(elsewhere)

    with pytest.raises(PartialPublish) as partly:
        hookline.publish("t", "more bytes", event_id="e45")
    assert (list(partly.value.refused), len(partly.value.published.destinations)) == (["d5"], 39)


@on_cluster
def test_a_bulk_send_gives_each_shard_a_batch_of_a_fair_size(configure):
    configure(destinations())
    current_ledger().now()

    def sizes(each):
        return [len(batch) for batch in batches((prepare(**it) for it in each), each_shard=True)]

    assert sizes({"destination": "d0", "payload": n} for n in range(600)) == [250, 250, 100]
    spread = sizes(events(3000))
    assert sum(spread) == 3000 and 750 <= spread[0] <= 1500


@on_cluster
def test_a_worker_serves_every_shard_in_order_and_leaves_idle_ones_alone(
    configure, receiver, start_worker, redis_cluster
):
    configure(destinations(receiver.url("/in")))
    hookline.send_many(events(400, ordering_key="k"))
    start_worker()
    arrived = [int(request.body) for request in receiver.wait_for(400, 90)]
    for first in range(len(NAMES)):
        assert [n for n in arrived if n % 40 == first] == list(range(first, 400, 40))

    def last_served():
        return {lane.id.name: lane.delivered for lane in current_ledger().lanes.all()}

    eventually(lambda: sum(last_served().values()) == 400)
    own = current_ledger().shards.of(lane_id("d0"))
    nodes = [node.client().monitor() for node in redis_cluster.nodes]
    with nodes[0], nodes[1], nodes[2]:
        for _ in range(60):
            send_webhook.delay("d0", 0).get(60)
        asked = Counter()
        for monitor in nodes:
            while monitor.connection.can_read():
                line = monitor.connection.read_response()
                if b'"GET"' in line and b"last_lease:" in line:  # each lease call does this once
                    asked[own.prefix.encode() in line] += 1
    assert asked[False] < asked[True] and asked[True] >= 60
    audit_every_shard()
