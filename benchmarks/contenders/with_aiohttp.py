"""aiohttp with no queue, as the ceiling. Taskiq's task makes the same call."""

import asyncio
import os
import ssl
import sys
from contextlib import suppress
from functools import cache

import aiohttp
import uvloop

from benchmarks.contenders import (
    MAX_ATTEMPTS,
    PROCESSES,
    RETRY_WAIT,
    SLOTS,
    TIMEOUT,
    calm_collector,
    url_of,
)
from benchmarks.harness import events


@cache
def _session() -> aiohttp.ClientSession:
    calm_collector()
    ca_file = os.environ["BENCH_CA"]
    tls = ssl.create_default_context(cafile=ca_file) if ca_file else True
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(TIMEOUT),
    )


async def deliver(destination: str, text: str, event_id: str) -> None:
    for _ in range(MAX_ATTEMPTS):
        body, headers = events.signed(event_id, text)
        with suppress(aiohttp.ClientError, TimeoutError):
            async with _session().post(url_of(destination), data=body, headers=headers) as reply:
                if reply.ok:
                    return
        await asyncio.sleep(RETRY_WAIT)


async def _send_share(process: int, count: int, size: int, destinations: int) -> None:
    numbers, text = iter(range(process, count, PROCESSES)), events.as_text(events.payload(size))

    async def work() -> None:
        for n in numbers:
            await deliver(f"d{n % destinations}", text, f"d-{n}")

    await asyncio.gather(*(work() for _ in range(SLOTS)))
    await asyncio.Event().wait()  # It stays, as a worker would, so that its CPU time can be read.


if __name__ == "__main__":
    uvloop.run(_send_share(*map(int, sys.argv[1:])))
