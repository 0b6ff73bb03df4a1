"""Putting a real ledger into a state through its own transitions, with no worker."""

from hookline.ledger import current_ledger, new_token
from hookline.ledger.records import Entry, Queue
from tests.support.ledger import lane_id

SHOP = """
[senders.shop]
scheme = "github"
secrets = ["not-a-real-secret"]
index = "products"
[indexes.products]
url = "http://127.0.0.1:9"
id = "id"
version = "version"
"""


def accept(lane, event_ids, queue=Queue.WEBHOOKS, body=b"{}", **fields):
    once = queue is not Queue.WEBHOOKS
    entries = [
        (Entry(lane, id, lane_id(lane), queue, 10**9, once=once, **fields), body)
        for id in event_ids
    ]
    for start in range(0, len(entries), 200):
        current_ledger().deliveries.accept(entries[start : start + 200])


def end_attempts(verdict, outcome, **result):
    """Makes one attempt at everything that is due. Limits must have been published."""
    queues = [Queue.WEBHOOKS, Queue.INDEXES, Queue.HANDLERS]
    ledger = current_ledger()
    for shard in range(ledger.shards.count):
        while leases := ledger.leases.grant("test", queues, 200, token=new_token(), shard=shard)[0]:
            ledger.leases.finish([lease.result(verdict, outcome, **result) for lease in leases])
