"""A shop's product events, the settings that index them, and the index that they must end in."""

from uuid import uuid4

import urllib3

from tests.support.inbound import sender_toml


class Catalogue:
    """An index with a name of its own in the engine at `url`."""

    def __init__(self, url):
        self.url, self.name = url, f"inbound-{uuid4().hex[:12]}"
        price = {"properties": {"price": {"type": "double"}}}
        self.call("PUT", "", {"settings": {"number_of_replicas": 0}, "mappings": price})

    def call(self, method, path, body=None):
        reply = urllib3.request(method, f"{self.url}/{self.name}{path}", json=body, timeout=60)
        assert reply.status < 300, reply.data
        return reply

    def toml(self, sender="", url=None):
        return sender_toml(extra=f'index = "products"\n{sender}') + (
            f'[indexes.products]\nurl = "{url or self.url}"\nname = "{self.name}"\n'
            'id = "product.id"\nversion = "product.version"\ndocument = "product"\n'
            'deleted = "action == \'deleted\'"\nfilter = "product"\n'
        )

    def documents(self):
        """What a user's own query finds."""
        self.call("POST", "/_refresh")
        hits = self.call("GET", "/_search?size=10000").json()["hits"]["hits"]
        return {
            hit["_id"]: {k: v for k, v in hit["_source"].items() if k != "_hookline"}
            for hit in hits
        }


def update(id, version, **fields):
    return {"action": "updated", "product": {"id": id, "version": version} | fields}


def delete(id, version):
    return {"action": "deleted", "product": {"id": id, "version": version}}


def shuffled_history(chance, products):
    """(delivery id, event) pairs, repeated and shuffled, and the documents they add up to."""
    deliveries, documents = [], {}
    for id in (f"p{number}" for number in range(products)):
        for version in range(1, chance.randint(2, 7)):
            if chance.random() < 0.25:
                event = delete(id, version)
                documents.pop(id, None)
            else:
                event = update(id, version, price=chance.randrange(1000))
                documents[id] = event["product"]
            deliveries += [(f"{id}-v{version}", event)] * chance.randint(1, 3)
    chance.shuffle(deliveries)
    return deliveries, documents
