import socket
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from hookline.http.pool import pool
from hookline.http.post import post
from hookline.settings import Destination
from hookline.testing import ScriptedReceiver


@pytest.fixture
def receiver():
    pool.clear()
    with ScriptedReceiver() as receiver:
        yield receiver


@pytest.fixture
def send():
    def send(url, body=b'{"n":1}', event_id="e1", extra=None, allow=None, to=None, **settings):
        return post(
            to or Destination.parse(url=url, **settings),
            url,
            event_id=event_id,
            body=body,
            content_type="application/json",
            headers=extra or {},
            allow_networks=allow,
        )

    return send


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def raw_server():
    """Starts a loopback server that hands each connection to a function, and gives its port."""
    listeners = []

    def start(handle):
        listener = socket.create_server(("127.0.0.1", 0))
        listeners.append(listener)

        def serve(connection):
            with connection, suppress(OSError):
                handle(connection)

        def accept():
            with listener, suppress(OSError):
                while True:
                    connection, _ = listener.accept()
                    threading.Thread(target=serve, args=(connection,), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    yield start
    for listener in listeners:
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def dns(monkeypatch):
    """Names under .test resolve as this dict says: to addresses, or by calling a function."""
    names, real = {}, socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        if not host.endswith(".test"):
            return real(host, *args, **kwargs)
        if host not in names:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        found = names[host]() if callable(names[host]) else names[host]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ip, 0)) for ip in found]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


@pytest.fixture
def authority(tmp_path):
    ca = trustme.CA()
    ca.file = tmp_path / "ca.pem"
    ca.cert_pem.write_to_path(ca.file)
    ca.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1", "shop.test").configure_cert(ca.server)
    return ca
