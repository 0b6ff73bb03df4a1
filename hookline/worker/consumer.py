"""Celery's consumer with Hookline's steps. Every worker uses it, however it was started."""

import logging
import os
import time
import warnings
from collections import deque
from collections.abc import Collection
from typing import Any, ClassVar, NoReturn

from celery import bootsteps
from celery.events import EventDispatcher
from celery.exceptions import WorkerShutdown
from celery.worker import consumer, pidbox
from celery.worker.control import control_command, ok
from celery.worker.state import maybe_shutdown
from kombu.utils.functional import maybe_list

from hookline.errors import HooklineError, SettingsError, StoreUnavailable
from hookline.internals import WORKER_LIBRARIES, missing_internals
from hookline.ledger import current_ledger, is_denied
from hookline.ledger.connect import is_login_error
from hookline.ledger.lane_id import PAGES_LANE
from hookline.ledger.records import Queue, State
from hookline.operations import audit
from hookline.tasks.send_webhook import prepare_destinations
from hookline.telemetry.task_view import ref_in
from hookline.worker import preflight
from hookline.worker.feeder import feeder
from hookline.worker.maintenance import Maintenance

logger = logging.getLogger("hookline.worker")

#: Seconds for which a stopping worker waits for Redis to take its last results.
STOP_TIMEOUT = 15


def _refuse_to_start(why: object) -> NoReturn:
    logger.critical("this worker will not start: %s", why)
    raise WorkerShutdown(os.EX_CONFIG) from None


def _refuse_if_denied(error: Exception) -> None:
    """A worker that has already served keeps trying, since the ACL may be put back."""
    if is_denied(error):
        why = error if isinstance(error, HooklineError) else current_ledger().server.explain(error)
        if not feeder.name:
            _refuse_to_start(why)
        logger.warning("%s", why)


def _migrate() -> None:
    """Returns once the ledger is in the current format, which may mean waiting for old workers."""
    is_logged = False
    while old_workers := current_ledger().migration.run():
        if not is_logged:
            logger.warning(
                "the ledger must be migrated; waiting for the workers of the older Hookline to "
                "stop: %s",
                ", ".join(old_workers),
            )
            is_logged = True
        time.sleep(0.5)
        maybe_shutdown()


def _preflight(queues: Collection[str]) -> list[str]:
    """Waits for any shard that it needs. Celery would reconnect to another node without pause."""
    is_logged = False
    while True:
        try:
            return preflight.problems(queues)
        except StoreUnavailable as error:
            if type(error) is not StoreUnavailable:
                raise
            if not is_logged:
                logger.warning("waiting for Redis, to check this worker's settings: %s", error)
                is_logged = True
        time.sleep(0.5)
        maybe_shutdown()


@control_command(variadic="task_id", signature="[id1 [id2 [... [idN]]]]")  # type: ignore[untyped-decorator]
def revoke(state: Any, task_id: str | list[str], **_: Any) -> Any:
    """Discard the pending deliveries that these task ids or event ids name."""
    ids = maybe_list(task_id) or []
    named = current_ledger().deliveries.get_many(map(ref_in, ids)) + [
        r for id in ids for r in current_ledger().deliveries.of_event(id)
    ]
    refs = [r.ref for r in named if r.state is State.PENDING and r.lane != PAGES_LANE]
    discarded = {
        record.ref for record in current_ledger().deliveries.discard(refs, even_pending=True)
    }
    if discarded:
        detail = {"filter": {"refs": sorted(discarded)[:20]}, "count": len(discarded)}
        audit.record("revoke", detail, "Celery's revoke command")
    if events := state.consumer.event_dispatcher:
        for id in (id for id in ids if ref_in(id) in discarded):
            events.send("task-revoked", uuid=id, terminated=False, signum=None, expired=False)
    return ok(f"discarded {len(discarded)} deliveries")


@control_command(variadic="task_id", args=[("signal", str)], signature="<signal> [id1 [... [idN]]]")  # type: ignore[untyped-decorator]
def terminate(state: Any, signal: str, task_id: str | list[str], **_: Any) -> Any:
    """The same as revoke. An attempt in flight is left to end."""
    return revoke(state, task_id)


