"""A front for a real OpenSearch: the logins and TLS of Elasticsearch, and faults on demand."""

import urllib3

from tests.support.json_server import JsonServer


class EngineProxy(JsonServer):
    """`intercept(method, path, body)` may answer in the engine's place, with (status, reply)."""

    def __init__(self, upstream, authorization=None, tls=None):
        super().__init__(tls)
        self.upstream, self.authorization = upstream, authorization
        self.intercept = lambda method, path, body: None
        self.paths = []
        self._pool = urllib3.PoolManager(maxsize=16, retries=False)

    def answer(self, method, path, headers, body):
        self.paths.append(path)
        if self.authorization and headers.get("Authorization") != self.authorization:
            return 401, {"error": {"type": "security_exception", "reason": "no login"}}
        return self.intercept(method, path, body) or self.forward(method, path, body)

    def forward(self, method, path, body):
        kind = "x-ndjson" if "_bulk" in path else "json"
        reply = self._pool.request(
            method, self.upstream + path, body=body, headers={"Content-Type": f"application/{kind}"}
        )
        return reply.status, reply.data
