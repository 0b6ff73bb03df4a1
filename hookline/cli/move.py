"""`hookline move`."""

import json
from contextlib import nullcontext

import click

from hookline import settings
from hookline.cli.output import confirm, say, yes_option
from hookline.errors import HooklineError
from hookline.operations import moving
from hookline.paging.wording import counted
from hookline.settings.paths import private_folder
from hookline.settings.secret import Secret
from hookline.worker.private_redis import PrivateRedis


@click.command()
@click.option("--to", metavar="REDIS_URL", help='The new Redis or cluster. It may be "env:NAME".')
@click.option("--cancel", is_flag=True, help="Stay on the old Redis after an interrupted move.")
@yes_option
def command(to: str | None, cancel: bool, yes: bool) -> None:
    """Move this deployment to another Redis, or to a Redis Cluster.

    Stop the workers, receivers and jobs first. The copy is verified, and the old Redis then
    refuses all work, so that the two can never both run. If it is interrupted, run it again.

    \b
    Example:
      hookline move --to env:NEW_REDIS_URL
    """
    if bool(to) == cancel:
        raise click.UsageError("Give either --to or --cancel.")
    url, own, private = Secret(to or "").reveal(), settings.current().redis_url, PrivateRedis()
    if own is None and not private.has_data:
        raise HooklineError("there is nothing to move: `hookline up` has not run in this folder")
    # The settings may have been changed first.
    is_private = own is None or (own.reveal() == url and private.has_data)
    source = private.url if is_private else None
    with private.unless_running() if is_private else nullcontext():
        if cancel:
            was_moving = moving.cancel_move(source=source)
            say("The move is cancelled." if was_moving else "No move was under way.")
            return
        moving.check_move(url, source=source)
        whence = "the private Redis" if is_private else "the Redis in redis_url"
        confirm(f"Move this deployment from {whence}, which will then refuse all work?", yes)
        say("Copying. If this is interrupted, run it again.", err=True)
        moved = moving.move(url, source=source)
    _report(moved, Secret(to or ""), is_private)


def _report(moved: moving.Moved, to: Secret, is_private: bool) -> None:
    where = f"a cluster, in {moved.shards} shards" if moved.shards > 1 else "the new Redis"
    say(
        f"Moved to {where}, and verified: {counted(moved.pending, 'pending event')}, "
        f"{counted(moved.dead, 'dead letter')} and {counted(moved.marks, 'remembered id')}."
    )
    say(f"Before you start anything, see that {settings.settings_path()} has:")
    say(f"  redis_url = {json.dumps(to.written if to.is_reference else 'THE URL THAT YOU GAVE')}")
    archive = private_folder() / "archive.sqlite"
    if is_private and settings.current().archive.url is None and archive.exists():
        say("  [archive]")
        say(f"  url = {json.dumps(f'sqlite:///{archive}', ensure_ascii=False)}")
