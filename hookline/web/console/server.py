"""Listening on a port."""

import socket

import uvicorn

from hookline.errors import HooklineError
from hookline.http.serving import http_protocol, serve_until_stopped
from hookline.web.console.app import create_app
from hookline.web.console.login import Login, require_login


def listen(host: str, port: int, login: Login | None) -> socket.socket:
    require_login(host, login)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise HooklineError(
            f"the console cannot listen on {host} port {port}: {error.strerror}; "
            "choose another --host or --port"
        ) from None


def serve(listener: socket.socket, login: Login | None) -> None:
    config = uvicorn.Config(
        create_app(login),
        http=http_protocol(),
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    serve_until_stopped(config, listener)
