"""Writes the settings reference to standard output."""

import inspect
import json
import re
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from msgspec import NODEFAULT
from msgspec.structs import FieldInfo, fields

from hookline.settings.model import Settings
from hookline.settings.policy import Jitter, Policy, built_in_policies
from hookline.settings.section import Section
from hookline.settings.shapes import LISTS, Shape, fields_of, section_in, tables
from hookline.settings.values import (
    Secret,
    format_duration,
    parse_duration,
    parse_network,
    parse_rate,
    parse_size,
)

_INTRODUCTION = """\
# Settings

<!-- Generated: python -m hookline.settings.reference > docs/reference/settings.md -->

Hookline reads `hookline.toml` in the working directory, or the file that `HOOKLINE_CONFIG` names.
An unknown key is an error. Relative paths start at the folder of the settings file.

| Type | Written as |
|---|---|
| duration | seconds, or text such as `"500ms"`, `"45m"`, `"1h30m"`, `"7d"` |
| rate | `"50/s"`, `"600/m"`, `"100/5m"` |
| size | bytes, or text such as `"500kB"`, `"25MiB"` |
| secret | the text itself, `"env:NAME"` or `"file:PATH"`; it is never shown |
| list | `["a", "b"]`, or one value by itself |

`env:` and `file:` are read on first use, so a process that only enqueues needs no secret but
`redis_url`.

## In Django

If there is no such file, a `HOOKLINE` dict in Django's settings takes its place. It has the same
keys, a duration may be a `timedelta`, and `None` counts as unset:

```py
HOOKLINE = {
    "redis_url": "env:REDIS_URL",
    "destinations": {"billing": {"url": "https://billing.example.com/hooks"}},
}
```

Workers and commands find it through `DJANGO_SETTINGS_MODULE`, when they run in the folder of
`manage.py`. With `hookline.django` installed, `manage.py hookline COMMAND` does the same from any
folder. Relative paths start at `BASE_DIR`, and a change to the dict needs a restart. A project that
has both the dict and a `hookline.toml` is refused, but a file that `HOOKLINE_CONFIG` names wins.

## Variables

A `HOOKLINE_*` variable overrides the file. Two underscores lead into a table, and one stands for a
name's hyphen or dot. Lists and whole tables are JSON. An empty variable counts as unset.

```sh
export HOOKLINE_ENVIRONMENT=staging
export HOOKLINE_PAGING__GROUP_WAIT=30s
export HOOKLINE_ALLOW_NETWORKS='["10.0.0.0/8", "192.168.0.0/16"]'
```

A `HOOKLINE_*` variable that names no key is an error, unless an `env:` refers to it or Kubernetes
set it for a Service.

## Changes

Running workers follow changes to the settings file, to `file:` secrets and to certificates. If a
file is invalid, empty, gone or still being written, the earlier settings stay in use.

Most changes are used within about a second. These wait:

- A change that takes a key away, or adds an unsigned destination beside signed ones, waits until
  the file has stayed the same for 15 s, since a half-written file looks like that. Workers wait 5 s
  for any other unsigned destination. A worker or `hookline receive` that starts meanwhile waits
  too, and so does a new process's `publish` if a subscription is missing. If a tool may take
  longer, have it rename a new file into place.
- A `redis_url` or `key_prefix` that leads to other data waits for a
  [restart](../how-to/backup.md#changing-redis_url-without-a-move). A new login or address for the
  same Redis is followed.
- A new `environment` waits for
  [`hookline adopt`](../how-to/deployment.md#one-redis-one-deployment).
"""
_TYPES: dict[Any, str] = {
    bool: "true or false",
    int: "integer",
    str: "text",
    Path: "path",
    Secret: "secret",
    parse_size: "size",
    Jitter: "share or duration",
    parse_network: "network",
    parse_duration: "duration",
    parse_rate: "rate",
}
#: Fewer rows than this are printed again, since that is quicker to read than a link.
_MIN_SHARED_ROWS = 5


