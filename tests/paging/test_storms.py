"""Every incident is named in a page that reaches its own owner, however many open at once."""

import re
from types import SimpleNamespace

import msgspec
import pytest

from hookline import dlq, operations
from hookline.ledger import current_ledger
from hookline.paging import storms
from hookline.paging.conditions import STALLED, Condition, set_condition
from hookline.paging.terminal import PageNotAccepted, terminal_hook
from tests.faults.launcher import command
from tests.support.console import kill
from tests.support.ledger import also_on_cluster, client, key, lane_id
from tests.support.ledger_audit import audit_every_shard
from tests.support.pager_standins import PagerDutyStandIn
from tests.support.waiting import eventually

pytestmark = also_on_cluster


@pytest.fixture
def pagers(configure):
    with PagerDutyStandIn() as on_call, PagerDutyStandIn() as payments:
        configure(f"""
            [paging]
            pagerduty_key = "{on_call.key}"
            pagerduty_url = "{on_call.url}"
            group_wait = "1s"
            [paging.owners.payments]
            pagerduty_key = "{payments.key}"
            pagerduty_url = "{payments.url}"
            [destinations.billing]
            url = "http://127.0.0.1:9"
            owner = "payments"
            [destinations.crm]
            url = "http://127.0.0.1:9"
        """)
        yield SimpleNamespace(on_call=on_call, payments=payments)


def die(*names):
    """Makes an incident for each, and takes it to the terminal hook as a worker would."""
    for name in names:
        kill(name, ["e"])
        terminal_hook(current_ledger().incidents.get(incident_at(name).id))


def customers(start, stop):
    return [f"https://c{n}.example" for n in range(start, stop)]


def incident_at(name):
    return next(i for i in operations.list_incidents(limit=100) if i.destination == name)


def page_for(name):
    return terminal_hook(current_ledger().incidents.get(incident_at(name).storm))


def ten_minutes_pass():
    assert client().delete(key("lock", "storm", "on-call"))


def discard_all():
    """A storm hears from the terminal hook that an incident of another shard is over."""
    dlq.discard(dlq.Filter())
    incidents = current_ledger().incidents
    for incident in incidents.latest(0, 100, include_resolved=True):
        if incident.storm:
            terminal_hook(incident, resolve=True)


def named(pager):
    return set(re.findall(r"https://c\d+\.example|crm|billing", "\n".join(pager.texts)))


def test_one_owners_storm_hides_no_other_owners_incident(pagers):
    die(*customers(0, 40), "billing")
    page_for(customers(39, 40)[0])
    assert (len(pagers.on_call.alerts), named(pagers.on_call)) == (11, set(customers(0, 40)))
    assert (len(pagers.payments.alerts), named(pagers.payments)) == (1, {"billing"})


def test_a_latecomer_is_not_called_paged_until_its_follow_up_ten_minutes_later(pagers):
    die(*customers(0, 12))
    page_for(customers(11, 12)[0])
    die("crm", *customers(12, 15))
    with pytest.raises(PageNotAccepted) as early:
        page_for("crm")
    assert 500 < early.value.retry_after <= 600
    assert incident_at("crm").paged == [] and "crm" not in named(pagers.on_call)

    dlq.discard(dlq.Filter(destination=customers(14, 15)[0]))
    ten_minutes_pass()
    page_for("crm")
    assert incident_at("crm").paged == ["pagerduty"]
    assert len(pagers.on_call.alerts) == 12
    assert named(pagers.on_call) == {"crm", *customers(0, 14)}
    unnamed = operations.list_incidents(include_resolved=True, limit=100)
    assert [i.destination for i in unnamed if not i.paged] == customers(14, 15)
    audit_every_shard()


def test_names_that_do_not_fit_follow_and_the_settings_own_go_first(pagers, monkeypatch):
    monkeypatch.setattr(storms, "MAX_NAMES_LENGTH", 150)
    die(*customers(0, 20), "crm")
    page_for("crm")
    assert "crm" in named(pagers.on_call) < {"crm", *customers(0, 20)}
    while waiting := [i for i in operations.list_incidents() if i.destination and not i.paged]:
        assert not named(pagers.on_call) & {i.destination for i in waiting}
        ten_minutes_pass()
        page_for(waiting[0].destination)
        audit_every_shard()
    assert named(pagers.on_call) == {"crm", *customers(0, 20)}
    discard_all()
    assert operations.list_incidents() == []


def test_a_thousand_conditions_storm_and_a_worker_sends_the_follow_up(pagers, start_worker):
    # Not STALLED, which the worker would resolve, since nothing is really late.
    late = Condition(name="late", headline="Late", next_action="Hurry.")

    def stall(names, detail="it is late"):
        for name in names:
            set_condition(late, detail, lane=lane_id(name))

    stall(customers(0, 1000))
    start_worker(command(FOLLOW_UP_AFTER=5000))
    eventually(lambda: len(pagers.on_call.alerts) > 10, 90)
    stall(["crm"])
    eventually(lambda: named(pagers.on_call) == {"crm", *customers(0, 1000)}, 90)
    assert 12 <= len(pagers.on_call.alerts) < 25
    stall(["crm", *customers(0, 1000)], None)
    eventually(lambda: not pagers.on_call.open, 90)
    assert operations.list_incidents() == []


def test_a_late_resolution_leaves_the_next_stalls_alert_open(pagers):
    first = set_condition(STALLED, "once")
    terminal_hook(first)
    set_condition(STALLED, None)
    terminal_hook(set_condition(STALLED, "twice"))
    terminal_hook(current_ledger().incidents.get(first.id), resolve=True)
    assert len(pagers.on_call.open) == 1


def test_a_storm_and_a_stall_of_format_1_are_still_paged_and_resolved(pagers):
    die(*customers(0, 12))
    storm, stall = incident_at(customers(11, 12)[0]).storm, set_condition(STALLED, "late").id
    # In format 1, a storm opened with its first incident and belonged to no owner.
    since = current_ledger().incidents.get(storm).since
    for id, changes in ((storm, {"opened_at": since}), (stall, {})):
        stored = msgspec.msgpack.decode(client().get(key("incident", id)))
        kept = {k: v for k, v in stored.items() if k not in ("owner", "since", "condition")}
        client().set(key("incident", id), msgspec.msgpack.encode(kept | changes))
    client().hdel(key("current_incidents"), "owner:on-call|storm")
    client().hset(key("current_incidents"), "|storm", storm)

    for id in (storm, stall):
        terminal_hook(current_ledger().incidents.get(id))
    assert named(pagers.on_call) == set(customers(0, 12))
    assert "Deliveries are stalled: late" in pagers.on_call.texts[-1]
    set_condition(STALLED, None)
    discard_all()
    assert operations.list_incidents() == [] and not client().exists(key("current_incidents"))
