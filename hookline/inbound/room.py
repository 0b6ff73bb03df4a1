"""Limits on the bytes of large request bodies that one process holds at once."""

import asyncio
import time


class Room:
    def __init__(self, size: int) -> None:
        self._size, self._taken = size, 0

    def try_to_take(self, size: int, held: int = 0) -> bool:
        """`held` is what the caller has already. One that is alone gets any size."""
        if self._taken > held and self._taken + size > self._size:
            return False
        self._taken += size
        return True

    async def take(self, size: int, patience: float) -> bool:
        """False if there was no room within `patience` seconds."""
        give_up = time.monotonic() + patience
        # Polling, since asyncio's own primitives are bound to the first loop that waits on them.
        while not self.try_to_take(size):
            if time.monotonic() > give_up:
                return False
            await asyncio.sleep(0.02)
        return True

    def give_back(self, size: int) -> None:
        self._taken -= size
