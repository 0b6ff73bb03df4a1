"""Large bodies. Anyone can start one and then stall, so it waits on disk until it is whole."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from typing import IO

from hookline.inbound.claims import Headers
from hookline.inbound.endpoint import take
from hookline.inbound.gate import Gate
from hookline.inbound.replies import Reply
from hookline.inbound.room import Room

#: Seconds that a body may take to arrive, and then wait for memory.
UPLOAD_TIME, MEMORY_WAIT = 60, 8

#: Disk is taken by the bytes that have arrived, never by those that a request announces.
_disk, _memory = Room(2**30), Room(128 * 2**20)


async def take_large(
    gate: Gate, headers: Headers, start: bytes, rest: AsyncIterator[bytes]
) -> Reply:
    held, chunk = 0, start
    try:
        with tempfile.TemporaryFile() as file:
            async with asyncio.timeout(UPLOAD_TIME):
                while chunk:
                    if held + len(chunk) > gate.max_body:
                        return gate.too_large(headers)
                    if not _disk.try_to_take(len(chunk), held):
                        return gate.too_busy(headers)
                    held += len(chunk)
                    file.write(chunk)
                    chunk = await anext(rest, b"")
            return await _take_whole(gate, headers, file, held)
    except TimeoutError:
        return gate.reject(408, f"the body took more than {UPLOAD_TIME}s to arrive", headers)
    except OSError:
        return gate.defer("a large body could not be written to the temporary folder", headers)
    finally:
        _disk.give_back(held)


async def _take_whole(gate: Gate, headers: Headers, file: IO[bytes], size: int) -> Reply:
    if not await _memory.take(size, patience=MEMORY_WAIT):
        return gate.too_busy(headers)
    try:
        file.seek(0)
        return await asyncio.to_thread(lambda: take(gate, headers, file.read()))
    finally:
        _memory.give_back(size)