def render() -> str:
    parts = [_INTRODUCTION]
    titles: dict[type[Section], str] = {}
    printed_under: dict[tuple[str, ...], str] = {}
    for key, section in tables(Settings):
        title = f"[{'.'.join(key)}]" if key else "Top-level keys"
        parts.append(f"## {title}\n")
        if titles.setdefault(section, title) != title:
            parts.append(f"It has the keys of {_link(titles[section])}.\n")
            continue
        if summary := re.sub(r"^\[\S+\]: ", "", inspect.cleandoc(section.__doc__ or "")):
            parts.append(f"{summary[0].upper()}{summary[1:]}\n")
        parts += _keys(section, title, printed_under)
        if section is Policy:
            parts += ["The built-in policies:\n", _built_in_policies()]
    return "\n".join(parts)


def _keys(
    section: type[Section], title: str, printed_under: dict[tuple[str, ...], str]
) -> list[str]:
    """A table of the section's keys, with links in place of those that an earlier table has."""
    rows = _rows(section)
    homes = [printed_under.setdefault(tuple(row), title) for row in rows]
    linked = [h for h, count in Counter(homes).items() if h != title and count >= _MIN_SHARED_ROWS]
    own = [row for row, home in zip(rows, homes, strict=True) if home not in linked]
    parts = [_table(["Key", "Type", "Default", "Meaning"], own)] if own else []
    for other in linked:
        names = ", ".join(row[0] for row, home in zip(rows, homes, strict=True) if home == other)
        parts.append(textwrap.fill(f"These keys are as in {_link(other)}: {names}.", 100) + "\n")
    return parts


def _link(title: str) -> str:
    anchor = re.sub(r"\W", "", title.lower())
    return f"[`{title}`](#{anchor})"


def _rows(section: type[Section]) -> list[list[str]]:
    shapes = fields_of(section)
    return [
        [f"`{field.name}`", _type_name(shape), _default(field, shape), shape.description]
        for field in sorted(fields(section), key=lambda field: not field.required)
        if (shape := shapes.get(field.name)) and not section_in(shape)
    ]


def _built_in_policies() -> str:
    policies = built_in_policies()
    rows = [
        [f"`{name}`", *(_value(getattr(policy, name), shape) for policy in policies.values())]
        for name, shape in fields_of(Policy).items()
    ]
    return _table(["Key", *(f"`{name}`" for name in policies)], rows)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [head, *rows]]
    lines.insert(1, " | ".join(["---"] * len(head)))
    return "".join(f"| {line} |\n" for line in lines)


def _type_name(shape: Shape) -> str:
    if shape.parser in _TYPES:
        return _TYPES[shape.parser]
    if shape.parts:
        return f"{'table' if shape.kind is dict else 'list'} of {_type_name(shape.parts[-1])}"
    if choices := get_args(shape.kind):
        *others, last = (f"`{json.dumps(choice)}`" for choice in choices)
        return f"{', '.join(others)} or {last}" if others else last
    return _TYPES[shape.kind]


def _default(field: FieldInfo, shape: Shape) -> str:
    if field.required:
        return "required"
    if "Unset:" in shape.description:
        return ""  # the description says what stands in
    return _value(field.default_factory() if field.default is NODEFAULT else field.default, shape)


def _value(value: Any, shape: Shape) -> str:
    def plain(item: Any) -> Any:
        if shape.parser is parse_size:
            return f"{item / 2**20:g}MiB"
        if isinstance(item, Jitter):
            return str(item)
        if isinstance(item, LISTS):
            return [plain(each) for each in (item if isinstance(item, tuple) else sorted(item))]
        return format_duration(item) if "duration" in _type_name(shape) else item

    if value is None or value in ((), {}, frozenset()):
        return ""
    return f"`{json.dumps(plain(value), default=str)}`"


if __name__ == "__main__":
    print(render(), end="")
