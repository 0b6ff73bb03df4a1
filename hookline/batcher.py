"""Merging calls from many threads or greenlets into few."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Reply = TypeVar("Reply")


class Batcher(Generic[Item, Reply]):
    """Runs `work` on whatever gathered during its last run, so a lone item never waits."""

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Reply]], *, most: int, threads: int = 1
    ) -> None:
        self._work, self._most, self._threads = work, most, threads
        self._started_in = 0
        self._starting = threading.Lock()

    def __call__(self, item: Item) -> Reply:
        """Blocks until the item's batch has run. If `work` raises, so does each of its calls."""
        if self._started_in != os.getpid():
            self._start()
        answer: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._waiting.put((item, answer))
        reply: Reply | Exception = answer.get()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _start(self) -> None:
        with self._starting:
            if self._started_in != os.getpid():
                self._waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
                self._started_in = os.getpid()
                for _ in range(self._threads):
                    threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._run([self._waiting.get()])

    def _run(self, batch: list[Any]) -> None:
        try:
            while len(batch) < self._most:
                batch.append(self._waiting.get_nowait())
        except queue.Empty:
            pass
        replies: Sequence[Reply | Exception]
        try:
            replies = self._work([item for item, _ in batch])
        except Exception as error:
            replies = [error] * len(batch)
        for (_, answer), reply in zip(batch, replies, strict=True):
            answer.put(reply)
