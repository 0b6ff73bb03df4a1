"""Senders that are described by their own settings, and Standard Webhooks' public keys."""

import hmac
import time
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookline.errors import SettingsError
from hookline.inbound import receive
from hookline.inbound.schemes import Refused, Verifier
from hookline.ledger import current_ledger
from hookline.pipeline.sign import signing_key
from hookline.settings import Sender
from hookline.settings.section import InvalidValues
from hookline.settings.signature import Hmac
from tests.inbound.provider_requests import DISCORD_KEY, EDWARDS, SENDGRID_KEY, mac
from tests.inbound.test_schemes import NEW, NOW, sign_standard
from tests.support.inbound import SECRET, sender_toml
from tests.support.ledger import lane_state

PUBLIC = EDWARDS.public_key().public_bytes_raw()
WHPK = "whpk_" + b64encode(PUBLIC).decode()
HANDLER = 'handler = "hooks:on_event"\n'
BEARER = {"Authorization": f"Bearer {SECRET}"}


def verifier(scheme, *secrets, **keys):
    return Verifier("shop", Sender.parse(scheme=scheme, secrets=secrets, handler="a:b", **keys))


def standard(signature):
    return {"webhook-id": "m1", "webhook-timestamp": str(NOW), "webhook-signature": signature}


def test_a_public_key_verifies_v1a_and_is_no_shared_secret():
    content = b"m1.%d.{}" % NOW
    good = "v1a," + b64encode(EDWARDS.sign(content)).decode()
    for ours in verifier("standard", WHPK), verifier("standard", NEW, WHPK):
        ours.verify(standard(f"v1,AAAA {good}"), b"{}", NOW)
        with pytest.raises(Refused):
            ours.verify(standard(good), b"[]", NOW)
        for key in WHPK.encode(), WHPK[5:].encode(), PUBLIC:
            forged = b64encode(hmac.digest(key, content, "sha256")).decode()
            with pytest.raises(Refused, match="no signature matches"):
                ours.verify(standard(f"v1,{forged} v1a,{forged}"), b"{}", NOW)
    verifier("standard", WHPK, NEW).verify(sign_standard(NEW, b"{}", NOW), b"{}", NOW)
    with pytest.raises(SettingsError, match="public key"):
        signing_key(WHPK)


@pytest.mark.parametrize(
    ("scheme", "secret", "words"),
    [
        ("github", WHPK, "needs a shared secret"),
        ("token", "-----BEGIN PUBLIC KEY-----CANARY", "needs a shared secret"),
        ("standard", "whpk_CANARY", "not an ed25519 public key"),
        ("discord", "CANARY", "not an ed25519 public key"),
        ("discord", SENDGRID_KEY, "another kind of key"),
        ("sendgrid", DISCORD_KEY, "another kind of key"),
        ("basic", "CANARY", "USER:PASSWORD"),
    ],
)
def test_a_secret_of_the_wrong_kind_is_refused_by_its_key(scheme, secret, words):
    with pytest.raises(SettingsError, match=rf"secrets\[0\].*{words}") as caught:
        verifier(scheme, secret)
    assert "CANARY" not in str(caught.value)


def test_a_second_family_of_headers_cannot_give_a_signed_request_a_new_id():
    signed = sign_standard(NEW, b"{}", NOW, family="svix")
    with pytest.raises(Refused):
        verifier("standard", NEW).verify(signed | standard("v1,AAAA"), b"{}", NOW)


@pytest.mark.parametrize(
    ("layout", "table", "between"),
    [
        ("t={t},v1={s}", {"prefix": "v1=", "timestamp_prefix": "t="}, "."),
        ("format=2, v1={s}, t={t}", {"prefix": "v1=", "timestamp_prefix": "t="}, "."),
        (
            "ts={t};h1={s}",
            {"prefix": "h1=", "timestamp_prefix": "ts=", "signed": "{timestamp}:{body}"},
            ":",
        ),
    ],
)
def test_the_time_may_be_inside_the_signature_header(layout, table, between):
    ours = verifier("hmac", SECRET, hmac=table | {"header": "Any-Name"})
    signature = mac(f"{NOW}{between}", b"{}").hex()
    ours.verify({"any-name": layout.format(t=NOW, s=signature)}, b"{}", NOW)
    with pytest.raises(Refused, match="ago"):
        ours.verify({"any-name": layout.format(t=NOW, s=signature)}, b"{}", NOW + 400)
    with pytest.raises(Refused, match="no signature matches"):
        ours.verify({"any-name": layout.format(t=NOW + 1, s=signature)}, b"{}", NOW)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    table=st.fixed_dictionaries(
        {"prefix": st.sampled_from(["", "v1=", "v1,", "HMAC "])},
        optional={
            "algorithm": st.sampled_from(["sha1", "sha512"]),
            "encoding": st.sampled_from(["base64", "base64url"]),
            "separator": st.sampled_from([";", " "]),
            "timestamp_prefix": st.just("t="),
            "id_header": st.just("x-id"),
        },
    ),
    body=st.binary(),
)
def test_whatever_a_table_signs_it_also_verifies(table, body):
    table = table | {"header": "x-sig"}
    signature = Hmac.parse(**table).described
    headers = signature.sign([signature.key("old"), signature.key("new")], body, now=NOW, id="a")
    for secret in "old", "new":
        verifier("hmac", secret, hmac=table).verify(headers, body, NOW)
    with pytest.raises(Refused):
        verifier("hmac", "new", hmac=table).verify(headers, body + b" ", NOW)


