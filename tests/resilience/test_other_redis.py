"""A `redis_url` that comes to lead to other data is refused or pages. The same data is let in."""

import io
import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookline import operations, send_webhook
from hookline.archive.connect import close_archive, find_archive
from hookline.cli import main
from hookline.ledger import current_ledger
from hookline.operations import backups
from hookline.paging import other_data
from tests.support.archive import SQLITE, archive_now
from tests.support.sentinel import replicating
from tests.support.waiting import eventually


@pytest.fixture
def old(deploy, own_redis):
    """A Redis with a pending event, which a worker on this machine and the archive have seen."""
    deploy((server := own_redis()).url, rest=SQLITE)
    send_webhook.apply_async(("shop", 1), countdown=3600)
    archive_now()
    other_data.Watch().watch_ledger()
    yield server
    close_archive()


def paged():
    """What a worker that starts now would page about."""
    find_archive()
    other_data.Watch().watch_ledger()
    return [it.detail for it in current_ledger().incidents.current(other_data.OTHER_DATA.name)]


def adopt():
    assert CliRunner().invoke(main, ["adopt", "--yes"]).exit_code == 0


def test_a_worker_refuses_to_leave_work_in_the_redis_that_it_last_used(
    deploy, own_redis, start_worker, pager
):
    first, second = own_redis(), own_redis()
    first.client().execute_command("ACL", "SETUSER", "u", "on", ">CANARY", "~*", "&*", "+@all")
    deploy(first.url.replace("//", "//u:CANARY@"))
    send_webhook.apply_async(("shop", 1), countdown=3600)
    start_worker().stop()

    deploy(second.url)
    for argv in None, [sys.executable, "-m", "hookline", "worker"]:
        worker = start_worker(argv, wait=False)
        assert worker.process.wait(30) == os.EX_CONFIG
        assert f":{first.port}" in worker.output and "pending events: 1," in worker.output
        assert "CANARY" not in worker.output
    assert "hookline move" in CliRunner().invoke(main, ["doctor"]).output
    assert not any(b"CANARY" in it.read_bytes() for it in Path().rglob("hookline/*.json"))

    adopt()
    start_worker()
    assert send_webhook.delay("shop", 2).get(30) and not pager.alerts


def test_on_a_new_machine_the_archive_knows_and_a_page_is_sent(
    old, deploy, own_redis, start_worker, pager, tmp_path
):
    deploy(own_redis().url, rest=SQLITE)
    start_worker(env={"XDG_STATE_HOME": str(tmp_path / "another machine")})
    assert "the archive holds deliveries" in eventually(lambda: pager.texts, timeout=30)[0]
    assert send_webhook.delay("shop", 2).get(30)
    adopt()
    eventually(lambda: not pager.open)


def test_a_running_worker_that_follows_the_settings_from_a_stopped_redis_pages(
    old, deploy, own_redis
):
    watch = other_data.Watch()
    old.kill()
    deploy(own_redis().url)
    watch.watch_ledger()
    [incident] = current_ledger().incidents.current(other_data.OTHER_DATA.name)
    assert f":{old.port}" in incident.detail and "pending events: 1," in incident.detail


def test_a_redis_that_has_lost_its_data_pages_and_stops_no_worker(old, deploy):
    old.client().flushall()
    assert other_data.objection_to_other_data() is None
    assert "pending events: 1," in paged()[0]


def test_leaving_a_redis_that_seemed_empty_pages_since_jobs_may_have_gone_on(deploy, own_redis):
    deploy((first := own_redis()).url)
    assert not paged()
    deploy(own_redis().url)
    assert other_data.objection_to_other_data() is None
    assert f":{first.port}" in paged()[0]


@pytest.mark.parametrize("how", ["address", "failover", "restore", "move", "adopt", "detach"])
def test_the_same_data_or_a_deliberate_fresh_start_is_let_in(old, deploy, own_redis, how):
    new = own_redis(replica_of=old) if how == "failover" else own_redis()
    url = new.url
    if how == "address":
        old.client().execute_command("ACL", "SETUSER", "u", "on", ">pw", "~*", "&*", "+@all")
        url = f"redis://u:pw@localhost:{old.port}/0"
    elif how == "failover":
        replicating(new).client().replicaof("NO", "ONE")
        old.kill()
    elif how == "restore":
        old.client().config_set("repl-diskless-sync-delay", 0)
        backups.back_up(file := io.BytesIO())
    elif how == "move":
        deploy(url, rest=SQLITE)  # too early, and a command has already opened the archive there
        find_archive()
        assert other_data.objection_to_other_data()
        operations.move(url, source=old.url)
    elif how == "detach":
        deploy(url := old.url)
        assert CliRunner().invoke(main, ["archive", "detach", "--yes"]).exit_code == 0
    deploy(url, rest=SQLITE)
    if how == "restore":
        backups.restore(file, backups.check(file))
    elif how == "adopt":
        adopt()
    assert other_data.objection_to_other_data() is None
    assert not paged()


def test_an_adoption_does_not_cover_a_redis_that_was_used_after_it(old, deploy, own_redis):
    adopt()
    deploy(own_redis().url)
    adopt()
    send_webhook.apply_async(("shop", 2), countdown=3600)
    assert not paged()
    deploy(old.url)  # the settings are rolled back
    assert "pending events: 1," in other_data.objection_to_other_data()
    adopt()
    assert other_data.objection_to_other_data() is None and not paged()


def test_a_machine_that_can_keep_no_note_works_as_usual(deploy, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("file").absolute()))
    deploy()
    assert other_data.objection_to_other_data() is None and not paged()
