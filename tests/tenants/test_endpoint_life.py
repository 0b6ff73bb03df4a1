"""A tenant's endpoint from a 410 to its recovery, and a tenant's limits in the ledger."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import hookline
from hookline.destinations.limits import publish_limits
from hookline.ledger import LaneId, current_ledger, new_token
from hookline.ledger.records import Queue, ref_of
from hookline.pipeline.outcome import Outcome, StatusClass
from tests.support.archive import SQLITE, archive_now
from tests.support.ledger import also_on_cluster
from tests.support.waiting import eventually

OK = Outcome(StatusClass.SUCCESS, 200)
TENANTS = '\n[tenants]\nallow_networks = ["127.0.0.0/8"]\n'


def test_a_410_disables_an_endpoint_and_only_the_operator_hears(configure, receiver, start_worker):
    configure(f"""{SQLITE}{TENANTS}
        [destinations.monitor]
        url = "{receiver.script("/monitor", 200)}"
        [outcomes.monitor]
        destination = "monitor"
    """)
    acme, other = hookline.tenant("acme"), hookline.tenant("other")
    acme.destinations.add("orders", receiver.script("/acme", 410))
    other.destinations.add("monitor", receiver.script("/other", 200), events=["*"])
    start_worker()

    def heard():
        events = (json.loads(r.body) for r in receiver.requests if r.path == "/monitor")
        return sorted((e["type"], e["data"]["tenant"], e["data"]["destination"]) for e in events)

    acme.publish("invoice.paid", {}, event_id="failed")
    eventually(lambda: acme.destinations.get("orders").disabled_reason == "gone")
    assert acme.publish("invoice.paid", {}, event_id="missed").destinations == ()

    receiver.script("/acme", 200)
    acme.destinations.enable("orders")
    done = acme.destinations.recover("orders", datetime.now(UTC) - timedelta(hours=1))
    assert (done.failed, done.missed) == (1, 1)
    eventually(lambda: len(heard()) == 3 and acme.destinations.stats("orders").delivered == 2)
    types = "delivery.died", "destination.disabled", "destination.recovered"
    assert heard() == [(type, "acme", "orders") for type in types]
    assert {request.path for request in receiver.requests} == {"/acme", "/monitor"}


def test_a_tenants_own_limits_take_the_place_of_the_defaults(configure):
    configure(f"{SQLITE}{TENANTS}max_slots = 3\nmax_bytes = '20kB'")
    publish_limits()
    acme = hookline.tenant("acme")
    acme.destinations.add("orders", "http://127.0.0.1:9/")

    def queued():
        for count in range(30):
            try:
                assert acme.publish("invoice.paid", {}).destinations == ("orders",)
            except hookline.BacklogFull:
                return count
        return 30

    def sent_at_once():
        leases = current_ledger().leases.grant("w", [Queue.WEBHOOKS], 99, token=new_token())[0]
        return len(
            current_ledger().leases.finish([each.result("delivered", OK) for each in leases])
        )

    acme.publish("invoice.paid", {})
    sent_at_once()
    assert (queued(), sent_at_once()) == (16, 3)
    acme.change(max_bytes=10**6, max_slots=50)
    assert (queued(), sent_at_once()) == (30, 40)  # the last fifth is kept for other destinations


@also_on_cluster
def test_a_deleted_tenants_last_deliveries_raise_no_outcome_event(configure):
    configure(f"""{SQLITE}
        [destinations.monitor]
        url = "https://monitor.example.com/"
        [outcomes.monitor]
        destination = "monitor"
    """)
    publish_limits()
    for id in ("gone", "here"):
        hookline.tenant(id).destinations.add("orders", "https://hooks.example.com/in")
        hookline.tenant(id).publish("invoice.paid", {})
    ledger = current_ledger()
    leases = ledger.leases.grant("w", [Queue.WEBHOOKS], 99, token=new_token())[0]
    assert len(leases) == 2
    hookline.tenant("gone").delete()
    refusal = Outcome(StatusClass.AUTH, 401)
    ledger.leases.finish([each.result("dead", refusal, cause="auth") for each in leases])
    ledger.relay.pass_on()
    assert ledger.lanes.get(LaneId.sender("outcomes:monitor")).pending == 1


def test_a_message_with_no_room_is_refused_whole_and_can_be_sent_again():
    publish_limits()
    acme = hookline.tenant("acme")
    acme.change(max_bytes=20_000)
    acme.destinations.add("paid", "https://hooks.example.com/paid", events=["invoice.paid"])
    acme.destinations.add("all", "https://hooks.example.com/all")
    for n in range(16):
        acme.publish("invoice.sent", {}, event_id=n)

    with pytest.raises(hookline.BacklogFull, match="max_bytes"):
        acme.publish("invoice.paid", {}, event_id="late")
    with pytest.raises(hookline.NotFound):
        acme.message("late")
    assert acme.publish("invoice.sent", {}, event_id=0).is_duplicate

    acme.change(max_bytes=None)
    assert set(acme.publish("invoice.paid", {}, event_id="late").destinations) == {"paid", "all"}


def test_a_tenants_ids_are_remembered_for_the_present_retention(configure):
    configure(f'retention = "1ms"\n{SQLITE}')
    acme = hookline.tenant("acme")
    acme.change(name="Acme")
    configure(f'retention = "1d"\n{SQLITE}')
    publish_limits()
    acme.publish("invoice.paid", {}, event_id="once")
    ref = ref_of(LaneId.messages(f"acme@{acme.generation}").text, "once")
    archive_now()
    assert not current_ledger().deliveries.is_whole(ref)
    assert acme.publish("invoice.paid", {}, event_id="once").is_duplicate
