"""Disabling, recovery and outcome events, in a real ledger with no worker."""

import json
from datetime import UTC, datetime

import pytest

import hookline
from hookline import dlq, send_webhook
from hookline.destinations.limits import publish_limits
from hookline.errors import DestinationDisabled, SettingsError
from hookline.ledger import current_ledger, new_token
from hookline.ledger.records import Queue, as_time
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.provenance import handling_outcome
from tests.support.ledger import also_on_cluster, client, key, lane_id, lane_state
from tests.support.ledger_audit import audit_every_shard
from tests.support.ledger_states import accept

OK, FAILED = Outcome(StatusClass.SUCCESS, 200), Outcome(StatusClass.SERVER, 503)
GONE = Outcome(StatusClass.CONTRACT, 410, error="HTTP 410", excerpt="private words")
DESTINATIONS = """
[destinations.shop]
url = "http://127.0.0.1:9/"
events = ["*"]
disable_after = "5d"
[destinations.plain]
url = "http://127.0.0.1:9/"
events = ["*"]
"""
DAY = 24 * 60
OUTCOMES = '[outcomes.mail]\nhandler = "app:mail"\n'
pytestmark = also_on_cluster


@pytest.fixture(autouse=True)
def use(configure):
    def use(text):
        configure(DESTINATIONS + text)
        publish_limits()

    use(OUTCOMES)
    return use


@pytest.fixture(autouse=True)
def _audited(use):
    yield
    audit_every_shard()


def lease(queue=Queue.WEBHOOKS, count=200):
    while current_ledger().relay.pass_on():
        pass
    return current_ledger().leases.grant("w", [queue], count, token=new_token())[0]


def finish(leases, verdict, outcome, **options):
    current_ledger().leases.finish([n.result(verdict, outcome, **options) for n in leases])


def attempt(lane, outcome, **fields):
    """A new delivery, which ends at its first attempt."""
    accept(lane, [new_token()], **fields)
    [one] = lease()
    verdict = "delivered" if outcome is OK else "dead"
    finish([one], verdict, outcome, cause=None if outcome is OK else "budget")


def raised():
    events = []
    while leases := lease(Queue.HANDLERS):
        events += [json.loads(each.body) for each in leases]
        finish(leases, "delivered", OK)
    return events


def types():
    return sorted(event["type"] for event in raised())


def drain():
    while current_ledger().deliveries.end_disabled():
        pass


def set_disabled(disabled):
    current_ledger().lanes.set_disabled(lane_id("shop"), disabled)


def test_a_death_is_stored_with_its_event_once_even_if_the_call_is_repeated():
    accept("acme@7/orders@2", ["e1"], job="nightly", event_type="invoice.paid")
    leases = lease()
    for _ in range(2):
        finish(leases, "dead", GONE, cause="contract:410")
    [event] = raised()
    assert event["type"] == "delivery.died" and event["id"].startswith("out_")
    assert event["data"] == {
        "tenant": "acme",
        "destination": "orders",
        "event_id": "e1",
        "event_type": "invoice.paid",
        "source_job": "nightly",
        "attempts": 1,
        "cause": "contract:410",
        "status": 410,
        "status_class": "contract",
        "error": "HTTP 410",
    }


@pytest.mark.parametrize(
    "day", ["2040-02-29", "2040-03-01", "2041-12-31", "2042-01-01", "2100-03-01"]
)
def test_an_event_has_the_time_of_its_transition(day, redis_clock):
    noon = datetime.fromisoformat(f"{day}T12:00Z")
    redis_clock.move(minutes=(noon - datetime.now(UTC)).total_seconds() / 60)
    accept("plain", ["e1"])
    finish(lease(), "dead", GONE, cause="contract:410")
    died_at = as_time(current_ledger().deliveries.get("plain|e1").ended_at)
    assert raised()[0]["timestamp"] == died_at.isoformat(timespec="milliseconds")[:-6] + "Z"


def test_successes_are_raised_only_if_asked_for(use):
    attempt("plain", OK)
    assert raised() == []
    use(OUTCOMES + '[outcomes.rows]\nhandler = "app:row"\ntypes = ["delivery.*"]')
    attempt("https://example.com", OK)
    [event] = raised()
    assert event["type"] == "delivery.succeeded"
    assert (event["data"]["tenant"], event["data"]["destination"]) == (None, "https://example.com")
    attempt("plain", GONE)
    one, other = raised()
    assert one == other


def test_nothing_is_stored_once_none_is_configured(use):
    use("")
    attempt("shop", GONE)
    assert lane_state("shop").disabled and not client().exists(key("outcome_routes"))
    assert [str(lane.id) for lane in current_ledger().lanes.all()] == ["shop"]


def test_neither_an_outcome_event_nor_what_it_led_to_raises_another():
    attempt("plain", FAILED)
    finish(lease(Queue.HANDLERS), "dead", FAILED, cause="budget")
    attempt("other", FAILED, from_outcome=True)
    attempt("other", OK, from_outcome=True)
    assert raised() == []


