"""Receiving large bodies. Each is buffered on disk, since anyone can start one and then stall."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable

from hookline.inbound.compression import is_compressed
from hookline.inbound.endpoint import verify_and_store
from hookline.inbound.off_loop import off_loop
from hookline.inbound.replies import Reply
from hookline.inbound.sender_endpoint import SenderEndpoint
from hookline.pipeline.signature import Headers

#: Seconds that a body may take to arrive, and then wait for memory.
UPLOAD_TIME, MEMORY_WAIT = 60, 8


class ByteBudget:
    """A limit on the bytes of large request bodies that this process holds at once."""

    def __init__(self, size: int) -> None:
        self._size, self._taken = size, 0

    def try_acquire(self, size: int, held: int = 0) -> bool:
        """`held` is what the caller already has. The only holder may exceed the limit."""
        if self._taken > held and self._taken + size > self._size:
            return False
        self._taken += size
        return True

    async def acquire(self, size: int, timeout: float) -> bool:
        """False if the bytes did not become available within `timeout` seconds."""
        give_up = time.monotonic() + timeout
        # Polling, since asyncio's own primitives are bound to the first loop that waits on them.
        while not self.try_acquire(size):
            if time.monotonic() > give_up:
                return False
            await asyncio.sleep(0.02)
        return True

    def release(self, size: int) -> None:
        self._taken -= size


#: The disk budget counts the bytes that have arrived, not a request's Content-Length.
_disk, _memory = ByteBudget(2**30), ByteBudget(128 * 2**20)


async def receive_large(
    endpoint: SenderEndpoint, headers: Headers, query: str, start: bytes, rest: AsyncIterator[bytes]
) -> Reply:
    held, chunk = 0, start
    try:
        with tempfile.TemporaryFile() as file:
            async with asyncio.timeout(UPLOAD_TIME):
                while chunk:
                    if held + len(chunk) > endpoint.max_body:
                        return endpoint.too_large(headers)
                    if not _disk.try_acquire(len(chunk), held):
                        return endpoint.too_busy(headers)
                    held += len(chunk)
                    file.write(chunk)
                    chunk = await anext(rest, b"")
            file.seek(0)
            return await store_large(endpoint, headers, query, file.read, held)
    except TimeoutError:
        return endpoint.reject(408, f"the body took more than {UPLOAD_TIME}s to arrive", headers)
    except OSError:
        return endpoint.defer("a large body could not be written to the temporary folder", headers)
    finally:
        _disk.release(held)


async def store_large(
    endpoint: SenderEndpoint, headers: Headers, query: str, read: Callable[[], bytes], size: int
) -> Reply:
    """`read` gives the body, and is called only once there is memory for it."""
    if is_compressed(headers):
        size += endpoint.max_body
    if not await _memory.acquire(size, timeout=MEMORY_WAIT):
        return endpoint.too_busy(headers)
    try:
        return await off_loop(
            endpoint, headers, lambda: verify_and_store(endpoint, headers, read(), query)
        )
    finally:
        _memory.release(size)
