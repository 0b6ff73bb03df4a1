"""What a feeder knows of each shard, and which shard it asks for work next."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence

from hookline.ledger import new_token
from hookline.locks import BriefLock

#: Seconds. A shard that takes longer than this to answer is slow, and no other waits for it.
PATIENCE = 0.25


class ShardFeed:
    """Times are on the monotonic clock."""

    def __init__(self, number: int) -> None:
        self.number = number
        #: The token of its next request for leases. If a reply is lost, the same token is sent
        #: again.
        self.token = new_token()
        #: When it is next worth asking, and when it last answered a renewal.
        self.due_at, self.renewed_at = 0.0, time.monotonic()
        #: True if its latest answer said that more is due already.
        self.has_backlog = False
        self.is_slow = False
        #: Held from a request for leases until they have been handed over.
        self.feeding = threading.Lock()
        self.is_asking = False
        self._changing = BriefLock()
        self._requests: queue.SimpleQueue[tuple[Callable[[], object], threading.Event]] | None = (
            None
        )

    def ask_by(self, at: float) -> bool:
        """Schedules a request no later than `at`. True if that is sooner than was planned."""
        with self._changing:
            is_sooner, self.due_at = at < self.due_at, min(at, self.due_at)
        return is_sooner

    def begin_asking(self) -> None:
        with self._changing:
            self.due_at, self.is_asking = math.inf, True

    def ask_in_thread(self, request: Callable[[], object]) -> None:
        """Makes the request in the shard's own thread, and waits for it only while it is quick."""
        if self._requests is None:
            self._requests = queue.SimpleQueue()
            threading.Thread(target=self._serve, name="hookline_ask", daemon=True).start()
        self._requests.put((request, answered := threading.Event()))
        if not self.is_slow:
            answered.wait(PATIENCE)

    def _serve(self) -> None:
        while self._requests:
            request, answered = self._requests.get()
            request()
            answered.set()


def next_to_ask(shards: Sequence[ShardFeed], now: float, last: ShardFeed) -> ShardFeed | None:
    """The shard that has been due for longest, or else the one that will be due first.

    Those with a backlog and those without take turns. A new event then waits for one batch of a
    busy shard and not for one of each, and a trickle of new events cannot hold up a backlog.
    """

    def rank(shard: ShardFeed) -> tuple[bool, bool, float]:
        is_due = shard.due_at <= now
        return not is_due, is_due and shard.has_backlog == last.has_backlog, shard.due_at

    return min((shard for shard in shards if not shard.is_asking), key=rank, default=None)
