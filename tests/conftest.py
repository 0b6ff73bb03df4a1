"""Real services and clean settings, for every test."""

import os
import re
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from uuid import uuid4

import hypothesis
import pytest
from pytest_celery import CeleryTestBroker

import hookline
from hookline import settings
from hookline.ledger.leases import Leases
from hookline.testing.receiver import ScriptedReceiver
from tests.support.celery_nodes import LocalProcess, LocalWorker
from tests.support.ledger import grant_from_any_shard
from tests.support.postgres_server import PostgresServer
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer
from tests.support.server_process import MissingProgram
from tests.support.shared_opensearch import OpenSearchLauncher, opensearch_url
from tests.support.slow import is_slow
from tests.support.workers import Worker

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

LAUNCHER_URL = pytest.StashKey[str]()


def pytest_configure(config):
    for name in list(os.environ):
        if name.upper().startswith("HOOKLINE_"):
            del os.environ[name]
    if hasattr(config, "workerinput"):  # this is an xdist worker
        config.stash[LAUNCHER_URL] = config.workerinput["opensearch_launcher"]
    else:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[LAUNCHER_URL] = stack.enter_context(OpenSearchLauncher()).url


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["opensearch_launcher"] = node.config.stash[LAUNCHER_URL]


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


def _skip_or_fail(missing):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))


@contextmanager
def _running(server_class, *args):
    try:
        server = server_class(*args)
    except MissingProgram as missing:
        _skip_or_fail(missing)
    with server:
        yield server


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by many tests: one that stops or reconfigures Redis starts a RedisServer itself."""
    with _running(RedisServer, tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster(tmp_path_factory):
    """Three primaries, shared by many tests: one that harms a node starts a RedisCluster itself."""
    with _running(RedisCluster, tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def opensearch(pytestconfig):
    """Has a `url`. With TEST_OPENSEARCH_URL set, it is that server and none is started."""
    if url := os.environ.get("TEST_OPENSEARCH_URL"):
        return SimpleNamespace(url=url.rstrip("/"))
    try:
        return SimpleNamespace(url=opensearch_url(pytestconfig.stash[LAUNCHER_URL]))
    except MissingProgram as missing:
        _skip_or_fail(missing)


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
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading a user's function adds its folder
    settings.use(None)
    yield
    monkeypatch.undo()
    for name in variables():
        del os.environ[name]
    os.environ.update(before)
    settings.use(None)


@pytest.fixture
def one_shard():
    """For a test of what happens within a shard. `configure` then makes only one on a cluster."""


@pytest.fixture
def configure(request, redis_server, tmp_path, monkeypatch):
    """`configure(toml_text)` writes hookline.toml and returns its Settings.

    Unless the text sets them, `redis_url` is the shared server and `key_prefix` is this test's own.
    With `also_on_cluster`, or TEST_ON_CLUSTER=1 for all tests, the shared
    cluster takes the server's place.
    """
    shared, prefix = redis_server, f"test-{uuid4().hex[:12]}"
    if getattr(request, "param", None) == "cluster" or os.environ.get("TEST_ON_CLUSTER"):
        shared = request.getfixturevalue("redis_cluster")
        monkeypatch.setattr(Leases, "grant", grant_from_any_shard)
        if "one_shard" in request.fixturenames:
            prefix = f"{{{prefix}}}"
    defaults = {"redis_url": shared.url, "key_prefix": f"{prefix}:"}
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


@pytest.fixture
def worker_settings(configure):
    """Writes the settings that the worker of `celery_setup` starts on. Override it for others."""
    configure()


@pytest.fixture
def celery_worker(request, worker_settings, start_worker):
    """The worker of pytest-celery's `celery_setup`: a tuned one, but see `tuned_and_plain`."""
    return LocalWorker(start_worker(getattr(request, "param", None)))


@pytest.fixture
def celery_broker(redis_server):
    return CeleryTestBroker(LocalProcess("redis", url=redis_server.url))


@pytest.fixture
def celery_backend_cluster():
    """There is none, because the ledger holds results."""


@pytest.fixture
def celery_setup_app():
    return hookline.app
