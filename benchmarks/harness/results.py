"""Every round's raw figures, kept in a file so that a rerun of some rows joins the others."""

import json
import os
import platform
import re
import statistics
import subprocess
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.contenders import with_bullmq
from benchmarks.harness.measures import Figures

_PACKAGES = {"hookline", "celery", "dramatiq", "taskiq", "aiohttp", "gevent", "requests", "flower"}


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        saved = json.loads(path.read_text()) if path.exists() else {}
        self.machine: str = saved.get("machine", "")
        #: By row and contender, each round's figures. An invalid round is None.
        self.rows: dict[str, dict[str, list[Figures | None]]] = saved.get("rows", {})

    def save(self, row: str, rounds: dict[str, list[Figures | None]]) -> None:
        self.rows[row] = self.rows.get(row, {}) | rounds
        self.machine = _machine()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps({"machine": self.machine, "rows": self.rows}, indent=1))

    def values(self, row: str, contender: str, figure: str) -> list[float]:
        """One for each round. There are none if any round was invalid."""
        rounds = self.rows.get(row, {}).get(contender, [])
        return [one[figure] for one in rounds if one and figure in one] if all(rounds) else []

    def median(self, row: str, contender: str, figure: str = "per_second") -> float:
        """NaN if it was not measured, which carries through to whatever is computed from it."""
        return statistics.median(self.values(row, contender, figure) or [float("nan")])


def _machine() -> str:
    banner = subprocess.check_output(["redis-server", "--version"], text=True)
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in _PACKAGES})
    versions += with_bullmq.versions()
    return (
        f"{os.cpu_count()} {platform.machine()} cores, {psutil.virtual_memory().total / 2**30:.0f} "
        f"GiB, {platform.system()}, Python {platform.python_version()}, "
        f"Redis {re.findall(r'v=([0-9.]+)', banner)[0]}, {', '.join(versions)}"
    )
