import base64
import hmac
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
import standardwebhooks
import stripe
import svix.webhooks
from hypothesis import given, settings
from hypothesis import strategies as st
from shopify_app import ShopifyApp
from slack_sdk.signature import SignatureVerifier

from hookline.errors import SettingsError
from hookline.inbound.schemes import Refused, Verifier
from hookline.settings import Sender
from hookline.settings.section import InvalidValues

OLD, NEW = ("whsec_" + base64.b64encode(word * 8).decode() for word in (b"old!", b"new!"))
BODY = '{"id": "evt_1", "city": "Київ 🎮"}'.encode()
NOW = 1_800_000_000


def sender(scheme="github", secrets=(NEW,), **keys):
    return Sender.parse(**{"scheme": scheme, "secrets": secrets, "handler": "app:on_event", **keys})


def verifier(scheme, secrets=(NEW,), **keys):
    return Verifier("shop", sender(scheme.replace("svix", "standard"), secrets, **keys))


def sign_standard(secret, body, at, library=standardwebhooks, family="webhook"):
    signature = library.Webhook(secret).sign("m1", datetime.fromtimestamp(at, UTC), body.decode())
    return {f"{family}-id": "m1", f"{family}-timestamp": str(at), f"{family}-signature": signature}


def sign_stripe(secret, body, at):
    signature = stripe.WebhookSignature._compute_signature(f"{at}.{body.decode()}", secret)
    header = f"t={at},v1={signature},v0=0123"
    assert stripe.WebhookSignature.verify_header(body.decode(), header, secret, tolerance=None)
    return {"stripe-signature": header}


def sign_slack(secret, body, at):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"x-slack-signature": signature, "x-slack-request-timestamp": str(at)}


def sign_shopify(secret, body, at, header="x-shopify-hmac-sha256"):
    headers = {header: base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()}
    request = {"method": "POST", "headers": headers, "body": body.decode()}
    assert ShopifyApp("client", secret).verify_webhook_req(request).ok
    return headers


