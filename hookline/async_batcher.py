"""Merging calls from many coroutines into few blocking ones, made off the event loop."""

import asyncio
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Reply = TypeVar("Reply")

#: An item, its caller's future, and when it came.
_Call = tuple[Any, asyncio.Future[Any], float]


@cache
def _threads_of(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(32, thread_name_prefix="hookline")


def threads() -> ThreadPoolExecutor:
    """This process's own: the host's may all be busy, and none survives a fork."""
    return _threads_of(os.getpid())


class AsyncBatcher(Generic[Item, Reply]):
    """Runs `work` on whatever gathered during its last run, so a lone item never waits.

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
        self._lines: dict[asyncio.AbstractEventLoop, tuple[deque[_Call], asyncio.Task[None]]] = {}

    def __call__(self, item: Item) -> asyncio.Future[Reply]:
        """Await the result. If `work` raises, so does each of its calls."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Reply] = loop.create_future()
        call = item, answer, loop.time()
        if line := self._lines.get(loop):
            line[0].append(call)
        else:
            waiting = deque([call])
            self._lines[loop] = waiting, (task := loop.create_task(self._serve(loop, waiting)))
            task.add_done_callback(lambda _: self._close(loop, waiting))
        return answer

    async def _serve(self, loop: asyncio.AbstractEventLoop, waiting: deque[_Call]) -> None:
        while waiting:
            batch = [waiting[n] for n in range(min(len(waiting), self._most))]
            replies = await self._run(loop, batch)
            for (_, answer, _), reply in zip(batch, replies, strict=True):
                waiting.popleft()
                if answer.done():  # its caller was cancelled
                    continue
                if isinstance(reply, Exception):
                    answer.set_exception(reply)
                else:
                    answer.set_result(reply)
        del self._lines[loop]

    async def _run(
        self, loop: asyncio.AbstractEventLoop, batch: list[_Call]
    ) -> Sequence[Reply | Exception]:
        deadline = batch[0][2] + self._timeout
        try:
            async with asyncio.timeout_at(deadline if deadline < math.inf else None):
                return await loop.run_in_executor(threads(), self._work, [c[0] for c in batch])
        except Exception as error:
            return [error] * len(batch)

    def _close(self, loop: asyncio.AbstractEventLoop, waiting: deque[_Call]) -> None:
        """If the task was cancelled, as when its loop ends, no caller is left waiting."""
        if waiting:
            del self._lines[loop]
            for _, answer, _ in waiting:
                answer.cancel()
