"""One warmed-up OpenSearch for the whole run, and a new index in it for each round."""

import atexit
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from uuid import uuid4

import msgspec

from benchmarks.harness.events import document
from benchmarks.harness.rig import InvalidRound, Rig, http
from tests.support.opensearch_server import OpenSearchServer

BULK = 1000


@cache
def _engine(scale: float) -> str:
    if not (url := os.environ.get("TEST_OPENSEARCH_URL", "").rstrip("/")):
        server = OpenSearchServer(heap="2g")
        atexit.register(server.close)
        url = server.start().url
    # The JVM compiles what it runs often, so every contender's kinds of request are run first.
    with Rig(scale) as rig:
        index = Index(rig, url)
        index.write(index.bulks(range(rig.scaled(150_000))))
        for number in range(rig.scaled(4000)):
            http.put(f"{index.url}/_doc/single{number}", json=document(number)).raise_for_status()
        for first in range(0, rig.scaled(300_000), BULK):
            ids = [f"p{number}" for number in range(first, first + BULK)]
            http.post(f"{index.url}/_mget", json={"ids": ids}).raise_for_status()
    return url


class Index:
    def __init__(self, rig: Rig, engine: str = "") -> None:
        self.engine, self.name = engine or _engine(rig.scale), f"bench-{uuid4().hex}"
        self.url = f"{self.engine}/{self.name}"
        http.put(self.url, json={"settings": {"number_of_replicas": 0}}).raise_for_status()
        rig.callback(http.delete, self.url)

    def bulks(self, numbers: range) -> Iterable[bytes]:
        for first in range(0, len(numbers), BULK):
            lines = []
            for one in map(document, numbers[first : first + BULK]):
                guard = {"_id": one["id"], "version": one["version"], "version_type": "external"}
                lines += [{"index": guard}, one]
            yield msgspec.json.Encoder().encode_lines(lines)

    def write(self, bulks: Iterable[bytes]) -> None:
        def post(body: bytes) -> None:
            headers = {"content-type": "application/x-ndjson"}
            reply = http.post(f"{self.url}/_bulk?filter_path=errors", body, headers=headers)
            if reply.json() != {"errors": False}:
                raise InvalidRound(f"a bulk write failed: {reply.text[:300]}")

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(post, bulks))

    def writes(self) -> int:
        stats = http.get(f"{self.url}/_stats/indexing").json()
        return int(stats["_all"]["primaries"]["indexing"]["index_total"])

    def documents(self) -> int:
        http.post(f"{self.url}/_refresh").raise_for_status()
        return int(http.get(f"{self.url}/_count").json()["count"])
