import base64
import gzip
import io
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook

from hookline.errors import SettingsError
from hookline.http.adapter import RESENT
from hookline.http.client import request
from hookline.http.pool import Pool, pool
from hookline.pipeline.encode import encode
from hookline.settings import Destination
from hookline.testing import HANG, HANG_UP, Reply

OLD, NEW = (f"whsec_{base64.b64encode(key * 32).decode()}" for key in (b"a", b"b"))


def test_every_secret_signs_the_exact_bytes(receiver, send):
    payload = {"city": "Київ 🎮", "id": 9007199254740993}
    body, _ = encode(payload, None, 999)
    assert send(receiver.url(), body, secrets=[OLD, NEW]).status_class == "success"
    [got] = receiver.requests
    assert got.body == body
    assert got.headers["Idempotency-Key"] == got.headers["webhook-id"] == "e1"
    for secret in OLD, NEW:
        assert Webhook(secret).verify(got.body, dict(got.headers)) == payload


def test_a_later_retry_has_the_same_id_and_a_fresh_signature(receiver, send, monkeypatch):
    earlier = time.time() - 360
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: earlier)
        send(receiver.url(), secrets=[NEW])
    send(receiver.url(), secrets=[NEW])
    first, second = receiver.requests
    assert (first.event_id, first.body) == (second.event_id, second.body)
    assert first.headers["webhook-signature"] != second.headers["webhook-signature"]
    assert Webhook(NEW).verify(second.body, dict(second.headers)) == {"n": 1}


@pytest.mark.parametrize(
    ("step", "settings", "status_class", "no_effect"),
    [
        (204, {}, "success", False),
        (Reply(200, body="<html>"), {}, "success", False),
        (Reply(200, endless=True), {}, "success", False),
        (Reply(302, {"Location": "/sign-in"}), {}, "contract", True),
        (Reply(302, {"Location": "http://["}), {"success_statuses": [302]}, "success", False),
        (404, {"retry_statuses": [404]}, "server", True),
        (501, {"dead_statuses": [501]}, "contract", False),
        (401, {}, "auth", True),
        (Reply(403, {"Retry-After": "nan"}), {}, "auth", True),
        (Reply(403, {"Retry-After": "45"}), {}, "throttled", True),
        (408, {}, "transport", True),
        (503, {}, "server", False),
        (HANG_UP, {}, "transport", False),
    ],
)
def test_one_request_is_made_and_classified(
    receiver, send, step, settings, status_class, no_effect
):
    outcome = send(receiver.script("/a", step), **settings)
    assert (outcome.status_class, outcome.no_effect) == (status_class, no_effect)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(("raw", "seconds"), [("0.75", 0.75), ("2m0s", None), ("", None)])
def test_retry_after_is_kept_as_it_came(receiver, send, raw, seconds):
    outcome = send(receiver.script("/a", Reply(429, {"Retry-After": raw})))
    assert (outcome.retry_after, outcome.retry_after_seconds) == (raw, seconds)


@pytest.mark.parametrize(
    ("step", "status", "reason"),
    [
        (HANG, None, "timeout"),
        (Reply(200, drip_headers=0.2), None, "timeout"),
        (Reply(500, body="x" * 999, drip_body=0.1), 500, None),
        (Reply(200, endless=True, drip_body=0.1), 200, None),
    ],
)
def test_a_slow_answer_ends_at_the_timeout(receiver, send, step, status, reason):
    outcome = send(receiver.script("/a", step), timeout=0.5)
    assert (outcome.status, outcome.reason) == (status, reason)
    assert 500 <= outcome.duration_ms < 5000


def test_a_receiver_that_never_reads_ends_at_the_timeout(raw_server, send):
    port = raw_server(lambda _: time.sleep(20))
    outcome = send(f"http://127.0.0.1:{port}/", b"x" * 25_000_000, timeout=0.3)
    assert outcome.reason == "timeout"
    assert outcome.duration_ms < 10_000


def test_huge_failed_bodies_leave_a_short_excerpt(receiver, send):
    bomb = Reply(500, {"Content-Encoding": "gzip"}, gzip.compress(b"boom " * 4_000_000))
    for step in bomb, Reply(500, body="boom ", endless=True):
        outcome = send(receiver.script("/a", step))
        assert outcome.status == 500
        assert outcome.excerpt.startswith("boom boom")
        assert len(outcome.excerpt) <= 500


