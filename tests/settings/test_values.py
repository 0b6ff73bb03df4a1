from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
