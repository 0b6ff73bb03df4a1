"""Stock Celery on kombu's Redis transport, with late acknowledgement."""

import os
from typing import Any

import msgspec
from celery import Celery
from kombu.serialization import register

from benchmarks.contenders import IN_FLIGHT, MAX_ATTEMPTS, RETRY_WAIT, TIMEOUT
from benchmarks.contenders.posting import post, session
from benchmarks.harness.events import Payload, as_text

register(
    "msgspec", msgspec.msgpack.encode, msgspec.msgpack.decode, "application/x-msgspec", "binary"
)

app = Celery(broker=os.environ["BENCH_REDIS"])
app.conf.update(
    task_acks_late=True,
    task_ignore_result=True,
    task_serializer="msgspec",
    accept_content=["msgspec", "json"],
    worker_disable_rate_limits=True,
    # On gevent a full prefetch stalls the worker, and acks at one moment each need a connection.
    worker_prefetch_multiplier=4,
    broker_transport_options={"max_connections": IN_FLIGHT},
    broker_pool_limit=100,
    worker_send_task_events="BENCH_EVENTS" in os.environ,
)


@app.task(bind=True, max_retries=MAX_ATTEMPTS - 1)
def deliver(self: Any, destination: str, text: str, event_id: str) -> None:
    if not post(destination, text, event_id):
        raise self.retry(countdown=RETRY_WAIT)


@app.task
def index(document: Payload) -> None:
    url = f"{os.environ['BENCH_INDEX']}/_doc/{document['id']}"
    guard = {"version": document["version"], "version_type": "external"}
    session().put(url, json=document, params=guard, timeout=TIMEOUT).raise_for_status()


def send(destination: str, payload: Payload, event_id: str) -> None:
    deliver.delay(destination, as_text(payload), event_id)
