"""Settings from a HOOKLINE dict in Django's settings, and what is said when there are none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hookline import StoreUnavailable, send_webhook

SHOW = """
from hookline import settings
from hookline.settings.paths import private_folder
now = settings.current()
print(now.environment, now.retention, now.redis_url, private_folder(), settings.settings_path())
"""
HEAD = "from datetime import timedelta\nfrom pathlib import Path\n"
HEAD += "BASE_DIR = Path(__file__).parents[1]\n"
LOAD_DJANGO = "from django.conf import settings as theirs; theirs.DEBUG\n"


def python(program, text, cwd=".", **variables):
    Path("shop").mkdir(exist_ok=True)
    Path("shop/settings.py").write_text(HEAD + text)
    path = os.pathsep.join([*sys.path, os.getcwd()])
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "shop.settings", "PYTHONPATH": path} | variables
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, cwd=cwd, capture_output=True, text=True
    )
    return done.stdout.split() or done.stderr.splitlines()[-1]


def test_the_dict_takes_the_place_of_the_file_in_any_folder(tmp_path):
    text = "HOOKLINE = {'environment': 'a', 'retention': timedelta(hours=1), 'redis_url': None}"
    places = [str(tmp_path / ".hookline"), str(tmp_path / "shop/settings.py")]
    found = python(SHOW, text, cwd="/", HOOKLINE_ENVIRONMENT="b")
    assert found == ["b", "3600.0", "None", *places]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("HOOKLINE = {'retension': 1}", "HOOKLINE in Django's settings: retension: unknown key"),
        ("HOOKLINE = 'hookline.toml'", "HOOKLINE in Django's settings: should be a dict"),
        ("import absent", "DJANGO_SETTINGS_MODULE names shop.settings, which cannot be loaded"),
    ],
)
def test_a_fault_names_djangos_settings(text, words):
    assert words in python(SHOW, text)


def test_a_dict_beside_a_file_is_refused_unless_the_file_is_named():
    Path("hookline.toml").write_text('environment = "file"')
    text = "HOOKLINE = {'environment': 'dict'}"
    assert "keep one of them" in python(LOAD_DJANGO + SHOW, text)
    assert python(LOAD_DJANGO + SHOW, text, HOOKLINE_CONFIG="hookline.toml")[0] == "file"


def test_with_no_settings_in_reach_the_error_says_that(tmp_path):
    with pytest.raises(StoreUnavailable, match="no settings were found") as raised:
        send_webhook.delay("billing", {})
    assert str(tmp_path / "hookline.toml") in str(raised.value)
    assert "hookline up" not in str(raised.value)


def test_with_settings_that_name_no_redis_the_error_says_to_start_one():
    Path("hookline.toml").write_text('[destinations.billing]\nurl = "https://example.com"')
    with pytest.raises(StoreUnavailable, match="start `hookline up`"):
        send_webhook.delay("billing", {})
