"""Finding Django's settings, whose HOOKLINE dict can take the place of the settings file."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hookline.errors import SettingsError

MODULE = "DJANGO_SETTINGS_MODULE"


def uses_django() -> bool:
    return bool(os.environ.get(MODULE))


def loaded_settings() -> Any:
    """Django's settings if this process has already loaded them, or else None."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings if settings is not None and settings.configured else None


def django_settings() -> Any:
    """Loads them if DJANGO_SETTINGS_MODULE names them. None if this is not a Django project."""
    if (loaded := loaded_settings()) is not None or not uses_django():
        return loaded
    # Unlike manage.py, an installed command does not have the project's folder on its path.
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)
    try:
        from django.conf import settings

        _ = settings.INSTALLED_APPS
    except Exception as error:
        raise SettingsError(
            f"{MODULE} names {os.environ[MODULE]}, which cannot be loaded: "
            f"{type(error).__name__}: {error}; run this in the folder of manage.py, or unset it"
        ) from error
    return settings


def set_up_django() -> None:
    django_settings()
    import django
    from django.apps import apps

    if not apps.ready:
        django.setup()


def module_path() -> Path | None:
    """None after `settings.configure()`, which uses no module."""
    file = getattr(sys.modules.get(os.environ.get(MODULE, "")), "__file__", None)
    return Path(file).absolute() if file else None


def as_document(value: Any) -> Any:
    """The dict as TOML would give it. None counts as unset, as `os.environ.get` may return it."""
    if isinstance(value, Mapping):
        return {key: as_document(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [as_document(item) for item in value]
    return value
