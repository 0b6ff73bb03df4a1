"""Running a call that blocks on a thread, so that the event loop keeps answering."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from hookline.web.api.errors import refuse

Result = TypeVar("Result")

#: The calls that run at once, and the seconds that one may wait for a thread.
THREADS, THREAD_WAIT = 16, 10


@cache
def _threads_of(pid: int) -> ThreadPoolExecutor:
    """A pool of its own, so that a hanging archive cannot block the threads that store messages."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="hookline-api")


async def on_thread(work: Callable[[], Result]) -> Result:
    queued = _threads_of(os.getpid()).submit(copy_context().run, work)
    running = asyncio.wrap_future(queued)
    await asyncio.wait([running], timeout=THREAD_WAIT)
    if queued.cancel():
        raise refuse(503, "unavailable", "the server is too busy; try again", retry_after="5")
    return await running
