"""Merging many small calls into few: from threads or greenlets, and from coroutines."""

import asyncio
import math
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import msgspec

Item = TypeVar("Item")
Reply = TypeVar("Reply")
#: Items, their callers' futures, and the time by which they must be answered.
_Batch = tuple[list[Any], list[asyncio.Future[Any]], float]


class Turns:
    """Lets runs go one at a time, so that each finds more items waiting.

    One that has waited for `max_wait` seconds goes ahead, and later ones no longer wait for the
    run that held it up.
    """

    def __init__(self, max_wait: float) -> None:
        self._max_wait, self._current = max_wait, threading.Lock()

    def take(self) -> Callable[[], None]:
        """Waits for a turn, and returns the function that ends it."""
        turn = self._current
        if not turn.acquire(timeout=self._max_wait):
            turn = threading.Lock()
            turn.acquire()
            self._current = turn
        return turn.release


class Batcher(Generic[Item, Reply]):
    """Runs `work` on all the items that arrived during its last run. A single item runs at once.

    With several `threads`, a run starts beside another only after waiting `linger` seconds for
    that one to end. Otherwise they would split the items into small batches. Batchers that are
    given the same `turns` wait for each other in the same way.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Sequence[Reply]],
        *,
        most: int,
        threads: int = 1,
        linger: float = 0,
        turns: Turns | None = None,
    ) -> None:
        self._work, self._most, self._threads, self._linger = work, most, threads, linger
        self._shared_turns = turns
        self._reset()
        _batchers.add(self)

    def __call__(self, item: Item) -> Reply:
        """Blocks until the item's batch has run. If `work` raises, so does each of its calls."""
        answer: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        self.submit(item, answer.put)
        if isinstance(reply := answer.get(), Exception):
            raise reply
        return reply

    def submit(self, item: Item, then: Callable[[Reply | Exception], object]) -> None:
        """Returns at once. `then` gets the reply or what `work` raised, and must not raise."""
        if not self._is_started:
            self._start()
        self._waiting.put((item, then))

    def _reset(self) -> None:
        self._is_started, self._starting = False, threading.Lock()

    def _start(self) -> None:
        with self._starting:
            if not self._is_started:
                self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
                self._gathering = threading.Lock()
                self._turns = self._shared_turns or Turns(self._linger)
                self._is_started = True
                for _ in range(self._threads):
                    threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._run_next()

    def _run_next(self) -> None:
        with self._gathering:
            batch = [self._waiting.get()]
            end_turn = self._turns.take()
            with suppress(queue.Empty):
                while len(batch) < self._most:
                    batch.append(self._waiting.get_nowait())
        replies: Sequence[Reply | Exception]
        try:
            replies = self._work([item for item, _ in batch])
        except Exception as error:
            replies = [error] * len(batch)
        end_turn()
        for (_, then), reply in zip(batch, replies, strict=True):
            then(reply)


class Submission(msgspec.Struct, Generic[Reply], gc=False):
    """An item for a batcher, returned to a caller that chooses whether to block for the reply.

    `read` turns the batcher's reply into the one that this caller wants.
    """

    batcher: Batcher[Any, Any]
    item: object
    read: Callable[[Any], Reply]

    def wait(self) -> Reply:
        return self.read(self.batcher(self.item))


def _reset_batchers() -> None:
    """No thread survives a fork."""
    for batcher in _batchers:
        batcher._reset()


_batchers: WeakSet[Batcher[Any, Any]] = WeakSet()
os.register_at_fork(after_in_child=_reset_batchers)


@cache
def _threads_of(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(32, thread_name_prefix="hookline")


def threads() -> ThreadPoolExecutor:
    """This process's thread pool.

    The host application's threads may all be busy, and no pool survives a fork.
    """
    return _threads_of(os.getpid())


class AsyncBatcher(Generic[Item, Reply]):
    """Runs `work` on all the items that arrived during its last run. A single item runs at once.

    `work` returns a reply for each item. One that is an exception is raised at that item's caller.
    A batch that is not done `timeout` seconds after its first item came raises TimeoutError at
    all its callers, though it may still take effect. Any number of event loops may share a batcher.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Sequence[Reply | Exception]],
        *,
        most: int,
        timeout: float = math.inf,
    ) -> None:
        self._work, self._most, self._timeout = work, most, timeout
        # The task is held because a loop keeps only weak references to its tasks.
        self._queues: dict[asyncio.AbstractEventLoop, tuple[deque[_Batch], asyncio.Task[None]]] = {}

    def __call__(self, item: Item) -> asyncio.Future[Reply]:
        """Await the result. If `work` raises, so does each of its calls."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Reply] = loop.create_future()
        waiting, _ = self._queues.get(loop) or self._open(loop)
        if not waiting or len(waiting[-1][0]) >= self._most:
            waiting.append(([], [], loop.time() + self._timeout))
        items, answers, _ = waiting[-1]
        items.append(item)
        answers.append(answer)
        return answer

    def _open(self, loop: asyncio.AbstractEventLoop) -> tuple[deque[_Batch], asyncio.Task[None]]:
        waiting: deque[_Batch] = deque()
        self._queues[loop] = waiting, (task := loop.create_task(self._serve(loop, waiting)))
        task.add_done_callback(lambda _: self._close(loop, waiting))
        return waiting, task

    async def _serve(self, loop: asyncio.AbstractEventLoop, waiting: deque[_Batch]) -> None:
        while waiting:
            items, answers, deadline = batch = waiting.popleft()
            try:
                replies = await self._run(loop, items, deadline)
                for answer, reply in zip(answers, replies, strict=True):
                    if answer.done():  # its caller was cancelled
                        continue
                    if isinstance(reply, Exception):
                        answer.set_exception(reply)
                    else:
                        answer.set_result(reply)
            except BaseException:
                waiting.appendleft(batch)  # for `_close`
                raise
        del self._queues[loop]

    async def _run(
        self, loop: asyncio.AbstractEventLoop, items: list[Item], deadline: float
    ) -> Sequence[Reply | Exception]:
        try:
            async with asyncio.timeout_at(deadline if deadline < math.inf else None):
                return await loop.run_in_executor(threads(), self._work, items)
        except Exception as error:
            return [error] * len(items)

    def _close(self, loop: asyncio.AbstractEventLoop, waiting: deque[_Batch]) -> None:
        """If the task was cancelled, as when its loop ends, no caller is left waiting."""
        if waiting:
            del self._queues[loop]
            for _, answers, _ in waiting:
                for answer in answers:
                    answer.cancel()
