"""Real services and clean settings, for every test."""

import os
import re
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from uuid import uuid4

import hypothesis
import pytest

from hookline import settings
from hookline.testing.receiver import ScriptedReceiver
from tests.support.opensearch_server import OpenSearchServer
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.server_process import MissingProgram
from tests.support.workers import Worker

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    for name in list(os.environ):
        if name.upper().startswith("HOOKLINE_"):
            del os.environ[name]


@contextmanager
def _running(server_class, *args):
    try:
        server = server_class(*args)
    except MissingProgram as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by many tests: one that stops or reconfigures Redis starts a RedisServer itself."""
    with _running(RedisServer, tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    """Has a `url`. With TEST_OPENSEARCH_URL set, it is that server and none is started."""
    if url := os.environ.get("TEST_OPENSEARCH_URL"):
        yield SimpleNamespace(url=url.rstrip("/"))
    else:
        with _running(OpenSearchServer) as server:
            yield server


@pytest.fixture(scope="session")
def postgres():
    with _running(PostgresServer) as server:
        yield server


@pytest.fixture(autouse=True)
def _clean_surroundings(tmp_path, monkeypatch):
    """Each test runs in its own empty folder, and its HOOKLINE_* variables end with it."""

    def variables():
        return {k: v for k, v in os.environ.items() if k.upper().startswith("HOOKLINE_")}

    before = variables()  # fixtures of a wider scope may have set some
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading a user's function adds its folder
    settings.use(None)
    yield
    monkeypatch.undo()
    for name in variables():
        del os.environ[name]
    os.environ.update(before)
    settings.use(None)


@pytest.fixture
def configure(redis_server, tmp_path, monkeypatch):
    """`configure(toml_text)` writes hookline.toml and returns its Settings.

    Unless the text sets them, `redis_url` is the shared server and `key_prefix` is this test's own.
    """
    defaults = {"redis_url": redis_server.url, "key_prefix": f"test-{uuid4().hex[:12]}:"}
    path = tmp_path / "hookline.toml"

    def write(text=""):
        head = "".join(
            f'{key} = "{value}"\n'
            for key, value in defaults.items()
            if not re.search(rf"^\s*{key}\s*=", text, re.MULTILINE)
        )
        draft = path.with_suffix(".new")  # running workers must never see half a file
        draft.write_text(head + text, "utf-8")
        draft.replace(path)
        monkeypatch.setenv("HOOKLINE_CONFIG", str(path))
        settings.use(None)
        return settings.current()

    return write


@pytest.fixture
def start_worker(tmp_path):
    """`start_worker()` starts a tuned worker on the current settings, and waits for it."""
    started = []

    def start(argv=None, env=None, *, wait=True):
        started.append(Worker(tmp_path / f"worker-{len(started)}.log", argv, env))
        return started[-1].wait_until_ready() if wait else started[-1]

    yield start
    for worker in started:
        worker.kill()
        print(worker.output[-4000:])


@pytest.fixture
def receiver():
    with ScriptedReceiver() as receiver:
        yield receiver
