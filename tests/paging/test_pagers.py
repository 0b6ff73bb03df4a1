"""The contract that every pager keeps, then what is particular to each."""

import contextlib
import logging
import socket
import ssl
import sys
import traceback
from types import SimpleNamespace

import pytest
import sentry_sdk
import trustme
from msgspec.structs import replace

from hookline.paging import base
from hookline.paging.page import Page
from hookline.paging.pagers import PagerError, pagers_for
from hookline.paging.storms import MAX_NAMES_LENGTH
from hookline.settings.paging import Paging
from hookline.settings.section import InvalidValues
from hookline.testing import ScriptedReceiver
from tests.support.pager_standins import (
    HANG,
    LOSE_ANSWER,
    PagerDutyStandIn,
    SentryStandIn,
    SlackStandIn,
)

BARE = Page(
    id="inc_7f3a",
    occurrence="1",
    kind="incident",
    summary="3,000 events to billing are dead: 401",
    environment="staging",
    owner="data-platform",
    next_action="Correct the credentials, then replay.",
    command="hookline dlq replay --destination billing --job 'nightly run'",
)
PAGE = replace(
    BARE,
    whose="ours",
    destination="billing",
    source_job="nightly run",
    event_id="invoices-2027-01-14",
    attempt=1,
    max_attempts=5,
    status_class="auth",
    status=401,
    error="HTTP 401",
    state="dead",
    count=3000,
    link="https://console.test/incidents/inc_7f3a",
)
FUNCTION = """
import sys
from urllib.request import Request, urlopen
from msgspec import json
from hookline.paging.pagers import PagerError

def forward(page, action):
    blocks = [{"elements": [{"elements": [{"text": page.text()}]}]}]
    body = json.encode({"text": action, "blocks": blocks})
    try:
        urlopen(Request(URL, body, {"Content-Type": "application/json"})).close()
    except OSError as error:
        raise RuntimeError(URL) from error

async def forward_async(page, action):
    forward(page, action)

def busy(page, action):
    raise PagerError("busy", retry_after=7)

def leave(page, action):
    sys.exit(URL)
"""


def only_pager(**keys):
    (pager,) = pagers_for(Paging.parse(**keys), "anyone")
    return pager


@pytest.fixture
def sentry(monkeypatch):
    monkeypatch.setattr("hookline.paging.sentry.CONFIRM_AFTER", 0)
    with SentryStandIn() as service:
        yield SimpleNamespace(service=service, pager=only_pager(sentry_dsn=service.dsn))


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as service:
        pager = only_pager(pagerduty_key=service.key, pagerduty_url=service.url)
        yield SimpleNamespace(service=service, pager=pager)


@pytest.fixture
def slack():
    with SlackStandIn() as service:
        yield SimpleNamespace(service=service, pager=only_pager(slack_url=service.url))


@pytest.fixture
def function(tmp_path, monkeypatch):
    """A module in the working folder, whose function forwards the page as a user's might."""
    with SlackStandIn() as service:
        (tmp_path / "own_pager.py").write_text(f"URL = {service.url!r}\n{FUNCTION}")
        monkeypatch.chdir(tmp_path)
        yield SimpleNamespace(service=service, pager=only_pager(callable="own_pager:forward"))
    sys.modules.pop("own_pager", None)


