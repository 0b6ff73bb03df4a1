import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from hookline import send_many, send_webhook
from hookline.ledger import current_ledger
from tests.support.celery_control import control
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually, free_port

FLOWER = [sys.executable, "-m", "hookline", "flower", "--port", "0"]


@pytest.fixture
def start_flower():
    with ExitStack() as stack:

        def start(**env):
            process = subprocess.Popen(FLOWER, stdout=subprocess.PIPE, env=os.environ | env)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process.stdout.readline().decode().split()[-1].rstrip("/")

        yield start


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1500, "height": 800})
        page.set_default_timeout(30_000)
        yield page
        browser.close()


def lengths(address, **options):
    queues = requests.get(f"{address}/api/queues/length", **options).json()["active_queues"]
    return {queue["name"]: queue["messages"] for queue in queues}


def test_flower_shows_the_truth_and_nothing_private_and_revokes(
    configure, receiver, start_worker, start_flower, page, tmp_path
):
    with RedisServer(tmp_path, password="private-password") as server:
        configure(f"""
            redis_url = "{server.url}"
            [destinations.down]
            url = "{receiver.script("/private-down", 503)}"
            secrets = ["private-secret"]
            breaker = false
            [destinations.shut]
            url = "{receiver.script("/private-shut", 401)}"
        """)
        start_worker()
        address = start_flower()

        def tasks():
            return requests.get(f"{address}/api/tasks").json()

        eventually(lambda: requests.get(f"{address}/workers?json=1").json()["data"])
        eventually(lambda: control().enable_events(reply=True, limit=1))
        odd_id = "<b>odd</b>?#%"
        ids = {"down": [odd_id, *range(199)], "shut": range(50)}
        send_many(
            {"destination": name, "payload": "private-payload", "event_id": event_id}
            for name in ids
            for event_id in ids[name]
        )
        eventually(lambda: sum(t["state"] in ("RETRY", "FAILURE") for t in tasks().values()) == 250)

        def visit(path, name):
            page.goto(address + path, wait_until="networkidle")
            page.screenshot(path=tmp_path / f"{name}.png")
            assert "private-" not in page.content()

        visit("/broker", "broker")
        expect(page.locator("#webhooks td").nth(1)).to_have_text("200")
        expect(page.locator("#dead_letter td").nth(1)).to_have_text("50")
        visit("/", "workers")
        visit(page.locator("a[href*='/worker/']").first.get_attribute("href"), "worker")
        assert "worker_prefetch_multiplier" in page.content()
        buttons = page.locator("button[id]:not(#theme-toggle)")
        offered = set(buttons.evaluate_all("all => all.map(button => button.id)"))
        assert offered == {"worker-group", "worker-refresh", "worker-refresh-all"}
        expect(page.get_by_role("tab", name="Limits")).to_have_count(0)
        page.get_by_role("button", name="Actions").click()
        with page.expect_response("**/api/workers*") as refreshed:
            page.get_by_role("button", name="Refresh", exact=True).click()
        assert refreshed.value.ok
        visit("/tasks", "tasks")
        assert "private-" not in str(tasks())

        page.get_by_role("searchbox").fill("odd")
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("#tasks-table tbody tr")).to_have_count(1, timeout=30_000)
        expect(page.locator("#tasks-table tbody")).to_contain_text(f"('down', '{odd_id}')")
        page.locator("#tasks-table a[href*='/task/']").click()
        page.screenshot(path=tmp_path / "task.png")
        page.get_by_role("button", name="Revoke").click()
        eventually(lambda: current_ledger().deliveries.get(f"down|{odd_id}").state == "discarded")
        assert lengths(address)["webhooks"] == 199
        page.reload()
        expect(page.get_by_text("Task details")).to_be_visible()
        expect(page.get_by_role("button", name="Revoke")).to_have_count(0)