def sign_github(secret, body, at):
    return {"x-hub-signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


SIGN = {
    "standard": sign_standard,
    "svix": lambda *args: sign_standard(*args, library=svix.webhooks, family="svix"),
    "stripe": sign_stripe,
    "slack": sign_slack,
    "shopify": sign_shopify,
    "github": sign_github,
}
every_scheme = pytest.mark.parametrize("scheme", SIGN)


@every_scheme
def test_a_signed_body_with_an_emoji_is_accepted_and_a_changed_one_is_not(scheme):
    headers, ours = SIGN[scheme](NEW, BODY, NOW), verifier(scheme)
    ours.verify(headers, BODY, NOW)
    with pytest.raises(Refused, match="no signature matches"):
        ours.verify(headers, BODY + b"\n", NOW)
    ours.verify(headers, BODY, NOW)


@every_scheme
def test_any_of_our_secrets_will_do_and_no_other(scheme):
    for secret in OLD, NEW:
        verifier(scheme, [OLD, NEW]).verify(SIGN[scheme](secret, BODY, NOW), BODY, NOW)
    with pytest.raises(Refused, match="no signature matches"):
        verifier(scheme, [NEW]).verify(SIGN[scheme](OLD, BODY, NOW), BODY, NOW)


@pytest.mark.parametrize("order", [(OLD, NEW), (NEW, OLD)])
@pytest.mark.parametrize("scheme", SIGN)
def test_old_and_new_signatures_in_either_order_pass_with_one_secret(scheme, order):
    first, second = (SIGN[scheme](secret, BODY, NOW) for secret in order)
    glue = " " if scheme in ("standard", "svix") else ","
    headers = {k: v if v == second[k] else v + glue + second[k] for k, v in first.items()}
    for secret in order:
        verifier(scheme, [secret]).verify(headers, BODY, NOW)


@pytest.mark.parametrize("scheme", ["standard", "svix", "stripe", "slack"])
def test_the_replay_window_reaches_five_minutes_each_way(scheme):
    headers = SIGN[scheme](NEW, BODY, NOW)
    for offset, reason in (300, "5m ago"), (-300, "5m ahead"):
        verifier(scheme).verify(headers, BODY, NOW + offset)
        with pytest.raises(Refused, match=reason):
            verifier(scheme).verify(headers, BODY, NOW + offset * 1.01)
    verifier(scheme, replay_window="1h").verify(headers, BODY, NOW + 3600)
    restamped = {name: value.replace(str(NOW), str(NOW + 900)) for name, value in headers.items()}
    with pytest.raises(Refused, match="no signature matches"):
        verifier(scheme).verify(restamped, BODY, NOW + 900)


@every_scheme
def test_each_header_is_needed_and_none_may_change(scheme):
    signed = SIGN[scheme](NEW, BODY, NOW)
    for name, value in signed.items():
        with pytest.raises(Refused, match="header is missing"):
            verifier(scheme).verify({k: v for k, v in signed.items() if k != name}, BODY, NOW)
        for bad in "ñ", value[:9] + "ñ" + value[9:], "\ud800", "9" * 5000, "nan", "t=,v1=", "v1,":
            with pytest.raises(Refused):
                verifier(scheme).verify(signed | {name: bad}, BODY, NOW)


@every_scheme
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_mangled_headers_raise_nothing_but_refused(scheme, data):
    headers = SIGN[scheme](OLD, BODY, NOW)
    name = data.draw(st.sampled_from(sorted(headers)))
    cut = data.draw(st.integers(0, len(headers[name])))
    headers[name] = headers[name][:cut] + data.draw(st.text() | st.text("tv01=,. -+:TZe²"))
    with pytest.raises(Refused):
        verifier(scheme).verify(headers, BODY, NOW)


def test_githubs_documented_example_is_accepted():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    ours = verifier("github", ["It's a Secret to Everybody"])
    ours.verify({"x-hub-signature-256": f"sha256={digest}"}, b"Hello, World!", time.time())
    with pytest.raises(Refused):
        ours.verify({"x-hub-signature-256": f"sha1={digest}"}, b"Hello, World!", time.time())


def test_shopifys_header_without_the_x_is_accepted():
    verifier("shopify").verify(sign_shopify(NEW, BODY, NOW, "shopify-hmac-sha256"), BODY, NOW)


def test_stripes_test_mode_v0_signature_counts_for_nothing():
    header = sign_stripe(NEW, BODY, NOW)["stripe-signature"].replace("v1=", "v0=")
    with pytest.raises(Refused):
        verifier("stripe").verify({"stripe-signature": header}, BODY, NOW)


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha512"])
@pytest.mark.parametrize("stamp", [str(NOW), f"{NOW}000", f"{NOW}.25", "2027-01-15T08:00:00Z"])
def test_a_configured_hmac_signs_its_template_over_any_bytes(algorithm, stamp):
    spec = {"header": "X-Sig", "algorithm": algorithm, "encoding": "base64", "prefix": "HMAC "}
    spec |= {"timestamp_header": "X-Time", "signed": "v2|{body}|{timestamp}"}
    body = b"\xff{timestamp}\x00"
    digest = hmac.digest(NEW.encode(), b"v2|" + body + b"|" + stamp.encode(), algorithm)
    headers = {"x-sig": "HMAC " + base64.b64encode(digest).decode(), "x-time": stamp}
    verifier("hmac", hmac=spec).verify(headers, body, NOW)
    with pytest.raises(Refused, match="ago"):
        verifier("hmac", hmac=spec).verify(headers, body, NOW + 400)


def test_a_configured_hmac_is_hex_of_the_body_in_either_case_by_default():
    digest = hmac.digest(NEW.encode(), BODY, "sha256").hex()
    for signature in digest, digest.upper():
        verifier("hmac", hmac={"header": "X-Sig"}).verify({"x-sig": signature}, BODY, NOW)


@pytest.mark.parametrize("secret", ["", "  ", "v1,CANARY"])
def test_an_empty_or_prefixed_secret_is_refused_by_its_key(secret, monkeypatch):
    with pytest.raises(InvalidValues, match=r"secrets\[1\]") as literal:
        sender(secrets=[NEW, secret])
    monkeypatch.setenv("SHOP_SECRET", secret)
    with pytest.raises(SettingsError, match=r"senders\.shop\.secrets\[1\].*SHOP_SECRET") as named:
        verifier("github", [NEW, "env:SHOP_SECRET"])
    assert "CANARY" not in f"{literal.value}{named.value}"


@pytest.mark.parametrize("secret", ["env:HOOKLINE_TEST_UNSET", "whsec_", "whsec_!CANARY!"])
def test_a_standard_secret_that_gives_no_key_is_refused_by_its_key(secret):
    with pytest.raises(SettingsError, match=r"senders\.shop\.secrets\[0\]") as caught:
        verifier("standard", [secret])
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"secrets": []}, "at least one secret"),
        ({"handler": None}, "exactly one of handler and index"),
        ({"index": "products"}, "exactly one of handler and index"),
        ({"handler": "app.on_event"}, "package.module:function"),
        ({"scheme": "stripe", "dedup_ttl": "1d"}, "dedup_ttl is 1d, but .* 3d"),
        ({"redelivery_window": "8d"}, "dedup_ttl is 7d, but .* 8d"),
        ({"id": "a", "id_header": "b"}, "not both"),
        ({"id": "order..id"}, "not a JMESPath"),
        ({"id_header": "X-Id: 1"}, "only the name"),
        ({"version": "v"}, "version needs entity"),
        ({"handler": None, "index": "products", "entity": "id"}, "for a handler"),
        ({"scheme": "hmac"}, "go together"),
        ({"hmac": {"header": "a"}}, "go together"),
        ({"scheme": "hmac", "hmac": {"header": "a", "signed": "{payload}"}}, "{body} once"),
        (
            {
                "scheme": "hmac",
                "hmac": {"header": "a", "timestamp_header": "t", "signed": "{body}"},
            },
            "stops no replay",
        ),
    ],
)
def test_settings_that_cannot_work_say_why(keys, message):
    with pytest.raises(InvalidValues, match=message):
        sender(**keys)


def test_a_short_dedup_ttl_is_fine_with_a_short_window_or_no_dedup():
    assert sender("stripe", dedup_ttl="1h", redelivery_window="1h").dedup_ttl == 3600
    assert sender("stripe", dedup_ttl="1h", dedup=False).redelivery_window == 3 * 86400


def test_defaults_depend_on_where_events_go():
    to_handler, to_index = sender(secrets=NEW), sender(handler=None, index="products")
    assert (to_handler.policy, to_handler.concurrency) == ("default", 4)
    assert (to_index.policy, to_index.concurrency) == ("search_sync", 4000)
    assert sender(handler=None, index="products", concurrency=9).concurrency == 9
    assert to_handler.secrets == to_index.secrets


def test_importing_the_settings_loads_neither_jmespath_nor_sentry():
    code = "import sys, hookline.settings; print({'jmespath', 'sentry_sdk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
