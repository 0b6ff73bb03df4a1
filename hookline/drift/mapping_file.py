"""Reads the mapping and settings that a new index is to have."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hookline.errors import HooklineError
from hookline.search.content import STAMP

_PARTS = {"mappings", "settings", "aliases"}
#: Settings that describe one index's history or state, and must not be copied to another.
_OWN_SETTINGS = tuple(
    f"index.{name}"
    for name in (
        *("uuid", "creation_date", "provided_name", "version.", "history.", "resize.", "shrink."),
        *("blocks.", "verified_", "routing.allocation.initial_recovery", "remote_store."),
    )
)


class InvalidMapping(HooklineError, ValueError):
    """The mapping for a new index cannot be read, or the engine refuses it."""


@dataclass(frozen=True)
class Definition:
    #: It always maps the stamp, so that a strict index needs no stamps in Redis.
    mappings: dict[str, Any]
    settings: dict[str, Any]
    aliases: dict[str, Any]

    def settings_over(self, old: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the old index's settings, but not to a group that is given, such as `analysis`."""
        given = {key.split(".")[1] for key in self.settings}
        kept = {key: value for key, value in old.items() if key.split(".")[1] not in given}
        return _transferable(kept) | self.settings


def read_definition(mapping: str | os.PathLike[str] | Mapping[str, Any]) -> Definition:
    """Takes a create-index body, its `mappings` alone, or what GET /INDEX returns."""
    name = "the mapping" if isinstance(mapping, Mapping) else os.fspath(mapping)
    body = dict(mapping) if isinstance(mapping, Mapping) else _read(Path(mapping))
    if not (isinstance(body, dict) and body):
        raise InvalidMapping(f'{name} must be a JSON object, such as {{"mappings": {{...}}}}')
    first = next(iter(body.values()))
    is_named = len(body) == 1 and not body.keys() & {"properties", *_PARTS}
    if is_named and isinstance(first, dict) and "mappings" in first:
        body = first
    if _PARTS.isdisjoint(body):
        body = {"mappings": body}
    if unknown := sorted(body.keys() - _PARTS):
        raise InvalidMapping(f"{name} has {unknown[0]!r}; write mappings, settings or aliases")
    if "mappings" not in body:
        raise InvalidMapping(f'{name} has no "mappings"; give the whole mapping of the new index')
    parts = {part: body.get(part, {}) for part in ("mappings", "settings", "aliases")}
    for part, value in parts.items():
        if not isinstance(value, dict):
            raise InvalidMapping(f"{name}: {part!r} must be an object")
    properties = parts["mappings"].get("properties", {})
    if not all(isinstance(value, dict) for value in (properties, *parts["aliases"].values())):
        raise InvalidMapping(f"{name}: 'properties' and each alias must be objects")
    stamp = {STAMP: {"type": "object", "enabled": False}}
    settings = {f"index.{key.removeprefix('index.')}": v for key, v in _flat(parts["settings"])}
    mappings = parts["mappings"] | {"properties": properties | stamp}
    return Definition(mappings, _transferable(settings), parts["aliases"])


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InvalidMapping(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidMapping(f"{path} is not UTF-8; save it as that") from None
    except (ValueError, RecursionError) as error:
        raise InvalidMapping(f"{path} is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice")
    return found


def _flat(settings: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", value


def _transferable(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not key.startswith(_OWN_SETTINGS)}
