"""Reading and validating the settings file and the variables."""

import io
import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import force_setattr

from hookline.errors import SettingsError
from hookline.settings.check import SecretOrPath, entries, problems
from hookline.settings.django import as_document, loaded_settings
from hookline.settings.explain import explain, report
from hookline.settings.model import Settings
from hookline.settings.paths import django_in_use, settings_folder
from hookline.settings.section import InvalidValues
from hookline.settings.values import Secret
from hookline.settings.variables import CONFIG

_MAX_BYTES = 16 * 2**20
_DJANGO = "HOOKLINE in Django's settings"


class FileState(NamedTuple):
    """Changes whenever the file does, even when Kubernetes swaps in a new one behind a symlink."""

    inode: int
    size: int
    changed_ns: int


def file_state(path: Path) -> FileState | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return FileState(found.st_ino, found.st_size, found.st_ctime_ns)


class LoadedSettings(NamedTuple):
    settings: Settings
    #: Whether the file held no key at all.
    blank: bool
    #: The keys that name another file, and that file.
    files: list[tuple[SecretOrPath, Path]]


def read(path: Path) -> LoadedSettings:
    """Validates the values in the file itself. "env:" and "file:" references are not read."""
    if django := django_in_use():
        document, source, folder = _django_document(django), _DJANGO, settings_folder()
    else:
        document, source, folder = _parse(path), str(path), path.parent
        if hasattr(loaded_settings(), "HOOKLINE") and not os.environ.get(CONFIG):
            raise SettingsError(f"there is both a {path} and {_DJANGO}; keep one of them")
    try:
        settings = Settings.from_document(document)
    except InvalidValues as error:
        causes = explain(error.problems, document)
    else:
        found = entries(settings)
        causes = problems(
            each for each in found if isinstance(each.value, Secret) and not each.value.is_reference
        )
    if causes:
        raise SettingsError(report(causes, source, document))
    files = [(entry, file) for entry in found if (file := _resolve_path(entry, folder))]
    return LoadedSettings(settings, not document, files)


def _django_document(django: Any) -> dict[str, Any]:
    if not isinstance(document := as_document(django.HOOKLINE), dict):
        raise SettingsError(f"{_DJANGO}: should be a dict, with the keys of hookline.toml")
    return document


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) <= _MAX_BYTES:
            return _parse_text(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
        cause = f"is over {_MAX_BYTES // 2**20} MiB, too large for a settings file"
    except FileNotFoundError:
        if not (os.environ.get(CONFIG) or path.is_symlink()):
            return {}
        cause = f"no such file; create it, or name another in {CONFIG}"
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not UTF-8; save the file as UTF-8"
    except ValueError as error:
        cause = f"not valid TOML: {error}"
    except RecursionError:
        cause = "is nested too deeply for a settings file"
    raise SettingsError(f"{path}: {cause}")


def _parse_text(text: str) -> dict[str, Any]:
    """A syntax error gains its likely cause, without quoting the line, which may hold a secret."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+), column (\d+)", str(error))
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
        if not rest[:1].isascii():
            hint = f"replace the {unicodedata.name(rest[0], 'character').lower()} there"
        elif rest.startswith("```"):
            hint = "remove the ``` lines, which are Markdown"
        elif "Invalid value" in str(error) or "after a statement" in str(error):
            hint = 'text goes in quotes, as in timeout = "15s"'
        else:
            raise
        raise ValueError(f"{error}; {hint}") from None


def _resolve_path(entry: SecretOrPath, folder: Path) -> Path | None:
    """Make the file that `entry` names, if any, independent of the working directory."""
    written = entry.value.file if isinstance(entry.value, Secret) else entry.value
    if written is None:
        return None
    file = folder / os.path.expanduser(written)
    if isinstance(entry.value, Secret):
        entry.value.watch(file)
    elif entry.key[-1] == entry.field:
        # The model is frozen, but nothing else has a reference to it yet.
        force_setattr(entry.table, entry.field, file)
    return file
