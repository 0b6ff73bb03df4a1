"""`hookline review`"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import IO, Any

import click

from hookline.cli import output, review_editor
from hookline.cli.output import Styled, counted, say
from hookline.cli.review_output import (
    FLAGS,
    print_count,
    print_exactly,
    print_item,
    print_report,
    typed_name,
)
from hookline.drift import review, selection
from hookline.drift.bulk_review import resolve_many
from hookline.drift.items import record_named
from hookline.drift.review import Choice, Selection, Shown
from hookline.errors import HooklineError
from hookline.search.change import Document


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options have the names of `Selection`'s fields."""
    for option in (
        click.option("--id", "document_id", help="Only the items of the document with this id."),
        click.option("--sender", help="Only the items from this sender."),
        click.option("--kind", type=click.Choice(selection.KINDS), help="Only this kind of item."),
        click.option("--index", help="Only the items of this index."),
    ):
        command = option(command)
    return command


@click.group("review", invoke_without_command=True)
@filter_options
@click.option("--limit", type=click.IntRange(min=1), default=5, show_default=True)
@output.json_option
@click.pass_context
def command(ctx: click.Context, /, limit: int, as_json: bool, **filters: Any) -> None:
    """Settle what needs a person: ties, concurrent versions, refused documents, and drift.

    With no command, it shows both sides of the newest items.

    \b
    Examples:
      hookline review --id 1042
      hookline review step --kind tie
      hookline review resolve evt_42 --keep incoming
      hookline review resolve --all --kind orphaned --keep incoming
      hookline review resolve evt_42 --edit --document fixed.json --token 3f9a0c51be72
    """
    if ctx.invoked_subcommand:
        if any(filters.values()):
            raise click.UsageError(f"Put the filters after `{ctx.invoked_subcommand}`.")
        return
    page = review.list_items(where=Selection(**filters), limit=limit)
    items = [review.get_item(item.ref) for item in page.items]
    if as_json:
        print_exactly(items)
        return
    for shown in items:
        print_item(shown)
        say()
    print_count(page, filtered=any(filters.values()))


@command.command("list")
@filter_options
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
@output.json_option
def list_items(limit: int, as_json: bool, **filters: Any) -> None:
    """List the items, newest first."""
    page = review.list_items(where=Selection(**filters), limit=limit)
    if as_json:
        output.print_json(page)
        return
    if page.items:
        rows = ((i.event_id, i.kind, i.index, i.document_id, i.sender, i.at) for i in page.items)
        output.table(["item", "kind", "index", "document", "sender", "since"], rows, whole=["item"])
    print_count(page, filtered=any(filters.values()))


@command.command()
@click.argument("item")
@output.json_option
def show(item: str, as_json: bool) -> None:
    """Show both sides of ITEM, and the token that `resolve` takes."""
    (print_exactly if as_json else print_item)(review.get_item(item))


@command.command()
@filter_options
def step(**filters: Any) -> None:
    """Show the items one after another, and ask for a choice at each."""
    for record, _ in selection.walk(Selection(**filters)):
        try:
            while not _ask_about(review.get_item(record.ref)):
                say()
        except review.AlreadyResolved as error:
            say(Styled(f"{error}.", "yellow"))
        say()
    left = selection.count(Selection(**filters))
    say(f"That was the last; {counted(left, 'item')} left." if left else "Nothing more waits.")


def _ask_about(shown: Shown) -> bool:
    """Returns False if the choice was refused, so that the item is to be shown again."""
    print_item(shown, with_command=False)
    answers = click.Choice([*shown.choices, "skip", "quit"])
    answer: Any = click.prompt("Choose", type=answers, default="skip")
    if answer == "quit":
        raise click.exceptions.Exit
    if answer == "skip":
        return True
    if answer == "discard" and not click.confirm("Drop its payload for good?"):
        return False
    try:
        done = _resolve(shown, answer, shown.token, None)
    except review.NotResolved as error:
        say(Styled(f"Not resolved: {error}.", "yellow"), f" {error.excerpt or ''}")
        return isinstance(error, review.Overtaken)
    say(f"Resolved {done.item.event_id}: {done.summary}.")
    return True


