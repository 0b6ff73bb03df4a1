import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
import requests

from hookline import StoreUnavailable, operations, send_many, settings, tenant
from tests.support.waiting import eventually, free_port

HOOKLINE = [sys.executable, "-m", "hookline"]


def live_workers():
    with suppress(StoreUnavailable):
        return len(operations.status().workers)


def answers(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return response.status == 200


def test_worker_runs_as_many_processes_as_asked_and_stops_cleanly(configure, start_worker):
    configure()
    supervisor = start_worker([*HOOKLINE, "worker", "--processes", "2"], wait=False)
    eventually(lambda: live_workers() == 2, timeout=90)
    assert supervisor.stop() == 0


def test_up_needs_no_settings_and_keeps_events_across_a_restart(start_worker, receiver):
    port = free_port()
    argv = [*HOOKLINE, "up", "--processes", "1", "--console-port", str(port)]
    argv += ["--api-port", str(api_port := free_port())]
    up = start_worker(argv, wait=False)
    eventually(lambda: live_workers() and answers(f"http://127.0.0.1:{port}/"), timeout=90)
    assert f"http://127.0.0.1:{port}/" in up.output and ".hookline" in up.output
    link = tenant("acme").portal_url()
    assert link.startswith(f"http://127.0.0.1:{api_port}/portal/#")
    eventually(lambda: answers(link), timeout=90)
    operations.pause(receiver.url())
    send_many([{"destination": receiver.url(), "payload": 1, "event_id": "kept"}])
    assert up.stop() == 0

    Path("hookline.toml").write_text("""
        allow_networks = ["127.0.0.1/32"]
        [senders.shop]
        scheme = "github"
        secrets = ["a-secret-that-is-long-enough"]
        handler = "json:dumps"
        concurrency = 1
    """)
    settings.use(None)
    inbound = free_port()
    up = start_worker([*argv, "--port", str(inbound)], wait=False)
    eventually(
        lambda: live_workers() and answers(f"http://127.0.0.1:{inbound}/health"),
        timeout=90,
    )
    operations.resume(receiver.url())
    assert operations.wait(event_ids=["kept"], timeout=60).delivered == 1
    assert up.stop() == 0


SIGNALLED_AS_UVICORN_STARTS = """
import runpy, signal, uvicorn
run = uvicorn.Server.run
uvicorn.Server.run = lambda *args: (signal.raise_signal(signal.SIGTERM), run(*args))
runpy.run_module("hookline")
"""


@pytest.mark.parametrize("server", ["console", "receive", "api"])
def test_a_server_obeys_a_sigterm_that_comes_before_uvicorn_listens_for_it(configure, server):
    configure("""
        [senders.shop]
        scheme = "github"
        secrets = ["a-secret-that-is-long-enough"]
        handler = "json:dumps"
    """)
    argv = [sys.executable, "-c", SIGNALLED_AS_UVICORN_STARTS, server, "--port", str(free_port())]
    ended = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr


def test_up_names_a_port_that_is_taken(configure):
    configure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        argv = [*HOOKLINE, "up", "--console-port", str(taken.getsockname()[1])]
        ended = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and "change --console-port" in ended.stderr


def test_the_demo_pages_once_ignores_the_users_settings_and_leaves_nothing(tmp_path):
    Path("hookline.toml").write_text("not even TOML")
    (temp := tmp_path / "temp").mkdir()
    theirs = {"HOOKLINE_REDIS_URL": f"redis://127.0.0.1:{free_port()}", "HOOKLINE_NONSENSE": "1"}
    env = os.environ | theirs | {"TMPDIR": str(temp)}
    ended = subprocess.run([*HOOKLINE, "demo"], env=env, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "25 dead letters for billing from nightly_export" in ended.stdout
    assert "100 accepted = 100 delivered" in ended.stdout
    assert "acted 100 times" in ended.stdout and "On-call got 1 page." in ended.stdout
    assert all(re.search(rf"{met}×\d", ended.stdout) for met in ("503", "hang-up", "401"))
    assert "portal_url()" in ended.stdout
    assert list(temp.iterdir()) == [] and not Path(".hookline").exists()
    folders = [process.info["cwd"] or "" for process in psutil.process_iter(["cwd"])]
    assert not any(folder.startswith(str(temp)) for folder in folders)


def status_at(url, login=None):
    with suppress(OSError), requests.Session() as session:
        session.trust_env = False
        return session.get(url, auth=login, timeout=10).status_code


def test_up_runs_flower_and_puts_one_login_before_it_and_the_console(configure, start_worker):
    configure()
    ports = free_port(), free_port()
    argv = [*HOOKLINE, "up", "--processes", "1", "--login", "env:LOGIN", "--flower"]
    argv += ["--console-port", str(ports[0]), "--flower-port", str(ports[1])]
    up = start_worker([*argv, "--api-port", str(free_port())], {"LOGIN": "ops:CAN:ARY"}, wait=False)
    for url in (f"http://127.0.0.1:{port}/" for port in ports):
        assert eventually(lambda url=url: status_at(url), timeout=90) == 401
        assert status_at(url, ("ops", "CAN:ARY")) == 200
        assert url in up.output
    assert up.stop() == 0 and "CAN:ARY" not in up.output


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--console-host", "0.0.0.0"], "add --login"),
        (["--login", "ops:secret"], "env:NAME or file:PATH"),
        (["--login", "env:LOGIN", "--flower"], "comma"),
    ],
)
def test_up_refuses_an_unsafe_login_before_it_starts_anything(options, complaint):
    env = os.environ | {"LOGIN": "ops:a,b:c"}
    argv = [*HOOKLINE, "up", *options]
    ended = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 78 and complaint in ended.stderr
    assert not Path(".hookline").exists()
