from contextlib import suppress
from http import HTTPMethod, HTTPStatus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline.settings import Endpoint, Settings
from hookline.settings.section import InvalidValues
from hookline.settings.values import format_duration, parse_duration, parse_rate


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(1e-5, 1e-5), ("15", 15), ("500ms", 0.5), ("1h 30m", 5400), (" 2 Days", 172800), (".5S", 0.5)],
)
def test_durations_are_read_as_people_write_them(written, seconds):
    assert parse_duration(written) == seconds


@pytest.mark.parametrize("written", [-1, "-1s", "", "1h30", "1,5s", "1M", "1 month", 10**400, [1]])
def test_an_unclear_duration_is_refused(written):
    with pytest.raises(ValueError, match="write"):
        parse_duration(written)


@pytest.mark.parametrize("written", ["5s 5m 30m", "1m 1m", "1h 5s 30m"])
def test_a_row_of_waits_is_not_added_up_to_one(written):
    with pytest.raises(ValueError, match="write a list"):
        parse_duration(written)


@pytest.mark.parametrize("written", ["1,5/s", "1 000/s", "10/1,5s", "5/", "5/s/s", "5/M"])
def test_an_unclear_rate_is_refused(written):
    with pytest.raises(ValueError, match="is not a rate"):
        parse_rate(written)


@pytest.mark.parametrize(("written", "rate"), [(5, 5), ("600 / min", 10), ("150/5m", 0.5)])
def test_rates_are_per_second(written, rate):
    assert parse_rate(written) == rate


@given(st.floats(1, 1e8))
def test_a_printed_duration_can_be_read_back(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@given(st.text("0123456789.-e smhdinaf") | st.floats())
def test_no_duration_is_negative_or_endless(written):
    with suppress(ValueError):
        assert 0 <= parse_duration(written) < 1e10


@pytest.mark.parametrize(
    ("key", "spellings", "value"),
    [
        ("breaker", [True, 1, 1.0, "1", "TRUE", "yes", "On", "y", "t"], True),
        ("breaker", [False, 0, "0", "False", "no", "OFF", "n", "f"], False),
        ("concurrency", [1000, 1000.0, " 1000 ", "+1000", "1_000", "01000", "1000.0"], 1000),
        ("method", ["put", HTTPMethod.PUT], "PUT"),
        ("dead_statuses", [404, "404", [404], (404,), {HTTPStatus.NOT_FOUND}], frozenset({404})),
    ],
)
def test_a_value_may_be_spelled_in_several_ways(key, spellings, value):
    for written in spellings:
        found = getattr(Endpoint.parse({key: written}), key)
        assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("written", "size"),
    [(5.0, 5), ("1_000", 1000), ("2k", 2000), ("2 Mb", 2e6), ("1.5kib", 1536), ("8Mbit", 1e6)],
)
def test_sizes_are_bytes(written, size):
    assert Settings.parse(max_payload=written).max_payload == size


@pytest.mark.parametrize(
    ("key", "spellings", "cause"),
    [
        ("wait_for_replicas", [True, 1.5, "1.5", "1e3", "1__0", [1]], "should be a whole number"),
        ("wait_for_replicas", [-1], "should be greater than or equal to 0"),
        ("max_payload", [1.5, "kB", "2Ki", "9" * 400 + "kB"], "should be a size"),
        ("max_payload", ["1,5MB", "25,000", "1.000.000", "1MB 5kB", "1.5"], "should be a size"),
        ("environment", [1, None], "should be text"),
        ("environment", [""], "should not be empty"),
        ("environment", ["caf\udce9"], "should be valid UTF-8"),
        ("accept_risks", ["CANARY", [1]], "should be 'eviction' or 'no_persistence'"),
        ("tenants", [{"svix_headers": 2}, {"svix_headers": "ja"}], "should be true or false"),
        ("portal", [{"name": "CANARY" * 20}], "should have at most 100 characters"),
        ("given", [["redis_url"]], "unknown key"),
    ],
)
def test_a_wrong_value_is_refused_without_being_quoted(key, spellings, cause):
    for written in spellings:
        with pytest.raises(InvalidValues, match=f"^{key}.*: {cause}") as caught:
            Settings.parse({key: written})
        assert "CANARY" not in repr(caught.value) and caught.value.__context__ is None


def test_every_problem_is_found_with_its_key():
    with pytest.raises(InvalidValues) as caught:
        Settings.parse(retention="x", destinations={"a b": {"retry_statuses": [1, 404, "x"]}})
    assert [key for key, _ in caught.value.problems] == [
        ("retention",),
        ("destinations", "a b"),
        ("destinations", "a b", "url"),
        ("destinations", "a b", "retry_statuses", 0),
        ("destinations", "a b", "retry_statuses", 2),
    ]
