from pathlib import Path

import pytest
import trustme

from hookline import settings
from hookline.errors import SettingsError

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
    FILE.write_text('environment = "staging"\n')
    with monkeypatch.context() as patch:
        patch.setattr("time.sleep", lambda _: FILE.write_text(f'environment = "staging"\n{TEXT}#'))
        with pytest.raises(SettingsError, match="still being written"):
            settings.refresh()
    assert settings.refresh()
    assert (settings.current().environment, secret()) == ("staging", "old")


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
    own = settings.Settings(policies={"once": settings.Policy(max_attempts=1)})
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
