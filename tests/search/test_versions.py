from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline.search.change import InvalidChange
from hookline.search.versions import Order, compare, covers, join, parse_version, rank

SECOND = 1_799_919_000_000_000  # 2027-01-14T09:30:00Z


@pytest.mark.parametrize(
    "value", [7, 7.0, "7", " 7 ", "007", "7.0", Decimal("7.00"), numpy.int64(7), numpy.float64(7)]
)
def test_an_integer_is_the_same_from_json_sql_and_csv(value):
    assert parse_version(value) == 7


def test_the_largest_version_is_exact_as_text():
    assert parse_version("9223372036854775807") == 2**63 - 1


@pytest.mark.parametrize(
    ("value", "microseconds"),
    [
        ("2027-01-14T09:30:00Z", 0),
        ("2027-01-14t09:30:00.000001z", 1),
        ("2027-01-14T09:30:00.123456789Z", 123456),
        ("2027-01-14T04:30:00.5-05:00", 500000),
        ("2027-01-14 15:00:00,25+0530", 250000),
        ("2027-01-14 09:30:00.123+00", 123000),
        ("2027-01-14 09:30:00 UTC", 0),
        ("2027-01-14 10:30:00 +0100", 0),
        ("2027-01-14 09:30:00 +0000 UTC", 0),
        ("2027/01/14 09:30", 0),
        ("20270114T093000Z", 0),
        ("Thu, 14 Jan 2027 09:30:00 GMT", 0),
        (datetime(2027, 1, 14, 9, 30, 0, 7), 7),
        (datetime(2027, 1, 14, 11, 30, tzinfo=timezone(timedelta(hours=2))), 0),
        (date(2027, 1, 14), -34_200_000_000),
    ],
)
def test_timestamps_are_exact_to_the_microsecond(value, microseconds):
    assert parse_version(value) == SECOND + microseconds


def test_a_unit_puts_numbers_on_the_scale_of_timestamps():
    assert parse_version(1799919000, "s") == parse_version("1799919000000", "ms") == SECOND
    assert parse_version(1799919000.000001, "s") == SECOND + 1


def test_a_zone_applies_to_timestamps_without_one_unless_the_hour_is_ambiguous():
    berlin = ZoneInfo("Europe/Berlin")
    assert parse_version("2027-01-14 10:30:00", zone=berlin) == SECOND
    assert parse_version("2027-01-14T09:30:00Z", zone=berlin) == SECOND
    with pytest.raises(InvalidChange, match="clock change"):
        parse_version("2027-10-31 02:30:00", zone=berlin)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "missing"),
        (-1, "negative"),
        (2**63, "2\\^63"),
        (Decimal("1e999999"), "2\\^63"),
        ("1969-12-31T23:59:59Z", "1970"),
        (1799919000.5, "version_unit"),
        (1.8e18, "too large to be exact"),
        ("1.79992E+15", "scientific"),
        ({}, "vector"),
        ({"a": "CANARY"}, "vector"),
        *[
            (value, "neither")
            for value in (True, "", "CANARY", "01/02/2027", "2027-02-30", float("nan"), [1])
        ],
        ("2027-01-14 09:30:00 IST", "neither"),
    ],
)
def test_what_is_ambiguous_or_unusable_is_refused_without_quoting_it(value, words):
    with pytest.raises(InvalidChange, match=words) as caught:
        parse_version(value)
    assert "CANARY" not in str(caught.value)


@given(st.datetimes(min_value=datetime(1970, 1, 1), timezones=st.just(UTC)))
def test_a_timestamp_and_its_text_agree(moment):
    later = parse_version(moment.isoformat()) - parse_version(moment.replace(microsecond=0))
    assert later == moment.microsecond


vectors = st.dictionaries(st.sampled_from("abc"), st.integers(0, 3), min_size=1)


@given(vectors, vectors)
def test_vectors_are_partly_ordered_and_a_join_covers_both(one, other):
    order = compare(one, other)
    ahead, behind = (
        any(a.get(writer, 0) > b.get(writer, 0) for writer in "abc")
        for a, b in [(one, other), (other, one)]
    )
    assert (order in (Order.DOMINATES, Order.CONCURRENT)) == ahead
    assert (order in (Order.DOMINATED, Order.CONCURRENT)) == behind
    assert covers(join(one, other), one) and covers(join(one, other), other)
    assert order is not Order.DOMINATES or rank(one) > rank(other)