def test_a_handler_that_enables_and_replays_is_not_called_again():
    attempt("shop", GONE)
    assert types() == ["delivery.died", "destination.disabled"]
    with handling_outcome():
        set_disabled(False)
        assert dlq.replay(dlq.Filter(destination="shop")).count == 1
    finish(lease(), "dead", GONE, cause="contract:410")
    assert lane_state("shop").disabled and raised() == []


def test_a_410_disables_and_what_waited_can_be_replayed_once_it_is_enabled():
    accept("shop", map(str, range(150)))
    accept("shop", ["a", "b"], ordering_key="k", countdown=60_000)
    first, second = lease(count=2)
    finish([first], "dead", GONE, cause="contract:410")
    assert lane_state("shop").disabled == "gone" and not lease()
    drain()
    finish([second], "retry", FAILED, wait=600)
    drain()
    assert (lane_state("shop").pending, lane_state("shop").dead) == (0, 152)
    assert current_ledger().deliveries.get("shop|b").cause == "disabled"
    assert types() == ["delivery.died"] * 152 + ["destination.disabled"]

    assert hookline.publish("invoice.paid", {}).destinations == ("plain",)
    with pytest.raises(DestinationDisabled, match="shop is disabled"):
        send_webhook.delay("shop", {})
    assert dlq.replay(dlq.Filter(destination="shop")).count == 0

    set_disabled(False)
    assert dlq.replay(dlq.Filter(destination="shop")).count == 152
    finish(lease(), "delivered", OK)
    assert types() == ["destination.recovered"]


def test_without_disable_after_a_410_ends_only_its_own_delivery():
    hookline.destinations.add("acme", "https://example.com/in", events=["*"])
    for lane in "plain", "acme":
        attempt(lane, GONE)
    assert {"plain", "acme"} <= set(hookline.publish("invoice.paid", {}).destinations)


def test_five_days_of_failure_disable_and_one_success_starts_the_count_again(redis_clock):
    for outcome in FAILED, FAILED, FAILED, OK, FAILED, FAILED, FAILED:
        attempt("shop", outcome)
        assert not lane_state("shop").disabled
        redis_clock.move(minutes=2 * DAY)
    raised()
    attempt("shop", FAILED)
    [data] = [event["data"] for event in raised() if event["type"] == "destination.disabled"]
    since = as_time(lane_state("shop").failing_since)
    assert (data["reason"], datetime.fromisoformat(data["failing_since"])) == ("failing", since)


@pytest.mark.parametrize("between", ["silence", "pause", "our fault"])
def test_time_that_says_nothing_of_the_receiver_does_not_disable(between, redis_clock):
    attempt("shop", FAILED)
    current_ledger().lanes.set_paused(lane_id("shop"), Queue.WEBHOOKS, between == "pause")
    redis_clock.move(minutes=(30 if between == "silence" else 6) * DAY)
    current_ledger().lanes.set_paused(lane_id("shop"), Queue.WEBHOOKS, False)
    attempt("shop", Outcome(StatusClass.UNKNOWN) if between == "our fault" else FAILED)
    assert not lane_state("shop").disabled


def test_neither_a_token_endpoints_410_nor_one_from_before_enabling_disables(redis_clock):
    attempt("shop", Outcome(StatusClass.CONTRACT, 410, reason="oauth2"))
    assert not lane_state("shop").disabled
    accept("shop", ["old"])
    old = lease()
    set_disabled(True)
    redis_clock.move(minutes=1 / 60)
    set_disabled(False)
    finish(old, "dead", GONE, cause="contract:410")
    assert not lane_state("shop").disabled


def test_a_retry_is_no_recovery_but_the_end_of_an_outage_is(redis_clock):
    accept("plain", ["blip"])
    finish(lease(), "retry", FAILED, wait=0)
    finish(lease(), "delivered", OK)
    assert raised() == []
    accept("plain", map(str, range(25)))
    finish(lease(), "retry", FAILED, wait=0)
    for _ in range(2):
        redis_clock.move(minutes=40 / 60)
        finish(lease(), "delivered", OK)
    assert types() == ["destination.recovered"]


def test_a_recovery_waits_for_the_event_that_said_it_was_disabled():
    set_disabled(True)
    set_disabled(False)
    attempt("shop", OK)
    finish(lease(Queue.HANDLERS), "retry", FAILED, wait=0)
    assert [event["type"] for event in raised()] == [
        "destination.disabled",
        "destination.recovered",
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "either handler or destination"),
        ('handler = "a:b"\ndestination = "shop"', "either handler or destination"),
        ('destination = "shpo"', r'outcomes.x.destination: .* "shop"'),
        ('destination = "acme/orders"', "there is no"),
        ('handler = "a:b"\ntypes = ["delivery.dead"]', "none of delivery.died"),
        ('handler = "a:b"\ntypes = []', "none of delivery.died"),
        ('handler = "a:b"\npolicy = "none"', "outcomes.x.policy"),
    ],
)
def test_a_table_that_cannot_work_is_refused(use, keys, message):
    with pytest.raises(SettingsError, match=message):
        use(f"[outcomes.x]\n{keys}")
    use("")
