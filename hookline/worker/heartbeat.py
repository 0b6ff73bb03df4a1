"""Telling an outside monitor that Hookline is alive and well."""

import logging

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.pipeline.http import Response, request
from hookline.pipeline.outcome import StatusClass
from hookline.tasks.alarms import stall_reason

logger = logging.getLogger("hookline.worker")

TIMEOUT = 10


def ping() -> None:
    """Silence is the signal: the monitor pages when the pings stop."""
    if (url := settings.current().paging.heartbeat_url) is None:
        return
    if trouble := _trouble():
        logger.warning("holding back the heartbeat: %s", trouble)
        return
    try:
        answer = request("GET", url.reveal(), timeout=TIMEOUT)
    except SettingsError as error:
        logger.warning("cannot send the heartbeat: paging.heartbeat_url: %s", error)
        return
    outcome = answer.outcome() if isinstance(answer, Response) else answer
    if outcome.status_class is not StatusClass.SUCCESS:
        logger.warning("the monitor did not take the heartbeat: %s", outcome.error)


def _trouble() -> str | None:
    replicas = settings.current().wait_for_replicas
    try:
        with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
            # A plain write, which a full or read-only Redis refuses as it would an event.
            pipe.set(key("turn", "heartbeat_probe"), 1, px=1000)
            pipe.wait(replicas, 2000)
            if pipe.execute()[-1] < replicas:
                return "too few replicas confirm writes (wait_for_replicas)"
        return stall_reason()
    except StoreUnavailable as error:
        return str(error)
