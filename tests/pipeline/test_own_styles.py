"""Methods, signatures, token requests and answers, as particular receivers want them."""

import base64
import gzip
import hmac
import time
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from standardwebhooks import Webhook

from hookline.errors import SettingsError
from hookline.settings import Destination
from hookline.settings.section import InvalidValues
from hookline.testing.receiver import Reply

SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRoZS10ZXN0cw=="
GITHUB = {"header": "X-Hub-Signature-256", "prefix": "sha256="}
STRIPE = {"header": "Stripe-Signature", "prefix": "v1=", "timestamp_prefix": "t="}


def mac(secret, content):
    return hmac.new(secret.encode(), content, "sha256").hexdigest()


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE", "GET"])
def test_the_method_is_the_destinations(receiver, send, method):
    send(receiver.url(), method=method, secrets=["a b"], hmac=GITHUB)
    [got] = receiver.requests
    assert (got.method, got.body) == (method, b"" if method == "GET" else b'{"n":1}')
    assert got.headers["X-Hub-Signature-256"] == "sha256=" + mac("a b", got.body)


def test_a_header_with_room_for_one_signature_gets_the_first_secrets(receiver, send):
    extra = {"x-hub-signature-256": "from the event"}
    send(receiver.url(), extra=extra, secrets=["new", "old"], hmac=GITHUB)
    [got] = receiver.requests
    assert got.headers.get_all("X-Hub-Signature-256") == ["sha256=" + mac("new", got.body)]
    assert (got.headers["Idempotency-Key"], got.headers["webhook-signature"]) == ("e1", None)


def test_a_timed_header_lists_each_secrets_signature(receiver, send):
    send(receiver.url(), secrets=[SECRET, "old"], hmac=STRIPE)
    [got] = receiver.requests
    at, *signatures = got.headers["Stripe-Signature"].split(",")
    assert abs(int(at.removeprefix("t=")) - got.time) < 60
    content = f"{at[2:]}.".encode() + got.body
    assert signatures == [f"v1={mac(secret, content)}" for secret in (SECRET, "old")]


def test_the_url_id_and_a_time_in_milliseconds_can_be_signed(receiver, send):
    style = {"header": "X-Sig", "timestamp_header": "webhook-timestamp", "id_header": "X-Id"}
    style |= {"signed": "{url}|{id}|{timestamp}|{body}", "timestamp_unit": "ms"}
    send(url := receiver.url("/a?b=1"), secrets=["s"], hmac=style)
    [got] = receiver.requests
    [at] = got.headers.get_all("webhook-timestamp")
    assert abs(int(at) / 1000 - got.time) < 60
    assert got.headers["X-Sig"] == mac("s", f"{url}|e1|{at}|".encode() + got.body)


@pytest.mark.parametrize("with_public_half", [False, True])
def test_a_whsk_key_signs_with_ed25519_beside_a_shared_secret(receiver, send, with_public_half):
    key = ed25519.Ed25519PrivateKey.generate()
    raw = key.private_bytes_raw() + key.public_key().public_bytes_raw() * with_public_half
    send(receiver.url(), secrets=[f"whsk_{base64.b64encode(raw).decode()}", SECRET])
    [got] = receiver.requests
    signatures = dict(each.split(",") for each in got.headers["webhook-signature"].split())
    assert signatures.keys() == {"v1", "v1a"}
    content = f"e1.{got.headers['webhook-timestamp']}.".encode() + got.body
    key.public_key().verify(base64.b64decode(signatures["v1a"]), content)
    assert Webhook(SECRET).verify(got.body, dict(got.headers)) == {"n": 1}


def test_a_private_key_signs_in_a_described_style(receiver, send):
    key = ec.generate_private_key(ec.SECP256R1())
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = key.private_bytes(*formats, serialization.NoEncryption()).decode()
    send(receiver.url(), secrets=[pem], public_key={"header": "X-Sig", "algorithm": "ecdsa"})
    [got] = receiver.requests
    signature = bytes.fromhex(got.headers["X-Sig"])
    key.public_key().verify(signature, got.body, ec.ECDSA(hashes.SHA256()))


@pytest.mark.parametrize(
    "keys",
    [
        {"secrets": ["whsk_short"]},
        {"secrets": ["whpk_" + "A" * 43]},
        {"secrets": ["whsk_" + "A" * 43], "hmac": GITHUB},
    ],
)
def test_a_key_that_cannot_sign_is_never_a_passphrase(receiver, send, keys):
    with pytest.raises(SettingsError):
        send(receiver.url(), **keys)
    assert receiver.requests == []