@command.command()
@click.argument("items", nargs=-1, metavar="[ITEM]...")
@click.option("--keep", type=click.Choice(["index", "incoming"]), help="Keep one side as it is.")
@click.option("--edit", is_flag=True, help="Store an edited document. Opens $EDITOR.")
@click.option("--document", type=click.File("rb"), help="The edited document, as a JSON file.")
@click.option("--refetch", is_flag=True, help="Store what the source has now.")
@click.option("--discard", is_flag=True, help="Drop the incoming side, and count it as discarded.")
@click.option(
    "--token", help="From `review show`. Without it, the item is shown and you are asked."
)
@click.option("--all", "everything", is_flag=True, help="Every item that the filters match.")
@filter_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask before resolving many items.")
@output.json_option
def resolve(
    items: tuple[str, ...],
    keep: Choice | None,
    edit: bool,
    document: IO[bytes] | None,
    refetch: bool,
    discard: bool,
    token: str | None,
    everything: bool,
    yes: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Settle one ITEM or many. Nothing is written over a document that has changed since."""
    flags: dict[Choice, object] = {"edit": edit or document, "refetch": refetch, "discard": discard}
    choices = [choice for choice, given in flags.items() if given] + ([keep] if keep else [])
    if len(choices) != 1:
        raise click.UsageError(f"Give one of {', '.join(FLAGS.values())}.")
    [choice], filtered = choices, any(filters.values())
    if not (items or everything or filtered) or (items and everything):
        raise click.UsageError("Name the items, or give filters or --all.")
    if len(items) == 1 and not filtered:
        _resolve_one(items[0], choice, token, document, as_json)
    elif choice == "edit" or token:
        raise click.UsageError("An edit or a token is for one item; name just that one.")
    else:
        refs = [record_named(item).ref for item in items] or None
        _resolve_many(Selection(refs=refs, **filters).pinned(), choice, yes, as_json)


def _resolve_one(
    item: str, choice: Choice, token: str | None, file: IO[bytes] | None, as_json: bool
) -> None:
    shown, at_terminal = review.get_item(item), bool(sys.stdin and sys.stdin.isatty())
    if token is None:
        if not at_terminal:
            raise click.UsageError("Pass the --token that `hookline review show` printed.")
        print_item(shown, with_command=False)
        output.confirm(f"Resolve it with {FLAGS[choice]}?", yes=False)
    if choice == "edit" and not (file or at_terminal):
        raise click.UsageError("There is no terminal to edit at, so pass --document FILE.")
    place = selection.cursor_of(shown.item.ref)
    try:
        document = review_editor.parsed(file.read()) if file else None
        done = _resolve(shown, choice, token or shown.token, document)
    except review.NotResolved as error:
        raise HooklineError(f"{error}\n{error.excerpt}" if error.excerpt else error) from None
    if as_json:
        output.print_json(done)
        return
    say(f"Resolved {done.item.event_id}: {done.summary}.")
    following = selection.next_after(Selection(), place)
    for found in review.list_items(where=Selection(refs=[following])).items if following else ():
        say("Next: ", Styled(f"hookline review show {typed_name(found)}", "cyan"))


def _resolve(
    shown: Shown, choice: Choice, token: str, document: Document | None
) -> review.Resolution:
    start = shown.draft if choice == "edit" and document is None else None
    with nullcontext(document) if start is None else review_editor.edited(start) as edited:
        return review.resolve(shown.item.ref, choice, token, document=edited)


def _resolve_many(where: Selection, choice: Choice, yes: bool, as_json: bool) -> None:
    kinds = selection.count_by_kind(where)
    if total := sum(kinds.values()):
        parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        output.confirm(f"Resolve {counted(total, 'item')} ({parts}) with {FLAGS[choice]}?", yes)
    with output.progress("Resolving", total) as advance:
        report = resolve_many(where, choice, on_progress=lambda r: advance(r.count + r.overtaken))
    if as_json:
        output.print_json(report)
    else:
        print_report(report, choice)
    raise SystemExit(1 if report.refused else 0)
