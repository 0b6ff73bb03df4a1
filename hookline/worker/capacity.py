"""Sharing a worker's slots and memory among lanes, so that slow lanes cannot take them all.

A tenant counts as one lane here. ledger/lua/lib/shares.lua divides its share among its own lanes.
Lanes are named by the text of their id, which is quicker to hash than the id.
"""

import heapq
import math
from typing import NamedTuple

from hookline.ledger.leases import Allowance, Standing

#: A larger batch costs less for each lease, but its requests start later and come back in a bunch.
MAX_PER_CALL = 128
#: Events for an index make no requests of their own, so their backlog is leased in larger steps.
MAX_PER_CALL_IN_BULK = 320
#: Limits on the payload bytes in flight. Past PLENTY_BYTES, only lanes that hold less than
#: SMALL_LANE_BYTES get more leases. Past MAX_BYTES, only payloads below that size are leased.
PLENTY_BYTES, MAX_BYTES, SMALL_LANE_BYTES = 48 << 20, 256 << 20, 256 << 10
#: The same as MAX_BYTES, for the bytes that untried and doubtful lanes hold together.
MAX_UNPROVEN_BYTES = {Standing.UNTRIED: 160 << 20, Standing.DOUBTFUL: 64 << 20}
#: The last fifth of the slots is a reserve. A lane may use it only while the lane holds fewer than
#: a twentieth of the free slots. Untried lanes may use half of it, and doubtful ones none.
RESERVE_DIVISOR, LANE_SHARE_DIVISOR = 5, 20
#: Untried lanes and doubtful lanes are each guaranteed a twentieth of the slots, ahead of proven
#: ones, so that they can prove themselves on a busy worker.
OWED_DIVISOR = 20
#: An attempt that ends within this many seconds marks its lane as quick for a second or two. A
#: quick lane may use all but a quarter of the reserve.
QUICK_ATTEMPT = 2.0
#: For this many seconds after a slow attempt has ended on a crowded worker, rounds are small.
WARY_TIME = 30
#: After a request for at least MIN_BATCH leases, the reserve is closed for PAUSE seconds. A busy
#: worker soon has enough free slots for another batch, and small batches cost more per lease.
MIN_BATCH, PAUSE = 16, 0.05


class LeaseLimits(NamedTuple):
    """What the next call may lease. ledger/lua/lease.lua describes each limit."""

    leases: int
    per_lane: int
    max_bytes: int
    skip_lanes: list[str]
    first_lanes: list[str]
    only_first: bool
    allowances: list[Allowance]
    is_wary: bool


class _Usage:
    """What one lane holds."""

    __slots__ = ("bytes", "slots")

    def __init__(self) -> None:
        self.slots = self.bytes = 0


