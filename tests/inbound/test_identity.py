import json
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookline.inbound import identity
from hookline.inbound.answers import Answers
from hookline.inbound.identity import Identifier, Undecodable, decode, event_type
from hookline.pipeline.decode import MAX_NESTING
from hookline.settings import Sender

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
EVENT = {"id": 9007199254740993, "huge": 2**80, "city": "Київ 🎮 a+b&c=d"}


def sender(scheme, **keys):
    return Sender.parse(scheme=scheme, secrets=["s"], handler="app:on_event", **keys)


def identifier(scheme, **keys):
    return Identifier(sender(scheme, **keys))


def id_of(scheme, headers, event, **keys):
    return identifier(scheme, **keys).identify(headers, json.dumps(event).encode()).delivery_id


@pytest.mark.parametrize(
    ("content_type", "text"),
    [
        (JSON, json.dumps(EVENT)),
        (None, json.dumps(EVENT, ensure_ascii=False)),
        ("text/plain", "\ufeff" + json.dumps(EVENT) + "\r\n"),
        (FORM, json.dumps(EVENT)),
        (FORM.upper() + "; charset=utf-8", urlencode({"payload": json.dumps(EVENT)})),
    ],
)
def test_an_event_decodes_exactly_however_it_is_wrapped(content_type, text):
    assert decode(content_type, text.encode()) == EVENT


def test_a_slash_command_decodes_to_its_fields():
    fields = decode(FORM, b"command=%2Fdeploy&text=&tag=a&tag=b+c")
    assert fields == {"command": "/deploy", "text": "", "tag": ["a", "b c"]}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (JSON, b""),
        (JSON, b'{"CANARY": '),
        (JSON, b'"CANARY\xff"'),
        (JSON, b'{"CANARY": NaN}'),
        (JSON, b'{"CANARY": 1e999}'),
        (JSON, b"9" * 100_000),
        (JSON, b"[" * 1_000_000),
        (FORM, b"payload=CANARY"),
        (FORM, b"CANARY=%ff"),
        (FORM, b"CANARY=1&" * 2000),
    ],
    ids=range(10),
)
def test_an_undecodable_body_is_never_quoted(content_type, body):
    with pytest.raises(Undecodable) as caught:
        decode(content_type, body)
    assert "CANARY" not in str(caught.value)


def test_the_nesting_limit_is_exact_and_counts_only_depth():
    deepest = b'{"a":' * (MAX_NESTING - 1) + b'["[[["]' + b"}" * (MAX_NESTING - 1)
    assert decode(JSON, deepest) == json.loads(deepest)
    assert len(decode(JSON, json.dumps([{"a": []}] * 5000).encode())) == 5000
    with pytest.raises(Undecodable, match="nested"):
        decode(JSON, b"[" + deepest + b"]")


@pytest.mark.parametrize(
    ("scheme", "headers", "event", "kind"),
    [
        ("standard", {"webhook-id": "d1"}, {"type": "a.b"}, "a.b"),
        ("standard", {"svix-id": "d1", "svix-signature": "s"}, {}, None),
        ("stripe", {}, {"id": "d1", "type": "charge.failed"}, "charge.failed"),
        ("github", {"x-github-delivery": "d1", "x-github-event": "push"}, {"id": 5}, "push"),
        ("shopify", {"x-shopify-webhook-id": "d1", "x-shopify-topic": "a/b"}, {}, "a/b"),
        ("slack", {}, {"event_id": "d1", "type": "event_callback", "event": {"type": "m"}}, "m"),
    ],
)
def test_each_scheme_names_its_id_and_type(scheme, headers, event, kind):
    assert id_of(scheme, headers | {"x-request-id": "r1"}, event) == "d1"
    assert id_of(scheme, headers, event | {"other": "bytes"}) == "d1"
    assert identifier(scheme).claimed_id(headers, json.dumps(event).encode()) == "d1"
    assert event_type(sender(scheme), headers, event) == kind


def test_an_unsigned_id_header_cannot_replace_the_signed_one():
    assert id_of("standard", {"svix-id": "a", "svix-signature": "s", "webhook-id": "b"}, {}) == "a"


def test_the_id_in_the_settings_comes_before_the_schemes():
    headers = {"x-github-delivery": "theirs", "x-mine": "mine"}
    assert id_of("github", headers, {}, id_header="X-Mine") == "mine"
    assert id_of("github", headers, {"order": EVENT}, id="order.id") == "9007199254740993"
    assert id_of("github", headers, {"a": "x", "b": 0}, id="[a, b]") == '["x",0]'
    assert id_of("github", headers, {}, id="order.id") == "theirs"


@pytest.mark.parametrize("value", [None, "", " ", True, {}, [], ["x", None], ["x", ""]])
def test_a_value_that_events_could_share_is_no_id(value):
    assert id_of("github", {}, {"a": value}, id="a") is None


def test_with_no_id_the_request_id_counts_only_together_with_the_body():
    pairs = [("r1", 1), ("r1", 1), ("r1", 2), ("r2", 1)]
    identify = identifier("github").identify
    first, repeat, *others = (identify({"x-request-id": r}, b"%d" % n) for r, n in pairs)
    assert first.delivery_id == "r1"
    assert first == repeat
    assert len({first, *others}) == 3
    assert id_of("github", {}, 1) is None


def test_the_body_is_not_decoded_when_the_id_is_in_a_header(monkeypatch):
    monkeypatch.setattr(identity, "decode", lambda *_: pytest.fail("decoded"))
    headers = {"x-github-delivery": "d1", "x-github-event": "push"}
    assert identifier("github").identify(headers, b"{}") == identity.Identity("d1", "push")


def test_an_undecodable_body_has_no_id_and_raises_nothing():
    assert identifier("stripe").identify({}, b"\xff") == identity.Identity(None, None, None)


def test_long_and_unprintable_ids_become_short_and_stay_distinct():
    ids = ["x" * 9000, "x" * 9001, "a\x1b[2J", "a\n", "a\ud800", "a"]
    shown = {identifier("github").claimed_id({"x-github-delivery": claimed}) for claimed in ids}
    assert len(shown) == len(ids)
    assert all(len(text) <= 200 and text.isprintable() for text in shown)


def test_a_large_refused_body_is_not_decoded_for_its_id():
    body = json.dumps({"id": "evt_1", "pad": "x" * 100_000}).encode()
    assert identifier("stripe").claimed_id({"x-request-id": "r1"}, body) == "r1"


def test_only_slacks_url_verification_is_a_challenge():
    event = {"type": "url_verification", "challenge": "3eZbrw"}
    slack, stripe = (Answers(sender(scheme)) for scheme in ("slack", "stripe"))
    assert slack.to_handshake(event, None).body == b"3eZbrw"
    assert stripe.to_handshake(event, None) is None
    assert slack.to_handshake(event | {"type": "verification"}, None) is None


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    scheme=st.sampled_from(["slack", "stripe"]),
    expression=st.sampled_from([None, "id", "join('-', id)", "max(id)", "id[?@ > `1`]"]),
    event=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["id", "event_id", "type", "event"]), inner)
        ),
        max_leaves=6,
    ),
)
def test_any_body_gives_a_showable_id_or_none(scheme, expression, event):
    found = id_of(scheme, {}, event, id=expression)
    assert found is None or (found.isprintable() and 0 < len(found) <= 200)
