"""Which shard a feeder asks next, and how calls to several shards take turns."""

import threading

from hookline.batching import Turns
from hookline.worker.shard_feed import ShardFeed, next_to_ask


def order_of_asking(backlogs, turns):
    """Every shard is due again as soon as it has answered."""
    shards = list(map(ShardFeed, range(len(backlogs))))
    for shard, has_backlog in zip(shards, backlogs, strict=True):
        shard.has_backlog = has_backlog
    last, order = shards[0], []
    for now in range(1, turns + 1):
        last = next_to_ask(shards, now, last)
        last.due_at = now
        order.append(last.number)
    return order


def test_shards_with_a_backlog_are_asked_in_rotation():
    assert order_of_asking([True] * 3, 7) == [0, 1, 2, 0, 1, 2, 0]


def test_new_events_and_backlogs_wait_for_one_call_of_the_other_kind():
    assert order_of_asking([True, True, True, False], 6) == [3, 0, 3, 1, 3, 2]
    assert order_of_asking([True, False, False, False], 6) == [1, 0, 2, 0, 3, 0]


def test_a_shard_that_has_yet_to_answer_or_is_not_due_is_passed_over():
    hung, idle, due = shards = list(map(ShardFeed, range(3)))
    hung.begin_asking()
    hung.ask_by(0)
    idle.due_at, due.due_at = 11, 9
    assert next_to_ask(shards, 10, due) is due
    due.due_at = 12
    assert next_to_ask(shards, 10, due) is idle


def test_a_turn_that_never_ends_holds_up_only_the_next_one():
    turns, taken = Turns(0.01), threading.Event()
    turns.take()
    turns.take()()
    turns._patience = 3600
    threading.Thread(target=lambda: (turns.take(), taken.set()), daemon=True).start()
    assert taken.wait(60)
