import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from hookline import settings
from hookline.errors import SettingsError
from hookline.settings.reference import render
from hookline.settings.section import Section

BILLING = '[destinations.billing]\nurl = "https://billing.example.com/in"\n'
SHOP = '[senders.shop]\nscheme = "standard"\n'


def load(text, path="hookline.toml"):
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    settings.use(None)
    return settings.current()


def refusal(text):
    with pytest.raises(SettingsError) as caught:
        load(text)
    assert "CANARY" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_no_file_means_the_defaults():
    assert set(settings.current().policies) == {"default", "search_sync", "multi_day"}


def test_a_named_file_must_exist(monkeypatch):
    monkeypatch.setenv("HOOKLINE_CONFIG", "other.toml")
    assert "other.toml: no such file" in refusal("")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('redis_uri = "redis://CANARY"', 'redis_uri: unknown key; did you mean "redis_url"?'),
        ('_env_file = ".env"', "_env_file: unknown key"),
        ('redis_url = "CANARY:6379"', "redis_url: the URL must start with redis://"),
        ("max_payload = true", "max_payload: should be a size"),
        ("[destination.a]", 'did you mean "destinations"?'),
        ("[[destinations]]", "destinations: should be a table"),
        ("[destinations.a]", "destinations.a.url: is required"),
        ('[destinations.a]\nurl = "a.example/CANARY"', "destinations.a.url: the URL must start"),
        ('[destinations."https://a/CANARY"]', "destinations.…: a name is"),
        (BILLING + "timout = 1", 'billing.timout: unknown key; did you mean "timeout"?'),
        (BILLING + 'redis_url = "CANARY"', "move it to the top of the file"),
        (BILLING + "max_attempts = 3", "move it under [policies.NAME]"),
        (BILLING + "timeout = 15s", "line 3"),
        (BILLING + "owner =\u00a0'CANARY'", "line 3, column 8); replace the no-break space"),
        (BILLING + "owner = “CANARY”", "left double quotation mark"),
        ("```toml\n" + BILLING, "remove the ``` lines"),
        (BILLING + "timeout = nan", "timeout: nan is not a duration"),
        (BILLING + "timeout = inf", "timeout: inf is not a duration"),
        (BILLING + "timeout = true", "timeout: 'true' is not a duration"),
        (BILLING + "timeout = 0", "timeout: should be greater than 0"),
        (BILLING + 'timeout = "https://a/CANARY"', "timeout: this is not a duration"),
        (BILLING + "concurrency = true", "concurrency: should be a whole number"),
        (BILLING + 'rate_limit = "fast"', "rate_limit: 'fast' is not a rate"),
        (BILLING + 'policy = "multiday"', "billing.policy: there is no [policies.multiday]"),
        (BILLING + 'policy = "multiday"', 'did you mean "multi_day"?'),
        (BILLING + "retry_statuses = [404, 4040]", "retry_statuses[1]: should be less than"),
        (BILLING + "retry_statuses = 404\ndead_statuses = [404]", "404 is in both"),
        (BILLING + 'secrets = ["v1,CANARY"]', 'secrets[0]: the secret starts with "v1,"'),
        (BILLING + 'secrets = [" "]', "secrets[0]: is empty"),
        (BILLING + 'secrets = ["${SECRET}"]', 'write "env:NAME"'),
        (BILLING + 'secrets = ["env:CANARY=="]', "only the name of a variable"),
        (BILLING + 'headers = {Host = "CANARY"}', "headers: Hookline controls the header Host"),
        (BILLING + 'headers = {"A: CANARY" = ""}', "header #1 has an invalid name"),
        (BILLING + 'headers = {A = "CANARY\\nB: c"}', "headers.A: the header A holds a line break"),
        (BILLING + 'client_key = "key.pem"', "client_key needs client_cert"),
        (SHOP + 'secrets = "whsec_!CANARY"\nhandler = "a:b"', "shop.secrets[0]: the secret is not"),
        (SHOP + 'secrets = "CANARY"\nindex = "products"', "there is no [indexes.products]"),
        ('[paging]\nslack_url = "CANARY"', "paging.slack_url: the URL must start"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_is_refused_by_file_key_and_cause(text, message, tmp_path):
    said = refusal(text)
    assert said.startswith(f"{tmp_path}/hookline.toml: ")
    assert message in said


def test_many_mistakes_make_a_short_message():
    lines = refusal("".join(f"[destinations.d{n}]\n" for n in range(50))).splitlines()
    assert (len(lines), lines[-1]) == (11, "and 40 more")


def test_a_file_saved_on_windows_reads_like_a_clean_one():
    saved = load("\ufeff" + BILLING.replace("\n", "\r\n"))
    assert saved.destinations == load(BILLING).destinations


def test_one_value_serves_as_a_list():
    loaded = load(f'allow_networks = "10.0.0.0/8"\n{BILLING}secrets = "env:A"')
    assert loaded.destinations["billing"].secrets == (settings.Secret("env:A"),)
    assert [str(network) for network in loaded.allow_networks] == ["10.0.0.0/8"]


def test_policies_inherit_and_a_schedule_is_not_cut_by_a_cap_that_nobody_set():
    policies = load(
        '[policies.default]\nmax_attempts = 7\n[policies.slow]\nschedule = ["1h", "4h"]'
    ).policies
    assert (policies["slow"].max_attempts, policies["search_sync"].max_attempts) == (7, 6)
    assert policies["slow"].max_delay == 5 * 3600


def test_variables_override_the_file_key_by_key(monkeypatch):
    for name, value in {
        "KEY_PREFIX": "123",
        "REDIS_URL": "",
        "DESTINATIONS__MY_SHOP__TIMEOUT": "2s",
        "DESTINATIONS__MY_SHOP__SECRETS": "env:A",
        "DESTINATIONS__MY_SHOP__HEADERS__X_API_KEY": "new",
        "DESTINATIONS__MY_SHOP__RETRY_STATUSES": "[404, 409]",
        "DESTINATIONS__OTHER__URL": "https://other.example.com",
    }.items():
        monkeypatch.setenv(f"HOOKLINE_{name}", value)
    loaded = load(BILLING.replace("billing]", "My-Shop]") + 'timeout = 9\nheaders.X-Api-Key = "a"')
    shop = loaded.destinations["My-Shop"]
    assert (loaded.key_prefix, loaded.redis_url) == ("123", None)
    assert set(loaded.destinations) == {"My-Shop", "other"}
    assert (shop.timeout, shop.retry_statuses, len(shop.secrets)) == (2, {404, 409}, 1)
    assert shop.headers == {"X-Api-Key": settings.Secret("new")}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("REDIS_URI", "CANARY", "did you mean HOOKLINE_REDIS_URL?"),
        ("PAGING_SENTRY_DSN", "CANARY", "did you mean HOOKLINE_PAGING__SENTRY_DSN?"),
        ("DESTINATION__BILLING__URL", "CANARY", "mean HOOKLINE_DESTINATIONS__BILLING__URL?"),
        ("DESTINATIONS__BILLING__URL", "CANARY", "must start with https://"),
        ("DESTINATIONS__BILLING__SECRETS", "[CANARY]", "should be a list"),
        ("DESTINATIONS__BILLING__OAUTH2", "{'client_id': 'CANARY'}", "a table, written as JSON"),
        ("DESTINATIONS__BILLING__HMAC", "CANARY", "a table, written as JSON"),
        ("RETENTION", "soon", "not a duration"),
    ],
)
def test_a_bad_variable_is_refused_by_name(name, value, message, monkeypatch):
    monkeypatch.setenv(f"HOOKLINE_{name}", value)
    said = refusal(BILLING)
    assert said.startswith(f"HOOKLINE_{name}: ")
    assert message in said