def test_revoke_reports_success_only_when_the_delivery_is_discarded(
    configure, receiver, start_worker, start_flower
):
    configure(f'[destinations.a]\nurl = "{receiver.url()}"')
    address = start_flower()

    def revoke(sent):
        return requests.post(f"{address}/api/task/revoke/{sent.id}~a~1").status_code, sent.state

    waiting = send_webhook.apply_async(("a", 1), countdown=3600)
    assert revoke(waiting) == (503, "pending")
    read_only = start_flower(FLOWER_READ_ONLY="true")
    assert requests.post(f"{read_only}/api/task/revoke/e").status_code == 403
    start_worker()
    (delivered := send_webhook.delay("a", 2)).get(30)
    assert revoke(delivered) == (409, "delivered")
    assert revoke(waiting) == (200, "discarded")


def test_without_a_login_other_sites_can_neither_read_nor_act(configure, start_flower):
    configure()
    address = start_flower()
    assert address.startswith("http://127.0.0.1:")
    revoke = f"{address}/api/task/revoke/e"
    assert "Access-Control-Allow-Origin" not in requests.get(f"{address}/api/tasks").headers
    for headers in ({"Host": "other.invalid"}, {"X-Forwarded-For": "203.0.113.9"}):
        assert requests.get(address, headers=headers).status_code == 403
    for headers in ({"Origin": "http://other.invalid"}, {"Sec-Fetch-Site": "same-site"}):
        assert requests.post(revoke, headers=headers).status_code == 403
    assert "no worker" in requests.post(revoke, headers={"Origin": address}).text
    sending = requests.post(f"{address}/api/task/async-apply/hookline.send_webhook", json={})
    assert (sending.status_code, "only show and revoke" in sending.text) == (403, True)


@pytest.mark.parametrize("login", [{}, {"FLOWER_BASIC_AUTH": "ops:"}, {"FLOWER_BASIC_AUTH": ""}])
def test_another_address_needs_a_login(configure, login):
    configure()
    argv = [*FLOWER, "--host", "0.0.0.0"]
    ended = subprocess.run(argv, capture_output=True, env=os.environ | login, timeout=60)
    assert (ended.returncode, b"FLOWER_BASIC_AUTH" in ended.stderr) == (78, True)


def test_a_login_and_a_url_prefix_work(configure, start_flower):
    configure()
    address = start_flower(FLOWER_BASIC_AUTH="ops:pass", FLOWER_URL_PREFIX="flower")
    assert requests.get(f"{address}/broker").status_code == 401
    assert requests.post(f"{address}/api/task/revoke/e").status_code == 401
    assert "no worker" in requests.post(f"{address}/api/task/revoke/e", auth=("ops", "pass")).text
    assert lengths(address, auth=("ops", "pass"), headers={"Host": "ops.invalid"})["webhooks"] == 0


@pytest.mark.parametrize("kind", ["unix", "tls", "sentinel"])
def test_every_kind_of_redis_url_works(
    configure, start_flower, start_worker, tmp_path_factory, kind
):
    folder = tmp_path_factory.mktemp("r")
    with ExitStack() as stack:
        args = "--unixsocket", folder / "s"
        server = stack.enter_context(RedisServer(folder, *args, tls=kind == "tls"))
        url = f"unix://{folder}/s" if kind == "unix" else server.url
        if kind == "sentinel":
            port, conf = free_port(), folder / "sentinel.conf"
            conf.write_text(
                f"bind 127.0.0.1\nport {port}\nsentinel monitor m 127.0.0.1 {server.port} 1"
            )
            argv = [server.program, conf, "--sentinel"]
            sentinel = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE))
            stack.callback(sentinel.kill)
            assert any(b"+monitor" in line for line in sentinel.stdout)
            url = f"sentinel://127.0.0.1:{port}/m/0"
        configure(f'redis_url = "{url}"')
        send_webhook.apply_async(("https://receiver.invalid/", 1), countdown=3600)
        address = start_flower()
        start_worker()
        assert lengths(address)["webhooks"] == 1
        eventually(lambda: requests.get(f"{address}/workers?json=1").json()["data"])
