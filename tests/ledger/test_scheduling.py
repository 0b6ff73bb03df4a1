"""Deadlines, standings and slowed URLs, in a real ledger with no worker."""

from collections import Counter

import pytest

from hookline import send_many, send_webhook
from hookline.destinations.limits import publish_limits
from hookline.ledger import current_ledger, new_token
from hookline.ledger.leases import Allowance, Offer, Standing
from hookline.ledger.records import Queue
from hookline.operations.deliveries import show
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.worker.maintenance import Maintenance
from tests.support.ledger import client, key, lane_id, lane_state
from tests.support.ledger_audit import Audit
from tests.support.ledger_states import accept
from tests.support.waiting import eventually

OK, FAILED = Outcome(StatusClass.SUCCESS, 200), Outcome(StatusClass.SERVER, 503)
THROTTLED = Outcome(StatusClass.THROTTLED, 429)
TIMEOUT = Outcome(StatusClass.TRANSPORT, reason="timeout", duration_ms=15_000)
ORIGIN = "https://hooks.example.com"


@pytest.fixture(autouse=True)
def ledger(configure):
    configure('[destinations.shop]\nurl = "http://127.0.0.1:9/"')
    publish_limits()
    yield
    for check in Audit().checks():
        check()


def lease(count=200, **options):
    return current_ledger().leases.grant(
        "w", [Queue.WEBHOOKS], count, token=new_token(), **options
    )[0]


def finish(leases, verdict, outcome, **options):
    return current_ledger().leases.finish([n.result(verdict, outcome, **options) for n in leases])


def ids(leases):
    return [each.record.event_id for each in leases]


def end_overdue():
    while Maintenance().end_overdue():
        pass
    return lane_state("shop").dead


def test_a_short_failure_kills_nothing_in_an_old_backlog(redis_clock):
    accept("shop", map(str, range(300)))
    redis_clock.move(minutes=46)
    failing = lease(100)
    assert max(each.elapsed() for each in failing) < 60
    finish(failing, "retry", FAILED, wait=120)
    assert lane_state("shop").open_until
    assert end_overdue() == 0
    redis_clock.move(minutes=44)
    assert end_overdue() == 0
    redis_clock.move(minutes=2)
    assert end_overdue() == 300


def test_an_untried_event_starts_over_when_the_breaker_closes(redis_clock):
    accept("shop", map(str, range(100)))
    finish(lease(20), "retry", FAILED, wait=10**5)
    redis_clock.move(minutes=40)
    finish(lease(), "delivered", OK)
    redis_clock.move(minutes=1)
    finish(lease(20), "retry", FAILED, wait=10**5)
    redis_clock.move(minutes=10)
    assert end_overdue() > 0
    assert lane_state("shop").fresh == 59
    assert lane_state("shop").retry >= 20


def test_the_deadline_runs_from_the_first_failure(redis_clock):
    accept("shop", ["a"])
    redis_clock.move(minutes=100)
    finish(lease(), "retry", FAILED, wait=120)
    redis_clock.move(minutes=10)
    assert 600 <= lease()[0].elapsed() < 660


def test_a_replay_is_not_sent_before_its_eta(redis_clock):
    ref = send_webhook.apply_async(["shop", 1], countdown=3600).record().ref
    current_ledger().deliveries.mark_dead([ref], "flushed")
    assert current_ledger().deliveries.replay([ref]).done
    assert lease() == []
    redis_clock.move(minutes=61)
    assert len(lease()) == 1


def test_nothing_stops_when_the_clock_steps_back(redis_clock):
    accept("shop", ["used", "retried", "queued"])
    finish(lease(1), "retry", THROTTLED, wait=300, hold=30)
    redis_clock.move(minutes=-10)
    accept("shop", ["new"])
    arrived = []
    for _ in range(14):
        redis_clock.move(minutes=0.4)
        finish(leases := lease(), "delivered", OK)
        arrived.append(ids(leases))
    assert arrived[0] == [] and len(arrived[1]) == 1
    assert sum(map(len, arrived[:12])) == 3 and sum(map(len, arrived)) == 4


def test_the_ledgers_time_returns_to_redis_time_when_the_clock_is_put_right(redis_clock):
    accept("shop", ["a"])
    before = current_ledger().now()
    redis_clock.move(minutes=-10)
    accept("shop", ["b"])
    assert 0 <= current_ledger().now() - before < 30_000
    redis_clock.move(minutes=10)
    assert abs(current_ledger().now() - before) < 30_000


def test_a_lock_does_not_outlast_its_time_after_a_step_back():
    client().set(key("lock", "job"), "other", px=600_900)
    eventually(lambda: current_ledger().workers.try_lock("job", "me", 50))