def test_variables_of_kubernetes_and_of_references_are_not_mistakes(monkeypatch):
    for name in ["PORT", "SERVICE_HOST", "REDIS_PORT_6379_TCP_ADDR", "BILLING_SECRET"]:
        monkeypatch.setenv(f"HOOKLINE_{name}", "text")
    billing = load(BILLING + 'secrets = ["env:HOOKLINE_BILLING_SECRET"]').destinations["billing"]
    assert billing.secrets[0].reveal() == "text"


def test_relative_paths_start_at_the_settings_file(tmp_path, monkeypatch):
    Path("conf").mkdir()
    Path("conf/secret").write_text("text\n")
    monkeypatch.setenv("HOOKLINE_CONFIG", "conf/a.toml")
    loaded = load(BILLING + 'secrets = "file:secret"\nca_file = "ca.pem"', "conf/a.toml")
    assert loaded.destinations["billing"].secrets[0].reveal() == "text"
    assert loaded.destinations["billing"].ca_file == tmp_path / "conf/ca.pem"


def test_loading_imports_nothing_heavy():
    load(BILLING + 'secrets = "env:UNSET"')
    code = "import sys, hookline.settings as s; s.current(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"requests", "urllib3", "sentry_sdk", "gevent", "rich", "jmespath", "pydantic"}
    assert not heavy & set(modules)


def test_a_table_that_is_left_out_equals_an_empty_one():
    unset = settings.Settings.parse().as_dict()
    names = [name for name, value in unset.items() if isinstance(value, Section)]
    empty = settings.Settings.parse({name: {} for name in [*names, "policies"]})
    assert len(names) >= 6 and unset == empty.as_dict()


def test_the_reference_page_is_current(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/settings.md").read_text("utf-8")
    assert page == render(), "write it again with: python -m hookline.settings.reference"
