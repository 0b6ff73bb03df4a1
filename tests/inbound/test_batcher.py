import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookline.batching import Batcher
from tests.support.waiting import eventually


class Work:
    """Its first run lasts until `go_on` is set."""

    def __init__(self):
        self.batches, self.go_on = [], threading.Event()

    def __call__(self, items):
        self.batches.append(sorted(items))
        if items == [0]:
            self.go_on.wait(60)
        return [-item for item in items]


def test_items_gather_behind_a_run_instead_of_starting_small_ones():
    batcher = Batcher(work := Work(), most=10, threads=2, linger=60)
    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(batcher, 0)
        eventually(lambda: work.batches)
        rest = pool.map(batcher, range(1, 6))
        eventually(lambda: batcher._waiting.qsize() == 4)  # the other thread holds the fifth
        work.go_on.set()
        assert [first.result(), *rest] == [0, -1, -2, -3, -4, -5]
    assert work.batches == [[0], [1, 2, 3, 4, 5]]


@pytest.mark.parametrize("linger", [0, 0.01])
def test_a_run_that_hangs_holds_up_the_next_only_for_the_linger(linger):
    batcher = Batcher(work := Work(), most=10, threads=2, linger=linger)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(batcher, 0)
        eventually(lambda: work.batches)
        assert [batcher(1), batcher(2), first.done()] == [-1, -2, False]
        work.go_on.set()
