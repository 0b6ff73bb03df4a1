"""Comparing one set of settings with another, without holding any of their values."""

import hashlib
import json
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hookline.errors import SettingsError
from hookline.settings.model import Settings
from hookline.settings.secret import Secret
from hookline.settings.section import Section
from hookline.settings.shapes import fields_of

#: The path to one key, such as ("destinations", "billing", "url").
KeyPath = tuple[str, ...]


def outline(settings: Settings) -> frozenset[KeyPath]:
    """The keys that the file or a variable sets."""
    return frozenset(key for key, _ in _set_values(settings, ()))


class Sign(NamedTuple):
    """A reason to think that a file has not been written to its end."""

    why: str
    #: True if complete files often look like this too.
    is_weak: bool = False


def sign_of_truncation(before: Set[KeyPath], after: Set[KeyPath], *, sends: bool) -> Sign | None:
    """Why the new file may be truncated, or None. Such a file can still be valid TOML.

    `sends` is true for a process that would send a new destination's requests unsigned.
    """
    if missing := before - after:
        return Sign(f"no longer sets {'.'.join(min(missing))}")
    signed = _destinations_with("secrets", after)
    unsigned = _destinations_with("url", after) - _destinations_with("url", before) - signed
    if unsigned and (signed or sends):
        return Sign(f"adds destinations.{min(unsigned)} without `secrets`", is_weak=not signed)
    return None


def section_digests(settings: Settings) -> dict[str, str]:
    """Equal for processes that would treat events alike, wherever their files and Redis are."""
    sections: dict[str, list[object]] = {name: [] for name in fields_of(Settings)}
    for key, value in _set_values(settings, ()):
        sections[key[0]].append((key, _comparable(value)))
    sections["environment"] = [settings.environment]
    del sections["redis_url"], sections["key_prefix"]
    # One variable may hold different URLs on two machines. Not every process can read them.
    with suppress(SettingsError):
        urls = sorted(it.url.reveal() for it in settings.destinations.values())
        sections["the URLs of destinations"] = [urls]
    return {
        name: hashlib.sha256(json.dumps(values).encode()).hexdigest()[:8]
        for name, values in sections.items()
    }


def _destinations_with(field: str, keys: Set[KeyPath]) -> set[str]:
    return {key[1] for key in keys if key[0] == "destinations" and key[2:3] == (field,)}


def _set_values(value: object, key: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    if isinstance(value, Section):
        value = {name: getattr(value, name) for name in value.given}
    elif isinstance(value, tuple | list) and value and isinstance(value[0], Section):
        value = {str(place): table for place, table in enumerate(value)}
    if isinstance(value, dict):
        for name in sorted(value):
            yield from _set_values(value[name], (*key, name))
    else:
        yield key, value


def _comparable(value: object) -> object:
    if isinstance(value, Secret):
        value = value.file or value.written
    if isinstance(value, Path):
        return value.name
    if isinstance(value, tuple | list):
        return [_comparable(item) for item in value]
    return sorted(map(str, value)) if isinstance(value, frozenset) else str(value)
