"""`bench` is one empty index on one engine. `any_bench` runs a test on every engine."""

import os
import ssl
from contextlib import ExitStack
from uuid import uuid4

import pytest
import trustme

from hookline.search.content import encode
from hookline.search.engines.algolia_client import AlgoliaClient
from hookline.search.engines.opensearch_client import OpenSearchClient
from hookline.search.writer import writer_for
from tests.support.algolia_standin import API_KEY, APP_ID, AlgoliaStandIn
from tests.support.engine_proxy import EngineProxy
from tests.support.opensearch_server import drop_index

REAL = {
    "real elasticsearch": {
        "url": "TEST_ELASTICSEARCH_URL",
        "api_key": "TEST_ELASTICSEARCH_API_KEY",
    },
    "real algolia": {"app_id": "TEST_ALGOLIA_APP_ID", "api_key": "TEST_ALGOLIA_API_KEY"},
}
ENGINES = ["opensearch", "strict opensearch", "elasticsearch proxy", "algolia stand-in"]
ENGINES += [name for name, keys in REAL.items() if all(map(os.environ.get, keys.values()))]
STRICT = {
    "dynamic": "strict",
    "properties": {
        "id": {"type": "keyword"},
        "version": {"type": "long"},
        "name": {"type": "keyword"},
        "price": {"type": "double"},
        "extra": {"type": "object", "enabled": False},
    },
}


class Bench:
    def __init__(self, configure, **access):
        self._configure, self._access = configure, access
        self.name = f"test-{uuid4().hex}"
        self.algolia = access.get("engine") == "algolia"
        self.writer()

    def writer(self, table="products", **keys):
        """The index's writer, under these further settings."""
        self.index = self._configure(self.toml(table, **keys)).indexes[table]
        return writer_for(table)

    def toml(self, table, **keys):
        keys = self._access | {"name": self.name} | keys
        lines = [f"{key} = {encode(value).decode()}\n" for key, value in keys.items() if value]
        return "".join([f"[indexes.{table}]\n", *lines])

    def call(self, method, path="", body=None):
        """A request to an OpenSearch index that goes around the write path."""
        client = OpenSearchClient("products", self.index)
        return client.call(method, client.path + path, body and encode(body))

    def drop(self):
        """Deletes the OpenSearch index that the name stands for."""
        for name in self.call("GET", "?ignore_unavailable=true"):
            OpenSearchClient("products", self.index).call("DELETE", f"/{name}")

    def seed(self, id, document, times=1):
        """Write as the user's earlier indexer did: no stamp, and the engine's own version."""
        for _ in range(times):
            if self.algolia:
                request = {"action": "updateObject", "body": document | {"objectID": id}}
                client = AlgoliaClient("products", self.index)
                task = client.queue("batch", encode({"requests": [request]}))
                client.wait([task])
            else:
                self.call("PUT", f"/_doc/{id}?refresh=true", document)


@pytest.fixture
def make_bench(request, configure, tmp_path, monkeypatch):
    def make(engine):
        if engine == "algolia stand-in":
            for name in ("HTTP_PROXY", "HTTPS_PROXY"):  # the client would send loopback there too
                monkeypatch.delenv(name, raising=False)
            server = stack.enter_context(AlgoliaStandIn())
            bench = Bench(
                configure, engine="algolia", url=server.url, app_id=APP_ID, api_key=API_KEY
            )
            bench.server = server
            return bench
        if engine in REAL:
            access = {key: os.environ[variable] for key, variable in REAL[engine].items()}
            bench = Bench(configure, engine=engine.split()[1], **access)
            stack.callback(_drop_real, bench)
            return bench
        url = request.getfixturevalue("opensearch").url
        if engine == "elasticsearch proxy":
            ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ca.issue_cert("127.0.0.1").configure_cert(tls)
            ca.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
            server = stack.enter_context(EngineProxy(url, "ApiKey a2V5", tls))
            bench = Bench(
                configure, engine="elasticsearch", url=server.url, api_key="a2V5", ca_file=ca_file
            )
            bench.server = server
        else:
            bench = Bench(configure, url=url)
        stack.callback(drop_index, url, bench.name)
        if engine == "strict opensearch":
            bench.call("PUT", body={"mappings": STRICT})
        return bench

    with ExitStack() as stack:
        yield make


def _drop_real(bench):
    if bench.algolia:
        from algoliasearch.search.client import SearchClientSync

        with SearchClientSync(bench.index.app_id, bench.index.api_key.reveal()) as client:
            client.delete_index(bench.name)
    else:
        bench.drop()


@pytest.fixture(params=ENGINES)
def any_bench(request, make_bench):
    return make_bench(request.param)


@pytest.fixture
def bench(make_bench):
    return make_bench("opensearch")


@pytest.fixture
def proxied(make_bench):
    return make_bench("elasticsearch proxy")


@pytest.fixture
def algolia(make_bench):
    return make_bench("algolia stand-in")
