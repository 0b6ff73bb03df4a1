"""A record that a script fails on is set aside, and its batch goes on."""

import msgspec
import pytest

from hookline import operations, send_webhook
from hookline.ledger import ScriptFailed, current_ledger, new_token
from hookline.ledger.records import Queue
from hookline.paging.conditions import open_conditions
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.worker.salvage import LANE_DAMAGED, SET_ASIDE, Salvager
from tests.support.ledger import database, lane_id, lane_state, members
from tests.support.ledger_audit import Audit
from tests.support.ledger_states import accept

pytestmark = pytest.mark.usefixtures("shop")


def client():
    return database("shop")._client


def key(*parts):
    return database("shop").key(*parts)


def lease():
    return current_ledger().leases.grant("w", [Queue.WEBHOOKS], 10, token=new_token())[0]


def finish(leases, verdict="delivered", **options):
    outcome = Outcome(StatusClass.SUCCESS if verdict == "delivered" else StatusClass.AUTH)
    return current_ledger().leases.finish([n.result(verdict, outcome, **options) for n in leases])


def damage(event_id, **fields):
    stored = msgspec.msgpack.decode(client().hget(key("event", event_id), "shop"))
    client().hset(key("event", event_id), "shop", msgspec.msgpack.encode(stored | fields))


def states():
    Salvager().salvage()
    assert members("leases") == [] and lane_state("shop").in_flight == 0
    return [current_ledger().deliveries.get(f"shop|{id}").state for id in "abc"]


@pytest.mark.parametrize("field", [{"attempts": "text"}, {"tries": {"a": 1}}, {"incident": "gone"}])
@pytest.mark.parametrize("in_flight", [False, True])
def test_one_damaged_record_becomes_a_dead_letter_and_the_rest_are_delivered(field, in_flight):
    accept("shop", "abc")
    leases = lease() if in_flight else None
    damage("b", **field)
    finish(leases or lease())
    assert states() == ["delivered", "dead", "delivered"]
    assert current_ledger().deliveries.get("shop|b").cause == "fault"
    for check in Audit(current_ledger().shards.number_of(lane_id("shop"))).checks():
        check()


@pytest.mark.parametrize("stored", [b"\xc1 not MessagePack", b"\x07", None])
def test_a_record_that_cannot_be_read_at_all_is_a_dead_letter_too(stored):
    accept("shop", "abc")
    client().delete(key("event", "b"))
    if stored:
        client().hset(key("event", "b"), "shop", stored)
    finish(lease())
    assert states() == ["delivered", "dead", "delivered"]


def test_a_lost_workers_damaged_record_does_not_hold_its_other_leases():
    accept("shop", "abc")
    lease()
    damage("b", attempts="text")
    client().zadd(key("leases"), dict.fromkeys(members("leases"), 0))
    assert len(current_ledger().leases.reclaim()[0]) == 2
    assert states() == ["pending", "dead", "pending"]
    current_ledger().deliveries.replay(["shop|b"])
    assert [each.body for each in lease()] == [b"{}"] * 3


def test_a_damaged_record_does_not_block_its_ordering_key():
    accept("shop", "abc", ordering_key="k")
    damage("b", due_at="text")
    finish(lease())
    Salvager().salvage()
    finish(lease())
    assert states() == ["delivered", "dead", "delivered"]


def test_a_record_that_cannot_become_a_dead_letter_pages_until_it_can():
    accept("shop", "a")
    client().set(key("dead"), "not a sorted set")
    assert finish(lease(), "dead", cause="auth") == [None]
    Salvager().salvage()
    assert "WRONGTYPE" in open_conditions(SET_ASIDE)[0].detail
    client().delete(key("dead"))
    Salvager().salvage(), Salvager().salvage()
    assert (lane_state("shop").dead, lane_state("shop").pending) == (1, 0)
    assert open_conditions(SET_ASIDE) == []


def damage_lane(how):
    entry = msgspec.msgpack.decode(client().hget(key("lanes"), "shop"))
    stored = how if isinstance(how, bytes) else msgspec.msgpack.encode(entry | how)
    client().hset(key("lanes"), "shop", stored)


@pytest.mark.parametrize("how", [b"\xc1", b"\x07", b"\x80", {"in_flight": "text"}])
@pytest.mark.parametrize("found_by", ["lease", "finish", "accept", "status"])
def test_a_damaged_lane_is_rebuilt_and_paused_while_the_others_go_on(how, found_by):
    accept("shop", "a")
    held = lease()
    accept("shop", "bc", ordering_key="k")
    other = send_webhook.delay("https://other.invalid/", 1)
    damage_lane(how)
    if found_by == "finish":
        finish([held.pop()])
    elif found_by == "accept":
        accept("shop", "a")
    elif found_by == "status":
        assert lane_state("shop").pending == 3
    finish(lease() + held)
    assert other.state == "delivered"
    assert states() == ["delivered", "pending", "pending"]
    assert [str(incident.lane) for incident in open_conditions(LANE_DAMAGED)] == ["shop"]

    operations.resume("shop")
    finish(lease()), finish(lease())
    assert states() == ["delivered"] * 3
    assert (lane_state("shop").pending, open_conditions(LANE_DAMAGED)) == (0, [])


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda: client().set(key("fresh", "shop"), "text"), "fresh:shop is not a sorted set"),
        (lambda: client().hset(key("limits"), "shop", b"\xc1"), "its limits"),
    ],
)
def test_a_lane_whose_other_keys_are_damaged_is_paused_too(damage, named):
    accept("shop", "a")
    other = send_webhook.delay("https://other.invalid/", 1)
    damage()
    finish(lease())
    Salvager().salvage()
    assert other.state == "delivered" and lane_state("shop").paused
    assert named in open_conditions(LANE_DAMAGED)[0].detail


def test_a_script_that_fails_as_a_whole_is_no_outage():
    client().set(key("ready", "webhooks"), "not a sorted set")
    with pytest.raises(ScriptFailed, match="lease script failed: WRONGTYPE"):
        lease()
