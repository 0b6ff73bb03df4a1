"""Run-time destinations in Redis: a hash of them, and a stream of the names that changed."""

from pathlib import Path
from typing import NamedTuple

from hookline.ledger.calls import write
from hookline.ledger.keys import key
from hookline.ledger.script import Script

_PAGE = 500
_swap = Script(Path(__file__).with_name("swap.lua"))


class Changes(NamedTuple):
    version: str | None
    #: By name. None for one that was removed.
    records: dict[str, bytes | None]
    #: True if these are all that there are.
    complete: bool


def read(name: str) -> bytes | None:
    record: bytes | None = write(("HGET", key("destinations"), name))[0]
    return record


def swap(name: str, old: bytes | None, new: bytes | None) -> bool:
    """False if someone else changed it first."""
    return bool(_swap(key("destinations"), key("destinations_version"), name, old or "", new or ""))


def changes_since(version: str | None) -> Changes:
    """One small round trip if there are none."""
    if version:
        [log] = write(("XRANGE", key("destinations_version"), version, "+", "COUNT", _PAGE))
        # Without its own version in the log, the caller is far behind, or Redis has lost writes.
        if 0 < len(log) < _PAGE and log[0][0].decode() == version:
            names = list({fields[1].decode() for _, fields in log[1:]})
            records = write(("HMGET", key("destinations"), *names))[0] if names else []
            return Changes(log[-1][0].decode(), dict(zip(names, records, strict=True)), False)
    return _everything()


def _everything() -> Changes:
    """The version is read first, so that whatever changes during the scan is read again."""
    latest, (cursor, page) = write(
        ("XREVRANGE", key("destinations_version"), "+", "-", "COUNT", 1), _scan(b"0")
    )
    while cursor != b"0":
        [(cursor, more)] = write(_scan(cursor))
        page += more
    records = dict(zip(map(bytes.decode, page[::2]), page[1::2], strict=True))
    return Changes(latest[0][0].decode() if latest else None, records, True)


def _scan(cursor: bytes) -> tuple[str | int, ...]:
    return "HSCAN", key("destinations"), cursor.decode(), "COUNT", _PAGE
