"""The named providers, from their requests to a handler."""

import hashlib
import json
import subprocess
import sys
import time
from base64 import b64encode
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import discord_interactions
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given, settings
from hypothesis import strategies as st
from slack_sdk.signature import SignatureVerifier
from twilio.request_validator import RequestValidator

from hookline.cli import main
from hookline.inbound import receive
from hookline.inbound.schemes import Refused, Verifier
from hookline.inbound.signing import sign
from hookline.settings import Sender, current
from hookline.worker.launch import workers
from tests.inbound import provider_requests as theirs
from tests.inbound.provider_requests import CASES, FORM, SMS, TWILIO_URL
from tests.inbound.test_schemes import NEW, sign_standard
from tests.support.inbound import SECRET, drained, request, sender_toml
from tests.support.ledger import lane_state

EVERY_SENDER = "".join(case.toml for case in CASES.values())
HOOKS = """
import json, pathlib

def on_event(event):
    line = json.dumps([event.sender, event.type, event.data, dict(event.headers)]) + chr(10)
    with open(pathlib.Path(__file__).with_name("seen.jsonl"), "ab", buffering=0) as seen:
        seen.write(line.encode())
"""


def now():
    return int(time.time())


def post(name, event):
    body = json.dumps(event).encode()
    return receive(name, CASES[name].sign(body, now()), body)


def test_each_provider_reaches_its_handler_once(configure, start_receiver, start_worker, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    configure("".join(case.toml + "concurrency = 1\n" for case in CASES.values()))
    start_worker(workers(0)[0].argv)
    server = start_receiver()
    for name, case in CASES.items():
        for attempt in range(2):  # A redelivery is signed anew, and a proxy gives it a new id.
            headers = case.sign(case.body, now() + attempt) | {"X-Request-ID": str(attempt)}
            answer = server.post(headers, case.body, name)
            assert answer.status == case.status, (name, answer.body)
            if name == "twilio":
                assert (answer.body, answer.headers["content-type"]) == (b"<Response/>", "text/xml")
    query = urlencode(
        {"hub.mode": "subscribe", "hub.challenge": "115", "hub.verify_token": "CANARY token"}
    )
    answer = request(server.port, f"/hooks/meta?{query}", method="GET")
    assert (answer.status, answer.body) == (200, b"115")
    for name in CASES:
        drained(f"sender:{name}")
    text = (tmp_path / "seen.jsonl").read_text()
    seen = sorted(json.loads(line)[:3] for line in text.splitlines())
    assert seen == sorted([name, case.type, case.data] for name, case in CASES.items())
    assert "CANARY" not in text + server.output


@pytest.mark.parametrize("name", CASES)
def test_a_changed_unsigned_or_old_request_is_refused(configure, name):
    case = CASES[name]
    configure(case.toml)
    headers = case.sign(case.body, now())
    if name == "gitlab":
        assert receive(name, headers | {"X-Gitlab-Token": SECRET + ",x"}, case.body).status == 401
    else:
        assert receive(name, headers, case.body + b" ").status == 401
    assert b"header is missing" in receive(name, {}, case.body).body
    if case.is_timed:
        assert b"5m ago" in receive(name, case.sign(case.body, now() - 400), case.body).body
    assert lane_state(f"sender:{name}") is None


@pytest.mark.parametrize("name", CASES)
def test_mangled_requests_raise_nothing_but_refused(configure, name):
    case = CASES[name]
    configure(case.toml)
    verifier = Verifier(name, current().senders[name])
    good = {key.lower(): value for key, value in case.sign(case.body, 1_800_000_000).items()}
    names = [key for key in good if "signature" in key or "timestamp" in key or "lab-token" in key]

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(names), st.integers(0, 9), st.text(), st.text(), st.binary())
    def check(header, cut, text, query, body):
        with pytest.raises(Refused):
            verifier.verify(good | {header: good[header][:cut] + text}, body, 1_800_000_000, query)

    check()


