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
    assert b"CANARY" not in current_ledger().indexes.slots()[shop.slot]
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
    eventually(lambda: known_slots()[shop.slot].was_deployed, 60)
    save(replace(known_slots()[shop.slot], left_at=1, unused_since=1))
    eventually(lambda: known_slots()[shop.slot].unused_since is None, 60)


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