@pytest.mark.parametrize(
    ("raw", "status", "reason"),
    [
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 OK\r\nContent-Length: 0\r\n\r\n", 201, None),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", 200, None),
        (b"HTTP/1.0 200 OK\nServer: tiny\n\nok", 200, None),
        (b"HTTP/1.1 200\r\n\r\n", 200, None),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 0\r\n\r\n", 200, None),
        (b"HTTP/1.1 200 OK\r\nBad Name: x\r\nA: b\r\n c\r\n\r\n", 200, None),
        (b"HTTP/1.1 204 OK\r\n\r\nHTTP/1.1 500 No\r\n\r\n", 204, None),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", 200, None),
        (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", None, "protocol"),
        (b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 20_000, None, "protocol"),
        (b"SSH-2.0-CANARY\r\n", None, "protocol"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_odd_answers_never_raise(raw_server, send, raw, status, reason):
    port = raw_server(lambda connection: (connection.recv(9999), connection.sendall(raw)))
    outcome = send(f"http://127.0.0.1:{port}/")
    assert (outcome.status, outcome.reason) == (status, reason)
    assert "CANARY" not in repr(outcome)


def test_an_answer_to_a_half_read_body_is_heard(raw_server, send):
    def refuse(connection):
        connection.recv(999)
        connection.sendall(b"HTTP/1.1 413 Too large\r\nContent-Length: 0\r\n\r\n")

    assert send(f"http://127.0.0.1:{raw_server(refuse)}/", b"x" * 20_000_000).status == 413


def test_a_refused_connection_gives_away_no_part_of_the_url(closed_port, send):
    outcome = send(f"http://u:CANARY@127.0.0.1:{closed_port}/hooks/CANARY?sig=CANARY")
    assert (outcome.reason, outcome.no_effect) == ("refused", True)
    assert "CANARY" not in repr(outcome)


@pytest.mark.parametrize(
    ("answer", "kept"),
    [
        ("", None),
        ("OK\n", "OK"),
        ('{"received": true}', '{"received": true}'),
        ("queued CANARY1 for CANARY2", "queued *** for ***"),
        ("a-b-c", "***"),
    ],
)
def test_a_success_keeps_its_answer_too(receiver, send, answer, kept):
    url = receiver.script("/hooks/CANARY1", Reply(200, body=answer))
    outcome = send(url, b'{"to":"CANARY2"}', headers={"X-Key": "a-b-c"})
    assert (outcome.status, outcome.excerpt) == (200, kept)


def test_what_the_receiver_echoes_is_hidden(receiver, send):
    def echo(got):
        headers = got.headers["Authorization"], got.headers["X-Key"], got.headers["X-Event"]
        text = f"amount is required \x1b[2J {got.path}?{got.query} {headers} CANARY2 CANARY5"
        return Reply(400, body=f"{text} {got.body.decode().replace(':', ': ')}")

    url = receiver.script("/hooks/CANARY1", echo).replace("//", "//u:CANARY2@") + "?s=CANARY3"
    body = b'{"amount":null,"to":"CANARY4@example.com"}'
    outcome = send(url, body, headers={"X-Key": "CANARY5"}, extra={"X-Event": "CANARY6"})
    assert outcome.excerpt.startswith("amount is required")
    for private in "CANARY", "\x1b", receiver.requests[0].headers["Authorization"][6:]:
        assert private not in outcome.excerpt


def test_credentials_and_headers_are_sent_once_each_and_cookies_never(receiver, send, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url())
    url = receiver.script("/a", Reply(200, {"Set-Cookie": "a=b"})).replace("//", "//etl:p%40ss@")
    for _ in range(2):
        send(url, headers={"X-Team": "ours"}, extra={"x-team": "event", "User-Agent": "mine"})
    got = receiver.requests[1]
    assert got.path == "/a"
    assert base64.b64decode(got.headers["Authorization"][6:]) == b"etl:p@ss"
    assert got.headers.get_all("X-Team") == ["ours"]
    assert got.headers.get_all("User-Agent") == ["mine"]
    assert "Cookie" not in got.headers


def test_netrc_is_never_read(receiver, send, monkeypatch, tmp_path):
    (tmp_path / ".netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    monkeypatch.setenv("HOME", str(tmp_path))
    send(receiver.url())
    assert "Authorization" not in receiver.requests[0].headers


def test_an_event_id_cannot_add_a_header(receiver, send):
    assert send(receiver.url(), event_id="a\r\nX-Admin: 1").status_class == "contract"
    assert receiver.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"secrets": ["env:HOOKLINE_TEST_UNSET"]},
        {"headers": {"X-Key": "a\nb"}},
        {"proxy": "socks5://127.0.0.1"},
        {"ca_file": "/nonexistent/ca.pem"},
    ],
)
def test_unusable_settings_raise(closed_port, send, settings):
    url = f"https://127.0.0.1:{closed_port}/"
    with pytest.raises(SettingsError):
        send(url, to=Destination.parse(settings, url=url))


def test_a_closed_kept_alive_connection_is_replaced_in_the_same_attempt(receiver, send):
    url = receiver.script("/a", 200, Reply(200, close=True), 400)
    assert [send(url).note for _ in range(2)] == [None, None]
    outcome = send(url)
    assert (outcome.status, outcome.note, outcome.no_effect) == (400, RESENT, False)
    first, second, third = (got.client_port for got in receiver.requests)
    assert first == second != third


def test_a_request_is_sent_again_only_once(receiver, send):
    url = receiver.script("/a", 200, HANG_UP)
    send(url)
    assert send(url).reason == "reset"
    assert len(receiver.requests) == 3
    assert receiver.effects == {"e1": 1}


def test_many_attempts_at_once_each_get_their_own_answer(receiver, send):
    url = receiver.script("/a", lambda got: Reply(int(got.event_id), delay=0.05))
    to, statuses = Destination.parse(url=url), [200, 404, 500] * 200
    with ThreadPoolExecutor(200) as threads:
        outcomes = list(threads.map(lambda n: send(url, event_id=str(n), to=to), statuses))
    assert [outcome.status for outcome in outcomes] == statuses


def test_the_pool_is_bounded_at_any_number_of_origins(monkeypatch):
    class Idle:
        closed = False

        def close(self):
            self.closed = True

    pool.clear()
    monkeypatch.setattr(pool, "capacity", 50)
    for keys in ["one"] * 100, range(10_000):
        connections = [Idle() for _ in keys]
        for key, connection in zip(keys, connections, strict=True):
            pool.give(key, connection)
        assert [c for c in connections if not c.closed] == connections[-50:]
        pool.clear()


@pytest.mark.parametrize("origins", [1, 100, 700, 2000])
def test_origins_that_take_turns_come_to_keep_all_their_connections(origins):
    own, opened = Pool(), []
    own.capacity = 2048
    for _ in range(6):
        opened.append(0)
        for origin in range(origins):
            burst = [own.take(origin) for _ in range(min(16, own.burst_per_origin()))]
            opened[-1] += burst.count(None)
            for connection in burst:
                own.give(origin, connection or io.BytesIO())
    assert opened[0] >= origins and opened[-1] == 0


def test_a_forked_child_has_its_own_connections_and_deadlines(receiver, send):
    send(receiver.url())
    hanging = receiver.script("/hang", HANG)
    if (child := os.fork()) == 0:
        try:
            os._exit(send(hanging, timeout=0.5).reason != "timeout")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert send(receiver.url()).note is None
    before, forked, after = (got.client_port for got in receiver.requests)
    assert before == after != forked


def test_a_general_request_gives_a_whole_response_or_an_outcome(receiver, closed_port):
    url = receiver.script("/a", Reply(429, {"Retry-After": "3"}, "x" * 100_000))
    response = request("PUT", url, body=b"{}", headers={"Content-Type": "application/json"})
    assert (response.status, response.headers["retry-after"]) == (429, "3")
    assert response.body == b"x" * 100_000
    assert response.outcome().retry_after_seconds == 3
    assert (receiver.requests[0].method, receiver.requests[0].body) == ("PUT", b"{}")
    assert request("GET", url, max_response_bytes=999).reason == "incomplete"
    assert request("GET", f"http://127.0.0.1:{closed_port}").reason == "refused"
    assert request("HEAD", receiver.script("/b", Reply(200, {"Content-Length": "9"}))).body == b""
