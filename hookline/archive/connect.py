"""The archive that the settings name, once Redis agrees that it is this deployment's."""

from typing import TYPE_CHECKING

from hookline import settings
from hookline.errors import ArchiveUnavailable
from hookline.isolation import is_isolated, refuse_if_isolated
from hookline.ledger import Ledger, current_ledger

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

HOW_TO_GET_ONE = (
    'Set `url` under [archive] to "postgresql://USER:PASSWORD@HOST/NAME" or, if everything runs '
    'on one machine, to "sqlite:///archive.sqlite".'
)

#: The URL and the ledger that it was opened for, and the archive.
_current: "tuple[str, Ledger, Archive] | None" = None


def current_archive(needed_for: str = "this") -> "Archive":
    """Raises ArchiveUnavailable, which says how to get one if the deployment has none."""
    refuse_if_isolated("the archive")
    if (archive := find_archive()) is None:
        raise ArchiveUnavailable(
            f"{needed_for} needs an archive, and the settings name none. {HOW_TO_GET_ONE}"
        )
    return archive


def find_archive() -> "Archive | None":
    """None if the settings name none, or under the test outbox. It creates or upgrades tables."""
    global _current
    if is_isolated() or (url := settings.current().archive_url()) is None:
        return None
    ledger = current_ledger()
    if _current is None or _current[0] != url or _current[1] is not ledger:
        # The archive in .hookline/ is the private Redis's by definition, even if it is a new file.
        return open_archive(adopt=settings.current().archive.url is None)
    return _current[2]


def open_archive(*, adopt: bool) -> "Archive":
    """Opens it anew. `adopt` makes it the deployment's archive even if another one has been."""
    global _current
    from hookline.archive.archive import Archive

    ledger, now = current_ledger(), settings.current()
    if (url := now.archive_url()) is None:
        return current_archive()
    bound = ledger.changes.archive()  # first, so that no file is made where no Redis runs
    archive = Archive(url)
    try:
        archive.open(now.key_prefix, adopt=adopt)
        # Ask Redis again, since another process may have just bound the archive and copied to it.
        if not (bound or adopt or archive.log.is_empty() or ledger.changes.archive()):
            ledger.identity.note_used_archive()
        if bound != archive.id and ledger.changes.bind(archive.id, replace=adopt) != archive.id:
            raise ArchiveUnavailable(
                f"{archive.name} is not the archive that this deployment has been using. Correct "
                "[archive] url, or run `hookline archive adopt` to go on with this one."
            )
    except BaseException:
        archive.close()
        raise
    close_archive()
    _current = url, ledger, archive
    return archive


def close_archive() -> None:
    global _current
    if _current:
        _current[2].close()
    _current = None