def test_a_lane_earns_its_standing_and_loses_it_by_timing_out(redis_clock):
    accept("shop", "abcdef")
    seen = []
    for outcome in OK, TIMEOUT, FAILED, OK:
        redis_clock.move(minutes=1)
        (leased,) = lease(1)
        seen.append(leased.standing)
        redis_clock.move(minutes=1)
        finish([leased], "delivered" if outcome is OK else "retry", outcome, wait=10**5)
    assert seen == [Standing.UNTRIED, Standing.PROVEN, Standing.DOUBTFUL, Standing.PROVEN]


@pytest.mark.usefixtures("one_shard")
def test_a_new_lane_goes_ahead_of_those_that_time_out_and_gets_one_slot_of_a_wary_worker():
    for n in range(50):
        accept(f"h{n}", ["old"])
    finish(lease(), "retry", TIMEOUT, wait=0)
    accept("shop", "abc")
    assert ids(lease(3, is_wary=True)) == ["a", "old", "old"]


def test_a_payload_that_there_is_no_room_for_holds_up_only_its_own_lane():
    accept("large", ["large"], body=b"x" * 2000)
    accept("shop", ["small"])
    small_only = [Allowance(standing, 10, max_size=1000) for standing in Standing]
    assert ids(lease(allowances=small_only)) == ["small"]
    _, wait = current_ledger().leases.grant("w", ["webhooks"], 9, token="t", allowances=small_only)
    assert wait > 0
    assert ids(lease()) == ["large"]


def send_to(path, *event_ids):
    send_many({"destination": f"{ORIGIN}/{path}", "payload": 1, "event_id": n} for n in event_ids)


def test_one_url_that_asks_to_wait_holds_only_itself_and_is_then_paced(redis_clock):
    send_to("a", "a0")
    finish(lease(), "retry", THROTTLED, wait=10**5, hold=900)
    send_to("a", "a1", "a2", "a3")
    send_to("b", "b1")
    assert ids(lease()) == ["b1"]
    assert "its URL asked us to wait until" in show("a1").deliveries[0].next_action
    redis_clock.move(minutes=14)
    assert lease() == []
    redis_clock.move(minutes=2)
    assert len(lease()) == 1


@pytest.mark.usefixtures("one_shard")
def test_a_resume_frees_every_event_that_a_slowed_url_put_off():
    send_to("a", "a0")
    finish(lease(), "retry", THROTTLED, wait=10**5, hold=900)
    send_many({"destination": f"{ORIGIN}/a", "payload": n} for n in range(2500))
    send_webhook.apply_async([f"{ORIGIN}/a", 1], countdown=600)

    def count_due():
        return client().zcount(key("fresh", ORIGIN), 0, current_ledger().now())

    while count_due():
        assert lease() == []
    current_ledger().lanes.set_paused(lane_id(ORIGIN), Queue.WEBHOOKS, False)
    assert count_due() == 2500 and lease()


def test_several_urls_that_ask_slow_their_origin():
    for path in "abc":
        assert not lane_state(ORIGIN) or not lane_state(ORIGIN).held_until
        send_to(path, path)
        finish(lease(), "retry", THROTTLED, wait=900, hold=900)
    send_to("d", "d")
    assert lease() == []
    assert f"{ORIGIN} asked us to wait until" in show("d").deliveries[0].next_action


def test_show_names_the_limit_that_binds():
    accept("shop", map(str, range(101)))
    assert "No worker serves" in show("99").deliveries[0].next_action
    current_ledger().leases.renew("w", [Queue.WEBHOOKS], [])
    assert len(lease()) == 100
    assert "`concurrency` allows" in show("99").deliveries[0].next_action
    send_webhook.apply_async(["shop", 1], countdown=3600, event_id="later")
    assert "scheduled for" in show("later").deliveries[0].next_action


@pytest.mark.parametrize(("options", "most"), [({}, 16), ({"round_size": 4}, 4)])
@pytest.mark.usefixtures("one_shard")
def test_among_many_waiting_lanes_each_gets_a_round_of_the_size_asked_for(options, most):
    for lane in range(30):
        accept(f"lane{lane}", [f"e{n}" for n in range(20)])

    taken = Counter(each.record.destination for each in lease(32, **options))

    assert set(taken.values()) == {most}


@pytest.mark.parametrize("offered", [Queue.WEBHOOKS, Queue.INDEXES])
def test_a_worker_that_offers_to_take_what_its_result_frees_is_the_only_one_woken(offered):
    for n in range(2):
        send_webhook.delay("shop", n, ordering_key="k")
    [first], woken, channel = lease(), [], key("wake", Queue.WEBHOOKS)
    with client().pubsub() as others:
        others.ssubscribe(channel)
        others.parse_response()
        offer = Offer([offered], lambda: woken.append("caller"))
        [record] = current_ledger().leases.finish([first.result("delivered", OK)], offer)
        client().spublish(channel, "end")
        while others.parse_response()[2] != b"end":
            woken.append("others")
    assert record.state == "delivered"
    assert woken == ["caller" if offered is Queue.WEBHOOKS else "others"]
    assert len(lease()) == 1
