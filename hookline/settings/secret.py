"""Settings that must not be shown, and that may live outside the settings file."""

import os
import re
from pathlib import Path

from hookline.errors import SettingsError

_REFERENCE = re.compile(r"(env|file):\s*(.*)", re.IGNORECASE | re.DOTALL)
_VARIABLE = re.compile(r"[A-Za-z_][\w.-]*")
_SHELL_STYLE = re.compile(r"\$\{\w+(:?-[^}]*)?\}|^\$[A-Z]+(_[A-Z0-9]+)+$")


class Secret:
    """Text written as it is, as "env:NAME" or as "file:PATH". It is read only when it is used."""

    __slots__ = ("_cached", "_watched", "written")

    def __init__(self, written: str) -> None:
        self.written = written
        self._watched = False
        self._cached: str | None = None

    @property
    def is_reference(self) -> bool:
        return self.written.startswith(("env:", "file:"))

    @property
    def file(self) -> Path | None:
        return Path(self.written[5:]) if self.written.startswith("file:") else None

    @property
    def in_use(self) -> bool:
        """Whether this process has read the watched file."""
        return self._cached is not None

    def watch(self, file: Path) -> None:
        """Read `file` once and keep the text: `refresh()` replaces the settings if it changes."""
        self.written = f"file:{file}"
        self._watched = True

    def reveal(self) -> str:
        if not self.is_reference:
            return self.written
        if self._cached is not None:
            return self._cached
        text = self._read().strip()
        if self._watched and text:
            self._cached = text
        return text

    def _read(self) -> str:
        kind, _, where = self.written.partition(":")
        try:
            return os.environ[where] if kind == "env" else Path(where).read_text("utf-8-sig")
        except KeyError:
            raise SettingsError(f"the environment variable {where} is not set") from None
        except OSError as error:
            raise SettingsError(f"cannot read {where}: {error.strerror}") from None
        except UnicodeError:
            raise SettingsError(f"cannot read {where}: save it as UTF-8 text") from None

    def __repr__(self) -> str:
        return self.written if self.is_reference else "********"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.written == self.written

    def __hash__(self) -> int:
        return hash(self.written)


def parse_secret(value: object) -> Secret:
    if isinstance(value, Secret):
        return value
    if not isinstance(value, str):
        raise ValueError("should be text, in quotes")
    if reference := _REFERENCE.fullmatch(text := value.strip()):
        kind, where = reference[1].lower(), reference[2]
        if kind == "env" and not _VARIABLE.fullmatch(where):
            raise ValueError('"env:" takes only the name of a variable, as in "env:SHOP_SECRET"')
        if not where or not where.isprintable():
            raise ValueError('"file:" takes a path, as in "file:/run/secrets/shop"')
        return Secret(f"{kind}:{where}")
    if _SHELL_STYLE.search(text):
        raise ValueError('${NAME} is not expanded; write "env:NAME" as the whole value')
    return Secret(text)
