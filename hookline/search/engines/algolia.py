"""The Algolia engine. Its only conditional writes are increments in a partial update.

Each record has a write counter, which makes a write conditional on what was read, and the rank of
its version, which only rises. Deletes cannot be conditional, so a conditional update marks the
record, any later write clears the mark, and a delete by filter removes the marked records. Algolia
does not report whether a condition held, so the records are read back.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Document, InvalidChange
from hookline.search.content import STAMP, decode, digest, encode
from hookline.search.engines.algolia_client import AlgoliaClient
from hookline.search.engines.base import (
    CONFLICT,
    WRITTEN,
    EngineFailure,
    Identity,
    IncompleteScan,
    IndexMissing,
    Stored,
    Write,
    refused,
    stamp_of,
    unreadable_reply,
)
from hookline.search.engines.vectors import Vectors
from hookline.search.versions import rank
from hookline.settings import Index

_WRITES, _RANK, _MARK = f"{STAMP}_writes", f"{STAMP}_rank", f"{STAMP}_deleted"
_OWN = ("objectID", _WRITES, _RANK, _MARK)
_MAX_RANK = 2**52  # still exact as a double; above it the counter guards alone
_PAGE = 1000
#: By default Algolia searches every text in a record, but indexes no punctuation. So a stamp is
#: stored as hexadecimal, with these marks for digits.
_DIGITS, _MARKS = "0123456789abcdef", "()[]{}!?:;^|~*_,"
_TO_MARKS, _TO_DIGITS = str.maketrans(_DIGITS, _MARKS), str.maketrans(_MARKS, _DIGITS)
_NOT_DELETED = Outcome(
    StatusClass.CONTRACT,
    reason="delete",
    error=f"Algolia left the record; add {_MARK} to the index's numericAttributesForFiltering",
)


class Algolia:
    def __init__(self, name: str, index: Index) -> None:
        self._client = AlgoliaClient(name, index)
        self.vectors = Vectors()

    def ping(self) -> None:
        self.identify()

    def identify(self) -> Identity | None:
        with suppress(IndexMissing):
            self._records(["ping"])
            return Identity()
        return None

    def create(self) -> None:
        pass  # the first write does

    def storable(self, document: Document) -> Document:
        return _content(document)

    def has_guessed_mapping(self) -> bool:
        return False

    def takes_stamps(self) -> bool:
        return True

    def digest(self, document: Document) -> str:
        return digest(_content(document))

    def get(self, ids: Sequence[str]) -> dict[str, Stored]:
        return {id: _stored(record) for id, record in self._records(ids).items()}

    def write(self, writes: Sequence[Write], stamped: bool) -> list[Outcome]:
        token = uuid4().hex[:12]
        answers: dict[str, Outcome] = {}
        requests: dict[str, bytes] = {}
        for write in writes:
            try:
                if write.change.deleted and write.seen is None:
                    answers[write.change.id] = WRITTEN
                else:
                    requests[write.change.id] = encode(_request(write, token))
            except InvalidChange as error:
                answers[write.change.id] = refused(str(error))
        tasks = self._send(list(requests.items()), answers)
        sent = [write.change for write in writes if write.change.id not in answers]
        failure, removal = _NOT_DELETED, []
        if any(change.deleted for change in sent):
            # An index's tasks run in order, so this is queued at once. If it waited for the marks,
            # a queue that is longer than `timeout` would keep every attempt from getting here.
            try:
                marked = encode({"numericFilters": [f"{_MARK}=1"]})
                removal.append(self._client.queue("deleteByQuery", marked))
            except EngineFailure as error:
                failure = error.outcome
        try:
            self._client.wait(tasks)
        except EngineFailure as error:
            return [answers.get(write.change.id, error.outcome) for write in writes]
        try:
            self._client.wait(removal)
        except EngineFailure as error:
            failure = error.outcome
        records = self._records([change.id for change in sent])
        for change in sent:
            record = records.get(change.id)
            if record is None:
                answers[change.id] = WRITTEN if change.deleted else CONFLICT
            elif _stamp_in(record).get("write") == token:
                answers[change.id] = failure if change.deleted else WRITTEN
            else:
                answers[change.id] = CONFLICT
        return [answers[write.change.id] for write in writes]

    def scan(self, fields: Sequence[str] | None) -> Iterator[list[Stored]]:
        wanted = ["*"] if fields is None else [STAMP, _WRITES, _RANK, *fields]
        yield from self._browse({"attributesToRetrieve": wanted})

    def find(self, path: Sequence[str], values: Sequence[str]) -> Iterator[list[Stored]]:
        # Only attributes that were declared beforehand can be filtered on, so this reads them all.
        wanted = set(values)
        for page in self.scan(path[:1]):
            ids = []
            for stored in page:
                found: Any = stored.document
                for key in path:
                    found = found.get(key) if isinstance(found, dict) else None
                if str(found) in wanted:
                    ids.append(stored.id)
            if ids:
                yield list(self.get(ids).values())

    def _browse(self, query: dict[str, Any]) -> Iterator[list[Stored]]:
        query, started = query | {"hitsPerPage": _PAGE, "distinct": False}, False
        while True:
            try:
                reply = self._client.call(f"{self._client.path}/browse", encode(query))
            except EngineFailure as failure:
                if started:
                    raise IncompleteScan(str(failure)) from None
                if failure.outcome.status == 404:
                    raise IndexMissing from None
                raise
            if not isinstance(reply.get("hits"), list):
                raise IncompleteScan("a page has no records")
            yield [_stored(record) for record in reply["hits"]]
            if not reply.get("cursor"):
                return
            query, started = query | {"cursor": reply["cursor"]}, True

    def _send(
        self, requests: Sequence[tuple[str, bytes]], failures: dict[str, Outcome]
    ) -> list[int]:
        """Queues a batch and returns its tasks. One bad record fails it all, so it is split."""
        if not requests:
            return []
        try:
            body = b'{"requests":[%b]}' % b",".join(request for _, request in requests)
            return [self._client.queue("batch", body)]
        except EngineFailure as failure:
            outcome = failure.outcome
            if outcome.status not in (400, 413):
                failures.update((id, outcome) for id, _ in requests)
            elif len(requests) == 1:
                failures[requests[0][0]] = refused(str(failure), outcome.excerpt, outcome.status)
            else:
                half = len(requests) // 2
                return self._send(requests[:half], failures) + self._send(requests[half:], failures)
        return []

    def _records(self, ids: Sequence[str]) -> dict[str, Document]:
        found: dict[str, Document] = {}
        index = self._client.index_name
        for start in range(0, len(ids), _PAGE):
            wanted = [{"indexName": index, "objectID": id} for id in ids[start : start + _PAGE]]
            try:
                reply = self._client.call("/1/indexes/*/objects", encode({"requests": wanted}))
                found |= {record["objectID"]: record for record in reply["results"] if record}
            except EngineFailure as failure:
                raise IndexMissing if failure.outcome.status == 404 else failure from None
            except (KeyError, TypeError):
                raise unreadable_reply() from None
            if str(reply.get("message")).startswith(f"Index {index} does not exist"):
                raise IndexMissing
        return found


def _request(write: Write, token: str) -> dict[str, Any]:
    change, seen = write.change, write.seen
    body: Document = {}
    if not change.deleted:
        # A partial update cannot remove an attribute. The nearest thing is null.
        body = dict.fromkeys(seen.document if seen else ()) | _content(change.document or {})
        if any(isinstance(value, dict) and "_operation" in value for value in body.values()):
            raise InvalidChange("Algolia would run an attribute with `_operation` as a command")
    # Until a marked record is gone, it keeps its own version.
    stamp = stamp_of(seen if change.deleted and seen else change)
    body |= {
        "objectID": change.id,
        STAMP: encode(stamp | {"write": token}).hex().translate(_TO_MARKS),
        _MARK: int(change.deleted),
        _WRITES: {"_operation": "IncrementFrom", "value": seen.seq_no if seen else 0},
    }
    # The counter starts again when a record is re-created. The rank tells that record apart.
    new_rank = min(rank(change.version) + change.deleted, _MAX_RANK)
    if new_rank > (seen.engine_version if seen else 0):
        body[_RANK] = {"_operation": "IncrementSet", "value": new_rank}
    action = "partialUpdateObjectNoCreate" if change.deleted else "partialUpdateObject"
    return {"action": action, "body": body}


def _content(document: Document) -> Document:
    return {key: value for key, value in document.items() if value is not None and key not in _OWN}


def _stamp_in(record: Document) -> dict[str, Any]:
    """Earlier versions stored the stamp as a plain object."""
    stamp = record.get(STAMP)
    if isinstance(stamp, str):
        with suppress(ValueError):
            stamp = decode(bytes.fromhex(stamp.translate(_TO_DIGITS)))
    return stamp if isinstance(stamp, dict) else {}


def _stored(record: Document) -> Stored:
    writes, guard = record.get(_WRITES) or 0, record.get(_RANK) or 0
    document = _content(record) | {STAMP: _stamp_in(record)}
    return Stored(record["objectID"], document, guard, writes, 0).take_stamp()
