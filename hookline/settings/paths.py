"""Where the settings file is, and where the private Redis keeps its data and its socket."""

import hashlib
import os
import shutil
import stat
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hookline.errors import StoreUnavailable
from hookline.settings.django import django_settings, module_path
from hookline.settings.variables import CONFIG

_LONGEST_SOCKET_PATH = 103  # bytes, on macOS and the BSDs; Linux takes 107


def _toml_path() -> Path:
    return Path(os.path.expanduser(os.environ.get(CONFIG) or "hookline.toml")).absolute()


def django_in_use() -> Any:
    """Django's settings if their HOOKLINE dict takes the place of the file, or else None."""
    if os.environ.get(CONFIG) or os.path.lexists(_toml_path()):
        return None
    return found if hasattr(found := django_settings(), "HOOKLINE") else None


def settings_path() -> Path:
    """hookline.toml, which may not exist, or the module that holds Django's HOOKLINE dict."""
    return (django_in_use() and module_path()) or _toml_path()


def settings_folder() -> Path:
    """Where relative paths start: at the settings file, or at a Django project's BASE_DIR."""
    return Path(getattr(django_in_use(), "BASE_DIR", None) or settings_path().parent).absolute()


def private_folder() -> Path:
    return settings_folder() / ".hookline"


def why_no_private_redis() -> str:
    """The error to show when the private Redis does not answer.

    If no settings were found either, the process is probably running in the wrong folder.
    """
    if (path := settings_path()).exists() or django_in_use() or private_folder().exists():
        return f"no Redis is running for {settings_folder()}: start `hookline up`, or set redis_url"
    return (
        f"no settings were found, so it is not known which Redis to use: there is no {path}. "
        f"Name your settings file in {CONFIG}, set HOOKLINE_REDIS_URL, or add a HOOKLINE dict to "
        "Django's settings"
    )


def is_disk_full(folder: Path) -> bool:
    """Whether the disk has too little space left for Redis to go on writing to it."""
    try:
        return shutil.disk_usage(folder).free < 1 << 20
    except OSError:
        return False


def socket_path(folder: Path) -> Path:
    """The socket of the Redis whose data is in `folder`.

    It is in that folder too, unless the path is too long for a socket or is not ASCII.
    """
    inside = folder.resolve() / "redis.sock"
    name = os.fsencode(inside)
    if len(name) <= _LONGEST_SOCKET_PATH and name.isascii():
        return inside
    return _short_folder() / f"{hashlib.sha256(name).hexdigest()[:32]}.sock"


def private_redis_url(folder: Path | None = None) -> str:
    """The URL of the private Redis, whether or not it is running."""
    return f"unix://{quote(str(socket_path(folder or private_folder())))}"


def _short_folder() -> Path:
    # Not TMPDIR: a cron job and a shell must arrive at the same socket.
    folder = Path(f"/tmp/hookline-{os.geteuid()}")
    try:
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise StoreUnavailable(
            f"cannot make {folder} for the private Redis's socket: {error.strerror}; set redis_url"
        ) from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise StoreUnavailable(
            f"{folder} is for the private Redis's socket, but is not a folder that only this user "
            "can reach; remove it, or set redis_url"
        )
    return folder


def api_url_file() -> Path:
    """While `hookline up` runs the private Redis, this holds the address of its API."""
    return private_folder() / "api_url"
