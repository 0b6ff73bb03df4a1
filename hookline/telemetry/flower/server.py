"""Flower on Hookline's Celery app, with the ledger's queue lengths and a guard in front."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery import Celery
from flower import command, urls
from flower.api.control import TaskRevoke
from flower.app import Flower
from flower.views import BaseHandler
from tornado.httputil import HTTPServerRequest
from tornado.options import options
from tornado.template import Loader, Template
from tornado.web import RequestHandler

from hookline.errors import HooklineError, SettingsError, StoreUnavailable
from hookline.http.addresses import is_loopback
from hookline.internals import missing_internals
from hookline.ledger import current_ledger
from hookline.pipeline.urls import host_in_url
from hookline.telemetry.flower import revoking
from hookline.telemetry.flower.guard import refusal


class _Broker:
    """Stands in for Flower's own Redis client, which counts lists and knows fewer kinds of URL."""

    async def queues(self, _: object) -> list[dict[str, Any]]:
        lengths = await asyncio.to_thread(current_ledger().stats.queue_lengths)
        return [{"name": queue.value, "messages": count} for queue, count in lengths.items()]


#: By template, the patterns to replace. They take out every control that the guard would refuse.
_EDITS = {
    "task.html": {
        # Revoke puts the id into a URL unescaped, where a "?" would shorten it to another event's.
        r'"d-none">{{ task.uuid }}': '"d-none">{{ url_escape(task.uuid) }}',
        # An attempt cannot be terminated, but its delivery can be revoked.
        r'id="task-terminate">Terminate': 'id="task-revoke">Revoke',
        # A task that was retried keeps that state after a later one has ended its delivery.
        r"{% if not read_only %}": "{% if not read_only and can_revoke(task.uuid) %}",
    },
    "worker.html": {
        r'<li>\s*<button id="worker-(shutdown|pool-restart)".*?</li>': "",
        r'<li[^>]*><a[^>]* id="worker-tab-limits".*?</li>': "",
        # What is left of the Actions menu only refreshes.
        r'{% if not read_only %}(?!\s*<div[^>]*"Worker actions")': "{% if False %}",
    },
}


class _Templates(Loader):
    """Flower's templates, with `_EDITS` made."""

    def _create_template(self, name: str) -> Template:
        text = Path(self.root, name).read_text("utf-8")
        for pattern, replacement in _EDITS.get(name, {}).items():
            text = re.sub(pattern, replacement, text, flags=re.DOTALL)
        return Template(text, name=name, loader=self)


class _Refuse(RequestHandler):
    def initialize(self, why: str) -> None:
        self._why = why

    def check_xsrf_cookie(self) -> None:
        pass

    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(self._why)


class _Guarded(Flower):  # type: ignore[misc]
    broker_uri = "Hookline's ledger in Redis"

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        if why := refusal(request, has_login=_has_login(), prefix=_prefix()):
            return self.get_handler_delegate(request, _Refuse, {"why": why})
        return super().find_handler(request, **kwargs)


def _has_login() -> bool:
    return bool(options.basic_auth or options.auth)


def _prefix() -> str:
    return f"/{options.url_prefix.strip('/')}" if options.url_prefix else ""


def _set_headers(handler: RequestHandler) -> None:
    handler.set_header("X-Content-Type-Options", "nosniff")
    handler.set_header("X-Frame-Options", "DENY")


def _configure(host: str, port: int) -> None:
    options.tasks_columns = "name,uuid,args,state,received,runtime,worker"
    try:
        command.apply_env_options()
    except ValueError:
        raise SettingsError("a FLOWER_* variable holds the wrong kind of value") from None
    options.address, options.port = host, port
    if not all(all(login.partition(":")) for login in options.basic_auth or ()):
        raise SettingsError("FLOWER_BASIC_AUTH must be user:password, with neither left empty")
    if not _has_login() and (options.unix_socket or not is_loopback(host)):
        raise SettingsError(
            f"Flower needs a login to listen on {options.unix_socket or host or 'every address'}; "
            "set FLOWER_BASIC_AUTH=user:password"
        )
    command.extract_settings()
    command.setup_logging()


def listen(app: Celery, host: str, port: int) -> tuple[Flower, str]:
    """A Flower that is ready for `start()`, and its address."""
    if missing := missing_internals("flower"):
        raise SettingsError("\n".join(missing))
    _configure(host, port)
    with suppress(StoreUnavailable):  # a malformed redis_url is an error now, but an outage is not
        current_ledger().now()
    BaseHandler.get_broker = lambda _: _Broker()
    # The Revoke button needs the API. Flower's own switch for it also lets in every other site.
    BaseHandler.unauthenticated_api = True
    BaseHandler.set_default_headers = _set_headers
    TaskRevoke.post = revoking.post
    app.set_default()
    templates = _Templates(
        urls.settings["template_path"], namespace={"can_revoke": revoking.can_revoke}
    )
    flower = _Guarded(capp=app, options=options, template_loader=templates, **urls.settings)
    try:
        port = flower.start_http_server()
    except OSError as error:
        raise HooklineError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port"
        ) from None
    scheme, name = "https" if options.certfile else "http", host_in_url(host)
    return flower, options.unix_socket or f"{scheme}://{name}:{port}{_prefix()}/"
