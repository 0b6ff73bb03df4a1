"""The blocking POST that stock Celery and Dramatiq share."""

import os
from functools import cache
from typing import TYPE_CHECKING

from benchmarks.contenders import SLOTS, TIMEOUT, calm_collector, url_of
from benchmarks.harness.events import signed

if TYPE_CHECKING:
    import requests


@cache
def session() -> "requests.Session":
    # Imported here, so that a process that only enqueues starts as quickly as it can.
    import ssl

    import requests

    calm_collector()
    session = requests.Session()
    session.trust_env = False
    adapter = requests.adapters.HTTPAdapter(pool_maxsize=SLOTS)
    if ca_file := os.environ.get("BENCH_CA"):
        # One context for all connections: by default each would load the CA file again.
        context = ssl.create_default_context(cafile=ca_file)
        adapter.init_poolmanager(1, SLOTS, ssl_context=context)
        adapter.cert_verify = lambda *_: None  # type: ignore[method-assign]
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


def post(destination: str, text: str, event_id: str) -> bool:
    body, headers = signed(event_id, text)
    try:
        return session().post(url_of(destination), body, headers=headers, timeout=TIMEOUT).ok
    except OSError:
        return False