def test_zooms_validation_is_answered_with_the_secret_that_signed_it(configure):
    configure(CASES["zoom"].toml.replace("secrets = [", 'secrets = ["older", '))
    event = {"event": "endpoint.url_validation", "payload": {"plainToken": "qgg8"}}
    reply = post("zoom", event)
    proof = {"plainToken": "qgg8", "encryptedToken": theirs.mac("qgg8", b"").hex()}
    assert (reply.status, json.loads(reply.body)) == (200, proof)
    # Answering an unsigned one would sign any text for anyone.
    assert receive("zoom", {}, json.dumps(event).encode()).status == 401
    assert lane_state("sender:zoom") is None


def test_metas_challenge_needs_the_token(configure):
    configure(CASES["meta"].toml + sender_toml("tokenless", scheme="meta") + sender_toml())

    def get(name, token):
        query = b"hub.mode=subscribe&hub.challenge=7&hub.verify_token=" + token
        return receive(name, {}, b"", method="GET", query=query)

    assert get("meta", b"CANARY+token")[:2] == (b"7", 200)
    assert {get("meta", token).status for token in (b"", b"CANARY", b"%ff\xff")} == {403}
    assert (get("tokenless", b"").status, get("shop", b"").status) == (403, 405)
    assert lane_state("sender:meta") is None


def test_discords_pings_store_nothing_and_its_interactions_are_deferred(configure):
    configure(CASES["discord"].toml)
    kind, answer = (
        discord_interactions.InteractionType,
        discord_interactions.InteractionResponseType,
    )
    assert post("discord", {"version": 1, "type": 0})[:2] == (b"", 204)
    assert json.loads(post("discord", {"id": "1", "type": kind.PING}).body) == {"type": answer.PONG}
    assert lane_state("sender:discord") is None
    for _ in range(2):
        reply = post(
            "discord", {"id": "2", "type": kind.APPLICATION_COMMAND, "data": {"name": "a"}}
        )
        assert json.loads(reply.body) == {"type": answer.DEFERRED_CHANNEL_MESSAGE_WITH_SOURCE}
    reply = post("discord", {"id": "3", "type": kind.MESSAGE_COMPONENT})
    assert json.loads(reply.body) == {"type": answer.DEFERRED_UPDATE_MESSAGE}
    assert lane_state("sender:discord").pending == 2


def test_an_event_that_no_route_takes_gets_the_answer_that_its_provider_wants(configure):
    configure(CASES["discord"].toml + 'types = ["OTHER"]')
    assert post("discord", CASES["discord"].data).status == 204
    assert lane_state("sender:discord") is None


def test_different_bodies_without_ids_are_different_events(configure):
    configure(CASES["calendly"].toml)
    for number in 1, 2, 1:
        post("calendly", {"event": "invitee.created", "created_at": number})
    assert lane_state("sender:calendly").pending == 2


def test_a_slash_command_gets_an_empty_200(configure):
    configure(sender_toml(scheme="slack"))
    body, at = b"command=%2Fdeploy&text=now", str(now())
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=at, body=body)
    headers = {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}
    assert receive("shop", headers | {"Content-Type": FORM}, body)[:2] == (b"", 200)
    assert lane_state("sender:shop").pending == 1


def verifier(scheme, secret=SECRET, **keys):
    return Verifier("shop", Sender.parse(scheme=scheme, secrets=[secret], handler="a:b", **keys))


def test_gitlabs_signing_token_is_accepted_beside_a_secret_token_that_we_lack():
    headers = sign_standard(NEW, b"{}", now()) | {"x-gitlab-token": "another"}
    verifier("gitlab", NEW).verify(headers, b"{}", now())
    with pytest.raises(Refused):
        verifier("gitlab", NEW).verify(headers, b"[]", now())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    fields=st.dictionaries(st.text(min_size=1, max_size=4), st.text(max_size=6), max_size=5),
    port=st.sampled_from(["", ":443"]),
    query=st.sampled_from(["", "shop=a%20b&x=1"]),
    algorithm=st.sampled_from(["HMAC_SHA1", "HMAC_SHA256"]),
)
def test_any_form_that_twilios_library_signs_is_accepted(fields, port, query, algorithm):
    url = TWILIO_URL.replace(".com", f".com{port}") + f"?{query}" * bool(query)
    signature = RequestValidator(SECRET).compute_signature(url, fields, algorithm)
    headers = {"x-twilio-signature": signature}
    ours, body = verifier("twilio", url=f"{TWILIO_URL}#rc=3"), urlencode(fields).encode()
    ours.verify(headers, body, 0, query)
    with pytest.raises(Refused, match="url"):
        ours.verify(headers, body, 0, f"{query}&y=2")