class Capacity:
    def __init__(self) -> None:
        self._taken = self._bytes = self._releases = 0
        self._reserve_closed_until = self._forget_at = self._wary_until = 0.0
        self._crowded_from = math.inf
        #: Each quick lane, with the count of releases at its latest quick attempt.
        self._quick: dict[str, int] = {}
        self._were_quick: dict[str, int] = {}
        self._latest_quick: dict[str, int] = {}
        self._was_slow_when_crowded = False
        self._by_lane: dict[str, _Usage] = {}
        self._taken_by_standing = [0] * len(Standing)
        self._unproven_bytes = 0

    def take(self, lane: str, size: int, standing: int = Standing.PROVEN) -> None:
        self._taken += 1
        self._bytes += size
        if (usage := self._by_lane.get(lane)) is None:
            usage = self._by_lane[lane] = _Usage()
        usage.slots += 1
        usage.bytes += size
        if standing:
            self._taken_by_standing[standing] += 1
            self._unproven_bytes += size

    def release(
        self, lane: str, size: int, seconds: float, standing: int = Standing.PROVEN
    ) -> None:
        if seconds < QUICK_ATTEMPT:
            self._quick[lane] = self._releases = self._releases + 1
        elif self._taken >= self._crowded_from:
            self._was_slow_when_crowded = True
        self._taken -= 1
        self._bytes -= size
        usage = self._by_lane[lane]
        usage.slots -= 1
        usage.bytes -= size
        if not usage.slots:
            del self._by_lane[lane]
        if standing:
            self._taken_by_standing[standing] -= 1
            self._unproven_bytes -= size

    def offer(self, slots: int, now: float, batched: int = 0) -> LeaseLimits | None:
        """The limits for the next lease call, or None if nothing may be leased just now.

        `batched` leases wait for a bulk write, and take only a third of a slot each. That leaves
        room to gather a large batch while the previous one is written.
        """
        slots += batched * 2 // 3
        free, reserve = slots - self._taken, max(slots // RESERVE_DIVISOR, 1)
        self._crowded_from = slots - reserve
        if now >= self._forget_at:
            self._latest_quick = self._find_latest_quick(reserve // 20)
            self._were_quick, self._quick, self._forget_at = self._quick, {}, now + 1
        if self._was_slow_when_crowded:
            self._was_slow_when_crowded, self._wary_until = False, now + WARY_TIME
        if free <= 0:
            return None
        most = min(max(MAX_PER_CALL, batched), MAX_PER_CALL_IN_BULK)
        leases = min((free + 1) // 2, most)  # half, so that idle workers get a part
        if free > reserve:
            leases = per_lane = min(leases, free - reserve)
            skip_lanes = []
            if leases >= MIN_BATCH:
                self._reserve_closed_until = now + PAUSE
        elif now < self._reserve_closed_until:
            return None
        else:
            per_lane = max(free // LANE_SHARE_DIVISOR, 1)
            leases = (leases + 1) // 2  # in small steps, as `per_lane` falls with each
            skip_lanes = [lane for lane, usage in self._by_lane.items() if usage.slots >= per_lane]
            if free > max(reserve // 4, 1):
                skip_lanes = [lane for lane in skip_lanes if not self._is_quick(lane)]
        is_wary = free <= reserve or now < self._wary_until
        # Thousands of proven lanes may start to hang at once, and each is found out only when it
        # times out. So the lanes that answered most recently go first, and only they may use the
        # last tenth of the reserve.
        is_swamped = is_wary and len(self._by_lane) > reserve // 2
        if self._bytes >= PLENTY_BYTES:
            skip_lanes += [
                lane for lane, usage in self._by_lane.items() if usage.bytes >= SMALL_LANE_BYTES
            ]
        return LeaseLimits(
            leases,
            per_lane,
            max(PLENTY_BYTES - self._bytes, SMALL_LANE_BYTES),
            skip_lanes,
            list(self._find_latest_quick(reserve // 20)) if is_swamped else [],
            is_swamped and free <= reserve // 10,
            self._allowances(slots, free, reserve),
            is_wary,
        )

    def _allowances(self, slots: int, free: int, reserve: int) -> list[Allowance]:
        """In order: unproven lanes' guaranteed slots, proven lanes, then unproven lanes' extra."""
        owed, spared = [], []
        for standing, kept_free in (Standing.UNTRIED, reserve // 2), (Standing.DOUBTFUL, reserve):
            max_size = self._max_size(self._unproven_bytes < MAX_UNPROVEN_BYTES[standing])
            lacking = max(slots // OWED_DIVISOR, 1) - self._taken_by_standing[standing]
            if lacking > 0:
                owed.append(Allowance(standing, lacking, max_size))
            if free > kept_free:
                spared.append(Allowance(standing, free - kept_free, max_size))
        return [*owed, Allowance(Standing.PROVEN, free, self._max_size(True)), *spared]

    def _max_size(self, has_share_left: bool) -> float:
        return math.inf if has_share_left and self._bytes < MAX_BYTES else SMALL_LANE_BYTES

    def _find_latest_quick(self, count: int) -> dict[str, int]:
        known = self._latest_quick | self._quick
        return {lane: known[lane] for lane in heapq.nlargest(count, known, key=known.__getitem__)}

    def _is_quick(self, lane: str) -> bool:
        return lane in self._quick or lane in self._were_quick
