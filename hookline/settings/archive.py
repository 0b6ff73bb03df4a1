"""[archive]: the SQL database that keeps every delivery, with its attempts and its payload."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from hookline.settings.paths import settings_folder
from hookline.settings.section import Section
from hookline.settings.values import Duration, Secret, Size

SQLITE = "sqlite:///"
SQLITE_MAX_SIZE = 10 * 10**9
#: How long to wait for a server that has vanished, unless the URL says otherwise.
POSTGRESQL_LIMITS = {"connect_timeout": "5", "tcp_user_timeout": "30000", "keepalives_idle": "15"}
_POSTGRESQL = ("postgresql://", "postgres://", "postgresql+psycopg://")


def _check_literal(url: Secret) -> Secret:
    if not url.is_reference:
        check_archive_url(url.written)
    return url


class Archive(Section, frozen=True, kw_only=True):
    """The database that keeps every delivery, with its attempts and its payload."""

    url: Annotated[
        Secret | None,
        _check_literal,
        '"postgresql://USER:PASSWORD@HOST/NAME" or "sqlite:///PATH". Unset: '
        "`.hookline/archive.sqlite` with the private Redis, and no archive with a `redis_url`.",
    ] = None
    retention: Annotated[Duration, Meta(gt=0), "How long ended deliveries are kept."] = 30 * 86400
    max_size: Annotated[
        Size | None,
        Meta(ge=10**6),
        'Past this size the oldest go first. Unset: "10GB" for SQLite, and no limit '
        "for PostgreSQL.",
    ] = None


def check_archive_url(url: str) -> None:
    if url.startswith(SQLITE):
        if url.removeprefix(SQLITE) in ("", ":memory:"):
            raise ValueError("the URL must name a file, as in sqlite:///archive.sqlite")
    elif not url.startswith(_POSTGRESQL):
        raise ValueError("the URL must start with postgresql:// or sqlite:///")


def sqlite_path(url: str) -> Path | None:
    """None for PostgreSQL. A relative path starts at the settings file, wherever a command runs."""
    if not url.startswith(SQLITE):
        return None
    return settings_folder() / Path(url.removeprefix(SQLITE)).expanduser()
