"""What an archive costs: the base case of deliveries, on payloads that all differ."""

from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.rig import Rig
from benchmarks.scenarios.deliveries import TIMED, Backlog

ARCHIVES = {"none": "No archive", "sqlite": "SQLite", "postgresql": "PostgreSQL"}


def measure(rig: Rig, archive: str) -> Figures:
    backlog = Backlog(size=None, timed=TIMED["hookline-sqlite"])
    return backlog(rig, "hookline" if archive == "none" else f"hookline-{archive}")


ROWS = [Row("archive", "Deliveries with an archive, and without", list(ARCHIVES), measure)]