def test_twilios_json_is_bound_by_the_hash_in_the_url():
    query = f"bodySHA256={hashlib.sha256(b'{}').hexdigest()}"
    signature = RequestValidator(SECRET).compute_signature(f"{TWILIO_URL}?{query}", {})
    ours = verifier("twilio", url=TWILIO_URL)
    ours.verify({"x-twilio-signature": signature}, b"{}", 0, query)
    with pytest.raises(Refused, match="hash"):
        ours.verify({"x-twilio-signature": signature}, b"[]", 0, query)


@pytest.mark.parametrize("body", [urlencode(SMS), '{"a": 1}'])
def test_twilios_library_accepts_our_samples(body):
    sender = Sender.parse(scheme="twilio", secrets=[SECRET], handler="a:b", url=TWILIO_URL)
    url, headers = sign("sms", sender, {"content-type": FORM}, body.encode(), "http://h/x?a=1")
    fields = body if body[0] == "{" else dict(parse_qsl(body, keep_blank_values=True))
    public = f"{TWILIO_URL}?{urlsplit(url).query}"
    assert RequestValidator(SECRET).validate(public, fields, headers["x-twilio-signature"])


def test_a_signature_made_by_paddles_library_is_accepted():
    digest = "cdbde32690a55aba8abf3ffb11f3cdaa62b40b6a45fde2bcdbb7c7558704583a"
    headers = {"paddle-signature": f"ts=1800000000;h1={digest}"}
    verifier("paddle", "pdl_ntfset_example").verify(headers, b'{"event_id":"evt_01"}', 1800000000)


def test_paddles_library_accepts_our_samples():
    # It is not in the dev extra, since it installs a package `tests` that hides this one.
    library = pytest.importorskip("paddle_billing.Notifications")
    sender = Sender.parse(scheme="paddle", secrets=[SECRET], handler="a:b")
    header = sign("paddle", sender, {}, b"{}", "")[1]["paddle-signature"]
    sample = SimpleNamespace(headers={"Paddle-Signature": header}, body=b"{}")
    assert library.Verifier(300).verify(sample, library.Secret(SECRET))


def test_try_signs_for_every_provider(configure, start_receiver, tmp_path):
    configure(EVERY_SENDER)
    pem = theirs.CURVE.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "sendgrid").write_bytes(pem)
    (tmp_path / "discord").write_bytes(b"whsk_" + b64encode(theirs.EDWARDS.private_bytes_raw()))
    port = start_receiver().port

    def run(name, *args, body=None):
        url = f"http://127.0.0.1:{port}/hooks/{name}"
        body = body or CASES[name].body
        return CliRunner().invoke(main, ["try", name, "--url", url, *args], input=body).output

    for name, case in CASES.items():
        key = ["--private-key", str(tmp_path / name)] * (tmp_path / name).exists()
        kind = ["--type", case.type] if case.type else []
        assert run(name, *key, *kind).startswith(f"{case.status} It is for {name}")
        assert lane_state(f"sender:{name}").pending == 1
    assert run("twilio", body=b'{"a": 1}').startswith("200 ")
    check = b'{"event": "endpoint.url_validation", "payload": {"plainToken": "a"}}'
    assert 'nothing is stored. {"plainToken"' in run("zoom", body=check)
    assert "which no route gets" in run("zoom", "--dry-run", body=check)
    assert "--private-key" in run("discord")
    assert "another kind of key" in run("discord", "--private-key", str(tmp_path / "sendgrid"))


def test_a_shared_secret_never_loads_cryptography():
    code = """
import sys
from hookline.inbound.schemes import Verifier
from hookline.settings import Sender
Verifier("a", Sender.parse(scheme="standard", secrets=["whsec_aGk="], handler="a:b"))
print("cryptography" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
