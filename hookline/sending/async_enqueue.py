"""Enqueueing from an event loop. Checking, encoding and storing all happen in other threads."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from hookline.batching import AsyncBatcher, threads
from hookline.errors import StoreUnavailable
from hookline.sending.enqueue import BATCH_EVENTS, batches, refusal_of, store
from hookline.sending.prepare import EncodedEvent
from hookline.sending.result import Sent

Reply = TypeVar("Reply")


def in_thread(work: Callable[[], Reply]) -> asyncio.Future[Reply]:
    """The caller's context goes along, since it holds the trace."""
    return asyncio.get_running_loop().run_in_executor(threads(), copy_context().run, work)


def enqueue_soon(prepare: Callable[[], EncodedEvent]) -> asyncio.Future[Sent]:
    return _batcher(partial(copy_context().run, prepare))


def _enqueue_each(calls: list[Callable[[], EncodedEvent]]) -> list[Sent | Exception]:
    """Stores a batch. An invalid event fails only the call that submitted it."""
    replies: dict[int, Sent | Exception] = {}
    events: dict[int, EncodedEvent] = {}
    for place, prepare in enumerate(calls):
        try:
            events[place] = prepare()
        except Exception as error:
            replies[place] = error
    places = iter(events)
    try:
        for batch in batches(events.values()):
            for (entry, _), answer in zip(batch, store(batch, each_shard=True), strict=True):
                sent = Sent(entry.event_id, entry.destination)
                replies[next(places)] = refusal_of(entry, answer) or sent
    except StoreUnavailable as error:
        replies |= {place: error.about(events[place][0].event_id) for place in places}
    return [replies[place] for place in range(len(calls))]


_batcher = AsyncBatcher(_enqueue_each, most=BATCH_EVENTS)
