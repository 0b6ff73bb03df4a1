"""The commands' output: lines, tables, JSON, progress and questions.

Control characters are escaped and markup is not interpreted, so no value can affect the terminal.
"""

import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import click
import msgspec

from hookline.cli.layout import NARROWEST, Column, lay_out, paint
from hookline.paging.page import one_line
from hookline.paging.wording import counted as counted

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")

# JSON does not escape these characters, and a terminal may treat them as control codes.
_CONTROL_CHARACTERS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Styled(NamedTuple):
    """A value with a style: "red", "green", "yellow", "bold", "dim", and "cyan" for a command."""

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


def say(*parts: object, err: bool = False) -> None:
    """Prints one line, made of the parts with nothing between them."""
    click.echo("".join(paint(safe(part), _styled(part).style) for part in parts), err=err)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    click.echo(_CONTROL_CHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    whole: Collection[str] = (),
    spare: Collection[str] = (),
    headed: bool = True,
) -> None:
    """Integers align right. Nothing is ever cut, and into a pipe each row is one line.

    On a terminal that is too narrow, the `spare` columns go, and then prose wraps unless its
    column is in `whole`. Ids and commands never wrap, so that they can be copied.
    """
    rows = list(rows)
    columns = []
    for place, header in enumerate(headers):
        cells = [Styled(header, "dim"), *(_styled(row[place]) for row in rows)]
        texts = [safe(cell) for cell in cells]
        numeric = any(type(cell.value) is int for cell in cells)
        is_prose = header not in whole and any(" " in t and len(t) > NARROWEST for t in texts)
        styles = [cell.style for cell in cells]
        columns.append(Column(texts, styles, numeric, is_prose, is_spare=header in spare))
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = lay_out(columns, max_width)[0 if headed and any(headers) else 1 :]
    click.echo("".join(f"{line}\n" for line in lines), nl=False)


def _styled(value: object) -> Styled:
    return value if isinstance(value, Styled) else Styled(value, "")


def facts(labelled: Mapping[str, object]) -> None:
    """A label and its value on each line. Those that are None are left out."""
    rows = [
        (Styled(k, "dim"), Styled(safe(v), _styled(v).style))
        for k, v in labelled.items()
        if v is not None
    ]
    table(["label", ""], rows, whole=["label"], headed=False)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar on standard error, if that is a terminal.

    Call what it yields with the number done and, if that has changed, the total.
    """
    if not sys.stderr.isatty():
        yield lambda done, total=None: None
        return
    from rich import progress as bars  # slow to import
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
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
