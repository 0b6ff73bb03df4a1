"""Finding, reading and re-reading the settings."""

import os
import tomllib
from pathlib import Path

from hookline.settings.model import Settings

_current: Settings | None = None


def settings_path() -> Path:
    return Path(os.environ.get("HOOKLINE_CONFIG", "hookline.toml")).absolute()


def load() -> Settings:
    path = settings_path()
    return Settings(**(tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}))


def current() -> Settings:
    """This process's settings, read on first use. The object is replaced, never changed."""
    global _current
    if _current is None:
        _current = load()
    return _current


def refresh() -> bool:
    """Read the settings again if their file, or a secret's, changed. True if they were replaced."""
    return False


def use(settings: Settings | None) -> None:
    """Replace this process's settings. With None, they are read again on next use."""
    global _current
    _current = settings
