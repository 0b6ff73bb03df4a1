"""OpenSearch and Elasticsearch, which agree on everything that is used here."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import CAPTURED, Document, InvalidChange
from hookline.search.content import STAMP, digest, encode, unstamped
from hookline.search.engines import opensearch_creation, opensearch_hits
from hookline.search.engines.base import (
    CONFLICT,
    STAMP_REFUSED,
    WRITTEN,
    EngineFailure,
    Identity,
    IndexMissing,
    Stored,
    Write,
    refused,
    stamp_of,
    unreadable_reply,
)
from hookline.search.engines.opensearch_client import (
    OpenSearchClient,
    failure,
    item_failure,
    reply_in,
)
from hookline.search.engines.vectors import Vectors
from hookline.settings import Index

MAX_BULK_BYTES = 10 * 2**20
_MAPPING_LIFETIME = 60  # seconds until the mapping is looked at again
#: The engine keeps these about a document itself, and refuses one that has them as fields.
_RESERVED = frozenset(
    {
        *("_id", "_index", "_routing", "_version", "_seq_no", "_primary_term"),
        *("_ignored", "_field_names", "_nested_path", "_data_stream_timestamp", "_tier"),
    }
)


class OpenSearch:
    def __init__(self, name: str, index: Index) -> None:
        self._client = OpenSearchClient(name, index)
        self._call, self._path = self._client.call, self._client.path
        self._name, self._timeout = index.name or name, index.timeout
        self._is_alias = False
        self._takes_stamps, self._mapping_expires = True, 0.0
        self.vectors, self._vectors_expire = Vectors(), 0.0

    def ping(self) -> None:
        # A read needs no permission beyond those that writing already needs.
        with suppress(IndexMissing):
            self.get(["ping"])

    def identify(self) -> Identity | None:
        found = {}
        try:
            found = self._call("GET", f"{self._path}/_settings/index.uuid")
        except EngineFailure as error:
            if error.outcome.reason == "no index":
                return None
            if error.outcome.status_class.transient:
                raise
        self._is_alias = bool(found) and self._name not in found
        own = opensearch_creation.first_name(self._name) if self._is_alias else self._name
        with suppress(LookupError, TypeError):
            return Identity(found[own]["settings"]["index"]["uuid"], self._is_alias)
        if self._is_alias:
            return Identity(is_alias=True)
        # Its settings are hidden from us, but a read of a document shows whether it exists.
        with suppress(IndexMissing):
            self.get(["ping"])
            return Identity()
        return None

    def create(self) -> None:
        self._is_alias, self._mapping_expires = False, 0
        with _parsing_reply():
            opensearch_creation.create(self._client, self._name)

    def has_guessed_mapping(self) -> bool:
        # We map the stamp as a whole, so only dynamic mapping gives it fields.
        only = f"filter_path=*.mappings.properties.{STAMP}.properties"
        try:
            return bool(self._call("GET", f"{self._path}/_mapping?{only}"))
        except EngineFailure as error:
            if error.outcome.status_class.transient:
                raise
            return False

    def storable(self, document: Document) -> Document:
        return _storable(document)

    def digest(self, document: Document) -> str:
        return digest(_storable(document))

    def takes_stamps(self) -> bool:
        if time.monotonic() >= self._mapping_expires:
            try:
                self._takes_stamps = self._ensure_stamp_mapping()
            except EngineFailure as error:
                if error.outcome.status_class.transient:
                    raise
                # We may not read or change the mapping, so the first write will show if stamps fit.
                self._takes_stamps = True
            self._mapping_expires = time.monotonic() + _MAPPING_LIFETIME
        self._learn_vectors()
        return self._takes_stamps

    def get(self, ids: Sequence[str]) -> dict[str, Stored]:
        try:
            reply = reply_in(self._client.fetch_whole(f"{self._path}/_mget", encode({"ids": ids})))
        except EngineFailure as error:
            outcome = error.outcome
            cut_off = outcome.reason == "incomplete" and outcome.duration_ms < self._timeout * 1000
            if len(ids) == 1 or not (outcome.status == 413 or cut_off):
                raise
            return self.get(ids[: len(ids) // 2]) | self.get(ids[len(ids) // 2 :])
        found, failed = {}, {}
        with _parsing_reply():
            for id, hit in zip(ids, reply["docs"], strict=True):
                if hit.get("found"):
                    found[id] = _stored(hit)
                elif "error" in hit:
                    failed[id] = hit["error"]
        if not failed:
            self._learn_vectors()
            return found
        error_of_first = next(iter(failed.values()))
        outcome = failure(503, error_of_first)
        if outcome.reason == "no index":
            self._mapping_expires = 0
            raise IndexMissing
        if "security_exception" in (outcome.error or ""):
            outcome = failure(403, error_of_first)
        elif "no_shard_available" in (outcome.error or "") and len(failed) == len(ids):
            outcome = replace(outcome, outage=True)  # as just after a restart
        raise EngineFailure(outcome, failed.keys())

    def write(self, writes: Sequence[Write], stamped: bool) -> list[Outcome]:
        answers = [WRITTEN] * len(writes)
        chunk: list[tuple[int, bytes]] = []
        size = 0
        for position, write in enumerate(writes):
            try:
                lines = _lines(write, stamped)
            except InvalidChange as error:
                answers[position] = refused(str(error))
                continue
            if size + len(lines) > MAX_BULK_BYTES:
                self._bulk(chunk, writes, stamped, answers)
                chunk, size = [], 0
            if lines:
                chunk.append((position, lines))
                size += len(lines)
        self._bulk(chunk, writes, stamped, answers)
        # If the engine had just forgotten the delete, `create` left `_version` at 1, and an older
        # write could replace the document. Writing again with an external version prevents that,
        # and is otherwise a harmless conflict.
        created = [
            Write(write.change, None)
            for write, answer in zip(writes, answers, strict=True)
            if write.blocked and answer is WRITTEN and not (write.seen or write.change.deleted)
        ]
        if created:
            self.write(created, stamped)
        return answers

    def scan(self, fields: Sequence[str] | None) -> Iterator[list[Stored]]:
        self._learn_vectors()
        return opensearch_hits.scan(self._client, fields)

    def find(self, path: Sequence[str], values: Sequence[str]) -> Iterator[list[Stored]]:
        return opensearch_hits.find(self._client, path, values)

    def _learn_vectors(self) -> None:
        if time.monotonic() < self._vectors_expire:
            return
        try:
            indexes = self._call("GET", f"{self._path}/_mapping")
            with _parsing_reply():
                self.vectors = Vectors(index["mappings"] for index in indexes.values())
        except EngineFailure as error:
            if error.outcome.status_class.transient:
                raise
            if error.outcome.reason == "no index":
                return
            # We may not read the mapping, so vectors are compared exactly.
        self._vectors_expire = time.monotonic() + _MAPPING_LIFETIME

    def _ensure_stamp_mapping(self) -> bool:
        """Maps the stamp as an unindexed field, and returns False if the mapping is strict.

        With dynamic mapping, the stamp's text would match the user's own queries.
        """
        indexes = self._call("GET", f"{self._path}/_mapping")
        with _parsing_reply():
            lacking = [
                mapping
                for mapping in (index["mappings"] for index in indexes.values())
                if STAMP not in mapping.get("properties", ())
            ]
            if any(str(mapping.get("dynamic")).startswith("strict") for mapping in lacking):
                return False
        if lacking:
            unindexed = {"properties": {STAMP: {"type": "object", "enabled": False}}}
            self._call("PUT", f"{self._path}/_mapping", encode(unindexed))
        return True

    def _bulk(
        self,
        chunk: Sequence[tuple[int, bytes]],
        writes: Sequence[Write],
        stamped: bool,
        answers: list[Outcome],
    ) -> None:
        if not chunk:
            return
        path = f"{self._path}/_bulk?filter_path=items.*.status,items.*.error"
        if self._is_alias:
            # Otherwise the engine creates an index under this name if the alias has just gone.
            path += "&require_alias=true"
        try:
            reply = self._call("POST", path, b"".join(lines for _, lines in chunk), "x-ndjson")
            with _parsing_reply():
                for (position, _), item in zip(chunk, reply["items"], strict=True):
                    (result,) = item.values()
                    if result["status"] >= 300:
                        answers[position] = self._answer(result, writes[position], stamped)
        except EngineFailure as error:
            outcome = error.outcome
            if outcome.status == 413 and len(chunk) > 1:
                self._bulk(chunk[: len(chunk) // 2], writes, stamped, answers)
                self._bulk(chunk[len(chunk) // 2 :], writes, stamped, answers)
                return
            if outcome.status == 413:
                outcome = refused("it is larger than the engine accepts", status=413)
            for position, _ in chunk:
                answers[position] = outcome

    def _answer(self, result: dict[str, Any], write: Write, stamped: bool) -> Outcome:
        status, error = result["status"], result.get("error")
        if status == 409:
            # A delete of a document that we did not find counts as done: whoever has written it
            # since will see our tombstone and remove it.
            return WRITTEN if write.change.deleted and write.seen is None else CONFLICT
        if status == 404 and write.change.deleted and error is None:
            return WRITTEN
        outcome = item_failure(status, error)
        if outcome.reason == "no index" and self._is_alias:
            self.identify()  # an index may have taken the alias's name on purpose
            return IndexMissing().outcome
        if stamped and outcome.status_class is StatusClass.REVIEW:
            said = outcome.excerpt or ""
            if f"[{STAMP}]" in said or f"[{STAMP}." in said:
                self._takes_stamps = False
                self._mapping_expires = time.monotonic() + _MAPPING_LIFETIME
                return STAMP_REFUSED
        return outcome


def _lines(write: Write, stamped: bool) -> bytes:
    change, seen, version = write.change, write.seen, write.change.version
    action, guard = "delete" if change.deleted else "index", b""
    if isinstance(version, int):
        if change.deleted:
            if seen is None or (version >= seen.engine_version and not write.forced):
                guard = b',"version":%d,"version_type":"external_gte"' % version
        elif version > seen.engine_version if seen else not write.blocked:
            guard = b',"version":%d,"version_type":"external"' % version
        elif write.forced or change.received_at or change.sender.startswith(CAPTURED):
            pass  # external_gte would let this replace a later write of the same version
        elif seen and version == seen.version == seen.engine_version:
            guard = b',"version":%d,"version_type":"external_gte"' % version
    # An external version cannot guard a vector, nor get past a higher `_version` of the engine's.
    if not guard:
        if seen:
            guard = b',"if_seq_no":%d,"if_primary_term":%d' % (seen.seq_no, seen.primary_term)
        elif change.deleted:
            return b""
        else:
            action = "create"
    head = b'{"%b":{"_id":%b%b}}\n' % (action.encode(), encode(change.id), guard)
    if change.deleted:
        return head
    document = _storable(change.document or {})
    body = document | {STAMP: stamp_of(change)} if stamped else unstamped(document)
    return b"%b%b\n" % (head, encode(body))


def _storable(document: Document) -> Document:
    if _RESERVED.isdisjoint(document):
        return document
    return {name: value for name, value in document.items() if name not in _RESERVED}


def _stored(hit: dict[str, Any]) -> Stored:
    return Stored(
        hit["_id"], hit.get("_source", {}), hit["_version"], hit["_seq_no"], hit["_primary_term"]
    ).take_stamp()


@contextmanager
def _parsing_reply() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise unreadable_reply() from None