class Control(consumer.Control):  # type: ignore[misc]
    """Takes commands on the main connection. On gevent, Celery's own would never reconnect."""

    def __init__(self, c: Any, **kwargs: Any) -> None:
        self.box = pidbox.Pidbox(c)
        self.start, self.stop, self.shutdown = self.box.start, self.box.stop, self.box.shutdown


class Startup(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs after each connection to Redis, before any work is taken."""

    requires = (consumer.Tasks,)
    maintenance: Maintenance | None = None

    def start(self, c: Any) -> None:
        if self.maintenance is None:
            if problems := _preflight(c.app.amqp.queues.consume_from):
                _refuse_to_start("; ".join(problems))
            if c.pool.is_green and Queue.WEBHOOKS in c.app.amqp.queues.consume_from:
                prepare_destinations()
            maintenance = Maintenance()
            maintenance.start()
            self.maintenance = maintenance
        if c.pool.is_green:
            from hookline.worker.fast_path import FastPath

            FastPath.install(c)

    def stop(self, c: Any) -> None:
        pass


class Consumer(consumer.Consumer):  # type: ignore[misc]
    class Blueprint(consumer.Consumer.Blueprint):  # type: ignore[misc]
        default_steps: ClassVar = [
            *(s for s in consumer.Consumer.Blueprint.default_steps if not s.endswith(":Control")),
            f"{__name__}:Control",
            f"{__name__}:Startup",
        ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if missing := missing_internals(*WORKER_LIBRARIES):
            _refuse_to_start("; ".join(missing))
        # Workers share state through the ledger alone.
        super().__init__(*args, **kwargs | {"without_mingle": True, "without_gossip": True})
        self.app.events.dispatcher_cls = f"{__name__}:Dispatcher"
        # Celery's advice on each reconnection, to cancel the attempts in flight, is wrong here.
        warnings.filterwarnings("ignore", r"\s*In Celery 5\.1 we introduced")
        if (ours := logging.getLogger("hookline")).level == logging.NOTSET:
            ours.setLevel(logging.INFO)

    def ensure_connected(self, conn: Any) -> Any:
        """Tries every second, for ever. Celery's own waits grow to half a minute."""

        def complain(error: Exception, interval: float) -> None:
            if is_login_error(error) and not feeder.name:
                _refuse_to_start(f"Redis refused the login in redis_url: {error}")
            _refuse_if_denied(error)
            if not interval:
                logger.warning("waiting for Redis: %s", current_ledger().server.explain(error))

        try:
            conn.ensure_connection(
                complain, interval_start=0, interval_step=1, interval_max=1, callback=maybe_shutdown
            )
        except SettingsError as error:
            _refuse_to_start(error)
        self.first_connection_attempt = False
        _migrate()
        return conn

    def on_connection_error_before_connected(self, exc: Exception) -> None:
        _refuse_if_denied(exc)
        super().on_connection_error_before_connected(exc)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        _refuse_if_denied(exc)
        super().on_connection_error_after_connected(exc)

    def close(self) -> None:
        """Stops taking leases before the pool closes, since a closed pool silently drops tasks."""
        feeder.stop_serving(*Queue)

    def stop(self) -> None:
        """A warm shutdown: finish what is in flight, unless Redis stays away."""
        began = time.monotonic()
        while not feeder.is_idle:
            if min(feeder.silence, time.monotonic() - began) > STOP_TIMEOUT:
                logger.warning("stopping without Redis: the attempts in flight will be repeated")
                self.pool.terminate()
                os._exit(os.EX_TEMPFAIL)  # tasks wait for Redis, and Python would wait for them
            self.perform_pending_operations()  # the acknowledgements, now that the loop has ended
            time.sleep(0.02)
        super().stop()


class Dispatcher(EventDispatcher):  # type: ignore[misc]
    """Celery's event dispatcher, made safe for an outage of Redis."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Unsent events would pile up for as long as Redis is away.
        self._outbound_buffer: deque[Any] = deque(maxlen=100)

    def _publish(self, event: Any, producer: Any, routing_key: str, **_: Any) -> Any:
        """One try. A heartbeat would try for ever, holding a lock that a shutdown needs."""
        return super()._publish(event, producer, routing_key)
