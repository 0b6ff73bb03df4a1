"""A limit on the bytes of large request bodies that one process holds at once."""

import asyncio
import time


class Room:
    def __init__(self, size: int) -> None:
        self._size, self._taken = size, 0

    async def take(self, size: int, patience: float) -> bool:
        """False if there was no room within `patience` seconds. An empty room takes any size."""
        give_up = time.monotonic() + patience
        # Polling, since asyncio's own primitives are bound to the first loop that waits on them.
        while self._taken and self._taken + size > self._size:
            if time.monotonic() > give_up:
                return False
            await asyncio.sleep(0.02)
        self._taken += size
        return True

    def give_back(self, size: int) -> None:
        self._taken -= size
