"""A stand-in for Algolia, written from its published Search API specification.

It has batch, deleteByQuery, getObjects, browse and getTask. A write takes effect only when its
task is published, which is on the second poll for it. While `publishing` is off, tasks queue
until `publish` is called, and deletes by filter are refused past `max_pending_deletes`. `words`
gives what a query can match under the default settings: the letters and digits of every text.

Where the specification is silent, it assumes that a record without the attribute of a conditional
increment counts as 0, and that one failed condition voids the whole update.
"""

import re
import threading
from collections import Counter, defaultdict
from decimal import Decimal
from urllib.parse import unquote, urlsplit

import msgspec

from tests.support.json_server import JsonServer

APP_ID, API_KEY = "STANDIN", "standin-key"
MAX_RECORD_BYTES = 10_000

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class AlgoliaStandIn(JsonServer):
    def __init__(self):
        super().__init__()
        self.indexes = defaultdict(dict)
        self.publishing = True
        self.numeric_filters = True
        self.max_pending_deletes, self._deletes = 1000, []
        self.intercept = lambda method, path, body: None
        self._tasks, self._published, self._polls = [], 0, Counter()
        self._lock = threading.Lock()

    def answer(self, method, path, headers, body):
        login = headers.get("x-algolia-application-id"), headers.get("x-algolia-api-key")
        if login != (APP_ID, API_KEY):
            return 403, {"message": "Invalid Application-ID or API key", "status": 403}
        if reply := self.intercept(method, path, body):
            return reply
        _, _, _, index, action, *rest = urlsplit(path).path.split("/")
        with self._lock:
            operation = getattr(self, f"_{method}_{action}".lower())
            status, reply = operation(unquote(index), _decode(body) if body else rest[0])
            return status, _encode(reply)

    def publish(self):
        with self._lock:
            for task in self._tasks[self._published :]:
                task()
            self._published = len(self._tasks)

    def words(self, index, id):
        return set(_words(self.indexes[index][id] | {"objectID": None}))

    def _post_batch(self, index, body):
        for position, request in enumerate(body["requests"]):
            if (size := len(_encode(request["body"]))) > MAX_RECORD_BYTES:
                id = request["body"]["objectID"]
                message = f"Record at the position {position} objectID={id} is too big size={size}"
                return 400, {"message": message, "status": 400}
        ids = [request["body"]["objectID"] for request in body["requests"]]
        task = self._queue(lambda: [_apply(self.indexes[index], **r) for r in body["requests"]])
        return 200, {"taskID": task, "objectIDs": ids}

    def _post_deletebyquery(self, index, body):
        ((attribute, value),) = [re.split("=", text) for text in body["numericFilters"]]
        if sum(task > self._published for task in self._deletes) >= self.max_pending_deletes:
            return 429, {"message": "Too many requests", "status": 429}

        def delete():
            for id, record in list(self.indexes[index].items()):
                if self.numeric_filters and record.get(attribute) == int(value):
                    del self.indexes[index][id]

        self._deletes.append(self._queue(delete))
        return 200, {"taskID": self._deletes[-1], "updatedAt": "2027-01-14T09:30:00Z"}

    def _get_task(self, index, task):
        task = int(task)
        self._polls[task] += 1
        while self.publishing and self._polls[task] > 1 and self._published < task:
            self._tasks[self._published]()
            self._published += 1
        return 200, {"status": "published" if task <= self._published else "notPublished"}

    def _post_objects(self, _, body):
        if any(request["indexName"] not in self.indexes for request in body["requests"]):
            return 404, {"message": "Index does not exist", "status": 404}
        results = [self.indexes[r["indexName"]].get(r["objectID"]) for r in body["requests"]]
        return 200, {"results": results}

    def _post_browse(self, index, body):
        if index not in self.indexes:
            return 404, {"message": "Index does not exist", "status": 404}
        wanted, size = body.get("attributesToRetrieve", ["*"]), min(body["hitsPerPage"], 1000)
        ids = sorted(id for id in self.indexes[index] if id > body.get("cursor", ""))
        hits = [
            {
                name: value
                for name, value in self.indexes[index][id].items()
                if "*" in wanted or name in wanted or name == "objectID"
            }
            for id in ids[:size]
        ]
        return 200, {"hits": hits} | ({"cursor": ids[size - 1]} if len(ids) > size else {})

    def _queue(self, work):
        self._tasks.append(work)
        return len(self._tasks)


def _words(value):
    if isinstance(value, str):
        yield from re.findall(r"[^\W_]+", value.lower())
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _words(part)


def _apply(records, action, body):
    id = body["objectID"]
    if action == "updateObject":
        records[id] = body
        return
    assert action in ("partialUpdateObject", "partialUpdateObjectNoCreate")
    if id not in records and action.endswith("NoCreate"):
        return
    record = dict(records.get(id, {}))
    for name, value in body.items():
        operation = value.get("_operation") if isinstance(value, dict) else None
        current = record.get(name, 0)
        if operation == "IncrementFrom":
            if value["value"] != current:
                return
            value = current + 1
        elif operation == "IncrementSet":
            if value["value"] <= current:
                return
            value = value["value"]
        record[name] = value
    records[id] = record
