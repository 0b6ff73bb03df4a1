"""A slot whose [cdc.*] has left the settings does not keep WAL in silence."""

import signal

import pytest
from msgspec.structs import replace

from hookline.doctor import cdc_checks
from hookline.ledger import current_ledger
from hookline.paging.conditions import open_conditions
from hookline.search.cdc import abandoned
from hookline.search.cdc.abandoned import ABANDONED, watch_slots
from hookline.search.cdc.registry import known_slots, save
from tests.support.postgres_server import PostgresServer
from tests.support.waiting import eventually


def has_slot(shop):
    return bool(shop.sql("SELECT 1 FROM pg_replication_slots WHERE slot_name = %s", shop.slot))


@pytest.fixture
def overdue(monkeypatch):
    monkeypatch.setattr(abandoned, "KEEP_FOR", 0)


@pytest.mark.parametrize("is_reference", [False, True])
def test_it_is_kept_for_a_while_and_then_dropped(shop, configure, monkeypatch, is_reference):
    monkeypatch.setenv("SHOP_URL", url := shop.url.replace("@", ":CANARY@"))
    shop.url = "env:SHOP_URL" if is_reference else url
    shop.set_up()
    assert b"CANARY" not in b"".join(
        k.encode() + v for k, v in current_ledger().indexes.slots().items()
    )
    watch_slots()
    configure("")
    watch_slots()
    [finding] = cdc_checks.findings()
    assert has_slot(shop) and shop.slot in str(finding)

    monkeypatch.setattr(abandoned, "KEEP_FOR", 0)
    watch_slots()
    assert not has_slot(shop) and not shop.sql("SELECT 1 FROM pg_publication")
    assert not [*cdc_checks.findings(), *open_conditions(ABANDONED)]


def test_one_that_another_process_follows_stays(shop, configure, overdue):
    follower = shop.set_up().follow()
    watch_slots()
    follower.signal(signal.SIGSTOP)  # so that it does not see the settings change
    configure("")
    watch_slots()
    assert has_slot(shop) and not open_conditions(ABANDONED)
    follower.kill()
    eventually(lambda: watch_slots() or not has_slot(shop))


def test_one_that_another_deployment_follows_outlasts_its_outage(
    shop, configure, monkeypatch, overdue
):
    monkeypatch.setattr(abandoned, "HANDOVER", 0)
    follower = shop.set_up().follow()
    watch_slots()
    follower.signal(signal.SIGSTOP)
    configure("")
    watch_slots()
    follower.kill()
    eventually(lambda: watch_slots() or open_conditions(ABANDONED) or not has_slot(shop))
    assert has_slot(shop)
    [incident] = open_conditions(ABANDONED)
    assert "another deployment" in incident.detail


def test_a_worker_that_still_has_it_keeps_it_though_another_does_the_watching(shop, start_worker):
    shop.set_up()
    assert current_ledger().workers.try_lock("watch_slots", "another", 180_000)
    start_worker()
    eventually(lambda: known_slots()[0].was_deployed, 60)
    save(replace(known_slots()[0], left_at=1, unused_since=1))
    eventually(lambda: known_slots()[0].unused_since is None, 60)


def test_one_that_no_worker_has_had_pages_until_it_is_dropped(shop, configure, overdue):
    shop.set_up()
    configure("")
    watch_slots()
    [incident] = open_conditions(ABANDONED)
    assert has_slot(shop) and "hookline cdc products --drop" in incident.detail
    assert "Dropped the slot" in shop.run("--drop", "--yes").stdout
    watch_slots()
    assert not has_slot(shop) and not open_conditions(ABANDONED)


def test_one_that_cannot_be_reached_pages_until_it_is_forgotten(
    shop, configure, monkeypatch, overdue, start_worker
):
    monkeypatch.setenv("SHOP_URL", shop.url)
    shop.url = "env:SHOP_URL"
    shop.set_up()
    watch_slots()
    configure("")
    monkeypatch.delenv("SHOP_URL")
    watch_slots()
    [incident] = open_conditions(ABANDONED)
    assert "SHOP_URL is not set" in incident.detail and shop.slot in incident.detail
    assert "Forgot" in shop.run("--forget", "--yes").stdout
    start_worker()
    eventually(lambda: not open_conditions(ABANDONED), 60)


@pytest.fixture
def elsewhere(open_shop, shop):
    """The same table and slot's name on another server."""
    with PostgresServer() as server:
        other = open_shop(server)
        other.slot = shop.slot
        yield other


@pytest.mark.parametrize("is_reference", [False, True])
def test_the_one_on_an_earlier_server_is_dropped(shop, elsewhere, monkeypatch, is_reference):
    for each in (shop, elsewhere):
        if is_reference:
            monkeypatch.setenv("SHOP_URL", each.url)
            each.url = "env:SHOP_URL"
        each.set_up()
        watch_slots()
    [finding] = (it for it in cdc_checks.findings() if "has left the settings" in str(it))
    assert has_slot(shop) and f":{shop.db.info.port}" in str(finding)
    monkeypatch.setattr(abandoned, "KEEP_FOR", 0)
    watch_slots()
    assert not has_slot(shop) and has_slot(elsewhere) and not open_conditions(ABANDONED)


@pytest.mark.parametrize("moved", ["url", "slot"])
def test_the_command_drops_the_old_slot_and_not_the_present_one(shop, request, moved):
    shop.set_up()
    old = shop.slot
    if moved == "url":
        present = request.getfixturevalue("elsewhere").set_up()
    else:
        shop.slot += "_new"
        present = shop.set_up(columns=None)
    assert "Dropped the slot" in present.run("--drop", "--yes").stdout
    assert has_slot(present)
    shop.slot = old
    assert not has_slot(shop)


@pytest.mark.parametrize("has_restarted", [False, True])
def test_another_address_of_the_same_server_keeps_it(shop, overdue, has_restarted):
    shop.set_up()
    watch_slots()
    if has_restarted:
        save(replace(known_slots()[0], server="as it was before"))
    shop.url = shop.url.replace("127.0.0.1", "localhost")
    shop.configure()
    assert "has left the settings" not in str([*cdc_checks.findings()])
    watch_slots()
    [slot] = known_slots()
    assert has_slot(shop) and slot.is_wanted() and not open_conditions(ABANDONED)


def test_it_pages_and_stays_while_the_new_address_does_not_answer(shop, overdue):
    shop.set_up()
    watch_slots()
    shop.url = shop.url.replace("postgres@", "misspelt@")
    shop.configure()
    watch_slots()
    [incident] = open_conditions(ABANDONED)
    assert has_slot(shop) and "misspelt" in incident.detail
