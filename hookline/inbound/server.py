"""Serving the endpoint on uvicorn, as `hookline receive` does."""

import logging
from collections.abc import Callable
from contextlib import suppress

from hookline import settings
from hookline.destinations.whole_file import wait_for_whole_file
from hookline.errors import SettingsError, StoreUnavailable
from hookline.http.serving import serve_processes, tune_process
from hookline.inbound.asgi import app
from hookline.inbound.verify_function import VerifyFunction
from hookline.telemetry.logs import log_from_server

logger = logging.getLogger("hookline.inbound")


def check_settings() -> None:
    """Raises SettingsError if a receiver with these settings would only turn requests away."""
    with suppress(StoreUnavailable):
        # A half-written file may lack a route, whose events would get 2xx and not be stored.
        wait_for_whole_file(lambda key: key[0] == "senders")
    now = settings.current()
    if not now.senders:
        raise SettingsError(
            f"there is no sender to receive from; add [senders.NAME] to {settings.settings_path()}"
        )
    if faults := settings.check_secrets(now, ["senders", "redis_url"]):
        raise SettingsError("\n".join(faults))
    for name, sender in now.senders.items():
        if sender.verify:
            VerifyFunction(name, sender)


def serve(host: str, port: int, processes: int) -> None:
    serve_processes(tuned_app, host, port, processes)


def tuned_app() -> Callable[..., object]:
    """Sets up one server process, on its event loop."""
    log_from_server()
    logger.info("receiving for %s", ", ".join(settings.current().senders))
    tune_process()
    return app