@pytest.fixture(params=["sentry", "pagerduty", "slack", "function"])
def each(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sentry", "pagerduty", "slack"])
def each_vendor(request):
    return request.getfixturevalue(request.param)


def failure_of(pager):
    with pytest.raises(PagerError) as caught:
        pager.trigger(PAGE)
    assert str(caught.value).startswith(pager.name)
    assert "CANARY" not in "".join(traceback.format_exception(caught.value))
    return caught.value


@pytest.mark.parametrize("page", [PAGE, BARE], ids=["full", "bare"])
def test_a_page_arrives_with_every_fact_and_can_be_resolved(each, page):
    each.pager.trigger(page)
    (text,) = each.service.texts
    assert [fact for fact in [page.title(), *page.facts().values()] if fact not in text] == []
    assert "None" not in text
    each.pager.resolve(page)


@pytest.mark.parametrize("status", [302, 400, 401, 429, 500, 503])
def test_a_refusal_raises_without_a_secret_and_the_next_try_works(each, status, caplog):
    caplog.set_level(logging.DEBUG)
    each.service.fail_next(1, status)
    failure_of(each.pager)
    assert (each.service.calls, each.service.texts) == (1, [])
    each.pager.trigger(PAGE)
    assert len(each.service.texts) == 1
    assert "CANARY" not in caplog.text


def test_a_pager_that_hangs_is_given_up_on(each, monkeypatch):
    monkeypatch.setattr(base, "TIMEOUT", 0.2)
    each.service.fail_next(1, HANG)
    assert "timed out" in str(failure_of(each.pager))


def test_overlong_and_unprintable_text_does_not_cost_the_page(each):
    odd = "Київ 🎮\nRun: forged\x1b[2J\ud800" + "x" * 50_000
    each.pager.trigger(replace(PAGE, summary=odd, source_job=odd, error=odd))
    (text,) = each.service.texts
    assert r"Київ 🎮\nRun: forged\x1b[2J" in text
    assert PAGE.command in text
    assert len(text) < 8192


def test_retry_after_is_passed_on(each_vendor):
    each_vendor.service.fail_next(1, 429, {"Retry-After": "30"})
    error = failure_of(each_vendor.pager)
    assert (error.retry_after, "429" in str(error)) == (30, True)


@pytest.mark.parametrize("key", ["sentry_dsn", "slack_url"])
@pytest.mark.parametrize(
    "value",
    [
        "http://CANARY@127.0.0.1:{port}/CANARY/1",
        "http://CANARY@127.0.0.1:port/CANARY",
        "CANARY",
        "",
        "env:HOOKLINE_TEST_UNSET",
    ],
)
def test_an_unusable_or_unreachable_address_is_a_pager_error(key, value):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        failure_of(only_pager(**{key: value.format(port=not_listening.getsockname()[1])}))


@pytest.mark.parametrize("name", ["sentry", "pagerduty"])
def test_a_page_sent_again_after_a_lost_answer_is_still_one_page(name, request):
    each = request.getfixturevalue(name)
    each.service.fail_next(1, LOSE_ANSWER)
    failure_of(each.pager)
    each.pager.trigger(PAGE)
    calls = 3 if name == "sentry" else 2  # Sentry is also asked to confirm
    assert (each.service.calls, len(each.service.texts)) == (calls, 1)


def test_sending_until_accepted_through_random_failures_gives_one_event_a_page(sentry):
    sentry.service.fail_at_random(0.5, seed=1)
    waiting = [replace(PAGE, id=f"inc_{number}") for number in range(20)]
    while waiting:
        with contextlib.suppress(PagerError):
            sentry.pager.trigger(waiting[-1])
            waiting.pop()
    assert sentry.service.calls > len(sentry.service.received) > len(sentry.service.events) == 20


def test_a_recurrence_is_a_new_sentry_issue_and_a_repeat_is_not(sentry):
    sentry.pager.trigger(PAGE)
    sentry.pager.resolve(PAGE)
    sentry.pager.trigger(replace(PAGE, occurrence="2"))
    sentry.pager.trigger(PAGE)
    assert len(sentry.service.alerts) == len(sentry.service.events) == 2
    event = sentry.service.events[0]
    assert (event["environment"], event["tags"]["owner"]) == ("staging", "data-platform")


@pytest.mark.parametrize("status", [403, 429], ids=["revoked key", "spent quota"])
def test_a_200_from_a_sentry_that_drops_the_event_is_no_acceptance(sentry, status, monkeypatch):
    monkeypatch.setattr("hookline.paging.sentry.CONFIRM_AFTER", 0.2)
    sentry.service.lookup_time = 0.1
    sentry.service.drop_events(status)
    assert str(status) in str(failure_of(sentry.pager))
    sentry.service.drop_events(None)
    sentry.pager.trigger(PAGE)
    assert len(sentry.service.alerts) == 1


def test_every_name_of_the_largest_storm_arrives(each_vendor):
    names = [f"customer-{n} (auth {n:012x})" for n in range(MAX_NAMES_LENGTH // 30)]
    each_vendor.pager.trigger(replace(BARE, kind="storm", incidents=tuple(names)))
    text = "\n".join(each_vendor.service.texts)
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("key", ["sentry_dsn", "slack_url", "pagerduty_url"])
def test_pagers_use_the_proxy_and_ca_file_and_owners_inherit_them(key, tmp_path, monkeypatch):
    monkeypatch.setattr("hookline.paging.sentry.CONFIRM_AFTER", 0)

    def pager(url, **route):
        own = {key: url} | ({"pagerduty_key": "k"} if key == "pagerduty_url" else {})
        return pagers_for(Paging.parse(owners={"team": own}, **route), "team")[0]

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ScriptedReceiver(tls=tls) as private, ScriptedReceiver() as proxy:
        url = f"https://key@127.0.0.1:{private.port}/7"
        assert "issuer" in str(failure_of(pager(url)))
        pager(url, ca_file=tmp_path / "ca.pem").trigger(PAGE)
        assert private.requests
        pager(url.replace("https", "http"), proxy=proxy.url()).trigger(PAGE)
        assert proxy.requests[0].headers["Host"] == f"127.0.0.1:{private.port}"


def test_the_hosts_sentry_client_neither_adds_to_a_page_nor_is_changed(sentry):
    with SentryStandIn() as hosts, sentry_sdk.isolation_scope() as scope:
        client = sentry_sdk.Client(hosts.dsn, default_integrations=False, release="1")
        scope.set_client(client)
        scope.set_tag("host", "CANARY")
        scope.add_breadcrumb(message="CANARY")
        continuous_profiler = pytest.importorskip("sentry_sdk.profiler.continuous_profiler")
        profiler = continuous_profiler._scheduler
        sentry.pager.trigger(PAGE)
        assert sentry_sdk.get_client() is client
        assert continuous_profiler._scheduler is profiler
        client.close()
    (event,) = sentry.service.events
    assert hosts.calls == 0
    assert "CANARY" not in str(event)
    assert not event.keys() & {"breadcrumbs", "exception", "extra", "modules", "threads"}


def test_pagerduty_resolves_the_alert_that_the_page_opened(pagerduty):
    pagerduty.pager.trigger(PAGE)
    assert pagerduty.service.open[PAGE.id]["links"][0]["href"] == PAGE.link
    pagerduty.pager.resolve(PAGE)
    assert pagerduty.service.open == {}


def test_users_text_mentions_nobody_and_links_nothing_in_slack(slack):
    odd = "<!channel> <@U1> <https://elsewhere.test|console> *a* &"
    slack.pager.trigger(replace(PAGE, summary=odd, source_job=odd))
    slack.pager.resolve(replace(PAGE, summary=odd))
    for message, text in zip(slack.service.messages, slack.service.texts, strict=True):
        assert odd in text
        assert "<" not in message["text"]
        assert [block["type"] for block in message["blocks"]] == ["rich_text"]
        elements = slack.service.elements(message)
        assert all(e["type"] == "text" or e["url"] == PAGE.link for e in elements)
    assert slack.service.texts[1].startswith("Resolved: ")


@pytest.mark.parametrize("name", ["forward", "forward_async"])
def test_a_function_is_told_the_action(function, name):
    pager = only_pager(callable=f"own_pager:{name}")
    pager.trigger(PAGE)
    pager.resolve(PAGE)
    assert [message["text"] for message in function.service.messages] == ["trigger", "resolve"]


def test_a_function_that_is_missing_exits_or_asks_for_time_has_not_accepted(function):
    assert "cannot be imported" in str(failure_of(only_pager(callable="own_pager:missing")))
    assert "SystemExit" in str(failure_of(only_pager(callable="own_pager:leave")))
    with pytest.raises(PagerError) as caught:
        only_pager(callable="own_pager:busy").trigger(PAGE)
    assert caught.value.retry_after == 7


def test_with_no_pager_set_a_page_is_a_critical_log_record(caplog):
    only_pager().trigger(PAGE)
    assert caplog.record_tuples == [("hookline.page", logging.CRITICAL, PAGE.text())]
    for line in "[staging] 3,000 events", "Attempt: 1/5", "Response: auth 401", "Events: 3,000":
        assert line in caplog.text


def test_an_owners_pagers_replace_the_default_set_but_keep_the_region(pagerduty, sentry, slack):
    paging = Paging.parse(
        sentry_dsn=sentry.service.dsn,
        slack_url=slack.service.url,
        pagerduty_url=pagerduty.service.url,
        owners={"Search team": {"pagerduty_key": pagerduty.service.key}},
    )
    assert [pager.name for pager in pagers_for(paging, "billing")] == ["sentry", "slack"]
    (pager,) = pagers_for(paging, "Search team")
    assert pager._url == paging.pagerduty_url
    pager.trigger(PAGE)
    assert len(pagerduty.service.alerts) == 1


def test_an_owner_with_no_pager_is_a_settings_error():
    with pytest.raises(InvalidValues, match="this owner has no pager"):
        Paging.parse(owners={"search": {}})
