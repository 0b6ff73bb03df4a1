"""What `trace` tells of a document. None of it is the document's content."""

from datetime import datetime
from typing import Literal

import msgspec

from hookline.drift.report import Kind
from hookline.ledger.records import State
from hookline.search.change import Version


class Event(msgspec.Struct, kw_only=True):
    at: datetime
    sender: str
    delivery_id: str
    version: Version
    deleted: bool
    #: Of this attempt: "applied", "stale", "repeat", "tie", "queued" and so on.
    outcome: str
    #: Of the event by now. None if the ledger has no record of it.
    state: State | None
    cause: str | None
    #: "remembered" means that a redelivery is dropped as a duplicate.
    dedup: Literal["remembered", "forgotten", "off"]
    dedup_until: datetime | None = None


class Copy(msgspec.Struct):
    """A document in the index."""

    id: str
    #: As the source counts it.
    version: Version | None
    engine_version: int = msgspec.field(name="_version")
    seq_no: int = msgspec.field(name="_seq_no")
    primary_term: int = msgspec.field(name="_primary_term")
    sender: str | None
    delivery_id: str | None


class InSource(msgspec.Struct):
    #: None if the source has no such document.
    version: Version | None


class Trace(msgspec.Struct, kw_only=True):
    index: str
    id: str
    events: list[Event] = []
    #: None if there is no source, or it failed.
    source: InSource | None = None
    index_answered: bool = False
    document: Copy | None = None
    #: The version at which it was last deleted.
    tombstone: Version | None = None
    #: Documents under other ids that carry this entity's id.
    duplicates: list[Copy] = []
    gaps: list[str] = []
    drift: Kind | None = None
    verdict: str = ""
