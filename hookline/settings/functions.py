"""Importing the functions that the settings name: handlers, transforms and pagers."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from hookline.errors import SettingsError
from hookline.settings.django import set_up_django, uses_django
from hookline.settings.paths import settings_folder


def load_function(name: str, setting: str) -> Callable[..., Any]:
    """The user's function "module:name". `setting` is the key that names it, for errors.

    Its module may be installed, or lie beside the settings file.
    """
    # Last, so that a user's `email.py` or `redis.py` never takes the place of the one we need.
    if (folder := str(settings_folder())) not in sys.path:
        sys.path.append(folder)
    try:
        if uses_django():
            set_up_django()
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise SettingsError(f"{setting} names {name}, which cannot be imported: {error}") from None
    if not callable(function):
        raise SettingsError(f"{setting} names {name}, which is not a function")
    return function
