"""Signed requests accepted a second by one server process, with no worker running."""

from benchmarks.contenders import program
from benchmarks.harness.events import SECRET
from benchmarks.harness.load import post_all
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.receiver import Receiver
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.enqueue import check_stored
from tests.support.waiting import free_port

COUNTS = {"hookline": 20_000, "celery": 5000}


def start_server(rig: Rig, contender: str, engine: str, index: str) -> int:
    """Returns the port at which it takes events for that index."""
    rig.env["BENCH_INDEX"] = f"{engine}/{index}"
    rig.configure(
        f'[senders.shop]\nscheme = "standard"\nsecrets = ["{SECRET}"]\nindex = "{index}"\n'
        f'[indexes.{index}]\nurl = "{engine}"\n'
    )
    port = free_port()
    options = f"--port {port} --loop uvloop --http httptools --no-access-log --no-proxy-headers"
    plain = program("uvicorn", f"benchmarks.contenders.plain_handler:app {options}")
    ours = program("hookline", f"receive --port {port}")
    rig.serve(ours if contender == "hookline" else plain, port)
    return port


def measure(rig: Rig, contender: str) -> Figures:
    port = start_server(rig, contender, Receiver(rig).url, "unused")
    warm, count = rig.scaled(500), rig.scaled(COUNTS[contender])
    post_all(port, range(warm))
    seconds = post_all(port, range(warm, warm + count))
    check_stored(rig, contender, warm + count)
    return {"per_second": count / seconds}


ROWS = [Row("inbound", "Inbound requests", list(COUNTS), measure)]
