"""The migration's step for format 1's trails: from a list for each document, into batches."""

from collections import defaultdict

from hookline.ledger.database import Database, Script
from hookline.ledger.records import pack
from hookline.ledger.scanning import scan_prefix
from hookline.ledger.trail_batches import TrailBatch, TrailItem
from hookline.ledger.trails import MAX_BYTES

_TRAIL = Script("trail")


def migrate_trails(db: Database) -> None:
    """It may be stopped and run again. The batches may pass their usual limit until they expire."""
    prefix = db.key("trail", "")
    for keys in scan_prefix(db, prefix, "list", 500):
        by_index: defaultdict[str, list[str]] = defaultdict(list)
        for key in keys:
            index, _, document = key.decode().removeprefix(prefix).partition(":")
            by_index[index].append(document)
        for index, documents in by_index.items():
            _move(db, index, documents)


def _move(db: Database, index: str, documents: list[str]) -> None:
    keys = [db.key("trail", index, document) for document in documents]
    lists = db.pipeline(("LRANGE", key, 0, -1) for key in keys)
    items = [
        TrailItem(document, entry, round(float(seconds) * 1000))
        for document, lines in zip(documents, lists, strict=True)
        for seconds, entry in (line.split(b" ", 1) for line in lines)
    ]
    if items:
        args = {"action": "add", "limit": MAX_BYTES, "replaces": keys}
        db.run(_TRAIL, args, pack(TrailBatch(index, items)))
