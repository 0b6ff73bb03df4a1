"""The sharing of a worker's slots, with lanes that take all that they are offered."""

import random
from collections import Counter
from itertools import count

import pytest

from hookline.worker.capacity import PAUSE, Capacity
from hookline.worker.launch import SLOTS


def hang(room, slots, lanes, held, clock, limit):
    """Leases for `lanes`, in turn, until none of them is given more. Nothing ends."""
    while True:
        offer = room.offer(slots, next(clock))
        wanting = [n for n in lanes if offer and n not in offer.skip_lanes and held[n] < limit]
        if not wanting:
            return
        left = offer.leases
        for lane in wanting:
            for _ in range(min(left, offer.per_lane, limit - held[lane])):
                room.take(lane, 1)
                held[lane] += 1
                left -= 1


@pytest.mark.parametrize("seed", range(50))
def test_fifty_lanes_that_hang_leave_a_slot_however_they_arrive(seed):
    chance, room, held, clock = random.Random(seed), Capacity(), Counter(), count()
    limit, step, arrived = chance.choice([10, 100, 10**6]), chance.choice([1, 5, 50]), 0
    while arrived < 50:
        arrived = min(arrived + chance.randint(1, step), 50)
        hang(room, SLOTS, chance.sample(range(arrived), arrived), held, clock, limit)
    offer = room.offer(SLOTS, next(clock))
    assert offer.leases and "healthy" not in offer.skip_lanes
    assert len(held) == 50


@pytest.mark.parametrize("seed", range(50))
def test_thirty_lanes_that_were_quick_until_they_hung_leave_a_slot(seed):
    chance, room, held = random.Random(seed), Capacity(), Counter()
    for lane in range(30):
        room.take(lane, 1)
        room.release(lane, 1, seconds=0.01)
        hang(room, SLOTS, [lane], held, count(lane * 10, PAUSE), chance.choice([10, 100, 10**6]))
    assert room.offer(SLOTS, 1000)


@pytest.mark.parametrize(("took", "gets_its_limit"), [(0.1, True), (15, False)])
def test_only_a_lane_whose_attempts_end_quickly_gets_much_of_the_reserve(took, gets_its_limit):
    room, held = Capacity(), Counter()
    hang(room, SLOTS, range(8), held, count(), limit=100)
    room.take("busy", 1)
    room.release("busy", 1, seconds=took)
    hang(room, SLOTS, ["busy"], held, count(1000, PAUSE), limit=100)
    assert held["busy"] == 100 if gets_its_limit else held["busy"] < 20
    room.offer(SLOTS, 1002)
    assert "busy" in room.offer(SLOTS, 1004).skip_lanes


@pytest.mark.parametrize(("slots", "most"), [(1, 1), (2, 1), (3, 2), (10, 8), (SLOTS, 800)])
def test_one_lane_gets_all_but_the_reserve(slots, most):
    held = Counter()
    hang(Capacity(), slots, ["only"], held, count(), limit=10**6)
    assert held["only"] == most


def test_the_reserve_waits_a_moment_after_a_batch_but_not_after_a_single_slot():
    room = Capacity()
    while offer := room.offer(SLOTS, 0):
        for _ in range(offer.leases):
            room.take("busy", 1)
    assert room.offer(SLOTS, PAUSE).skip_lanes == ["busy"]
    room.release("busy", 1, seconds=15)
    assert room.offer(SLOTS, PAUSE).leases == 1
    room.take("busy", 1)
    assert room.offer(SLOTS, PAUSE).skip_lanes == ["busy"]


def test_leases_that_wait_for_a_bulk_write_take_a_third_of_a_slot_and_come_in_larger_steps():
    room = Capacity()
    usual = room.offer(SLOTS, 0).leases
    for _ in range(SLOTS):
        room.take("sender:shop", 1)
    assert room.offer(SLOTS, 1) is None
    assert room.offer(SLOTS, 2, batched=SLOTS).leases > usual

    for _ in range(2 * SLOTS):
        room.take("sender:shop", 1)
    assert room.offer(SLOTS, 3, batched=3 * SLOTS) is None