@pytest.mark.parametrize(
    "keys",
    [
        {"hmac": {"header": "Content-Length"}},
        {"hmac": {"header": "X-Sig", "id_header": "Host"}},
        {"hmac": {"header": "X-Sig", "id_header": "x-sig"}},
        {"hmac": {"header": "X-Sig", "prefix": "a\r\nX-Other: "}},
        {"hmac": {"header": "X-Sig"}, "headers": {"x-sig": "fixed"}},
        {"hmac": GITHUB, "secrets": []},
        {"method": "POST /other"},
    ],
)
def test_settings_that_would_garble_the_request_are_refused(keys):
    with pytest.raises(InvalidValues):
        Destination.parse(**{"url": "https://a.test/", "secrets": ["s"]} | keys)


OK, BUSY = {"success_if": "ok"}, {"retry_if_body": "returned 429"}
LONG = '{"rows":"' + "x" * 200_000 + '","ok":true}'
GZIP = {"Content-Encoding": "gzip"}
ANSWERS = {
    "ok": (OK, Reply(body='{"ok":true}'), "success"),
    "not ok": (OK, Reply(body='{"ok":false}'), "server"),
    "no rule": ({}, Reply(body='{"ok":false}'), "success"),
    "a web page": ({"success_if": "!error"}, Reply(body="<h1>Back soon</h1>"), "server"),
    "no body": ({"success_if": "!error"}, Reply(204), "success"),
    "a failing function": ({"success_if": "length(rows)"}, Reply(body="{}"), "server"),
    "long": (OK, Reply(body=LONG), "success"),
    "compressed": (OK, Reply(headers=GZIP, body=gzip.compress(LONG.encode())), "success"),
    "endless": (OK, Reply(body="1" * 9999, endless=True), "server"),
    "asks to wait": (OK, Reply(headers={"Retry-After": "9"}, body="{}"), "throttled"),
    "a refusal": (OK, Reply(400, body='{"ok":true}'), "contract"),
    "a listed status": (OK | {"success_statuses": [409]}, Reply(409), "success"),
    "the text": (BUSY, Reply(body="upstream returned 429"), "server"),
    "the text in a 400": (BUSY, Reply(400, body="upstream returned 429"), "server"),
    "a dead status": (BUSY | {"dead_statuses": [400]}, Reply(400, body="returned 429"), "contract"),
    "other text": (BUSY, Reply(body="fine"), "success"),
    "endless other text": (BUSY, Reply(endless=True), "success"),
    "cut short": (BUSY, Reply(headers={"Content-Length": "99"}, body="up", close=True), "server"),
}


@pytest.mark.parametrize(("keys", "reply", "status_class"), ANSWERS.values(), ids=ANSWERS)
def test_a_failure_in_the_body_is_retried(receiver, send, keys, reply, status_class):
    outcome = send(receiver.script("/a", reply), **keys)
    assert (outcome.status_class, outcome.status) == (status_class, reply.status)
    assert (outcome.reason == "body") == outcome.status_class.transient


def test_such_an_answer_is_in_the_history_but_not_in_the_logged_error(receiver, send):
    outcome = send(receiver.script("/a", Reply(body='{"ok":false,"why":"quota"}')), **OK)
    assert outcome.excerpt == '{"ok":false,"why":"quota"}'
    assert outcome.error == "HTTP 200 OK, but success_if does not hold"
    assert not outcome.no_effect


def test_a_403_with_a_spent_quota_is_retried_at_its_reset(receiver, send):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 600)}
    outcome = send(receiver.script("/a", Reply(403, spent | {"Retry-After": "3"})))
    assert outcome.status_class == "throttled"
    assert 540 < outcome.retry_after_seconds <= 600


def test_a_token_request_has_the_fields_that_its_server_needs(receiver, send):
    def grant(request):
        audience = parse_qs(request.body.decode())["audience"][0]
        return Reply(body=f'{{"access_token":"for-{audience}"}}')

    client = {"token_url": receiver.script("/token", grant), "client_id": "i", "client_secret": "s"}
    client |= {"resource": "https://api.test/", "params": {"org": "7"}}
    for audience in "ab":
        send(receiver.url("/in"), oauth2=client | {"audience": audience})
    asked, first, _, second = receiver.requests
    assert parse_qs(asked.body.decode()) == {
        "grant_type": ["client_credentials"],
        "audience": ["a"],
        "resource": ["https://api.test/"],
        "org": ["7"],
    }
    assert [r.headers["Authorization"] for r in (first, second)] == ["Bearer for-a", "Bearer for-b"]
