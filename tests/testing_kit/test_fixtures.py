import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parents[2]
SETTINGS = """
redis_url = "unix://{folder}/no-redis.sock"
[destinations.billing]
url = "env:UNSET_URL"
secrets = ["env:UNSET_SECRET"]
events = ["invoice.*"]
[senders.github]
scheme = "github"
secrets = ["env:UNSET_SECRET"]
routes = [
    {{name = "search", types = ["issues"], index = "issues"}},
    {{name = "notify", types = ["issues", "star"], handler = "hooks:notify"}},
]
[indexes.issues]
url = "env:UNSET_URL"
id = "issue.id"
version = "issue.updated_at"
document = "issue"
"""
HOOKS = """
from hookline import send_webhook
from hookline.inbound import Reject

async def notify(event):
    if event.data.get("bad"):
        raise Reject("bad")
    if event.type == "star":
        send_webhook.delay("billing", [event.route, event.id, event.attempt])
"""
USERS_HANDLER_TESTS = """
import pytest, hookline
from hookline.inbound import Reject

def test_a_handler_runs(hookline_sender, hookline_outbox):
    [route] = hookline_sender.send("github", {}, type="star", id="d1", attempt=2)
    assert (route.route, hookline_outbox[0].payload) == ("github/notify", ["notify", "d1", 2])
    assert hookline_sender.send("github", {"bad": True}, type="ping") == []

def test_what_goes_wrong_is_raised(hookline_sender):
    with pytest.raises(Reject):
        hookline_sender.send("github", b'{"bad": true}', type="star")
    with pytest.raises(hookline.InvalidEvent, match="github/search.*the id is missing"):
        hookline_sender.send("github", {}, type="issues")
"""
USERS_TESTS = """
import asyncio, datetime, urllib.request
import pytest, hookline
from hookline import send_webhook

def test_every_way_of_sending(hookline_outbox):
    sent = send_webhook.delay("billing", {"day": datetime.date(2027, 1, 14)}, source_job="run")
    send_webhook.apply_async(("billing", 2), countdown=60)
    hookline.send_many([{"destination": "https://example.com/in", "payload": b"3"}])
    hookline.publish("invoice.paid", 4).get()
    asyncio.run(send_webhook.adelay("billing", 5))
    asyncio.run(hookline.apublish("invoice.sent", 6))
    assert [e.payload for e in hookline_outbox] == [{"day": "2027-01-14"}, 2, 3, 4, 5, 6]
    assert sent.get(timeout=0).state == "delivered"
    assert (hookline_outbox[0].source_job, hookline_outbox[1].countdown) == ("run", 60)
    assert hookline_outbox.to("https://example.com/in")[0].body == b"3"
    assert hookline_outbox[3].event_type == "invoice.paid"

def test_the_real_checks_apply(hookline_outbox):
    with pytest.raises(hookline.InvalidDestination, match="billing"):
        send_webhook.delay("biling", 1)
    with pytest.raises(hookline.InvalidPayload):
        send_webhook.delay("billing", object())
    send_webhook.delay("billing", 1, event_id="e")
    send_webhook.delay("billing", 1, event_id="e")
    with pytest.raises(hookline.EventConflict):
        send_webhook.delay("billing", 2, event_id="e")
    assert len(hookline_outbox) == 1

def test_an_assertion_about_nothing_can_fail(hookline_outbox):
    assert hookline_outbox == [] == hookline_outbox.to("billing")
    for misspelt in (hookline_outbox.to, hookline_outbox.fail):
        with pytest.raises(hookline.InvalidDestination, match="billing"):
            misspelt("biling")
    send_webhook.delay("billing", 1)
    assert hookline_outbox != []

def test_a_refusal(hookline_outbox):
    hookline_outbox.fail("billing")
    with pytest.raises(hookline.DeliveryFailed):
        send_webhook.delay("billing", 1).get()

@pytest.mark.parametrize("turn", [1, 2])
def test_run_time_destinations_last_for_one_test(hookline_outbox, turn):
    with pytest.raises(hookline.InvalidDestination):
        send_webhook.delay("acme", 1)
    hookline.destinations.add("acme", "https://example.com/in", events=["order.*"])
    send_webhook.delay("acme", 1)
    assert hookline.publish("order.made", 1).destinations == ("acme",)

def test_the_receiver(hookline_receiver):
    assert urllib.request.urlopen(hookline_receiver.script("/in", 202), b"hi").status == 202
    assert hookline_receiver.requests[0].body == b"hi"

def test_a_wrong_expectation_fails(hookline_outbox):
    send_webhook.delay("billing", {"rows": 1})
    assert not hookline_outbox
"""
DJANGO_PROGRAM = """
import django, hookline
from django.conf import settings
from django.db import transaction
from hookline import send_webhook
from hookline.ledger import current_ledger

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}})
django.setup()
with transaction.atomic():
    payload = {"n": 1}
    assert send_webhook.delay_on_commit("a", payload, event_id="kept") == "kept"
    payload["n"] = 2
    assert not current_ledger().deliveries.get("a|kept")
    with transaction.atomic():
        send_webhook.delay_on_commit("a", 1, event_id="savepoint")
        transaction.set_rollback(True)
try:
    with transaction.atomic():
        send_webhook.delay_on_commit("a", 1, event_id="rolled-back")
        send_webhook.delay_on_commit("a", object())
except hookline.InvalidPayload:
    pass
ledger = current_ledger()
body = ledger.deliveries.body(ledger.deliveries.get("a|kept"))
print(ledger.stats.totals()["webhooks"]["accepted"], body.decode())
"""


@pytest.fixture
def run_users_tests(pytester, monkeypatch):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    [plugin] = project["entry-points"]["pytest11"].values()
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (pytester.path / "hookline.toml").write_text(SETTINGS.format(folder=pytester.path))
    (pytester.path / "hooks.py").write_text(HOOKS)

    def run(text):
        pytester.makepyfile(text)
        return pytester.runpytest_subprocess("-p", plugin)

    return run


def test_a_users_tests_run_with_no_redis_and_no_secrets(run_users_tests):
    result = run_users_tests(USERS_TESTS)
    result.assert_outcomes(passed=7, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_a_wrong_expectation_fails*"])


def test_a_users_handlers_run_with_no_redis_and_no_secrets(run_users_tests):
    run_users_tests(USERS_HANDLER_TESTS).assert_outcomes(passed=2)


def test_the_examples_in_the_manual_pass(run_users_tests):
    blocks = (ROOT / "docs/how-to/testing.md").read_text("utf-8").split("```python\n")[1:]
    result = run_users_tests("\n".join(block.partition("```")[0] for block in blocks))
    result.assert_outcomes(passed=len(blocks))


def test_django_sends_only_what_it_commits(configure):
    configure('[destinations.a]\nurl = "https://receiver.invalid"')
    output = subprocess.check_output([sys.executable, "-c", DJANGO_PROGRAM], env=os.environ)
    assert output == b'1 {"n":1}\n'
