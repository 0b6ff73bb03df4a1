"""`hookline up`."""

import os
import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import click

from hookline import settings
from hookline.cli.flower import require_flower
from hookline.cli.options import login_option
from hookline.cli.output import Styled, say
from hookline.cli.worker import processes_option
from hookline.errors import HooklineError, SettingsError
from hookline.http.addresses import is_loopback
from hookline.pipeline.urls import host_in_url
from hookline.settings.api import PORT as API_PORT
from hookline.settings.paths import api_url_file
from hookline.telemetry.logs import log_as_json
from hookline.web.console.login import Login, require_login
from hookline.worker.launch import workers
from hookline.worker.left_behind import check_nothing_is_left_behind
from hookline.worker.private_redis import PrivateRedis
from hookline.worker.supervisor import Child, supervise

_LOOPBACK = "127.0.0.1"
_CONSOLE_PORT, _FLOWER_PORT = 8470, 5555
_PORT = click.IntRange(1, 65535)


@click.command()
@click.option(
    "--port", type=_PORT, default=8000, metavar="PORT", help="For senders. Default: 8000."
)
@click.option(
    "--host", default=_LOOPBACK, metavar="HOST", help=f"For senders. Default: {_LOOPBACK}."
)
@click.option(
    "--console-port",
    type=_PORT,
    metavar="PORT",
    help=f"Default: {_CONSOLE_PORT}, or a free port if that is taken.",
)
@click.option(
    "--console-host",
    default=_LOOPBACK,
    metavar="HOST",
    help=f"For the console and Flower. Default: {_LOOPBACK}.",
)
@login_option
@click.option("--flower", is_flag=True, help="Run Flower too, with the console's login.")
@click.option(
    "--flower-port",
    type=_PORT,
    metavar="PORT",
    help=f"Implies --flower. Default: {_FLOWER_PORT}, or a free port.",
)
@click.option(
    "--api-port",
    type=_PORT,
    metavar="PORT",
    help=f"For the API and the portal, on loopback. Default: {API_PORT}, or a free port.",
)
@processes_option
def command(
    port: int,
    host: str,
    console_port: int | None,
    console_host: str,
    reference: str | None,
    flower: bool,
    flower_port: int | None,
    api_port: int | None,
    processes: int,
) -> None:
    """Run workers, the console, the API with its portal, and any senders' endpoints.

    Unless redis_url is set, it also runs a private Redis with its data in .hookline/, which
    commands and scripts in this folder find by themselves. No settings file is needed.

    \b
    Examples:
      hookline up
      hookline up --host 0.0.0.0 --port 8000
      hookline up --console-host 0.0.0.0 --login env:CONSOLE_LOGIN --flower
    """
    now, path = settings.current(), settings.settings_path()
    login = None if reference is None else Login.read(reference)
    require_login(console_host, login)
    flower_env = _flower_env(login) if flower or flower_port else None
    check_nothing_is_left_behind()
    children = workers(processes)
    places = {"Settings": str(path) if path.exists() else f"the defaults; there is no {path}"}
    with ExitStack() as running:
        # Redis starts first, so that a second `up` in this folder reports that one is already
        # running, and not that its ports are taken.
        redis = None if now.redis_url else running.enter_context(PrivateRedis())
        places["Redis"] = f"private, in {redis.folder}" if redis else "the one in redis_url"
        places["Workers"] = f"{processes}, logging to standard output"
        if now.senders:
            _check_port(host, port, "--port")
            children.append(_child("receive", "--host", host, "--port", str(port)))
            name = next(iter(now.senders)) if len(now.senders) == 1 else "SENDER"
            places["Receiving"] = f"{_url(host, port)}/hooks/{name}"
        console_port = _free_port(console_host, console_port, _CONSOLE_PORT, "--console-port")
        address = ["--host", console_host, "--port", str(console_port)]
        children.append(_child("console", *address, *(["--login", reference] if reference else [])))
        places["Console"] = f"{_url(console_host, console_port)}/"
        if flower_env is not None:
            flower_port = _free_port(console_host, flower_port, _FLOWER_PORT, "--flower-port")
            address = ["--host", console_host, "--port", str(flower_port)]
            children.append(_child("flower", *address, **flower_env))
            places["Flower"] = f"{_url(console_host, flower_port)}/"
        api_port = _free_port(_LOOPBACK, api_port or _port_in_api_url(), API_PORT, "--api-port")
        children.append(_child("api", "--port", str(api_port)))
        api_url = _url(_LOOPBACK, api_port)
        places["API"] = f"{api_url}/api/v1, with a token from `hookline tokens add NAME`"
        places["Portal"] = 'at the link that hookline.tenant("NAME").portal_url() gives'
        if redis:
            api_url_file().write_text(api_url, "utf-8")
            running.callback(api_url_file().unlink, missing_ok=True)
        elif api_port != API_PORT and "url" not in now.api.given:
            places["Portal"] += f', once [api] url is "{api_url}"'
        _announce(places)
        log_as_json()
        code = supervise(children, redis.revive) if redis else supervise(children)
    sys.exit(code)


def _announce(places: dict[str, str]) -> None:
    say(Styled("Hookline is starting.", "bold"), " Ctrl-C stops it, and loses nothing.", err=True)
    for label, place in places.items():
        say(Styled(f"  {label:<11}", "dim"), place, err=True)
    say("From another terminal here, try `hookline status` or `hookline send --help`.", err=True)


def _child(name: str, *options: str, **env: str) -> Child:
    return Child(name, [sys.executable, "-m", "hookline", name, *options], env)


def _url(host: str, port: int) -> str:
    return f"http://{host_in_url(host)}:{port}"


def _flower_env(login: Login | None) -> dict[str, str]:
    """Gives Flower the console's login, unless it has one of its own."""
    require_flower()
    if login is None or os.environ.get("FLOWER_BASIC_AUTH") or os.environ.get("FLOWER_AUTH"):
        return {}
    if "," in (text := f"{login.user}:{login.password}"):
        raise SettingsError(
            "Flower would split this login at its comma; change it, or set FLOWER_BASIC_AUTH"
        )
    return {"FLOWER_BASIC_AUTH": text}


def _port_in_api_url() -> int | None:
    """The port in [api] url, if that is on this machine. Links to the portal will use it."""
    api = settings.current().api
    url = urlsplit(api.url)
    is_local = url.scheme == "http" and is_loopback(url.hostname or "")
    return url.port if is_local and "url" in api.given else None


def _free_port(host: str, chosen: int | None, usual: int, option: str) -> int:
    try:
        return _check_port(host, chosen or usual, option)
    except HooklineError:
        if chosen:
            raise
        return _check_port(host, 0, option)


def _check_port(host: str, port: int, option: str) -> int:
    """Checks that the port is free, and returns its number.

    Otherwise the child would fail five times before the user was told why.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        why = str(error.strerror).partition(" (")[0]
        raise HooklineError(f"cannot listen on {host}:{port}: {why}; change {option}") from None
