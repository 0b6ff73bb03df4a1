"""Keeps a worker process supplied with leases, and keeps those leases alive.

It asks one shard at a time, so batches are as large as on a single Redis. A shard is asked when it
says that work is due, and otherwise only now and then.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from celery.worker import state as worker_state

from hookline.destinations.limits import publish_limits
from hookline.destinations.lookup import settings_digest
from hookline.errors import StoreUnavailable
from hookline.http import open_files
from hookline.http.pool import pool
from hookline.ledger import ScriptFailed, current_ledger, new_token
from hookline.ledger.leases import ROUND_SIZE, Lease, Offer, read_scripts
from hookline.locks import BriefLock
from hookline.paging import script_faults
from hookline.worker.capacity import PAUSE, Capacity, LeaseLimits
from hookline.worker.shard_feed import PATIENCE, ShardFeed, next_to_ask

logger = logging.getLogger("hookline.worker")

#: Seconds between polls of Redis when no wake-up comes, and between renewals of the leases.
POLL, RENEWAL = 0.5, 1.0
#: Seconds. This often, all workers are woken for the work that this one's results make due. One
#: that is less busy asks first, and so work moves to it.
_SHARE_EVERY = 0.1


class Feeder:
    """One per process. It outlives Celery's reconnections, as the attempts in flight do."""

    def __init__(self) -> None:
        self.name = ""
        self._shards = [ShardFeed(0)]
        #: Offered each lease first. Returns True if it will run the task without Celery's help.
        self.fast_path: Callable[[Lease], bool] = lambda lease: False
        self._consumers: dict[str, Callable[[Lease], None]] = {}
        self._slots: Callable[[], int] = lambda: 0
        self._max_slots = 0
        self._held: dict[bytes, Lease] = {}
        #: The names of the held leases whose attempts were handed to a batch.
        self._batched: set[bytes] = set()
        self._capacity = Capacity()
        self._is_full = False
        self._share_at = 0.0
        #: The calls of `stop_serving` that are waiting. No shard is asked meanwhile.
        self._stoppers: list[tuple[str, ...]] = []
        self._counting = BriefLock()
        self._wake = threading.Event()

    @property
    def is_serving(self) -> bool:
        return bool(self._consumers)

    @property
    def is_idle(self) -> bool:
        return not self._held

    @property
    def silence(self) -> float:
        """Seconds since any shard last answered a renewal."""
        return time.monotonic() - max(shard.renewed_at for shard in self._shards)

    @property
    def longest_silence(self) -> float:
        """The same for the shard that has not answered for longest."""
        return time.monotonic() - min(shard.renewed_at for shard in self._shards)

    def serve(self, queue: str, deliver: Callable[[Lease], None], slots: Callable[[], int]) -> None:
        self._consumers[queue], self._slots = deliver, slots
        self._max_slots = open_files.max_connections()
        for shard in self._shards:
            self._wake_for(shard)
        if not self.name:
            read_scripts()
            if self._max_slots < slots():
                logger.warning(
                    "the limit on open files leaves room for %d attempts at a time; "
                    "raise it (ulimit -n) to %d to use all %d slots",
                    *(self._max_slots, open_files.limit_for(slots()), slots()),
                )
            self._shards = list(map(ShardFeed, range(current_ledger().shards.count)))
            self.name = f"{socket.gethostname()}:{os.getpid()}:{new_token()[:4]}"
            _start(self._feed)
            for shard in self._shards:
                _start(self._listen, shard)
                _start(self._renew, shard)

    def stop_serving(self, *queues: str) -> None:
        """Returns once every lease already asked for has been handed over."""
        with ExitStack() as stack:
            # Locks are not fair. In an outage, the feeder would take its own again without end.
            self._stoppers.append(queues)
            stack.callback(self._stoppers.remove, queues)
            for shard in self._shards:
                stack.enter_context(shard.feeding)
            for queue in queues:
                self._consumers.pop(queue, None)

    def note_batched(self, name: bytes) -> None:
        """Call this when the lease's attempt is handed to a batch, and so holds no greenlet."""
        self._batched.add(name)

    def release(self, name: bytes) -> None:
        with self._counting:
            self._batched.discard(name)
            if (lease := self._held.pop(name, None)) is None:
                return
            seconds = time.monotonic() - lease.leased_at_local
            self._capacity.release(_holder_of(lease), lease.record.size, seconds, lease.standing)
        if self._is_full:
            self._is_full = False
            self._shards[lease.shard].ask_by(time.monotonic())
            self._wake.set()

    def offer_for(self, shard: int) -> Offer | None:
        """For the results that are about to be recorded. None if others should take the work."""
        if self._is_full or self._stoppers or worker_state.should_stop is not None:
            return None
        if (now := time.monotonic()) >= self._share_at:
            self._share_at = now + _SHARE_EVERY
            return None
        return Offer(list(self._consumers), partial(self._wake_for, self._shards[shard]))

    def _wake_for(self, shard: ShardFeed, wait: float = 0) -> None:
        if shard.ask_by(time.monotonic() + wait) and wait < POLL:
            self._wake.set()

    def _feed(self) -> None:
        last = self._shards[0]
        while True:
            self._wake.clear()
            shard = next_to_ask(self._shards, now := time.monotonic(), last)
            wait = shard.due_at - now if shard else POLL
            if shard and wait <= 0:
                wait, last = self._offer_slots(shard), shard
            if wait > 0:
                self._wake.wait(min(wait, POLL))

    def _offer_slots(self, shard: ShardFeed) -> float:
        """Asks the shard to fill the free slots, or returns the seconds until there may be any."""
        if not self._consumers or worker_state.should_stop is not None:
            return POLL
        if self._stoppers:
            return PAUSE
        with self._counting:
            slots = min(self._slots(), self._max_slots)
            limits = self._capacity.offer(slots, time.monotonic(), len(self._batched))
            self._is_full = limits is None or limits.is_wary or bool(limits.skip_lanes)
        if limits is None:
            return PAUSE
        shard.begin_asking()
        if len(self._shards) == 1:
            self._ask(shard, limits)
            return 0
        if shard.is_slow:
            # Others are asked meanwhile. Even if all are slow, they are offered only what is free.
            limits = limits._replace(leases=max(2 * limits.leases // len(self._shards), 1))
        shard.ask_in_thread(partial(self._ask, shard, limits))
        return 0

    def _ask(self, shard: ShardFeed, limits: LeaseLimits) -> None:
        wait = POLL
        try:
            with shard.feeding:
                if self._consumers:
                    wait = self._take_batch(shard, limits)
        except ScriptFailed as error:
            script_faults.report(error)
        except StoreUnavailable:
            shard.is_slow = True  # it gets the same token again, in case only the reply was lost
        except Exception:
            logger.warning("could not lease work", exc_info=True)
            shard.token = new_token()
        # No wake-up comes for work that the limits held back. Otherwise polling is only a safety
        # net, and all idle shards together are polled as often as a single Redis.
        may_have_more = limits.is_wary or limits.skip_lanes
        shard.ask_by(
            time.monotonic() + min(wait, POLL * (1 if may_have_more else len(self._shards)))
        )
        shard.has_backlog, shard.is_asking = wait <= 0, False
        self._wake.set()

    def _take_batch(self, shard: ShardFeed, limits: LeaseLimits) -> float:
        """Leases work and hands it over. Returns the seconds until the shard has more."""
        began = time.monotonic()
        leases, wait = current_ledger().leases.grant(
            self.name,
            list(self._consumers),
            limits.leases,
            token=shard.token,
            per_lane=limits.per_lane,
            # A round's requests start together, and each needs a connection. A smaller round costs
            # Redis far less than connections that cannot be kept cost in handshakes.
            round_size=min(ROUND_SIZE, pool.burst_per_origin()),
            max_bytes=limits.max_bytes,
            skip_lanes=limits.skip_lanes,
            first_lanes=limits.first_lanes,
            only_first=limits.only_first,
            allowances=limits.allowances,
            is_wary=limits.is_wary,
            shard=shard.number,
        )
        shard.token, shard.is_slow = new_token(), time.monotonic() - began > PATIENCE
        with self._counting:
            for lease in leases:
                self._held[lease.name] = lease
                self._capacity.take(_holder_of(lease), lease.record.size, lease.standing)
        for lease in leases:
            try:
                if not self.fast_path(lease):
                    self._consumers[lease.queue](lease)
            except Exception:
                logger.warning("could not start %r", lease, exc_info=True)
                self.release(lease.name)
        return wait

    def _listen(self, shard: ShardFeed) -> None:
        """Wakes the feeder when work falls due before it would next have looked."""
        while True:
            with suppress(StoreUnavailable, OSError):
                for queue, wait in current_ledger().leases.wake_ups(shard.number):
                    if queue in self._consumers:
                        self._wake_for(shard, wait)
            self._wake_for(shard)
            time.sleep(POLL)

    def _renew(self, shard: ShardFeed) -> None:
        failing = False
        while True:
            try:
                held = [it.name for it in list(self._held.values()) if it.shard == shard.number]
                has_limits = current_ledger().leases.renew(
                    self.name, list(self._consumers), held, settings_digest(), shard.number
                )
                shard.renewed_at = time.monotonic()
                if not has_limits:
                    publish_limits()
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("cannot renew leases: %s", error)
                failing = True
            time.sleep(RENEWAL)


def _start(loop: Callable[..., None], *args: object) -> None:
    threading.Thread(target=loop, args=args, name=f"hookline{loop.__name__}", daemon=True).start()


def _holder_of(lease: Lease) -> str:
    """Whose share of this worker it uses. All of a tenant's lanes count as one."""
    lane = lease.record.lane
    return (lane.messages_lane if lane.scope else lane).text


feeder = Feeder()
