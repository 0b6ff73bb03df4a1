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
@click.option("--undelete-tenants", is_flag=True, help="Restore tenants that were deleted since.")
@yes_option
def command(
    file: IO[bytes],
    no_archive: bool,
    no_copy: bool,
    with_tokens: bool,
    undelete_tenants: bool,
    yes: bool,
) -> None:
    """Replace this deployment's Redis keys and archive with those of a backup.

    Stop the workers, receivers and jobs first, and leave Redis and the database running. FILE is
    checked before anything changes. It may also be a snapshot that Redis wrote, or "-".
    What it replaces is first backed up to before-restore-TIME.backup, in the current folder.
    Tokens stay as they are now, and deleted tenants stay deleted.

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
        deleted = backups.restore(
            file, contents, with_tokens=with_tokens, undelete_tenants=undelete_tenants
        )
    say(f"Restored {summary(contents)}{when}. Check `hookline status` before workers start.")
    if deleted:
        names = ", ".join(deleted[:20]) + (", ..." if len(deleted) > 20 else "")
        say(f"These tenants stay deleted: {names}. --undelete-tenants restores them.")
    if not with_tokens:
        say("Any API and portal tokens in the backup were left out. --with-tokens restores them.")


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
