"""How commands talk: lines, tables, JSON, progress and questions.

Whatever passes through here stays text: no escape code and no markup in it takes effect.
rich is slow to import, so it is imported only to draw.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import click
import msgspec

from hookline.paging.page import one_line

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")

# JSON lets these through as they are, and a terminal may obey them.
_OBEYED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Styled(NamedTuple):
    """A value with a style: one of "red", "green", "yellow", "cyan", "bold" and "dim"."""

    value: object
    style: str


def safe(value: object) -> str:
    """One line: control characters are spelt out, integers grouped, and None is a dash."""
    if isinstance(value, Styled):
        return safe(value.value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    if type(value) is int:
        return f"{value:,}"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else one_line(text, 10 * len(text))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def say(*parts: object, err: bool = False) -> None:
    """Prints one line, made of the parts with nothing between them."""
    click.echo("".join(map(_ansi, parts)), err=err)


def _ansi(part: object) -> str:
    if not isinstance(part, Styled) or not part.style:
        return safe(part)
    if part.style in ("bold", "dim"):
        return click.style(
            safe(part), bold=part.style == "bold" or None, dim=part.style == "dim" or None
        )
    return click.style(safe(part), fg=part.style)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    click.echo(_OBEYED.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def _console(*, err: bool = False) -> "Console":
    from rich.console import Console

    # Into a pipe or a file, a row stays on one line however long it is.
    width = None if (sys.stderr if err else sys.stdout).isatty() else 10_000
    return Console(stderr=err, width=width, markup=False, emoji=False, highlight=False)


def _text(cell: object) -> "Text":
    from rich.text import Text

    return Text(safe(cell), cell.style if isinstance(cell, Styled) else "")


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, whole: Collection[str] = ()
) -> None:
    """Integers align right. The columns named in `whole` hold what people copy, and never wrap."""
    from rich.table import Table

    rows = list(rows)
    drawn = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for place, header in enumerate(headers):
        cells = (row[place] for row in rows)
        numeric = any(type(c.value if isinstance(c, Styled) else c) is int for c in cells)
        short = max((len(safe(row[place])) for row in rows), default=0) <= 40
        drawn.add_column(
            header,
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=numeric or (header in whole and short),
        )
    for row in rows:
        drawn.add_row(*map(_text, row))
    console = _console()
    with console.capture() as capture:
        console.print(drawn)
    click.echo("".join(line.rstrip() + "\n" for line in capture.get().splitlines()), nl=False)


def facts(labelled: Mapping[str, object]) -> None:
    """A label and its value on each line. Those that are None are left out."""
    rows = [(Styled(k, "dim"), _worded(v)) for k, v in labelled.items() if v is not None]
    table(["", ""], rows)


def _worded(value: object) -> Styled:
    return Styled(safe(value), value.style if isinstance(value, Styled) else "")


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar on standard error, if that is a terminal.

    Call what it yields with the number done and, if that has changed, the total.
    """
    if not sys.stderr.isatty():
        yield lambda done, total=None: None
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=_console(err=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(safe(label), total=total)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def confirm(question: str, yes: bool) -> None:
    """Returns only if the answer is yes. With no terminal to ask at, it is an error."""
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError(f"{safe(question)} There is no terminal to ask at, so pass --yes.")
    click.confirm(safe(question), abort=True, err=True)
