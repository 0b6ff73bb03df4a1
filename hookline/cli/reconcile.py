"""`hookline reconcile`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from hookline.cli import output
from hookline.cli.output import Styled, counted, say
from hookline.cli.tuning import tune_for_bulk_work
from hookline.settings.source import ColumnType

if TYPE_CHECKING:
    from hookline.drift.report import Report

#: The kinds of drift that the summary names only if there is some.
_RARE = ("different", "concurrent", "resurrected")
_PASS_AS_OF = (
    "A file's date does not show when its rows were read. To have older orphans deleted, give the "
    "time when the export began, as in --as-of 2027-01-14T09:30:00Z."
)

from_option = click.option(
    "--from",
    "export",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Use this JSON Lines or CSV export as the source.",
)


def _types(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    types = {name: kind for name, _, kind in (pair.rpartition("=") for pair in given)}
    if "" in types or not set(types.values()) <= set(get_args(ColumnType)):
        raise click.BadParameter(
            f"write COLUMN=TYPE, with one of {', '.join(get_args(ColumnType))}"
        )
    return types


def _time(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        moment = datetime.min
    if moment and moment.tzinfo is None:
        raise click.BadParameter("write a time with its zone, such as 2027-01-14T09:30:00Z")
    if moment and moment > datetime.now(UTC):
        raise click.BadParameter("that is in the future; give the time when the export began")
    return moment


@click.command("reconcile")
@click.argument("index")
@from_option
@click.option("--apply", is_flag=True, help="Repair the index. Without it, nothing changes.")
@click.option(
    "--max-deletes",
    type=click.IntRange(min=0),
    metavar="N",
    help="Delete nothing if there are more orphans. Default: a tenth of the index, 10 to 1,000.",
)
@click.option(
    "--as-of",
    callback=_time,
    metavar="TIME",
    help="When the export began. Without it, no orphan is deleted.",
)
@click.option(
    "--type",
    "types",
    multiple=True,
    callback=_types,
    metavar="COLUMN=TYPE",
    help="Read a CSV column as text, number, boolean, timestamp or json.",
)
@click.option("--trust-ids", is_flag=True, help="Take ids that look altered as they are.")
@click.option(
    "--examples",
    type=click.IntRange(min=0),
    default=10,
    metavar="N",
    show_default=True,
    help="Documents to list of each kind.",
)
@output.json_option
def command(index: str, export: Path | None, as_json: bool, **options: Any) -> None:
    """Compare INDEX with its source, by version and content. Exits 1 while drift remains.

    --apply writes missing, stale and different documents, deletes orphans, and sends to review
    those that are ahead. Live events may keep flowing. On an empty index it is a full rebuild.

    \b
    Examples:
      hookline reconcile products
      hookline reconcile products --from products.csv --apply --as-of 2026-11-14T09:30:00Z
    """
    tune_for_bulk_work()
    from hookline.drift.reconcile import reconcile
    from hookline.search.sources import SourceError

    try:
        report = reconcile(index, export, progress=output.progress, **options)
    except SourceError as error:
        said = f" ({error.excerpt})" if error.excerpt else ""
        raise SourceError(f"{error}{said}\nNothing was changed.") from None
    if as_json:
        output.print_json(report)
    else:
        _print(report, export is not None, dated=options["as_of"] is not None)
    raise SystemExit(0 if report.in_sync else 1)


def _print(report: "Report", is_export: bool, dated: bool) -> None:
    from hookline.drift.report import KINDS
    from hookline.search.versions import version_text

    documents, rows = (
        counted(report.index_documents, "document"),
        counted(report.source_rows, "row"),
    )
    as_of = (", as of " if dated else ", no later than ", report.as_of) if report.as_of else ()
    say(Styled(report.index, "bold"), f" has {documents}; {report.source} has {rows}", *as_of, ".")
    kinds = [kind for kind in KINDS if kind not in _RARE or getattr(report, kind)]
    say(", ".join(f"{getattr(report, kind):,} {kind}" for kind in kinds))
    if report.examples:
        say()
        output.table(
            ["drift", "id", "source", "index"],
            (
                (e.kind, e.id, version_text(e.source_version), version_text(e.index_version))
                for e in report.examples
            ),
            whole=["id"],
        )
        if more := max(0, report.found - len(report.examples)):
            say(Styled(f"and {more:,} more; --examples N lists more", "dim"))
    say()
    if report.caught_up:
        say(f"Live events overtook {counted(report.caught_up, 'difference')} during the run.")
    if report.spared:
        spared = counted(report.spared, "document")
        if is_export:
            advice = "Export again to judge them." if dated else _PASS_AS_OF
            say(f"Left alone: {spared} that may be newer than the export. {advice}")
        else:
            say(f"Left alone: {spared} that the source may yet get. Run again after its `lag`.")
    if report.applied:
        say(f"Wrote {report.written:,} and deleted {report.deleted:,}.")
    if report.reviewed:
        say(f"Sent to `hookline review`: {report.reviewed:,}, of which {report.newly_filed:,} new.")
    if report.kept:
        say(f"A reviewer chose to keep {counted(report.kept, 'document')} as the index has it.")
    for problem in report.problems:
        say(Styled(problem[0].upper() + problem[1:] + ".", "red"))
    if report.in_sync:
        say(Styled("The index matches its source.", "green"))
    elif report.remaining:
        hint = "" if report.applied else " Nothing was changed; --apply repairs what it safely can."
        say(Styled(f"Drift remains in {counted(report.remaining, 'document')}.", "yellow"), hint)
