"""How the demo looks."""

import io
import sys
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from hookline import operations
from hookline.cli.demo.deployment import Deployment
from hookline.cli.demo.receivers import BEHAVIOURS, Receivers
from hookline.operations.jobs import StateCounts
from hookline.paging.page import Page

_WIDTH, _BAR = 100, 15
#: Pauses are skipped after this many seconds, so that a slow machine still ends within 20.
_SKIP_PAUSES_AFTER = 13


class Screen:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # for a terminal that is not UTF-8
        self._console = Console(highlight=False, width=min(Console().width, _WIDTH))
        self._step = 0
        self._skip_pauses_at = time.monotonic() + _SKIP_PAUSES_AFTER

    def say(self, markup: str = "") -> None:
        """Prints rich markup, so it must not be given text from outside the tour."""
        self._console.print(markup)

    def heading(self, title: str) -> None:
        self._step += 1
        self.say(f"\n[bold cyan]{self._step}[/] [bold]{title}[/]")

    def note(self, markup: str) -> None:
        self._console.print(Padding.indent(markup, 2))

    def pause(self, seconds: float) -> None:
        """Gives the viewer time to read, if the output is a terminal."""
        if self._console.is_terminal:
            time.sleep(max(min(seconds, self._skip_pauses_at - time.monotonic()), 0))

    def wait(self, deployment: Deployment, what: str, is_done: Callable[[], object]) -> None:
        with self._console.status(f"[dim]{what}"):
            deployment.until(is_done)

    def follow(self, deployment: Deployment, names: list[str]) -> None:
        """The ledger's counts beside the receivers' own, live, until nothing is pending."""
        with Live(console=self._console, auto_refresh=False, transient=True) as live:

            def redraw() -> bool:
                status = operations.status()
                live.update(_board(status, deployment.receivers, names), refresh=True)
                return not status.pending

            deployment.until(redraw)
        self._console.print(_board(operations.status(), deployment.receivers, names))

    def page(self, page: Page) -> None:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="dim", no_wrap=True)
        facts.add_column(overflow="fold")
        for label, fact in page.facts().items():
            facts.add_row(label, Text(fact, "bold cyan" if label == "Run" else ""))
        title = Text(page.title(), "bold red")
        panel = Panel(facts, title=title, title_align="left", border_style="red", expand=False)
        self._console.print(Padding.indent(panel, 2))


def _board(status: operations.Status, receivers: Receivers, names: list[str]) -> Padding:
    board = Table(box=None, pad_edge=False, header_style="dim")
    board.add_column("Receiver", no_wrap=True)
    board.add_column("", no_wrap=True)
    board.add_column("Delivered", justify="right")
    board.add_column("Dead", justify="right")
    board.add_column("It answered")
    lanes = {lane.name: lane for lane in status.destinations}
    for name in names:
        lane = lanes[name]
        board.add_row(
            Text.assemble(f"{name:<10}", (f"{BEHAVIOURS[name]:<10}", "dim")),
            _bar(lane),
            str(lane.delivered),
            Text(str(lane.dead), "bold red" if lane.dead else "dim"),
            _answers(receivers, name),
        )
    return Padding(board, (1, 0, 1, 2), expand=False)


def _bar(counts: StateCounts) -> Text:
    good, bad = (_BAR * n // max(counts.accepted, 1) for n in (counts.delivered, counts.dead))
    return Text.assemble(
        ("━" * good, "green"), ("╌" * bad, "red"), ("·" * (_BAR - good - bad), "dim")
    )


def _answers(receivers: Receivers, name: str) -> Text:
    styles: dict[int | None, str] = {200: "green", 401: "red"}
    counts = sorted(receivers.answers(name).items(), key=lambda item: item[0] or 999)
    return Text(" ").join(
        Text.assemble((str(status or "hang-up"), styles.get(status, "yellow")), (f"×{n}", "dim"))
        for status, n in counts
    )
