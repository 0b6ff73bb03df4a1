"""How tenants share slots, rate and memory, in a real ledger with no worker."""

import random
from collections import Counter

import pytest

from hookline.destinations.limits import publish_limits
from hookline.ledger import LaneId, current_ledger, new_token
from hookline.ledger.leases import Allowance, Standing
from hookline.ledger.records import AcceptResult, Entry, Limits, Queue, Share
from hookline.pipeline.outcome import Outcome, StatusClass
from tests.support.ledger import lane_id
from tests.support.ledger_audit import Audit
from tests.support.ledger_states import accept

OK = Outcome(StatusClass.SUCCESS, 200)
TIMEOUT = Outcome(StatusClass.TRANSPORT, reason="timeout", duration_ms=15_000)


@pytest.fixture(autouse=True)
def ledger(configure):
    configure()
    publish_limits()
    yield
    audit()


def audit():
    for check in Audit().checks():
        check()


def limit(scope, **share):
    limits = Limits(Queue.WEBHOOKS, 1, 0, share=Share(**share))
    current_ledger().lanes.set_limits({LaneId.messages(scope): limits})


def lease(count=200, **options):
    grant = current_ledger().leases.grant
    return grant("w", [Queue.WEBHOOKS], count, token=new_token(), **options)[0]


def lease_all():
    return [each for batch in iter(lease, []) for each in batch]


def finish(leases, verdict="delivered", outcome=OK, **options):
    current_ledger().leases.finish([n.result(verdict, outcome, **options) for n in leases])


def fill(scope, lanes, each, prefix="e"):
    for n in range(lanes):
        accept(f"{scope}/d{n}", (f"{prefix}{i}" for i in range(each)))


def prove(*lanes):
    for lane in lanes:
        accept(lane, ["first"])
    finish(lease_all())


def offer(lane, event_id, size=9000):
    entry = Entry(lane, event_id, lane_id(lane), Queue.WEBHOOKS, 10**9)
    [result] = current_ledger().deliveries.accept([(entry, b"x" * size)]).results
    assert entry.exceeded_share == (result is AcceptResult.FULL)
    return result is AcceptResult.STORED


@pytest.mark.usefixtures("one_shard")
def test_a_tenant_with_many_destinations_gets_no_more_than_one_with_one(redis_clock):
    prove(*(f"big@1/d{n}" for n in range(40)), "small@1/d0", "own")
    fill("big@1", 40, 20)
    fill("small@1", 1, 400)
    accept("own", map(str, range(400)))
    got = []
    for _ in range(45):
        finish(batch := lease(16))
        got += [each.record.lane for each in batch]
        redis_clock.move(minutes=1 / 60)
    assert Counter(lane.tenant for lane in got) == {"big": 240, "small": 240, None: 240}
    assert len({lane for lane in got if lane.tenant == "big"}) >= 15


def test_a_tenant_holds_no_more_than_its_slots_and_gets_more_when_they_are_raised():
    limit("acme@1", slots=20)
    prove(*(f"acme@1/d{n}" for n in range(30)))
    fill("acme@1", 30, 5)
    held = lease_all()
    assert len(held) == 20
    finish(held[:3])
    assert len(lease_all()) == 3
    limit("acme@1", slots=25)
    assert len(lease_all()) == 5


@pytest.mark.parametrize("hanging", [1, 300])
def test_a_tenants_hanging_destinations_leave_slots_for_its_healthy_one(hanging, redis_clock):
    limit("acme@1", slots=50)
    no_breaker = Limits(Queue.WEBHOOKS, 100, 0)
    current_ledger().lanes.set_limits({lane_id("acme@1/d0"): no_breaker})
    prove("acme@1/healthy")
    fill("acme@1", hanging, 600 // hanging)
    for turn in range(3):
        held = lease_all()
        assert 40 <= len(held) < 50
        accept("acme@1/healthy", [f"h{turn}"])
        [healthy] = lease()
        assert healthy.record.lane.name == "healthy"
        finish([healthy])
        redis_clock.move(minutes=15 / 60)
        finish(held, "retry", TIMEOUT, wait=0)


def test_a_new_tenant_is_tried_before_the_thousand_new_destinations_of_another():
    fill("big@1", 1000, 1)
    lease(16)
    fill("new@1", 1, 1)
    assert "new" in {each.record.lane.tenant for each in lease(2, is_wary=True)}


def test_a_worker_skips_or_prefers_all_of_a_tenants_lanes():
    prove("acme@1/known", "other@1/known")
    for lane in "acme@1/known", "acme@1/new", "other@1/known":
        accept(lane, ["a"])
    acme = LaneId.messages("acme@1")
    assert [n.record.lane.tenant for n in lease(skip_lanes=[acme])] == ["other"]
    accept("other@1/known", ["b"])
    only = {"only_first": True, "allowances": [Allowance(Standing.PROVEN, 10)]}
    assert [str(n.record.lane) for n in lease(first_lanes=[acme], **only)] == ["acme/known"]


def test_a_tenants_rate_covers_all_its_destinations_and_each_gets_a_part(redis_clock):
    prove("acme@1/d0", "acme@1/d1", "acme@1/d2")
    accept("acme@1/slow", ["first"])
    finish(lease(), "retry", TIMEOUT, wait=0)
    limit("acme@1", rate=1 / 60)
    fill("acme@1", 3, 20)
    got = Counter()
    for _ in range(12):
        [one] = lease_all()
        got[one.record.lane.name] += 1
        if one.record.lane.name == "slow":
            finish([one], "retry", TIMEOUT, wait=0)
        else:
            finish([one])
        redis_clock.move(minutes=61 / 60)
    assert len(got) == 4 and got["slow"] <= 6
    assert len(lease_all()) == 1
    limit("acme@1")
    assert len(lease_all()) > 40


def test_a_tenants_largest_destination_is_refused_first_and_no_other_tenant_is():
    limit("acme@1", bytes=1_000_000)
    taken = sum(offer("acme@1/stuck", f"e{n}") for n in range(100))
    assert taken == 80
    assert offer("acme@1/healthy", "e0") and offer("other@1/stuck", "e0")
    assert sum(offer(f"acme@1/d{n}", "e0") for n in range(30)) == 19
    assert not any(lane.refused_at for lane in current_ledger().lanes.all())  # so no one is paged
    finish(lease_all())
    assert offer("acme@1/stuck", "later")


@pytest.mark.parametrize("seed", range(5))
def test_whatever_happens_the_sums_hold_and_everything_is_sent(seed, redis_clock):
    chance, held, sent = random.Random(seed), [], 0
    limit("a@1", slots=3)
    limit("b@1", slots=12, rate=50)
    lanes = [f"{scope}d{n}" for scope in ("a@1/", "b@1/", "") for n in range(4)]
    for step in range(80):
        accept(chance.choice(lanes), [f"{step}-{n}" for n in range(chance.randrange(5))])
        held += lease(chance.randint(1, 20), is_wary=chance.random() < 0.5)
        counts = Counter(each.record.lane.tenant for each in held)
        assert counts["a"] <= 3 and counts["b"] <= 12
        chance.shuffle(held)
        cut = chance.randrange(len(held) + 1) // 2
        if chance.random() < 0.5:
            finish(held[:cut])
        else:
            finish(held[:cut], "retry", TIMEOUT, wait=0.5)
        del held[:cut]
        redis_clock.move(minutes=chance.randrange(2) / 60)
    audit()
    while held or sent < 5:
        finish(held)
        redis_clock.move(minutes=40 / 60)
        sent = 0 if (held := lease()) else sent + 1
    assert not any(lane.pending for lane in current_ledger().lanes.all())
