"""Telling an outside monitor that Hookline is alive and well."""

import logging

from hookline import settings
from hookline.errors import SettingsError, StoreUnavailable
from hookline.http.client import Response, request
from hookline.ledger import current_ledger
from hookline.paging.alarms import stall_reason
from hookline.pipeline.outcome import StatusClass

logger = logging.getLogger("hookline.worker")

TIMEOUT = 10


def ping() -> None:
    """Pings the monitor only while all is well. The monitor pages when the pings stop."""
    paging = settings.current().paging
    if (url := paging.heartbeat_url) is None:
        return
    if trouble := _trouble():
        logger.warning("holding back the heartbeat: %s", trouble)
        return
    try:
        proxy = paging.proxy.reveal() if paging.proxy else None
        answer = request("GET", url.reveal(), timeout=TIMEOUT, ca_file=paging.ca_file, proxy=proxy)
    except SettingsError as error:
        logger.warning("cannot send the heartbeat: paging.heartbeat_url: %s", error)
        return
    outcome = answer.outcome() if isinstance(answer, Response) else answer
    if outcome.status_class is not StatusClass.SUCCESS:
        logger.warning("the monitor did not take the heartbeat: %s", outcome.error)


def _trouble() -> str | None:
    try:
        current_ledger().server.check_writable(settings.current().wait_for_replicas or 0)
        return stall_reason()
    except StoreUnavailable as error:
        return str(error)
