"""kombu's Redis transport, with the ledger behind Hookline's queues.

Control commands and events stay kombu's own.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from kombu.transport import redis as kombu_redis
from kombu.transport import virtual

from hookline import settings
from hookline.destinations.lookup import target_of
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.clients import control_pool
from hookline.ledger.connect import redis_url
from hookline.ledger.leases import Lease
from hookline.ledger.records import Queue
from hookline.telemetry.task_view import TASK_NAMES, shown_args, shown_call, task_id
from hookline.worker.feeder import feeder
from hookline.worker.poller import Poller

_OUTAGES = (redis.ConnectionError, redis.TimeoutError)


class Channel(kombu_redis.Channel):  # type: ignore[misc]
    # Leases take the place of kombu's record of unacknowledged messages.
    QoS = virtual.QoS
    ack_emulation = False

    def __init__(self, transport: Any) -> None:
        self._ledger_queues: dict[str, str] = {}
        self._address = redis_url(), settings.current().key_prefix
        self._first_pool, self.global_keyprefix = control_pool(*self._address)
        try:
            super().__init__(transport)
        except Exception:
            # kombu would keep the id, and run out of them 18 hours into an outage.
            transport.close_channel(self)
            raise

    def _get_pool(self, asynchronous: bool = False) -> redis.ConnectionPool:
        pool, channel = control_pool(*self._address)[0] if asynchronous else self._first_pool, self
        self.keyprefix_fanout: str = self.keyprefix_fanout.format(
            db=pool.connection_kwargs.get("db", 0)
        )

        class Polled(pool.connection_class):  # type: ignore[misc, name-defined]
            def disconnect(self, *args: Any, **kwargs: Any) -> None:
                if channel._registered:
                    channel._on_connection_disconnect(self)
                super().disconnect(*args, **kwargs)

        if asynchronous:
            pool.connection_class = Polled
        return pool

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        # A worker needs no stored binding. It must be able to start on a full Redis to drain it,
        # and to go on with a cluster's other shards while the first is down.
        is_needless = queue in TASK_NAMES or self.typeof(exchange).type == "fanout"
        with suppress(redis.OutOfMemoryError, *_OUTAGES if is_needless else ()):
            super()._queue_bind(exchange, routing_key, pattern, queue)

    def queue_declare(self, queue: str | None = None, passive: bool = False, **kw: Any) -> Any:
        """Only a passive declaration is made in order to learn the queue's length."""
        if passive or not queue:
            return super().queue_declare(queue, passive, **kw)
        self._new_queue(queue, **kw)
        return virtual.base.queue_declare_ok_t(queue, 0, 0)

    def _size(self, queue: str) -> int:
        if queue in TASK_NAMES:
            return current_ledger().stats.queue_lengths()[Queue(queue)]
        # kombu asks in a transaction, which a full Redis refuses.
        with suppress(redis.OutOfMemoryError):
            return int(super()._size(queue))
        return 0

    def basic_consume(
        self, queue: str, no_ack: bool, callback: Callable[[Any], Any], consumer_tag: str, **kw: Any
    ) -> Any:
        if queue not in TASK_NAMES:
            return super().basic_consume(queue, no_ack, callback, consumer_tag, **kw)

        def deliver(lease: Lease) -> None:
            callback(self.Message(as_message(lease), channel=self))

        self._ledger_queues[consumer_tag] = queue
        return feeder.serve(queue, deliver, lambda: int(self.qos.prefetch_count))

    def basic_cancel(self, consumer_tag: str) -> Any:
        if consumer_tag not in self._ledger_queues:
            return super().basic_cancel(consumer_tag)
        return feeder.stop_serving(self._ledger_queues.pop(consumer_tag))

    def basic_ack(self, delivery_tag: str | bytes, multiple: bool = False) -> None:
        """Only stops renewing. If the task made no transition, the lease runs out and counts."""
        if isinstance(delivery_tag, bytes):
            feeder.release(delivery_tag)
        else:
            super().basic_ack(delivery_tag, multiple)

    def basic_reject(self, delivery_tag: str | bytes, requeue: bool = False) -> None:
        if isinstance(delivery_tag, bytes):
            feeder.release(delivery_tag)
        else:
            super().basic_reject(delivery_tag, requeue)


class Transport(kombu_redis.Transport):  # type: ignore[misc]
    Channel = Channel
    # The feeder has its own thread, so Celery's event loop has nothing to watch.
    implements = kombu_redis.Transport.implements.extend(asynchronous=False)
    connection_errors = (*kombu_redis.Transport.connection_errors, StoreUnavailable)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cycle.poller = Poller()

    def drain_events(self, connection: Any, timeout: float | None = None) -> Any:
        """A worker looks for a shutdown signal only between calls, so its calls are kept short."""
        for channel in self.channels:
            subscriber = vars(channel).get("subclient")
            if subscriber and hasattr(subscriber.connection, "check_node"):  # in a cluster
                subscriber.connection.check_node()
        return super().drain_events(connection, 0.2 if feeder.is_serving else timeout)


def as_message(lease: Lease) -> dict[str, Any]:
    """A lease as a Celery message."""
    args, call = shown_args(lease), shown_call(lease)
    headers = {
        "task": call["name"],
        "id": task_id(lease),
        "retries": lease.record.tries,
        "argsrepr": call["args"],
        "kwargsrepr": call["kwargs"],
        "lease": lease,
    }
    if lease.queue == Queue.HANDLERS and (target := target_of(lease.record.lane)):
        # Celery interrupts a user's handler at its timeout, and kills it if that is ignored.
        headers["timelimit"] = [target.timeout + 5, target.timeout]
    return {
        "body": json.dumps([args, {}, {}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": headers,
        "properties": {
            "delivery_tag": lease.name,
            "delivery_info": {"exchange": "", "routing_key": lease.queue},
        },
    }
