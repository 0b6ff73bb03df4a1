"""Opening a urllib3 connection within a deadline, to an address that has been checked."""

import socket
import ssl
import time
from collections.abc import Sequence
from http.client import HTTPException

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.connection import create_connection

from hookline.pipeline.addresses import Network, is_allowed
from hookline.pipeline.urls import Url
from hookline.pipeline.wire.failure import Failure, explain, timed_out
from hookline.pipeline.wire.resolver import resolve
from hookline.pipeline.wire.route import Route
from hookline.pipeline.wire.watchdog import watchdog


class Connection(HTTPConnection):
    """Starts from a socket that we dialled, so the name is never resolved a second time."""

    dialled: socket.socket

    def _new_conn(self) -> socket.socket:
        return self.dialled


class _TlsConnection(Connection, HTTPSConnection):
    pass


def is_forwarded(url: Url, route: Route) -> bool:
    """True if the proxy is handed the request itself, in place of a tunnel to open.

    It would resolve the name again, so a guarded request always tunnels to the checked address.
    """
    return route.proxy is not None and url.scheme == "http" and route.allow_networks is None


def connect(url: Url, route: Route, deadline: float) -> Connection:
    """Raises Failure, or SettingsError for TLS files that cannot be loaded."""
    peer = route.proxy or url
    connection = Connection(peer.host, peer.port, timeout=None)
    if url.scheme == "https":
        connection = _TlsConnection(
            peer.host,
            peer.port,
            timeout=None,
            ssl_context=route.tls_context(),
            server_hostname=url.host,
        )
    try:
        if route.proxy:
            _dial_proxy(connection, url, route, route.proxy, deadline)
        else:
            connection.dialled = _dial(url, route.allow_networks, deadline)
        _handshake(connection, deadline)
    except OSError as error:
        raise explain(error) from None
    return connection


def _addresses(url: Url, allow_networks: Sequence[Network] | None, deadline: float) -> list[str]:
    found = resolve(url.host, deadline)
    allowed = [ip for ip in found if allow_networks is None or is_allowed(ip, allow_networks)]
    if not allowed:
        raise Failure("address", f"{found[0]} is not a public address, nor in allow_networks")
    return allowed


def _dial(url: Url, allow_networks: Sequence[Network] | None, deadline: float) -> socket.socket:
    *others, last = _addresses(url, allow_networks, deadline)
    for address in others:
        try:
            # An address that drops packets must leave time for the next.
            return _open(address, url.port, (deadline - time.monotonic()) / 3)
        except OSError:
            continue
    return _open(last, url.port, deadline - time.monotonic())


def _open(address: str, port: int, timeout: float) -> socket.socket:
    if timeout <= 0:
        raise TimeoutError
    no_delay = HTTPConnection.default_socket_options
    sock = create_connection((address, port), timeout, socket_options=no_delay)
    sock.settimeout(None)
    return sock


def _dial_proxy(
    connection: Connection, url: Url, route: Route, proxy: Url, deadline: float
) -> None:
    if not is_forwarded(url, route):
        host = url.host
        if route.allow_networks is not None:
            host = _addresses(url, route.allow_networks, deadline)[0]
        login = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
        connection.set_tunnel(host, url.port, login)
    try:
        connection.dialled = _dial(proxy, route.proxy_networks, deadline)
    except OSError as error:
        raise Failure("proxy", f"proxy: {explain(error).error}") from None


def _handshake(connection: Connection, deadline: float) -> None:
    """Open the tunnel and start TLS, where there are any."""
    if not isinstance(connection, HTTPSConnection) and not connection.proxy_is_tunneling:
        connection.connect()
        return
    # urllib3 closes the socket if it fails, so a second handle is what the watchdog gets.
    with connection.dialled.dup() as handle:
        watchdog.watch(handle.fileno(), deadline)
        tunnelling = connection.proxy_is_tunneling
        try:
            connection.connect()
        except (OSError, HTTPException) as error:
            connection.close()
            if time.monotonic() >= deadline:
                raise timed_out(sent=False) from None
            if tunnelling and not isinstance(error, ssl.SSLError):
                raise Failure("proxy", "proxy: it refused to open a tunnel") from None
            raise
        finally:
            watchdog.release(handle.fileno())
