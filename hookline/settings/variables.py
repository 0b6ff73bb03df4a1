"""HOOKLINE_* variables, as values for the model's keys."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from hookline.settings.shapes import LISTS, is_section, kind_at

PREFIX = "HOOKLINE_"
CONFIG = "HOOKLINE_CONFIG"
# Kubernetes sets these in every pod that shares a namespace with a Service called hookline*.
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP)\w*)?)")


def variable_keys(model: type, document: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """The key that each variable sets, with names spelled as they are in `document`.

    A variable that names no key is included, so that validation reports it. It is left out if an
    "env:" reference names it, or if Kubernetes set it for a Service.
    """
    given = sorted(k for k, value in os.environ.items() if k.startswith(PREFIX) and value.strip())
    keys = {name: _key(name, model, document) for name in given if name != CONFIG}
    if unknown := [name for name, key in keys.items() if kind_at(model, key) is None]:
        texts = "\n".join([*_texts(document), *(os.environ[name] for name in given)])
        referenced = re.findall(r"(?i)\benv:\s*(\w+)", texts)
        for name in unknown:
            if name in referenced or ("__" not in name and _SERVICE_LINK.fullmatch(name)):
                del keys[name]
    return keys


def with_variables(model: type, document: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `document` in which the variables' values replace its own."""
    return _merged(document, _variable_values(model, document))


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        are_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = _merged(merged[name], value) if are_tables else value
    return merged


def _variable_values(model: type, document: Mapping[str, Any]) -> dict[str, Any]:
    """What the variables set, nested like `document`."""
    values: dict[str, Any] = {}
    for name, key in variable_keys(model, document).items():
        table = values
        for part in key[:-1]:
            if not isinstance(table.get(part), dict):
                table[part] = {}
            table = table[part]
        table[key[-1]] = _decode(os.environ[name].strip(), kind_at(model, key))
    return values


def _key(name: str, model: type, document: Any) -> tuple[str, ...]:
    key: tuple[str, ...] = ()
    for written in name.removeprefix(PREFIX).split("__"):
        document = document if isinstance(document, Mapping) else {}
        part = written.lower()
        if kind_at(model, key) is dict:
            # A variable's name cannot hold the capitals, dots and hyphens that a table's can.
            if key[-1] == "headers":
                part = part.replace("_", "-")
            if part not in document:
                part = next((own for own in document if _plain(own) == _plain(part)), part)
        key, document = (*key, part), document.get(part)
    return key


def _plain(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def _decode(text: str, kind: Any) -> object:
    if text.startswith(("[", "{")) and (is_section(kind) or kind in (dict, *LISTS)):
        with suppress(ValueError):
            return json.loads(text)
        # No key takes this. Text could pass for a list of one secret, and None for no table.
        return object()
    return text


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Iterable):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
