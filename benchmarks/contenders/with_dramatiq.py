"""Dramatiq on gevent, with no middleware but retries."""

import os
from typing import Any

import dramatiq
import msgspec
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries

from benchmarks.contenders import MAX_ATTEMPTS, RETRY_WAIT
from benchmarks.contenders.posting import post
from benchmarks.harness.events import Payload, as_text


class Encoder(dramatiq.Encoder):
    def encode(self, data: Any) -> bytes:
        return msgspec.msgpack.encode(data)

    def decode(self, data: bytes) -> Any:
        return msgspec.msgpack.decode(data)


dramatiq.set_encoder(Encoder())
dramatiq.set_broker(
    RedisBroker(url=os.environ["BENCH_REDIS"] + "?max_connections=2000", middleware=[Retries()])
)


@dramatiq.actor(max_retries=MAX_ATTEMPTS - 1)
def deliver(destination: str, text: str, event_id: str) -> None:
    if not post(destination, text, event_id):
        raise dramatiq.Retry(delay=int(RETRY_WAIT * 1000))


def send(destination: str, payload: Payload, event_id: str) -> None:
    deliver.send(destination, as_text(payload), event_id)
