"""Reading payloads without Lua, which would copy and hash each one while Redis waits."""

from collections.abc import Sequence

from hookline.ledger.database import Database
from hookline.ledger.records import Record


def read_bodies(db: Database, records: Sequence[Record]) -> list[bytes | None]:
    """None where the payload has been dropped."""
    if not records:
        return []
    start = db.key("body", "")
    found = db.strings([f"{start}{r.event_id}|{r.digest}" for r in records])
    return [body if record.has_body else None for record, body in zip(records, found, strict=True)]