def test_braces_and_accents_in_a_template_are_signed_as_they_are():
    table = {"header": "s", "timestamp_header": "t", "signed": '{"é":{timestamp},"b":{body}}'}
    signature = mac(f'{{"é":{NOW},"b":', b"1}").hex()
    verifier("hmac", SECRET, hmac=table).verify({"s": signature, "t": str(NOW)}, b"1", NOW)


def test_a_key_pair_is_described_like_an_hmac():
    table = {"header": "X-Sig", "algorithm": "ed25519", "encoding": "base64"}
    headers = {"x-sig": b64encode(EDWARDS.sign(b"{}")).decode()}
    verifier("public_key", DISCORD_KEY, public_key=table).verify(headers, b"{}", time.time())
    with pytest.raises(Refused):
        verifier("public_key", DISCORD_KEY, public_key=table).verify(headers, b"[]", time.time())


@pytest.mark.parametrize(
    ("scheme", "keys", "header", "value"),
    [
        ("token", {}, "authorization", "bearer a b,é:c".encode().decode("latin-1")),
        ("token", {"token_header": "X-Key"}, "x-key", "a b,é:c".encode().decode("latin-1")),
        ("basic", {}, "authorization", "Basic " + b64encode("a b,é:c".encode()).decode()),
    ],
)
def test_a_token_or_login_must_match_exactly(scheme, keys, header, value):
    ours = verifier(scheme, "other:one", "a b,é:c", **keys)
    ours.verify({header: value}, b"{}", NOW)
    for wrong in value[:-1], value + "x", value.upper(), "", "Bearer ", "\ud800":
        with pytest.raises(Refused):
            ours.verify({header: wrong}, b"{}", NOW)


def test_a_client_that_sends_no_login_is_asked_for_one(configure):
    configure('[senders.shop]\nscheme = "basic"\nsecrets = "user:password"\n' + HANDLER)
    reply = receive("shop", {}, b"{}")
    assert reply.status == 401 and reply.headers["www-authenticate"].startswith("Basic ")


def test_a_token_is_not_stored_even_if_an_expression_reads_it(configure):
    keys = "token_header = 'X-Key'\nid = 'id'\nfilter = \"header('X-Key') != 'a'\""
    configure(sender_toml(scheme="token", extra=HANDLER + keys))
    assert receive("shop", {"X-Key": SECRET}, b'{"id": "d1"}').status == 202
    [record] = current_ledger().deliveries.of_event("d1")
    assert SECRET not in repr(record)


@pytest.mark.parametrize(
    ("keys", "statuses"),
    [("", [200, 200]), ("id = 'id'", [202, 200]), ("id = 'id'\nstatus = 204", [204, 204])],
)
def test_a_sender_whose_retry_would_pass_as_new_gets_200(configure, keys, statuses):
    configure(sender_toml(scheme="token", extra=HANDLER + keys))
    assert [receive("shop", BEARER, b'{"id": 1}').status for _ in statuses] == statuses


def test_the_settings_name_a_type_and_a_challenge(configure):
    keys = "type = 'meta.kind'\ntypes = ['paid']\nchallenge = 'check.code'"
    configure(sender_toml(scheme="token", extra=HANDLER + keys))
    assert receive("shop", BEARER, b'{"check": {"code": "7"}}')[:2] == (b"7", 200)
    assert receive("shop", {}, b'{"check": {"code": "7"}}').status == 401
    receive("shop", BEARER, b'{"meta": {"kind": "sent"}}')
    assert lane_state("sender:shop") is None
    receive("shop", BEARER, b'{"meta": {"kind": "paid"}}')
    assert lane_state("sender:shop").pending == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scheme": "twilio"}, "set url"),
        ({"scheme": "twilio", "url": "example.com/x"}, "whole URL"),
        ({"scheme": "twilio", "url": "https://example.com:x/"}, "whole URL"),
        ({"url": "https://example.com"}, "remove url"),
        ({"verify": "a:b"}, "takes the place of scheme"),
        ({"scheme": "custom"}, "takes the place of scheme"),
        ({"scheme": "public_key"}, "go together"),
        ({"token_header": "x-key"}, "token_header is for"),
        ({"scheme": "token", "token_header": "x-key", "id_header": "X-Key"}, "never stored"),
        ({"type": "a", "type_header": "b"}, "not both"),
        ({"type": "header('X-A')"}, "only the body"),
        ({"scheme": "sendgrid", "types": ["open"]}, "no type"),
        ({"scheme": "hmac", "hmac": {"header": "a", "signed": "{id}{body}"}}, "set id_header"),
    ],
)
def test_settings_that_cannot_work_say_why(keys, message):
    with pytest.raises(InvalidValues, match=message):
        Sender.parse(**{"scheme": "github", "secrets": ["s"], "handler": "a:b"} | keys)
