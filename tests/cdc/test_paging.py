"""Whatever leaves the index stale pages, and resolves by itself once it is mended."""

import signal
from uuid import uuid4

import pytest

from hookline.paging.conditions import open_conditions
from hookline.search.cdc import alerts, follower
from tests.support.waiting import eventually


def detail_of(condition):
    return "".join(incident.detail for incident in open_conditions(condition))


def test_a_slot_that_is_gone_pages_through_a_worker(shop, start_worker):
    shop.set_up().sql("SELECT pg_drop_replication_slot(%s)", shop.slot)
    worker = start_worker()
    shop.follow("--wait", until="is missing")
    eventually(lambda: "Change capture has stopped for index products" in worker.output)
    assert "hookline cdc products --setup" in detail_of(alerts.STOPPED)
    shop.set_up(columns=None)
    eventually(lambda: not open_conditions(alerts.STOPPED))


def test_a_stream_that_fails_at_one_change_stays_one_incident(shop, catalogue, monkeypatch, caplog):
    caplog.set_level("INFO", "hookline.cdc")
    monkeypatch.setattr(alerts, "PAGE_AFTER", 0.1)
    monkeypatch.setattr(follower, "_LONGEST_WAIT", 0.1)
    shop.sql(
        "CREATE FUNCTION slug(id text) RETURNS text LANGUAGE plpgsql "
        "AS $$BEGIN RAISE '%', id; END$$"
    )
    shop.set_up(index=shop.index(catalogue, "SELECT *, slug(id) FROM products"))
    shop.sql("INSERT INTO products VALUES ('CANARY', 1)")
    with shop.following_here():
        [incident] = eventually(lambda: open_conditions(alerts.STOPPED))
        failures = caplog.text.count("trying again")
        eventually(lambda: caplog.text.count("trying again") > failures + 1)
        assert [each.id for each in open_conditions(alerts.STOPPED)] == [incident.id]
        assert "CANARY" not in incident.detail

        shop.sql(
            "CREATE OR REPLACE FUNCTION slug(id text) RETURNS text LANGUAGE sql AS 'SELECT id'"
        )
        eventually(lambda: not open_conditions(alerts.STOPPED))
        assert len(shop.queued()) == 1


def test_a_table_that_is_altered_while_it_is_followed_pages(shop, monkeypatch):
    monkeypatch.setattr(follower, "CHECK_EVERY", 0)
    with shop.set_up().following_here():
        shop.catch_up()
        shop.sql("CREATE TABLE child () INHERITS (products)")
        eventually(lambda: "child inherits" in detail_of(alerts.INCOMPLETE))
        shop.sql("DROP TABLE child")
        eventually(lambda: not open_conditions(alerts.INCOMPLETE))


def test_a_page_ends_when_its_table_leaves_the_settings(shop, configure):
    shop.configure()
    with shop.following_here():
        eventually(lambda: open_conditions(alerts.STOPPED))
    alerts.resolve_unfollowed()
    assert open_conditions(alerts.STOPPED)
    configure("")
    alerts.resolve_unfollowed()
    assert not open_conditions(alerts.STOPPED)


def test_a_slot_that_no_follower_starts_on_pages(shop, monkeypatch):
    shop.set_up()
    watch = alerts.FollowerWatch().watch_followers
    watch()
    assert not open_conditions(alerts.UNFOLLOWED)
    monkeypatch.setattr(alerts, "PAGE_AFTER", 0)
    watch()
    assert "no follower" in detail_of(alerts.UNFOLLOWED)
    with shop.following_here():
        eventually(lambda: watch() or not open_conditions(alerts.UNFOLLOWED))


@pytest.mark.parametrize(
    ("is_foreign", "index"), [(False, "products"), (False, "goods"), (True, "products")]
)
def test_standing_by_pages_only_for_another_deployments_follower(
    shop, configure, monkeypatch, caplog, is_foreign, index
):
    caplog.set_level("INFO", "hookline.cdc")
    monkeypatch.setattr(alerts, "PAGE_AFTER", 0)
    holder = shop.set_up().follow()
    shop.sql("INSERT INTO products VALUES ('a', 1)")
    shop.catch_up()
    holder.signal(signal.SIGSTOP)  # so that it does not see the settings change
    head = f'key_prefix = "other-{uuid4().hex}:"' if is_foreign else ""
    configure(shop.toml(head=head).replace(".products]", f".{index}]"))
    with shop.following_here(index):
        eventually(lambda: "standing by" in caplog.text)
    assert ("another deployment" in detail_of(alerts.STOPPED)) is is_foreign
