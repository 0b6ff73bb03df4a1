"""Any order, repetition, batching and concurrency of updates and deletes ends in the same index."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookline.pipeline.outcome import StatusClass
from tests.support.changes import delete, update


@pytest.mark.parametrize("seed", range(3))
def test_every_schedule_ends_in_the_newest_state(any_bench, seed):
    chance, writer = random.Random(seed), any_bench.writer()
    changes, expected = [], {}
    for id in map(str, range(25)):
        if chance.random() < 0.2:
            any_bench.seed(id, {"name": "adopted"}, times=chance.randint(1, 5))
        for version in range(1, chance.randint(2, 8)):
            kind = chance.choice(["update", "update", "update", "delete", "both"])
            if kind != "delete":
                name = chance.choice("xyz")  # content recurs, as when an edit is undone
                changes.append(update(version, name, id=id))
                expected[id] = (version, name)
            if kind != "update":
                changes.append(delete(version, id))
                expected.pop(id, None)
    if not any_bench.algolia:  # the engine forgets each delete at once: only tombstones are left
        writer.write([delete(1, "creates the index")])
        any_bench.call("PUT", "/_settings", {"gc_deletes": "0s"})
    changes = [change for change in changes for _ in range(chance.randint(1, 3))]
    # Shuffled only in part, so that batches in flight together share ids.
    changes.sort(key=lambda change: int(change.id) + chance.uniform(0, 4 + 10 * seed))
    batches = []
    while changes:
        size = chance.randint(1, 12)
        batches.append(changes[:size])
        del changes[:size]

    def deliver(batch):
        while batch:
            outcomes = list(zip(batch, writer.write(batch), strict=True))
            batch = [change for change, outcome in outcomes if outcome.reason == "conflict"]
            others = {o.status_class for _, o in outcomes if o.reason != "conflict"}
            assert others <= {StatusClass.SUCCESS}, outcomes

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(deliver, batches))
    found = writer.reader.get([s.id for s in writer.reader.scan()])
    assert {id: (s.version, s.document["name"]) for id, s in found.items()} == expected
