"""The portal's pages over HTTP, for a tenant with a long history and one with many endpoints."""

from functools import partial

from benchmarks.harness.measures import Figures, Row, median_ms
from benchmarks.harness.rig import InvalidRound, Rig, http
from benchmarks.harness.tenant_rows import URL, add_history, message_id
from benchmarks.scenarios.api import start
from hookline import tenants

#: Tenants, rows in the archive, and the endpoints of t1. A tenth of the rows are t0's.
SIZES = {"small": (10, 100, 2), "large": (200, 1_000_000, 50)}
PAGES = [
    "/",
    "/endpoint?endpoint=orders",
    "/deliveries",
    "/deliveries?state=failed",
    "/deliveries?type=rare",
    f"/deliveries?id={message_id(0)}",
    f"/delivery?id={message_id(0)}&endpoint=orders",
    "/edit?endpoint=orders",
    "/recover?endpoint=orders",
]


def add_endpoints(count: int) -> list[str]:
    """Gives t1 so many in all. Returns the portal keys of t0 and t1."""
    for number in range(1, count):
        tenants.tenant("t1").destinations.add(f"orders-{number}", f"{URL}/{number}")
    return [tenants.tenant(id).portal_url().partition("#key=")[2] for id in ("t0", "t1")]


def _get(port: int, key: str, page: str) -> None:
    headers = {"authorization": f"Bearer {key}"}
    answer = http.get(f"http://127.0.0.1:{port}/portal{page}", headers=headers)
    if answer.status_code != 200:
        raise InvalidRound(f"{page} answered {answer.status_code}: {answer.text}")


def measure(rig: Rig, size: str) -> Figures:
    count, rows, endpoints = SIZES[size]
    rig.env |= {"HOOKLINE_API__PORTAL_RATE": "1000"}
    server = start(rig, size, count)
    keys = rig.call(add_endpoints, count=endpoints)
    rows = rig.call(add_history, count=count, rows=rig.scaled(rows))
    slowest = {
        page: max(median_ms(partial(_get, server.port, key, page), 5) for key in keys)
        for page in PAGES
    }
    return slowest | {"slowest_ms": max(slowest.values()), "rows": rows}


ROWS = [Row("portal", "The portal's pages", list(SIZES), measure, once=True)]
