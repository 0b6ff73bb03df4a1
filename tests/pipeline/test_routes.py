"""DNS, TLS, proxies, OAuth2 and the address guard, against loopback servers."""

import base64
import json
import select
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network
from itertools import count

import pytest

from hookline.paging.advice import advise
from hookline.settings import Endpoint
from hookline.testing import Reply, ScriptedReceiver

LOOPBACK = [ip_network("127.0.0.1/32")]


def test_a_name_that_fails_twice_is_looked_up_again(receiver, send, dns):
    url = f"http://bücher.test:{receiver.port}/"
    assert [send(url).reason for _ in range(2)] == ["dns", "dns"]
    dns["xn--bcher-kva.test"] = ["127.0.0.1"]
    assert send(url).status == 200
    assert receiver.requests[0].headers["Host"] == f"xn--bcher-kva.test:{receiver.port}"


def test_hanging_dns_ends_at_the_timeout_and_is_asked_once(send, dns):
    asked = []
    dns["slow.test"] = lambda: asked.append(1) or time.sleep(20) or []
    outcomes = [send("http://slow.test/", timeout=0.2) for _ in range(2)]
    assert [(o.reason, o.duration_ms < 10_000) for o in outcomes] == [("dns", True)] * 2
    assert asked == [1]


def test_a_private_ca_is_trusted_only_where_it_is_set(authority, send, dns):
    dns["shop.test"] = dns["other.test"] = ["127.0.0.1"]
    with ScriptedReceiver(tls=authority.server) as receiver:
        url = f"https://shop.test:{receiver.port}/"
        assert [send(url, ca_file=authority.file).status for _ in range(2)] == [200, 200]
        untrusted = send(url)
        misnamed = send(url.replace("shop", "other"), ca_file=authority.file)
    assert (untrusted.reason, untrusted.no_effect) == ("tls", True)
    assert "issuer" in untrusted.error
    assert "mismatch" in misnamed.error
    assert len({got.client_port for got in receiver.requests}) == 1


def test_a_client_certificate_is_presented(authority, send, tmp_path):
    authority.configure_trust(authority.server)
    authority.server.verify_mode = ssl.CERT_REQUIRED
    pem = tmp_path / "client.pem"
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(pem)
    with ScriptedReceiver(tls=authority.server) as receiver:
        assert send(receiver.url(), ca_file=authority.file, client_cert=pem).status == 200
        assert send(receiver.url(), ca_file=authority.file).status_class == "transport"


def test_a_dripping_handshake_ends_at_the_timeout(raw_server, send, authority):
    def drip(connection):
        connection.sendall(b"\x16\x03\x03\x10\x00")
        for _ in range(400):
            connection.sendall(b"\x02")
            time.sleep(0.05)

    outcome = send(f"https://127.0.0.1:{raw_server(drip)}/", timeout=0.4, ca_file=authority.file)
    assert (outcome.reason, outcome.no_effect) == ("timeout", True)
    assert outcome.duration_ms < 10_000


def test_a_guarded_url_reaches_loopback_only_when_allowed(receiver, send, dns):
    dns["shop.test"] = ["127.0.0.1"]
    for host in "127.0.0.1", "shop.test", "2130706433", "[::ffff:127.0.0.1]":
        outcome = send(f"http://{host}:{receiver.port}/", allow=[])
        assert (outcome.status_class, outcome.reason) == ("contract", "address")
        assert "allow_networks" in outcome.error
        assert "allow_networks" in advise("contract:address", outcome).next_action
    assert receiver.requests == []
    assert send(receiver.url(), allow=LOOPBACK).status == 200


def test_a_guarded_request_never_borrows_another_routes_connection(receiver, send):
    to = Endpoint()
    statuses = [send(receiver.url(), to=to, allow=a).status for a in (None, [], LOOPBACK, [])]
    assert statuses == [200, None, 200, None]


def test_the_name_is_resolved_once_for_the_check_and_the_connection(receiver, send, dns):
    asked = []
    dns["shop.test"] = lambda: asked.append(1) or ["127.0.0.1"]
    assert send(f"http://shop.test:{receiver.port}/", allow=LOOPBACK).status == 200
    assert asked == [1]


