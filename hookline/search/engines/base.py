"""What the write path asks of a search engine."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from hookline.errors import HooklineError
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change, Document, Version
from hookline.search.content import STAMP
from hookline.search.engines.vectors import Vectors
from hookline.search.versions import parse_version


class Stored(msgspec.Struct, gc=False):
    """A document as it was read. A scan leaves `document` incomplete."""

    id: str
    document: Document
    #: The engine's `_version`. Once Hookline has written the document, this is never below a scalar
    #: `version`. That makes a write with external versioning safe even after a stale read.
    engine_version: int
    seq_no: int
    primary_term: int
    #: The source's version. None if neither a stamp nor the document gives it.
    version: Version | None = None
    sender: str | None = None
    delivery_id: str | None = None
    #: The stamps that Redis holds for this id, if the document has no stamp of its own.
    redis_stamps: tuple[bytes, ...] = ()
    #: When the change that it was written from was first received, if its stamp says so.
    received_at: int = 0

    @property
    def revision(self) -> str:
        """Differs after any write. Keep it to `force` a change later."""
        return f"{self.primary_term}:{self.seq_no}:{self.engine_version}"

    def take_stamp(self) -> "Stored":
        """Move the stamp out of the document and into the fields above."""
        if (stamp := self.document.pop(STAMP, None)) is None:
            return self
        try:
            self.version = parse_version(stamp["version"])
            self.sender, self.delivery_id = stamp.get("sender"), stamp.get("delivery_id")
            self.received_at = int(stamp.get("received_at", 0))
        except (TypeError, KeyError, ValueError):
            pass
        return self


def stamp_of(change: Change | Stored) -> dict[str, Any]:
    # Scalars go as text, since some engines and most clients round large numbers.
    version = str(change.version) if isinstance(change.version, int) else change.version
    stamp = {"sender": change.sender, "delivery_id": change.delivery_id, "version": version}
    return stamp | {"received_at": str(change.received_at)} if change.received_at else stamp


class Identity(msgspec.Struct, frozen=True):
    """Identifies an existing index. Its fields are empty if the engine does not report them."""

    #: It differs if the index is deleted and created again. An alias has one only while it stands
    #: for the index that Hookline created behind it.
    uuid: str = ""
    is_alias: bool = False

    @property
    def is_unknown(self) -> bool:
        return not (self.uuid or self.is_alias)

    @property
    def is_movable(self) -> bool:
        """True for an alias that a person or a reindex has pointed at its index."""
        return self.is_alias and not self.uuid


class Write(msgspec.Struct):
    """A change planned against the document `seen`. It must never replace a later version."""

    change: Change
    seen: Stored | None
    #: The engine refused this version although it holds no document: it remembers a delete.
    blocked: bool = False
    #: A reviewer or a reconciliation chose this write, so it may replace only `seen`.
    forced: bool = False


#: The results of a write, other than failures. After CONFLICT or STAMP_REFUSED, the caller reads
#: the document and plans again.
WRITTEN = Outcome(StatusClass.SUCCESS, reason="applied")
CONFLICT = Outcome(
    StatusClass.SERVER, 409, "conflict", "other writers kept changing the document", no_effect=True
)
STAMP_REFUSED = Outcome(StatusClass.SERVER, 400, "stamp", "the mapping changed", no_effect=True)


class EngineFailure(HooklineError):
    """A request to the engine failed: for all documents, or only for `ids`."""

    def __init__(self, outcome: Outcome, ids: Collection[str] | None = None) -> None:
        super().__init__(outcome.error or outcome.reason)
        self.outcome, self.ids = outcome, ids


class IncompleteScan(EngineFailure):
    """A scan missed documents, so an id that it did not return may still be in the index."""

    def __init__(self, why: str) -> None:
        error = f"the scan of the index is incomplete: {why}; run it again"
        super().__init__(Outcome(StatusClass.SERVER, reason="scan", error=error))


class IndexMissing(EngineFailure):
    """The engine has no index of this name. It is an outage, so events are held."""

    def __init__(self) -> None:
        error = "the index is gone from the engine; restore it or create it again, then reconcile"
        super().__init__(
            Outcome(StatusClass.SERVER, 404, "no index", error, no_effect=True, outage=True)
        )


def refused(cause: str, excerpt: str | None = None, status: int | None = None) -> Outcome:
    """Returns the outcome for a document that the index will never accept."""
    error = f"the index cannot take the document: {cause}"
    return Outcome(StatusClass.REVIEW, status, "mapping", error, excerpt, no_effect=True)


def unreadable_reply() -> EngineFailure:
    error = "the reply is not a search engine's; check the index's `url`"
    return EngineFailure(Outcome(StatusClass.SERVER, reason="reply", error=error))


class Engine(Protocol):
    """Safe to share between threads and greenlets. Methods raise EngineFailure.

    `get`, `scan` and `find` raise IndexMissing if there is no index.
    """

    #: The index's vector fields, as of the latest read or write.
    vectors: Vectors

    def ping(self) -> None: ...

    def identify(self) -> Identity | None:
        """Returns None if there is no index."""

    def create(self) -> None:
        """Creates the index, unless the first write will."""

    def has_guessed_mapping(self) -> bool:
        """True if the index shows that a write reached it before anyone had prepared it."""

    def takes_stamps(self) -> bool:
        """Returns False if the index's mapping does not allow the stamp field."""

    def write(self, writes: Sequence[Write], stamped: bool) -> list[Outcome]:
        """One answer for each write, in order. No two writes share an id."""

    def get(self, ids: Sequence[str]) -> dict[str, Stored]:
        """Returns the documents that exist, as of the last acknowledged write."""

    def scan(self, fields: Sequence[str] | None) -> Iterator[list[Stored]]:
        """Yields every document in pages, with at least its stamp and `fields` (None for all)."""

    def find(self, path: Sequence[str], values: Sequence[str]) -> Iterator[list[Stored]]:
        """Yields the documents that may have one of `values` at `path`. The caller checks each."""

    def storable(self, document: Document) -> Document:
        """Returns the document without the fields that this engine does not store."""

    def digest(self, document: Document) -> str:
        """Returns a hash that is equal for documents that this engine stores identically."""
