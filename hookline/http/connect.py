"""Opening a connection within a deadline: resolve the name, check the address, dial, start TLS."""

import errno
import socket
import ssl
import time
from collections.abc import Sequence
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.connection import HTTPConnection, HTTPSConnection

from hookline.errors import SettingsError
from hookline.http.addresses import Network, is_allowed
from hookline.http.bursts import BurstSocket
from hookline.http.open_files import shortage_in
from hookline.http.resolve import gevent_hub, resolve
from hookline.http.response import Failure, explain, short_of, timed_out
from hookline.http.watchdog import watchdog
from hookline.pipeline.urls import Url


class ConnectOptions(NamedTuple):
    """The TLS, proxy and address rules of a connection. Only equal options share connections."""

    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    proxy: Url | None = None
    #: None allows any address. Otherwise only public addresses and these networks are allowed.
    allow_networks: tuple[Network, ...] | None = None
    #: The same for the proxy's own address.
    proxy_networks: tuple[Network, ...] | None = None

    def tls_context(self) -> ssl.SSLContext:
        files = (self.ca_file, self.client_cert, self.client_key)
        try:
            return _tls_context(*files, tuple(f.stat().st_mtime_ns for f in files if f))
        except OSError as error:
            if shortage_in(error):
                raise explain(error) from None
            names = ", ".join(str(file) for file in files if file)
            raise SettingsError(
                f"cannot load {names} ({type(error).__name__}); ca_file, client_cert and "
                "client_key must be readable PEM files, and the key must have no password"
            ) from None


@lru_cache(maxsize=256)
def _tls_context(
    ca_file: Path | None, cert: Path | None, key: Path | None, _modified: tuple[int, ...]
) -> ssl.SSLContext:
    """Shared, as each holds a parsed CA bundle. A renewed certificate gets a new one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_verify_locations(ca_file or DEFAULT_CA_BUNDLE_PATH)
    if cert:
        context.load_cert_chain(cert, key, password="")  # With none, OpenSSL asks the terminal.
    return context


class Connection(HTTPConnection):
    """Starts from a socket that we dialled, so the name is never resolved a second time."""

    dialled: socket.socket
    #: None unless the socket is gevent's.
    burst: BurstSocket | None = None

    def _new_conn(self) -> socket.socket:
        return self.dialled

    def connect(self) -> None:
        super().connect()
        self.fd: int = self.sock.fileno()
        if hub := gevent_hub():
            self.burst = BurstSocket(self.sock, hub)

    def close(self) -> None:
        if self.burst:
            self.burst.close()
            self.burst = None
        super().close()


class _TlsConnection(Connection, HTTPSConnection):
    pass


def is_forwarded(url: Url, options: ConnectOptions) -> bool:
    """True if the proxy is handed the request itself, in place of a tunnel to open.

    It would resolve the name again, so a guarded request always tunnels to the checked address.
    """
    return options.proxy is not None and url.scheme == "http" and options.allow_networks is None


def connect(url: Url, options: ConnectOptions, deadline: float) -> Connection:
    """Raises Failure, or SettingsError for TLS files that cannot be loaded."""
    peer = options.proxy or url
    connection = Connection(peer.host, peer.port, timeout=None)
    if url.scheme == "https":
        connection = _TlsConnection(
            peer.host,
            peer.port,
            timeout=None,
            ssl_context=options.tls_context(),
            server_hostname=url.host,
        )
    try:
        if options.proxy:
            _dial_proxy(connection, url, options, options.proxy, deadline)
        else:
            connection.dialled = _dial(url, options.allow_networks, deadline)
        tunnelling = options.proxy is not None and not is_forwarded(url, options)
        _handshake(connection, tunnelling, deadline)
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
    # Not `create_connection`: it looks the address up again, which takes a thread on gevent.
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(timeout)
        sock.connect((address, port))
    except OSError as error:
        sock.close()
        # For an IPv6 address, the same code may only mean that this machine has no IPv6.
        if error.errno == errno.EADDRNOTAVAIL and ":" not in address:
            raise short_of("no local port is free") from None
        raise
    sock.settimeout(None)
    return sock


def _dial_proxy(
    connection: Connection, url: Url, options: ConnectOptions, proxy: Url, deadline: float
) -> None:
    if not is_forwarded(url, options):
        host = url.host
        if options.allow_networks is not None:
            host = _addresses(url, options.allow_networks, deadline)[0]
        login = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
        connection.set_tunnel(host, url.port, login)
    try:
        connection.dialled = _dial(proxy, options.proxy_networks, deadline)
    except OSError as error:
        if shortage_in(error):
            raise
        raise Failure("proxy", f"proxy: {explain(error).error}") from None


def _handshake(connection: Connection, tunnelling: bool, deadline: float) -> None:
    """Open the tunnel and start TLS, where there are any."""
    if not isinstance(connection, HTTPSConnection) and not tunnelling:
        connection.connect()
        return
    # urllib3 closes the socket on failure, so the watchdog is given a duplicate of it.
    with connection.dialled.dup() as handle:
        watchdog.watch(handle.fileno(), deadline)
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
