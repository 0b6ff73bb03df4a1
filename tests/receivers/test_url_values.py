"""Values from the payload in a destination's URL."""

import posixpath
from urllib.parse import parse_qs, unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hookline import EventConflict, InvalidPayload, dlq, operations, send_webhook, settings
from hookline.errors import SettingsError
from hookline.pipeline.url_template import parse_template, values_in
from hookline.pipeline.urls import parse_url

PIECES = [
    "/",
    "\\",
    ".",
    "..",
    "%2e",
    "%2F",
    "?",
    "#",
    "@",
    ";",
    "&",
    "=",
    "\r\n",
    " ",
    "{id}",
    "é",
]
AWKWARD = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join)


def filled(url, payload):
    template = parse_template(url)
    return template.fill(values_in(payload, template.fields))


@given(AWKWARD, st.sampled_from(["{id}", "v-{id}", ".{id}", "{id}.", "{id}{id}"]))
@example("a/b", "{id}")
@example("%2e%2e", "{id}")
@example("@other.test/", "{id}")
def test_a_value_never_changes_the_origin_or_leaves_its_segment(value, segment):
    text = f"https://me:pw@crm.test:8443/invoices/{segment}/lines?of={{id}}&v=1"
    try:
        url = filled(text, {"id": value})
    except InvalidPayload:
        assert not value.strip() or "." in value
        return
    plain = parse_url(text)
    assert (url.origin, url.authorization) == (plain.origin, plain.authorization)
    assert url.target.isascii() and url.target.isprintable() and not {" ", "#"} & set(url.target)
    path, query = url.target.split("?")
    _, first, own, last = path.split("/")
    assert (first, unquote(own), last) == ("invoices", segment.replace("{id}", value), "lines")
    assert unquote(own) not in ("", ".", "..")
    assert parse_qs(query) == {"of": [value], "v": ["1"]}
    # Nor on a server that decodes the path before it resolves the dots.
    assert posixpath.normpath(unquote(path).replace("\\", "/")).startswith("/invoices/")


@pytest.mark.parametrize(
    "value", [".", "..", "../a", "a/..", "a\\..\\b", "..;x", "", " ", None, [1], {}, "x" * 1025]
)
def test_an_unusable_value_is_refused_and_nothing_is_stored(crm, stored, value):
    crm(path="/invoices/{id}")
    with pytest.raises(InvalidPayload, match=r"crm: the destination's URL needs \{id\}"):
        send_webhook.delay("crm", {"id": value}, event_id="e")
    assert stored("e")[0] is None


def test_fields_may_be_nested_and_of_any_simple_type():
    payload = {"a": {"b": 2**70}, "items": [{"n": 7.0}], "on": True, "v": "1.2"}
    url = filled("https://crm.test/{a.b}/{items.0.n}/{ on }/{v}/%7Bv%7D", payload)
    assert url.target == f"/{2**70}/7/true/1.2/%7Bv%7D"


@pytest.mark.parametrize(
    "url",
    [
        "https://{id}.crm.test/",
        "https://crm.test{id}",
        "https://crm.test:{id}/",
        "https://crm.test/%{id}",
        "https://crm.test/%2{id}",
        "https://crm.test/{items[0]}",
    ],
)
def test_a_placeholder_anywhere_else_is_a_settings_problem(configure, url):
    with pytest.raises(SettingsError, match=r"destinations\.crm\.url: "):
        configure(f'[destinations.crm]\nurl = "{url}"')


def test_the_value_outlives_a_body_that_drops_it(crm, receiver, start_worker):
    rest = '[archive]\nurl = "sqlite:///archive.sqlite"'
    crm('method = "put"\nbody = "{id: customer, total: total}"', "/invoices/{id}", rest=rest)
    receiver.script("/invoices/a%2Fb", 503, 401, 200)
    start_worker()
    sent = send_webhook.delay("crm", {"id": "a/b", "customer": 9, "total": 5})
    dead = sent.get(60, propagate=False)
    crm('method = "PUT"\nbody = "{changed: total}"', "/invoices/{id}", rest=rest)
    dlq.replay(dlq.Filter(event_ids=[dead.event_id]))
    sent.get(60)
    assert operations.resend(operations.LogFilter(event_ids=[sent.id])).count == 1
    got = {(r.method, r.path, r.body) for r in receiver.wait_for(4)}
    assert got == {("PUT", "/invoices/a%2Fb", b'{"id":9,"total":5}')}


def test_a_url_that_gains_a_placeholder_takes_it_from_a_whole_payload_only(
    crm, receiver, start_worker
):
    crm(path="/old")
    whole = send_webhook.delay("crm", {"id": 1})
    lacking = send_webhook.delay("crm", {"id": ".."})
    crm('body = "{id: customer}"', "/old")
    reshaped = send_webhook.delay("crm", {"id": 2, "customer": 3})
    crm('body = "{id: customer}"', "/new/{id}")
    start_worker()

    whole.get(60)
    for sent in lacking, reshaped:
        record = sent.get(60, propagate=False)
        assert record.cause == "contract:url"
        assert "{id}" in record.last_attempt.error
    send_webhook.delay("crm", {"id": 2, "customer": 3}, event_id=reshaped.id).get(60)
    assert [request.path for request in receiver.requests] == ["/new/1", "/new/2"]


def test_a_url_that_only_workers_can_read_names_its_fields(
    configure, receiver, start_worker, monkeypatch
):
    table = '[destinations.crm]\nurl = "env:CRM_URL"\nbody = "{n: n}"\n'
    plain = '[destinations.plain]\nurl = "env:CRM_URL"\n'
    monkeypatch.setenv("CRM_URL", receiver.url("/invoices/{id}"))
    [problem] = settings.check_secrets(configure(plain + table))
    assert 'url_fields = ["id"]' in problem

    configure(plain + table + 'url_fields = ["id"]')
    start_worker()
    monkeypatch.delenv("CRM_URL")
    send_webhook.delay("crm", {"id": 1, "n": 0}).get(60)
    send_webhook.delay("plain", {"id": 2}).get(60)
    assert [request.path for request in receiver.requests] == ["/invoices/1", "/invoices/2"]


def test_braces_in_a_call_time_url_are_only_text(crm, receiver, start_worker):
    crm()
    start_worker()
    send_webhook.delay(receiver.url("/{id}"), {"id": 1}).get(60)
    assert receiver.requests[0].path == "/%7Bid%7D"


@pytest.mark.parametrize("is_test_outbox", [False, True])
@pytest.mark.parametrize("size", [1, 20_000])
def test_a_repeated_id_with_the_same_body_for_another_url_is_a_conflict(
    crm, request, is_test_outbox, size
):
    crm('body = "{note: note}"', "/invoices/{id}")
    if is_test_outbox:
        request.getfixturevalue("hookline_outbox")
    for _ in range(2):
        send_webhook.delay("crm", {"id": 1, "note": "x" * size}, event_id="a")
    with pytest.raises(EventConflict):
        send_webhook.delay("crm", {"id": 2, "note": "x" * size}, event_id="a")
