"""Putting a run's results into docs/performance.md and its chart."""

import re
from pathlib import Path

from benchmarks.harness.results import Results
from benchmarks.report import tables
from benchmarks.report.chart import chart

_MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(results: Results, scale: float, docs: Path) -> None:
    """The text outside the markers stays as it is."""
    scaled = "" if scale == 1 else f" **Every load was scaled by {scale:g}.**"
    picture = "![Deliveries a second, as in the tables above](images/performance.svg)"
    parts = {
        "machine": f"Measured on {results.machine}.{scaled}",
        "headline": tables.headline(results),
        "deliveries": f"{tables.deliveries(results)}\n\n{picture}",
        "costs": tables.costs(results),
        "paths": tables.paths(results),
        "size": tables.size(results),
        "archive": tables.archive(results),
        "cluster": tables.cluster(results),
        "long_run": tables.long_run(results),
        "pages": tables.pages(results),
    }
    page = docs / "performance.md"
    text = _MARKED.sub(lambda m: f"{m[1]}\n{parts[m[2]]}\n\n{m[3]}", page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    (docs / "images").mkdir(exist_ok=True)
    (docs / "images/performance.svg").write_text(chart(results), "utf-8")
