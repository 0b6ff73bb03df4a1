"""Taskiq on Redis streams, which acknowledge after the task, with aiohttp and uvloop.

A retry waits inside the task. That is Taskiq's quickest way, as a timed one needs its scheduler.
"""

import asyncio
import os
from collections.abc import Iterable
from typing import Any

import msgspec
import uvloop
from taskiq.abc.serializer import TaskiqSerializer
from taskiq_redis import RedisStreamBroker

from benchmarks.contenders import with_aiohttp
from benchmarks.harness.events import Payload, as_text


class Serializer(TaskiqSerializer):
    def dumpb(self, value: Any) -> bytes:
        return msgspec.msgpack.encode(value)

    def loadb(self, value: bytes) -> Any:
        return msgspec.msgpack.decode(value)


broker = RedisStreamBroker(
    os.environ["BENCH_REDIS"],
    consumer_id="0",
    xread_count=200,
    max_connection_pool_size=50,
).with_serializer(Serializer())
deliver = broker.register_task(with_aiohttp.deliver, "deliver")


def send_all(events: Iterable[tuple[str, Payload, str]]) -> None:
    remaining = iter(events)

    async def work() -> None:
        for destination, payload, event_id in remaining:
            await deliver.kiq(destination, as_text(payload), event_id)

    async def work_together() -> None:
        await asyncio.gather(*(work() for _ in range(20)))

    uvloop.run(work_together())
