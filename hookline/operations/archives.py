"""Changing which archive is the deployment's."""

from hookline import settings
from hookline.archive.connect import open_archive
from hookline.errors import HooklineError
from hookline.ledger import current_ledger
from hookline.operations import audit


def adopt(*, actor: str | None = None) -> str:
    """Makes the archive in the settings the deployment's, and returns its name."""
    name = open_archive(adopt=True).name
    audit.record("adopt archive", {}, actor)
    return name


def detach(*, actor: str | None = None) -> None:
    if settings.current().has_archive:
        raise HooklineError(
            "the settings still give this deployment an archive: it has none only with a "
            "redis_url and no [archive] url"
        )
    current_ledger().identity.adopt()  # so that it can take up the same archive again
    current_ledger().changes.unbind()
    audit.record("detach archive", {}, actor)
