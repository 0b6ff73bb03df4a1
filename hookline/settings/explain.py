"""Pydantic's errors in the words of the settings file. No line quotes a secret or a URL."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hookline.pipeline.spelling import nearest
from hookline.settings.model import Settings
from hookline.settings.shapes import Key, is_section, shape_at, tables
from hookline.settings.variables import CONFIG, PREFIX, variable_keys

_MAX_LINES = 10
_HARMLESS = re.compile(r"[\w .-]{1,100}")
_LIST = 'should be a list, such as ["a", "b"]'
_TABLE = "should be a table, under a heading in single brackets"
_WHOLE = "should be a whole number"
_SIZE = 'should be a size, such as "500kB" or "25MiB"'
_CAUSES = {
    "missing": "is required",
    "string_type": "should be text, in quotes",
    "string_too_short": "should not be empty",
    "path_type": "should be a path, in quotes",
    **dict.fromkeys(["bool_type", "bool_parsing"], "should be true or false"),
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], _WHOLE),
    **dict.fromkeys(["byte_size", "byte_size_unit"], _SIZE),
    **dict.fromkeys(["tuple_type", "list_type", "frozen_set_type"], _LIST),
    **dict.fromkeys(["dict_type", "model_type"], _TABLE),
}


def key_text(key: Key) -> str:
    """As in `senders.shop.secrets[0]`. A part that may be a misplaced URL or secret is left out."""
    return "".join(
        f"[{part}]" if isinstance(part, int) else f".{part if _HARMLESS.fullmatch(part) else '…'}"
        for part in key
        if part != "[key]"
    ).removeprefix(".")


def report(problems: list[tuple[Key, str]], source: str, document: Mapping[str, Any]) -> str:
    """One line for each problem. It starts with the variable that set the key, or with `source`."""
    variables = variable_keys(Settings, document)
    lines = []
    for key, cause in problems[:_MAX_LINES]:
        origin = next((name for name, own in variables.items() if key[: len(own)] == own), source)
        lines.append(": ".join(filter(None, [origin, key_text(key), cause])))
    if len(problems) > _MAX_LINES:
        lines.append(f"and {len(problems) - _MAX_LINES} more")
    return "\n".join(lines)


def explain(error: ValidationError, document: Mapping[str, Any]) -> list[tuple[Key, str]]:
    variables = variable_keys(Settings, document).values()
    problems: dict[Key, str] = {}
    for each in error.errors(include_url=False):
        key = each["loc"]
        if key[:1] == ("policies",) and ("policies", "default", *key[2:]) in problems:
            continue  # inherited
        if each["type"] != "extra_forbidden":
            problems[key] = _cause(each)
        elif own := next((own for own in variables if own[: len(key)] == key), None):
            problems[own] = _unknown_variable(own)
        elif len(problems) < _MAX_LINES:
            problems[key] = _unknown_key(key)
        else:
            problems[key] = "unknown key"  # never shown, so not worth a search
    return list(problems.items())


def _cause(error: ErrorDetails) -> str:
    text = _CAUSES.get(error["type"], error["msg"])
    return text.removeprefix("Value error, ").removeprefix("Input ")


def _unknown_key(key: Key) -> str:
    name, section = str(key[-1]), shape_at(Settings, key[:-1])
    near = nearest(name, section.model_fields if is_section(section) else ())
    valid_in = [".".join(path) for path, table in tables(Settings) if name in table.model_fields]
    if "" in valid_in:
        return "unknown key here; move it to the top of the file, above the first table"
    move = f"move it under [{'] or ['.join(valid_in)}]"
    if near:
        return f'unknown key; did you mean "{near}"?' + (f" Or {move}." if valid_in else "")
    return f"unknown key here; {move}" if valid_in else "unknown key"


def _unknown_variable(key: tuple[str, ...]) -> str:
    own_name = key[1] if len(key) > 1 else "NAME"
    known = [
        PREFIX + "__".join([*path, name]).replace("NAME", own_name).replace("-", "_").upper()
        for path, table in tables(Settings)
        for name in table.model_fields
    ]
    near = nearest(PREFIX + "__".join(key), [*known, CONFIG])
    return f"unknown key; did you mean {near}?" if near else "unknown key"
