import pytest
from urllib3.connection import HTTPConnection, HTTPSConnection

from hookline.internals import DEFINES, missing_internals
from tests.support.workers import PLAIN_CELERY

RENAME = """
import sys
if "gevent" in sys.orig_argv:  # before urllib3 imports ssl
    from gevent import monkey
    monkey.patch_all()
from urllib3.connection import HTTPConnection
HTTPConnection._open_socket = HTTPConnection._new_conn
del HTTPConnection._new_conn
"""


def test_the_installed_libraries_have_every_part():
    assert missing_internals(*DEFINES) == []


def test_a_method_that_is_kept_but_no_longer_called_counts_as_missing(monkeypatch):
    monkeypatch.setattr(HTTPSConnection, "connect", lambda self: self._open_socket())
    assert hasattr(HTTPConnection, "_new_conn")
    [problem] = missing_internals("urllib3")
    assert "HTTPSConnection._new_conn" in problem


@pytest.mark.parametrize("argv", [None, PLAIN_CELERY], ids=["tuned", "plain"])
def test_a_worker_refuses_to_start_without_the_address_guard(
    configure, start_worker, tmp_path, argv
):
    configure()
    (tmp_path / "sitecustomize.py").write_text(RENAME)
    worker = start_worker(argv, {"PYTHONPATH": str(tmp_path)}, wait=False)
    assert worker.process.wait(60) == 78
    assert "no longer has urllib3.connection.HTTPConnection._new_conn" in worker.output
