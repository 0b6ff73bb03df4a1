"""`hookline reindex`"""

import shlex
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import click

from hookline.cli import output
from hookline.cli.output import counted, say
from hookline.cli.tuning import tune_for_bulk_work


@click.command("reindex")
@click.argument("index")
@click.option(
    "--mapping",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="JSON with the new index's mappings, and any settings that are to change.",
)
@click.option("--from-source", is_flag=True, help="Read the source, and not the old index.")
@click.option(
    "--max-deletes",
    type=click.IntRange(min=0),
    metavar="N",
    help="How many fewer documents the source may give. Default: a tenth, 10 to 1,000.",
)
@click.option("--drop-old", is_flag=True, help="Delete the indexes that reindex has replaced.")
@click.option("--abort", is_flag=True, help="Delete the index that a stopped run was building.")
@output.json_option
def command(
    index: str,
    mapping: Path | None,
    from_source: bool,
    max_deletes: int | None,
    drop_old: bool,
    abort: bool,
    as_json: bool,
) -> None:
    """Build INDEX again with a new mapping, and move its alias without downtime.

    Live events go to both indexes meanwhile. If it is stopped or killed, run it again. The old
    index stays until --drop-old.

    \b
    Examples:
      hookline reindex products --mapping products.json
      hookline reindex products --drop-old
    """
    if [mapping is not None, drop_old, abort].count(True) != 1:
        raise click.UsageError("Give one of --mapping FILE, --drop-old and --abort.")
    if (from_source and not mapping) or (max_deletes is not None and not from_source):
        raise click.UsageError("--from-source needs --mapping, and --max-deletes needs both.")
    from hookline.drift import reindex

    if mapping is None:
        dropped = reindex.drop_old(index) if drop_old else [*filter(None, [reindex.abort(index)])]
        if as_json:
            output.print_json({"index": index, "dropped": dropped})
        else:
            say(f"Deleted {', '.join(dropped)}." if dropped else "There is no index to delete.")
        return
    tune_for_bulk_work()
    this = f"hookline reindex {shlex.quote(index)}"
    try:
        done = reindex.reindex(
            index, mapping, from_source=from_source, max_deletes=max_deletes, progress=_progress
        )
    except (reindex.ReindexError, KeyboardInterrupt) as error:
        why = str(error) or "it was stopped"
        if unfinished := reindex.unfinished(index):
            why += (
                f"\nEvents still go to {unfinished} as well. Run this again to go on, or "
                f"`{this} --abort`."
            )
        raise reindex.ReindexError(why) from None
    if as_json:
        output.print_json(done)
        return
    say(f"{done.alias} now points at {done.new_index}, with {counted(done.documents, 'document')}.")
    say(f"Kept: {', '.join(done.old_indexes)}. To free the space, run `{this} --drop-old`.")


def _progress(label: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    if not sys.stderr.isatty():  # there will be no bar
        click.echo(f"{label} about {counted(total, 'document')}" if total else label, err=True)
    return output.progress(label, total)
