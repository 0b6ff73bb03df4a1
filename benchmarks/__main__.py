"""`python -m benchmarks`"""

import resource
import signal
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

import click
import psutil

from benchmarks import scenarios
from benchmarks.harness.measures import Figures, Row
from benchmarks.harness.results import Results
from benchmarks.harness.rig import ROOT, InvalidRound, Rig
from benchmarks.report import page, targets
from tests.support.server_process import MissingProgram

ROWS = scenarios.rows()


def _round(row: Row, contender: str, scale: float, minutes: float | None) -> Figures | None:
    began, figures = time.monotonic(), None
    try:
        with Rig(scale, minutes and minutes * 60) as rig:
            figures = row.measure(rig, contender)
        text = "  ".join(f"{name}={value:,.1f}" for name, value in figures.items())
    except (InvalidRound, MissingProgram, OSError, psutil.Error) as error:
        text = f"INVALID: {error}"
    click.echo(f"{row.name:20} {contender:15} {time.monotonic() - began:4.0f} s  {text}")
    return figures


def _matching(patterns: tuple[str, ...]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatch(row.name, pattern) for row in ROWS):
            raise click.UsageError(f"no row is called {pattern!r}; --help lists them")
    return [row for row in ROWS if any(fnmatch(row.name, pattern) for pattern in patterns)]


@click.command(epilog="\b\nRows:\n" + "\n".join(f"  {row.name:20} {row.title}" for row in ROWS))
@click.option("--only", multiple=True, default=["*"], help="A row, or a pattern. Repeatable.")
@click.option("--contenders", default="", help="Such as hookline,taskiq. Left out: all of them.")
@click.option("--rounds", type=click.IntRange(0), default=3, help="3 by default; 0 only reports.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Of each load.")
@click.option("--minutes", type=float, help="After which `long-run` stops sending, and reports.")
@click.option("--results", "path", type=Path, help="The JSON file that this run is merged into.")
@click.option("--write", is_flag=True, help="Rewrite the tables and chart of docs/performance.md.")
def main(
    only: tuple[str, ...],
    contenders: str,
    rounds: int,
    scale: float,
    minutes: float | None,
    path: Path,
    write: bool,
) -> None:
    """Measure Hookline beside other queues. Exits with 1 if any round was invalid."""
    wanted = set(contenders.replace(",", " ").split())
    if unknown := wanted - {name for row in ROWS for name in row.contenders}:
        raise click.UsageError(f"no row has a contender called {min(unknown)!r}")
    # Exiting by an exception is what ends the round's processes.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))

    results, valid = Results(path or ROOT / f".cache/benchmarks/scale-{scale:g}.json"), True
    for row in _matching(only) if rounds else []:
        names = [name for name in row.contenders if name in wanted or not wanted]
        measured: dict[str, list[Figures | None]] = {name: [] for name in names}
        for number in range(1 if row.once else rounds):
            # The order turns, so that no contender always follows the same one.
            first = number % max(len(names), 1)
            for name in names[first:] + names[:first]:
                measured[name].append(_round(row, name, scale, minutes))
        results.save(row.name, measured)
        valid &= all(all(figures) for figures in measured.values())
    if write:
        page.write(results, scale, ROOT / "docs")
    click.echo(f"\n{targets.table(results)}\n\nRaw results: {results.path}")
    sys.exit(not valid)


if __name__ == "__main__":
    main()
