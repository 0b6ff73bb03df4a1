"""Corners of the ledger that are too rare, or too large, for the state machine to be sure of."""

import pytest

from hookline import BacklogFull, StoreUnavailable, send_many, send_webhook
from hookline.destinations.limits import publish_limits
from hookline.ledger import current_ledger, new_token
from hookline.ledger.deliveries import INLINE_BYTES
from hookline.ledger.records import AcceptResult, Entry, Queue
from hookline.pipeline.outcome import Outcome, StatusClass
from tests.support.ledger import client, key, lane_id, open_breakers
from tests.support.ledger_audit import Audit, snapshot
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("shop")

OK, FAILED = Outcome(StatusClass.SUCCESS, 200), Outcome(StatusClass.SERVER, 500)


def lease(count=100):
    return current_ledger().leases.grant("w", [Queue.WEBHOOKS], count, token=new_token())[0]


def finish(leases, verdict, outcome=FAILED):
    return current_ledger().leases.finish(
        [x.result(verdict, outcome, wait=0, cause="budget") for x in leases]
    )


def ids(leases):
    return [lease.record.event_id for lease in leases]


def test_empty_headers_leave_the_record_readable():
    assert send_webhook.delay("shop", 1, headers={}).record().envelope is None


def test_a_lease_on_a_forgotten_record_does_not_fit_the_next_use_of_its_id():
    sent = send_webhook.delay("shop", 1, event_id="e")
    old = lease()
    sent.revoke()
    current_ledger().deliveries.expire()
    send_webhook.delay("shop", 2, event_id="e")
    assert finish(old, "dead") == [None] and sent.state == "pending"


@pytest.mark.parametrize("in_flight", [False, True])
def test_a_replayed_event_goes_before_a_later_one_with_its_key(in_flight):
    for id in "ab":
        send_webhook.delay("shop", 1, event_id=id, ordering_key="k")
    finish(lease(), "dead")
    later = lease() if in_flight else []
    current_ledger().deliveries.replay(["shop|a"])
    finish(later, "retry")
    for id in "ab":
        leases = lease()
        assert ids(leases) == [id]
        finish(leases, "delivered", OK)


def test_a_letter_that_a_delivered_successor_overtook_is_replayed_only_on_request():
    for id, verdict in [("a", "dead"), ("b", "delivered"), ("c", "dead")]:
        send_webhook.delay("shop", 1, event_id=id, ordering_key="k")
        finish(lease(), verdict, OK if verdict == "delivered" else FAILED)
    done, overtaken = current_ledger().deliveries.replay(["shop|a", "shop|c"])
    assert ([r.event_id for r in done], [r.event_id for r in overtaken]) == (["c"], ["a"])
    assert current_ledger().deliveries.replay(["shop|a"], even_overtaken=True).done


def test_an_open_breaker_probes_with_retries_as_well_as_fresh_events():
    send_many({"destination": "shop", "payload": n} for n in range(40))
    finish(lease(20), "retry")
    assert open_breakers() == ["shop"]
    [first] = eventually(lease)
    finish([first], "retry")
    [second] = eventually(lease)
    assert (first.attempt, second.attempt) == (1, 2)


@pytest.mark.parametrize("size", [10, INLINE_BYTES + 1])
@pytest.mark.usefixtures("one_shard")
def test_one_payload_for_many_destinations_is_held_until_the_last_has_it(size):
    body = b"x" * size
    current_ledger().deliveries.accept(
        [(Entry(name, "e", lane_id(name), Queue.WEBHOOKS, 9), body) for name in "abc"]
    )
    for leased in lease():
        assert list(Audit().under("body").values()) == [body]
        finish([leased], "delivered", OK)
    assert (
        not Audit().under("body")
        and current_ledger().stats.totals()[Queue.WEBHOOKS]["delivered"] == 3
    )


def test_batches_of_long_histories_are_cut_short_and_still_completed():
    events = [
        (Entry("shop", f"e{n}", lane_id("shop"), Queue.WEBHOOKS, 99), b"1") for n in range(12)
    ]
    refs, wordy = [f"shop|e{n}" for n in range(12)], Outcome(StatusClass.SERVER, note="x" * 40_000)
    current_ledger().deliveries.accept(events)
    finish(lease(), "retry", wordy)
    leases = lease()
    assert 0 < len(leases) < 12
    while more := lease():
        leases += more
    assert [record.state for record in finish(leases, "dead")] == ["dead"] * 12
    assert len(current_ledger().deliveries.discard(refs)) == 12
    assert current_ledger().deliveries.accept(events).results == [AcceptResult.STORED] * 12
    assert len(current_ledger().deliveries.discard(refs, even_pending=True)) == 12
    assert current_ledger().deliveries.expire() and current_ledger().deliveries.get_many(refs)
    eventually(lambda: not current_ledger().deliveries.expire())
    assert not current_ledger().deliveries.get_many(refs)


def test_a_full_backlog_refuses_new_events_until_one_ends():
    [first, *_] = send_many({"destination": "shop", "payload": 1} for _ in range(100))
    with pytest.raises(BacklogFull, match="max_backlog"):
        send_webhook.delay("shop", 1)
    send_webhook.delay("shop", 1, event_id=first)
    finish(lease(1), "delivered", OK)
    assert send_webhook.delay("shop", 1).state == "pending"


@pytest.mark.usefixtures("one_shard")
def test_data_of_a_newer_format_stops_every_script_before_it_writes():
    send_webhook.delay("shop", 1)
    client().set(key("format"), 3)
    before = snapshot()
    for transition in (
        lease,
        current_ledger().deliveries.expire,
        lambda: current_ledger().deliveries.mark_waiting_dead(lane_id("shop"), ["fresh"], ""),
    ):
        with pytest.raises(StoreUnavailable, match="upgrade this process"):
            transition()
    assert snapshot() == before


@pytest.fixture
def many(configure):
    """The names of forty destinations."""
    names = [f"d{n}" for n in range(40)]
    configure("".join(f'[destinations.{name}]\nurl = "http://127.0.0.1:9/"\n' for name in names))
    publish_limits()
    return names


def test_one_call_is_filled_from_lanes_that_have_one_event_each(many):
    send_many({"destination": name, "payload": 1} for name in many)
    assert sorted(each.record.lane.text for each in lease(40)) == sorted(many)


@pytest.mark.usefixtures("one_shard")
def test_a_lane_that_its_turn_just_emptied_goes_ahead_of_backlogs(many):
    def one_each():
        return current_ledger().leases.grant(
            "w", [Queue.WEBHOOKS], 40, token=new_token(), per_lane=1
        )[0]

    send_many({"destination": name, "payload": n} for name in many[:-1] for n in range(2))
    send_webhook.delay(many[-1], 1)
    assert len({each.record.lane.text for each in one_each()}) == 40
    send_webhook.delay(many[-1], 2, event_id="next")
    assert ids(lease(1)) == ["next"]
