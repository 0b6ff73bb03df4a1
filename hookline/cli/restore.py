"""`hookline restore`."""

import shutil
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import IO

import click

from hookline.cli.backup import archive_option, back_up_to, running_redis, summary
from hookline.cli.output import confirm, say, yes_option
from hookline.errors import HooklineError
from hookline.operations import backups


@click.command()
@click.argument("file", type=click.File("rb"))
@archive_option
@click.option("--no-copy", is_flag=True, help="Keep no backup of what is replaced.")
@click.option(
    "--with-tokens", is_flag=True, help="Restore the backup's tokens, even those revoked since."
)
@click.option(
    "--with-erased", is_flag=True, help="Go ahead even if some erasures can no longer be repeated."
)
@click.option("--undelete-tenants", is_flag=True, help="Restore tenants that were deleted since.")
@click.option(
    "--revert-destinations",
    is_flag=True,
    help="Restore destinations that were removed or changed since, with their old secrets.",
)
@yes_option
def command(
    file: IO[bytes],
    no_archive: bool,
    no_copy: bool,
    with_tokens: bool,
    with_erased: bool,
    undelete_tenants: bool,
    revert_destinations: bool,
    yes: bool,
) -> None:
    """Replace this deployment's Redis keys and archive with those of a backup.

    Stop the workers, receivers and jobs first, and leave Redis and the database running. FILE is
    checked before anything changes. It may also be a snapshot that Redis wrote, or "-".
    What it replaces is first backed up to before-restore-TIME.backup, in the current folder.
    Tokens stay as they are now. Erased payloads, deleted tenants, and destinations that have been
    removed or changed stay so.

    \b
    Example:
      hookline restore hookline.backup
    """
    with ExitStack() as stack:
        stack.enter_context(running_redis())
        try:
            if not file.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
            contents = backups.check(file, with_archive=not no_archive)
        except (HooklineError, OSError) as error:
            raise HooklineError(f"{str(error).rstrip('.')}. Nothing was changed.") from None
        when = f" from {contents.taken_at:%Y-%m-%d %H:%M:%S} UTC" if contents.taken_at else ""
        # Half-restored data is not worth a copy, and the first try has backed up the real data.
        keeps_copy = not no_copy and not backups.is_closed()
        fate = "is backed up first" if keeps_copy else "is lost"
        confirm(f"Restore {summary(contents)}{when}? What they replace {fate}.", yes)
        if keeps_copy:
            _keep_copy(with_archive=contents.has_archive)
        kept = backups.restore(
            file,
            contents,
            with_tokens=with_tokens,
            with_erased=with_erased,
            undelete_tenants=undelete_tenants,
            revert_destinations=revert_destinations,
        )
    say(f"Restored {summary(contents)}{when}. Check `hookline status` before workers start.")
    if names := _listed(kept.deleted_tenants):
        say(f"These tenants stay deleted: {names}. --undelete-tenants restores them.")
    if names := _listed(kept.destinations):
        say(
            f"These destinations stay removed or changed: {names}. "
            "--revert-destinations restores them."
        )
    if not with_tokens:
        say("Any API and portal tokens in the backup were left out. --with-tokens restores them.")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def _keep_copy(*, with_archive: bool) -> None:
    name = f"before-restore-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.backup"
    try:
        contents = back_up_to(name, with_archive=with_archive)
    except HooklineError as error:
        raise HooklineError(
            f"cannot back up what the restore would replace: {str(error).rstrip('.')}. "
            "Nothing was changed. --no-copy restores without that backup."
        ) from None
    say(f"Kept {summary(contents)} in {name}.")
