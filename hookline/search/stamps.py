"""Audit records: the stamps of documents whose mapping has no room for one.

A record is stored before its write and names the content by digest. So whoever reads a document
finds its version, even if the writer died, and a write that failed describes nothing.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import msgspec

from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.ledger.script import Script
from hookline.search.change import Document, Version
from hookline.search.engine import Stored, Write
from hookline.search.versions import covers, rank

_SCRIPT = Script(Path(__file__).with_suffix(".lua"))


class _Record(msgspec.Struct, array_like=True):
    digest: str
    version: Version
    sender: str
    delivery_id: str


_decode = msgspec.json.Decoder(_Record).decode


class Stamps:
    def __init__(self, index: str, digest: Callable[[Document], str]) -> None:
        self._key, self._digest = key("stamps", index), digest

    def in_use(self) -> bool:
        with reaching_redis() as redis:
            return bool(redis.exists(self._key))

    def record(self, writes: Sequence[tuple[Write, str]]) -> None:
        """Each write comes with the digest of its document."""
        items = []
        for write, digest in writes:
            change, seen = write.change, write.seen
            obsolete = [
                line.decode()
                for line in (seen.audit if seen else ())
                if _is_obsolete(_decode(line), write, digest)
            ]
            record = _Record(digest, change.version, change.sender, change.delivery_id)
            items.append((change.id, msgspec.json.encode(record).decode(), obsolete))
        if items:
            _SCRIPT(self._key, msgspec.json.encode(items))

    def fill_in(self, documents: Sequence[Stored]) -> None:
        """Give each whole document the version, sender and delivery id recorded for it."""
        with reaching_redis() as redis:
            found = cast(list[bytes | None], redis.hmget(self._key, [d.id for d in documents]))
        for stored, lines in zip(documents, found, strict=True):
            if lines:
                stored.audit = tuple(lines.split(b"\n"))
                digest = self._digest(stored.document)
                records = [r for r in map(_decode, stored.audit) if r.digest == digest]
                if records:
                    latest = max(records, key=lambda record: rank(record.version))
                    stored.version = latest.version
                    stored.sender, stored.delivery_id = latest.sender, latest.delivery_id


def _is_obsolete(record: _Record, write: Write, digest: str) -> bool:
    if write.forced and record.digest == digest:
        return True
    version = write.seen.version if write.seen else None
    return version is not None and not covers(record.version, version)
