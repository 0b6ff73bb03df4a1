from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookline import SettingsError, settings
from hookline.pipeline.spelling import nearest
from hookline.settings import Destination
from hookline.settings.shapes import fields_of

KNOWN = ["url", "timeout", "secrets", "redis_url", "max_delay", "max_attempts", "max_retry_after"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("ulr", "url"),
        ("TimeOut", "timeout"),
        ("secret", "secrets"),
        ("redis_uri", "redis_url"),
        ("maxDelay", "max_delay"),
        ("max_atempt", "max_attempts"),
        ("attempts", "max_attempts"),
        ("timeout_seconds", "timeout"),
        *((name, None) for name in ("method", "description", "min_delay", "max_retries", "max")),
        *((name, None) for name in ("", "_", "timer", "secure", "u" * 100_000)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_a_likely_name_is_suggested(name, meant):
    assert nearest(name, KNOWN) == meant


@given(st.sampled_from(sorted(fields_of(Destination))), st.integers(0, 99))
def test_two_swapped_letters_lead_back_to_the_key(key, place):
    at = place % (len(key) - 1)
    assert nearest(key[:at] + key[at + 1] + key[at] + key[at + 2 :], fields_of(Destination)) == key


@pytest.mark.parametrize("key", ["description", "verb", "enabled", "comment", "max_retries"])
@pytest.mark.parametrize("is_variable", [False, True])
def test_settings_suggest_nothing_for_an_unrelated_key(key, is_variable, monkeypatch):
    text = '[destinations.billing]\nurl = "https://billing.invalid"\n'
    if is_variable:
        monkeypatch.setenv(f"HOOKLINE_DESTINATIONS__BILLING__{key.upper()}", "1")
    Path("hookline.toml").write_text(text if is_variable else f"{text}{key} = 1")
    with pytest.raises(SettingsError, match=rf"{key}: unknown key") as raised:
        settings.current()
    assert "did you mean" not in str(raised.value)
