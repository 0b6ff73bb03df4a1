import time
from contextlib import suppress
from pathlib import Path

import pytest
import trustme

from hookline import settings
from hookline.errors import SettingsError
from hookline.settings import load
from tests.support.waiting import eventually

FILE, SECRET, CA = Path("hookline.toml"), Path("secret"), Path("ca.pem")
TEXT = """
[destinations.billing]
url = "https://billing.example.com/in"
secrets = ["file:secret"]
ca_file = "ca.pem"
"""


def secret():
    return settings.current().destinations["billing"].secrets[0].reveal()


@pytest.fixture
def first():
    FILE.write_text(TEXT)
    SECRET.write_text("old")
    trustme.CA().cert_pem.write_to_path(CA)
    assert secret() == "old"
    return settings.current()


def test_nothing_is_replaced_until_something_changes(first):
    assert not settings.refresh()
    assert settings.current() is first
    FILE.write_text(TEXT + "timeout = 3")
    assert settings.refresh()
    assert settings.current().destinations["billing"].timeout == 3
    assert not settings.refresh()


def test_a_rotated_secret_or_certificate_is_followed(first):
    SECRET.write_text("new")
    assert (settings.refresh(), secret()) == (True, "new")
    assert settings.current() != first
    trustme.CA().cert_pem.write_to_path(CA)
    assert settings.refresh()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        *((FILE, text) for text in [None, "", "# only this\n", TEXT[:40], TEXT + "timout = 1"]),
        *((SECRET, text) for text in [None, "", "\n", "v1,signature"]),
        *((CA, text) for text in [None, ""]),
    ],
)
def test_the_old_settings_stay_until_a_bad_file_is_mended(first, file, text):
    good = file.read_text()
    file.unlink() if text is None else file.write_text(text)
    for _ in range(2):
        with pytest.raises(SettingsError, match=file.name):
            settings.refresh()
    assert settings.current() is first
    assert secret() == "old"
    file.write_text(good)
    assert settings.refresh()


def test_a_file_that_is_still_growing_is_not_believed(first, monkeypatch):
    FILE.write_text("retention = 60\n")
    with monkeypatch.context() as patch:
        patch.setattr("time.sleep", lambda _: FILE.write_text(f"retention = 60\n{TEXT}#"))
        with pytest.raises(SettingsError, match="still being written"):
            settings.refresh()
    assert settings.refresh()
    assert (settings.current().retention, secret()) == (60, "old")


def test_no_cut_of_a_file_is_used_while_it_may_still_be_growing(monkeypatch):
    monkeypatch.setattr(load, "_DEBOUNCE", 0)
    table = '[destinations.{}]\nurl = "https://example.com/"\nsecrets = ["abc"]\n'
    old = "retention = 60\n" + table.format("a") + table.format("b") + "[paging]\nowner = 'x'\n"
    new = old + table.format("c")
    FILE.write_text(old)
    settings.current()
    for length in range(len(new) + 1):
        FILE.write_text(new[:length])
        with suppress(SettingsError):
            settings.refresh()
        now = settings.current()
        assert {"a", "b"} <= now.destinations.keys() and now.paging.owner == "x"
        assert all(destination.secrets for destination in now.destinations.values())
    assert "c" in now.destinations


def test_a_worker_doubts_the_first_destination_that_may_be_cut_before_its_secrets():
    FILE.write_text("retention = 60\n")
    settings.current()
    whole = 'retention = 60\n[destinations.a]\nurl = "https://example.com/"\nsecrets = ["abc"]\n'
    FILE.write_text(whole.partition("secrets")[0])
    with pytest.raises(SettingsError, match=r"adds destinations\.a without `secrets`.* for 5 s"):
        settings.refresh(["destinations"])
    FILE.write_text(whole)
    assert settings.refresh(["destinations"])


def test_a_key_that_is_taken_out_goes_once_the_file_is_steady(first, monkeypatch):
    FILE.write_text(TEXT.partition("ca_file")[0])
    monkeypatch.setattr(load, "STEADY_TIME", 2)

    def refreshed():
        try:
            return settings.refresh()
        except SettingsError as error:
            assert "no longer sets destinations.billing.ca_file" in str(error)

    eventually(refreshed)
    assert time.time() - FILE.stat().st_ctime >= 2
    assert settings.current().destinations["billing"].ca_file is None


def test_a_worker_can_insist_on_new_secrets_and_notices_them_arrive(first):
    FILE.write_text(TEXT.replace("file:secret", "file:next"))
    with pytest.raises(SettingsError, match=r"billing\.secrets\[0\]: cannot read"):
        settings.refresh(["destinations"])
    Path("next").write_text("next")
    assert (settings.refresh(["destinations"]), secret()) == (True, "next")


def test_a_process_without_the_secrets_still_follows_the_file():
    settings.current()
    FILE.write_text(TEXT)
    assert settings.refresh()


def test_settings_given_in_code_are_left_alone(first):
    own = settings.Settings.parse(policies={"once": {"max_attempts": 1}})
    settings.use(own)
    FILE.write_text("broken")
    assert not settings.refresh()
    assert settings.current() is own


def test_check_secrets_names_each_key_in_the_sections_asked_for(first, monkeypatch):
    assert settings.check_secrets(first) == []
    monkeypatch.setenv("DSN", "CANARY")
    CA.write_text("CANARY")
    FILE.write_text(
        TEXT + 'proxy = "env:UNSET"\nclient_cert = "ca.pem"\n[paging]\nsentry_dsn = "env:DSN"'
    )
    settings.use(None)
    lines = settings.check_secrets(settings.current(), ["destinations"])
    assert [line.split(":")[0] for line in lines] == [
        f"destinations.billing.{key}" for key in ["ca_file", "client_cert", "proxy"]
    ]
    assert settings.check_secrets(settings.current(), ["paging"]) == [
        "paging.sentry_dsn: the URL must start with https:// or http:// (from env:DSN)"
    ]
    assert "CANARY" not in "".join(lines)