@pytest.fixture
def proxy(raw_server):
    """A proxy that tunnels to a port on the loopback interface, and the heads that it was sent."""
    heads = []

    def tunnel(client):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (data := client.recv(9999)):
            head += data
        heads.append(head.decode())
        port = int(head.split()[1].rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {client: server, server: client}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    return f"http://me:pw@127.0.0.1:{raw_server(tunnel)}", heads


def test_https_is_tunnelled_through_the_proxy(authority, send, proxy, dns):
    with ScriptedReceiver(tls=authority.server) as receiver:
        url = f"https://shop.test:{receiver.port}/"
        assert send(url, proxy=proxy[0], ca_file=authority.file).status == 200
    assert proxy[1][0].startswith(f"CONNECT shop.test:{receiver.port} ")
    assert "Proxy-Authorization: Basic bWU6cHc=" in proxy[1][0]
    assert "Proxy-Authorization" not in receiver.requests[0].headers


def test_plain_http_is_handed_to_the_proxy(receiver, send, dns):
    assert send("http://shop.test/a", proxy=receiver.url().replace("//", "//me:pw@")).status == 200
    assert receiver.requests[0].path == "http://shop.test/a"
    assert receiver.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="


def test_a_proxy_is_told_the_checked_address_of_a_guarded_url(receiver, send, proxy, dns):
    dns["shop.test"] = ["127.0.0.1"]
    url, to = f"http://shop.test:{receiver.port}/", Endpoint.parse(proxy=proxy[0])
    assert send(url, to=to, allow=[]).reason == "address"
    assert send(url, to=to, allow=LOOPBACK).status == 200
    assert [head.split()[1] for head in proxy[1]] == [f"127.0.0.1:{receiver.port}"]


def test_a_failing_proxy_is_named(receiver, send, closed_port, dns):
    receiver.script("shop.test:443", 407)
    for proxy in receiver.url(), f"http://127.0.0.1:{closed_port}":
        outcome = send("https://shop.test/", proxy=proxy)
        assert (outcome.reason, outcome.no_effect) == ("proxy", True)


def client(receiver, *steps):
    serial = count(1)

    def grant(_):
        return Reply(body=json.dumps({"access_token": f"t{next(serial)}", "expires_in": "3600"}))

    url = receiver.script("/token", *steps or [grant])
    return {"token_url": url, "client_id": "id", "client_secret": f"s{time.time_ns()}"}


def test_one_token_serves_many_attempts(receiver, send):
    oauth2 = client(receiver)
    send(receiver.url("/a"), oauth2=oauth2)
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda _: send(receiver.url("/a"), oauth2=oauth2), range(20)))
    fetch, *posts = receiver.requests
    assert fetch.body == b"grant_type=client_credentials"
    login = base64.b64decode(fetch.headers["Authorization"][6:]).decode()
    assert login == f"id:{oauth2['client_secret']}"
    assert [got.headers["Authorization"] for got in posts] == ["Bearer t1"] * 21


def test_a_401_counts_only_with_a_new_token(receiver, send):
    oauth2 = client(receiver)
    url = receiver.script("/a", lambda got: 401 if "t1" in got.headers["Authorization"] else 200)
    assert send(url, oauth2=oauth2).status == 200
    assert send(receiver.script("/b", 401), oauth2=oauth2).status_class == "auth"
    assert [got.path for got in receiver.requests[4:]] == ["/b", "/token", "/b"]


@pytest.mark.parametrize(
    ("step", "status_class"), [(401, "auth"), (503, "server"), (200, "server")]
)
def test_without_a_token_nothing_is_posted(receiver, send, step, status_class):
    outcome = send(receiver.url("/a"), oauth2=client(receiver, step))
    assert (outcome.status_class, outcome.reason, outcome.no_effect) == (
        status_class,
        "oauth2",
        True,
    )
    assert {got.path for got in receiver.requests} == {"/token"}


def test_the_token_url_is_guarded_too(receiver, send):
    assert send(receiver.url("/a"), oauth2=client(receiver), allow=[]).reason == "address"
    assert receiver.requests == []
