"""Processes that meet a ledger which is not theirs, or are told to leave the one that is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookline import StoreUnavailable, doctor, send_webhook, settings, tenants
from hookline.cli import main
from hookline.destinations.deployment import bind, objection_to_worker
from hookline.errors import SettingsError
from hookline.worker.left_behind import check_nothing_is_left_behind
from hookline.worker.private_redis import PrivateRedis
from tests.support.waiting import eventually
from tests.support.workers import PLAIN_CELERY

STAGING = {"HOOKLINE_ENVIRONMENT": "staging"}


def refusal_of(worker):
    assert worker.process.wait(60) == os.EX_CONFIG
    return worker.output


@pytest.mark.parametrize("argv", [None, PLAIN_CELERY], ids=["tuned", "plain"])
def test_a_worker_of_another_environment_is_refused(deploy, start_worker, argv):
    deploy()
    start_worker().stop()
    sent = send_webhook.delay("shop", 1)
    output = refusal_of(start_worker(argv, STAGING, wait=False))
    assert "belongs to the environment" in output and "hookline adopt" in output
    assert (sent.state, sent.record().tries) == ("pending", 0)


def test_a_worker_with_no_settings_is_refused_even_if_nothing_waits(deploy, start_worker):
    deploy()
    start_worker().stop()
    now = settings.current()
    Path("hookline.toml").unlink()
    env = {"HOOKLINE_REDIS_URL": now.redis_url.reveal(), "HOOKLINE_KEY_PREFIX": now.key_prefix}
    output = refusal_of(start_worker(env=env | {"HOOKLINE_CONFIG": ""}, wait=False))
    assert "sets destinations.shop.url" in output and "HOOKLINE_CONFIG" in output


def test_a_renamed_environment_keeps_out_until_it_adopts_the_ledger(deploy, start_worker, receiver):
    deploy()
    worker = start_worker()
    deploy(top='environment = "live"')
    eventually(lambda: "belongs to the environment" in worker.output)
    with pytest.raises(StoreUnavailable, match='"production", not "live"'):
        send_webhook.delay("shop", 1)
    assert any(f.level == "problem" and '"live"' in f.summary for f in doctor.findings())

    assert CliRunner().invoke(main, ["adopt"]).exit_code == 2
    assert CliRunner().invoke(main, ["adopt", "--yes"]).exit_code == 0
    assert send_webhook.delay("shop", 2).get(30) and len(receiver.requests) == 1
    eventually(lambda: not any("differ" in f.summary for f in doctor.findings()), interval=0.3)


def test_the_private_ledger_can_be_adopted_while_up_refuses_to_run(redis_server, start_worker):
    Path("hookline.toml").write_text('allow_networks = ["10.0.0.0/8"]')
    with PrivateRedis():
        bind()
    Path("hookline.toml").unlink()
    settings.use(None)
    up = start_worker([sys.executable, "-m", "hookline", "up", "--processes", "1"], wait=False)
    assert "sets allow_networks" in refusal_of(up)
    assert CliRunner().invoke(main, ["adopt", "--yes"]).exit_code == 0
    with PrivateRedis():
        assert objection_to_worker() is None


def test_doctor_names_the_worker_whose_settings_differ(configure, start_worker, monkeypatch):
    configure('[destinations.shop]\nurl = "env:SHOP_URL"')
    monkeypatch.setenv("SHOP_URL", "https://shop.invalid/CANARY")
    start_worker()
    odd = start_worker(env={"SHOP_URL": "https://staging.invalid/", "HOOKLINE_RETENTION": "1h"})
    [finding] = [f for f in doctor.findings() if "differ" in f.summary]
    assert f":{odd.process.pid}:" in finding.summary and finding.summary.count(", ") == 1
    assert finding.summary.endswith("retention, the URLs of destinations")


def test_a_running_worker_does_not_leave_its_ledger(deploy, own_redis, start_worker, receiver):
    deploy()
    worker, original = start_worker(), settings.current()
    deploy(own_redis().url)
    eventually(lambda: "leads to other data" in worker.output)
    settings.use(original)
    assert send_webhook.delay("shop", 1).get(30)


def test_a_running_worker_follows_a_new_login_for_the_same_redis(deploy, own_redis, start_worker):
    server = own_redis()
    deploy(server.url)
    start_worker()
    with server.client() as admin:
        admin.execute_command("ACL", "SETUSER", "next", "on", ">pw", "~*", "&*", "+@all")
        deploy(server.url.replace("//", "//next:pw@"))
        eventually(lambda: any(each["user"] == "next" for each in admin.client_list()))
        eventually(
            lambda: any(
                each["user"] == "next" and each["cmd"].startswith("eval")
                for each in admin.client_list()
            )
        )
    assert send_webhook.delay("shop", 1).get(30)


def test_up_does_not_start_on_another_redis_while_the_private_one_holds_work(
    redis_server, start_worker, monkeypatch
):
    def use_redis(url):
        monkeypatch.setenv("HOOKLINE_REDIS_URL", url)
        settings.use(None)

    with PrivateRedis() as private:
        sent = send_webhook.delay("https://receiver.invalid/", 1)
        use_redis(private.url)
        check_nothing_is_left_behind()
        use_redis(redis_server.url)
        with pytest.raises(SettingsError, match="pending events: 1,"):
            check_nothing_is_left_behind()
    up = start_worker([sys.executable, "-m", "hookline", "up"], wait=False)
    assert "hookline move --to" in refusal_of(up)

    use_redis("")
    with PrivateRedis():
        sent.revoke()
    use_redis(redis_server.url)
    check_nothing_is_left_behind()

    use_redis("")
    with PrivateRedis():
        tenants.create("acme")
    use_redis(redis_server.url)
    with pytest.raises(SettingsError, match="tenants: 1"):
        check_nothing_is_left_behind()


@pytest.mark.parametrize("is_bound", [False, True])
def test_no_job_or_plain_worker_leaves_work_in_a_stopped_private_redis(
    configure, start_worker, is_bound
):
    """These settings have another key_prefix too."""
    with PrivateRedis():
        send_webhook.delay("https://receiver.invalid/", 1)
    configure()
    if is_bound:
        bind()
    with pytest.raises(StoreUnavailable, match=r'events: 1,.*hookline move.*= "hookline:"'):
        send_webhook.delay("https://receiver.invalid/", 2)
    assert "hookline move --to" in refusal_of(start_worker(PLAIN_CELERY, wait=False))
    assert "hookline move --to" in CliRunner().invoke(main, ["doctor"]).output

    Path(".hookline").rename("left")
    assert send_webhook.delay("https://receiver.invalid/", 2).state == "pending"


def test_an_empty_private_redis_is_started_once_and_needs_no_program(configure, monkeypatch):
    with PrivateRedis():
        pass
    configure()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        check_nothing_is_left_behind()
    assert send_webhook.delay("https://receiver.invalid/", 1).state == "pending"
    (log := Path(".hookline/redis.log")).unlink()
    check_nothing_is_left_behind()
    assert not log.exists()


def test_a_new_job_does_not_follow_redis_url_away_from_a_running_private_redis(configure):
    with PrivateRedis():
        configure()
        with pytest.raises(StoreUnavailable, match="no worker has used"):
            send_webhook.delay("https://receiver.invalid/", 1)
        bind()
        assert send_webhook.delay("https://receiver.invalid/", 1).state == "pending"


SENDING_TOGETHER = """
from gevent import monkey; monkey.patch_all()
import gevent, hookline

def send():
    try:
        return hookline.send_webhook.delay("https://receiver.invalid/", 2)
    except hookline.StoreUnavailable as error:
        return error

for job in gevent.joinall([gevent.spawn(send) for _ in range(4)]):
    print(job.get())
"""


def test_greenlets_that_send_together_all_hear_of_the_work_left_behind(own_redis):
    with PrivateRedis():
        send_webhook.delay("https://receiver.invalid/", 1)
    env = os.environ | {"HOOKLINE_REDIS_URL": own_redis().url}
    argv = [sys.executable, "-c", SENDING_TOGETHER]
    printed = subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True, timeout=30).stdout
    assert printed.count("still holds work (pending events: 1,") == 4
