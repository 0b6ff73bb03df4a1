"""Settings that hold or name code: JMESPath expressions and users' functions."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator

from hookline.errors import SettingsError


def _check_expression(text: str) -> str:
    import jmespath  # Here, so that settings with no expression never load it.

    try:
        jmespath.compile(text)
    except ValueError:
        raise ValueError(f'{text!r} is not a JMESPath expression, such as "order.id"') from None
    return text


def _check_function_name(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError(f'{text!r} does not name a function; write "package.module:function"')
    return text


Expression = Annotated[str, AfterValidator(_check_expression)]
FunctionName = Annotated[str, AfterValidator(_check_function_name)]


def load_function(name: str, setting: str) -> Callable[..., Any]:
    """The user's function "module:name". `setting` is the key that names it, for errors.

    Its module may be installed, or lie beside the settings file.
    """
    from hookline.settings.load import settings_path  # which needs this module to be loaded

    # Last, so that a user's `email.py` or `redis.py` never takes the place of the one we need.
    if (folder := str(settings_path().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        if uses_django():
            _set_up_django()
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise SettingsError(f"{setting} names {name}, which cannot be imported: {error}") from None
    if not callable(function):
        raise SettingsError(f"{setting} names {name}, which is not a function")
    return function


def uses_django() -> bool:
    return bool(os.environ.get("DJANGO_SETTINGS_MODULE"))


def _set_up_django() -> None:
    import django
    from django.apps import apps

    if not apps.ready:
        django.setup()
