import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookline.paging.advice import advise
from hookline.pipeline.decide import Dead, Delivered, Retry, decide, hold_for, schedule, worst_case
from hookline.pipeline.hints import parse_retry_after
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings import Policy

DEFAULT = Policy()
FAILED = Outcome(StatusClass.SERVER, 500)
seeded = settings(derandomize=True, deadline=None)
chances = st.floats(0, 1, exclude_max=True)
policies = st.builds(
    Policy.parse,
    max_attempts=st.integers(1, 30),
    max_elapsed=st.integers(1, 99999),
    base_delay=st.integers(1, 100),
    max_delay=st.integers(100, 2000),
    max_retry_after=st.integers(1, 2000),
    jitter=st.sampled_from(["0%", "25%", "100%", "500ms", "1h"]),
)


def throttled(seconds):
    return Outcome(StatusClass.THROTTLED, 429, retry_after_seconds=seconds)


def after(outcome, attempt=1, elapsed=0, chance=0):
    return decide(outcome, DEFAULT, attempt=attempt, elapsed=elapsed, chance=chance)


@pytest.mark.parametrize(
    ("outcome", "when", "decision"),
    [
        (Outcome(StatusClass.SUCCESS, 200), {"attempt": 9, "elapsed": 9999}, Delivered()),
        (Outcome(StatusClass.AUTH, 401), {}, Dead("auth")),
        (Outcome(StatusClass.CONTRACT, 302), {}, Dead("contract:302")),
        (Outcome(StatusClass.CONTRACT, reason="address"), {}, Dead("contract:address")),
        (Outcome(StatusClass.REVIEW), {}, Dead("review")),
        (Outcome(StatusClass.UNKNOWN), {"attempt": 5}, Dead("budget")),
        (FAILED, {"attempt": 2, "chance": 0.5}, Retry(270)),
        (FAILED, {"elapsed": 2690}, Retry(10)),
        (FAILED, {"elapsed": 2700}, Dead("budget")),
        (throttled(0.75), {}, Retry(0.75)),
        (throttled(88888888888), {}, Retry(900)),
        (throttled(1), {"attempt": 4}, Retry(960)),
        (Outcome(StatusClass.TRANSPORT, outage=True), {"attempt": 5}, Retry(900)),
        (Outcome(StatusClass.TRANSPORT, outage=True), {"elapsed": 2700}, Dead("budget")),
    ],
)
def test_the_delivery_rules(outcome, when, decision):
    assert after(outcome, **when) == decision


def test_the_default_schedule_doubles_and_fits_its_deadline():
    assert schedule(DEFAULT) == [(120, 150), (240, 300), (480, 600), (960, 1200)]
    assert worst_case(DEFAULT, 15) == 2715
    policy = Policy.parse(max_attempts=4, schedule=[5, 60], jitter=0)
    assert schedule(policy) == [(5, 5), *[(60, 60)] * 2]


def test_only_throttling_holds_the_destination():
    assert [hold_for(throttled(s), DEFAULT) for s in (None, 3, 9999)] == [0, 3, 900]
    assert hold_for(Outcome(StatusClass.SERVER, 503, retry_after_seconds=3), DEFAULT) == 0


@seeded
@given(policies, chances, st.lists(st.none() | st.floats(0, 1e9), min_size=30, max_size=30))
def test_every_delivery_ends_within_the_worst_case(policy, chance, hints):
    elapsed = 0
    for attempt, hint in enumerate(hints, 1):
        elapsed += 15
        decision = decide(throttled(hint), policy, attempt=attempt, elapsed=elapsed, chance=chance)
        if isinstance(decision, Dead):
            break
        left = policy.max_elapsed - elapsed
        assert min(hint or 0, policy.max_retry_after, left) <= decision.wait <= left
        elapsed += decision.wait
    assert decision == Dead("budget")
    assert attempt <= policy.max_attempts
    assert elapsed <= worst_case(policy, 15) + 1e-6


@seeded
@given(policies)
def test_waits_stay_under_the_cap_and_spread_out_at_it(policy):
    for shortest, longest in schedule(policy):
        assert 0 < shortest <= longest <= policy.max_delay
        assert shortest < longest or not any(policy.jitter)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *[("0.75", 0.75), ("90, 3", 90), ("0", 0), ("Thu, 01 Jan 1970 00:02:00 GMT", 20)],
        *[("Thu Jan  1 00:02:00 1970", 20), ("Thu, 01 Jan 1970 00:01:00 GMT", None)],
        *[("-7", None), ("nan", None), ("2m0s", None), ("", None), ("²", None)],
    ],
)
def test_retry_after_is_read_as_servers_write_it(value, seconds):
    assert parse_retry_after(value, now=100) == seconds


def test_a_retry_after_of_any_length_is_cut():
    assert after(throttled(parse_retry_after("9" * 5000, 0))) == Retry(900)


@seeded
@given(st.text("0123456789 ,:.-+JanGMT"))
def test_no_retry_after_raises(value):
    assert 0 <= (parse_retry_after(value, 0) or 0) < 1e9


@pytest.mark.parametrize(
    ("cause", "last", "words"),
    [
        ("contract:302", None, "Update the URL"),
        ("contract:422", None, "rejected"),
        ("auth", None, "credentials"),
        ("review", None, "hookline review"),
        ("budget", Outcome(StatusClass.TRANSPORT, reason="tls"), "ca_file"),
        ("budget", throttled(1), "rate_limit"),
        ("budget", Outcome(StatusClass.UNKNOWN), "worker"),
        ("budget", None, "deadline"),
    ],
)
def test_advice_fits_the_cause(cause, last, words):
    assert words in advise(cause, last).next_action
