"""Searching OpenSearch or Elasticsearch: for every document, by a value, or by `_seq_no`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hookline.search.change import Document, InvalidChange
from hookline.search.content import STAMP, decode_stored, encode, exact_number
from hookline.search.engines.base import (
    EngineFailure,
    IncompleteScan,
    IndexMissing,
    Stored,
    unreadable_reply,
)
from hookline.search.engines.opensearch_client import OpenSearchClient

#: The most documents in a page.
SCAN_PAGE = 2000
#: About how many bytes a page of whole documents has. Three are in memory at once, decoded.
_PAGE_BYTES, _SAMPLE = 2 * 2**20, 50
#: The most values in a query of `find`, and the most documents in a page of its results.
_FIND = 200
#: How the engine names its `max_result_window`, which we may lack the right to read.
_WINDOW = re.compile(r"must be less than or equal to: \[(\d+)\]")
_REVISION = {"version": True, "seq_no_primary_term": True}


class _Hit(msgspec.Struct, gc=False, rename=lambda field: f"_{field}"):
    id: str
    version: int
    seq_no: int
    primary_term: int
    source: Document = {}


class _Total(msgspec.Struct):
    value: int


class _Hits(msgspec.Struct):
    hits: list[_Hit]
    total: _Total


class _Shards(msgspec.Struct):
    total: int
    successful: int


class _Bucket(msgspec.Struct):
    key: float
    doc_count: int


class _Histogram(msgspec.Struct):
    buckets: list[_Bucket]


class _Reply(msgspec.Struct, rename={"shards": "_shards", "cursor": "_scroll_id"}):
    hits: _Hits
    shards: _Shards
    cursor: str | None = None
    timed_out: bool = False
    terminated_early: bool = False
    aggregations: dict[str, _Histogram] = {}

    def check(self) -> None:
        shards = self.shards
        if self.timed_out or self.terminated_early:
            raise IncompleteScan("the search was cut short")
        if shards.successful < shards.total:
            raise IncompleteScan(f"{shards.successful} of {shards.total} shards answered")

    def documents(self) -> list[Stored]:
        self.check()
        return [
            Stored(hit.id, hit.source, hit.version, hit.seq_no, hit.primary_term).take_stamp()
            for hit in self.hits.hits
        ]


_decode = msgspec.json.Decoder(_Reply, float_hook=exact_number).decode


def _refresh(client: OpenSearchClient) -> None:
    try:
        client.call("POST", f"{client.path}/_refresh")
    except EngineFailure as error:
        if error.outcome.reason == "no index":
            raise IndexMissing from None
        # Without permission to refresh, the search goes ahead and may miss the latest writes.
        if error.outcome.status != 403:
            raise


def scan(client: OpenSearchClient, fields: Sequence[str] | None) -> Iterator[list[Stored]]:
    _refresh(client)
    size, source = (_whole_page(client), True) if fields is None else (SCAN_PAGE, [STAMP, *fields])
    yield from _scroll(client, {"size": size, "_source": source}, whole=fields is None)


def written_after(client: OpenSearchClient, shard: int, seq_no: int) -> Iterator[list[Stored]]:
    later = {"range": {"_seq_no": {"gt": seq_no}}}
    query = {"size": SCAN_PAGE, "_source": False, "query": later}
    return _scroll(client, query, options=f"&preference=_shards:{shard}")


def count(client: OpenSearchClient) -> int:
    return _counted(client, {"track_total_hits": True}).hits.total.value


def count_by_seq_no(client: OpenSearchClient, start: int, end: int, width: int) -> dict[int, int]:
    """Counts the documents in each range of `width` numbers, by the first number of the range."""
    query = {
        "query": {"range": {"_seq_no": {"gte": start, "lt": end}}},
        "aggs": {"ranges": {"histogram": {"field": "_seq_no", "interval": width}}},
    }
    ranges = _counted(client, query).aggregations["ranges"]
    return {int(bucket.key): bucket.doc_count for bucket in ranges.buckets}


def _counted(client: OpenSearchClient, query: dict[str, Any]) -> _Reply:
    reply = _parse(_search(client, "", query | {"size": 0}, whole=False)[0])
    reply.check()
    return reply


def _scroll(
    client: OpenSearchClient, query: dict[str, Any], whole: bool = False, options: str = ""
) -> Iterator[list[Stored]]:
    query = query | {"sort": ["_doc"], "track_total_hits": True} | _REVISION
    reply = _parse(_search(client, f"?scroll=10m{options}", query, whole)[0])
    cursor, left = reply.cursor, reply.hits.total.value
    try:
        while True:
            page = reply.documents()
            left -= len(page)
            yield page
            if left <= 0:
                return
            if not page:
                raise IncompleteScan(f"it ended {left} documents short")
            try:
                more = encode({"scroll": "10m", "scroll_id": cursor})
                reply = _parse(client.fetch("POST", "/_search/scroll", more))
            except EngineFailure as error:
                raise IncompleteScan(str(error)) from None
            cursor = reply.cursor or cursor
    finally:
        with suppress(EngineFailure):
            client.call("DELETE", "/_search/scroll", encode({"scroll_id": [cursor]}))


def _whole_page(client: OpenSearchClient) -> int:
    """Returns how many whole documents fit in a page, judging by a random sample."""
    query = {"size": _SAMPLE, "query": {"function_score": {"random_score": {}}}}
    try:
        body, sample = _search(client, "", query)
    except EngineFailure as error:
        raise IndexMissing if error.outcome.reason == "no index" else error from None
    return min(SCAN_PAGE, max(10, _PAGE_BYTES * sample // max(1, len(body))))


def find(
    client: OpenSearchClient, path: Sequence[str], values: Sequence[str]
) -> Iterator[list[Stored]]:
    _refresh(client)
    match = {"fields": [".".join(path)], "type": "phrase", "lenient": True}
    for start in range(0, len(values), _FIND):
        any_of = [{"multi_match": match | {"query": it}} for it in values[start : start + _FIND]]
        yield from _scroll(client, {"size": _FIND, "query": {"bool": {"should": any_of}}}, True)


def _search(
    client: OpenSearchClient, options: str, query: dict[str, Any], whole: bool = True
) -> tuple[bytes, int]:
    """Returns the reply, and the `size` that the index allowed."""
    path, body = f"{client.path}/_search{options}", encode(query)
    try:
        reply = client.fetch_whole(path, body) if whole else client.fetch("POST", path, body)
    except EngineFailure as error:
        window = _WINDOW.search(error.outcome.excerpt or "")
        if not window or int(window[1]) >= query["size"]:
            raise
        return _search(client, options, query | {"size": int(window[1])}, whole)
    return reply, query["size"]


def _parse(body: bytes) -> _Reply:
    with suppress(msgspec.MsgspecError, ValueError, ArithmeticError, RecursionError):
        return _decode(body)
    try:
        return msgspec.convert(decode_stored(body), _Reply)
    except (InvalidChange, msgspec.ValidationError):
        raise unreadable_reply() from None
