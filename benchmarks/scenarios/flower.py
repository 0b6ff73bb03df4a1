"""The first row of deliveries again, with Flower watching."""

from benchmarks.contenders import PROCESSES, celery, program
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.producer import module_of
from benchmarks.harness.rig import Rig, http
from benchmarks.scenarios.deliveries import Backlog, start_workers
from tests.support.waiting import free_port


def enable_events(contender: str) -> int:
    """Flower asks for this every 5 s, which a round could miss. Returns how many replied."""
    app = module_of(contender).app
    with app.connection() as connection:
        return len(app.control.enable_events(reply=True, limit=PROCESSES, connection=connection))


def measure(rig: Rig, contender: str) -> Figures:
    backlog, port = Backlog(), free_port()
    receiver = backlog.prepare(rig)
    rig.env["BENCH_EVENTS"] = "on"
    workers = start_workers(rig, contender)
    ours = program("hookline", f"flower --port {port}")
    stock = celery(f"flower --address=127.0.0.1 --port={port}")
    rig.serve(ours if contender == "hookline" else stock, port)
    rig.until(lambda: rig.call(enable_events, contender=contender) == PROCESSES, "task events")

    for worker in workers:
        worker.suspend()
    backlog.fill(rig, contender)
    for worker in workers:
        worker.resume()
    figures = backlog.drain(rig, contender, receiver, workers)
    metrics = f"http://127.0.0.1:{port}/metrics"
    rig.until(lambda: "task-succeeded" in http.get(metrics).text, "Flower to count a task")
    return figures


ROWS = [Row("deliveries-flower", "With Flower", ["hookline", "celery"], measure)]
