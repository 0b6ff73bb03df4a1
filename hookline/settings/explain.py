"""A report on invalid settings, with advice. No line quotes a secret or a URL."""

from collections.abc import Mapping
from typing import Any

from hookline.pipeline.spelling import nearest
from hookline.settings.model import Settings
from hookline.settings.section import NOT_A_TABLE, UNKNOWN_KEY, Problems, key_text
from hookline.settings.shapes import Key, fields_of, kind_at, tables
from hookline.settings.variables import CONFIG, PREFIX, variable_keys

_MAX_LINES = 10


def report(problems: Problems, source: str, document: Mapping[str, Any]) -> str:
    """One line for each problem. It starts with the variable that set the key, or with `source`."""
    variables = variable_keys(Settings, document)
    lines = []
    for key, cause in problems[:_MAX_LINES]:
        origin = next((name for name, own in variables.items() if key[: len(own)] == own), source)
        lines.append(": ".join(filter(None, [origin, key_text(key), cause])))
    if len(problems) > _MAX_LINES:
        lines.append(f"and {len(problems) - _MAX_LINES} more")
    return "\n".join(lines)


def explain(found: Problems, document: Mapping[str, Any]) -> Problems:
    """The same problems, with advice on how the file or the variables should be written."""
    variables = variable_keys(Settings, document).values()
    in_default = {key[2:] for key, _ in found if key[:2] == ("policies", "default")}
    problems: Problems = []
    for key, cause in found:
        if key[:1] == ("policies",) and key[1:2] != ("default",) and key[2:] in in_default:
            continue  # inherited
        if cause == NOT_A_TABLE:
            is_variable = any(key[: len(own)] == own for own in variables)
            cause += ", written as JSON" if is_variable else ", under a heading in single brackets"
        elif cause == UNKNOWN_KEY:
            if own := next((own for own in variables if own[: len(key)] == key), None):
                key, cause = own, _unknown_variable(own)
            elif len(problems) < _MAX_LINES:  # The rest are not shown, so not worth a search.
                cause = _unknown_key(key)
        problems.append((key, cause))
    return problems


def _unknown_key(key: Key) -> str:
    name = str(key[-1])
    near = nearest(name, fields_of(kind_at(Settings, key[:-1])))
    valid_in = [".".join(path) for path, table in tables(Settings) if name in fields_of(table)]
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
        for name in fields_of(table)
    ]
    near = nearest(PREFIX + "__".join(key), [*known, CONFIG])
    return f"unknown key; did you mean {near}?" if near else "unknown key"
