"""A destination's filter, body, transform and content type, on every way in."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl
from uuid import uuid4

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import hookline
from hookline import InvalidDestination, InvalidPayload, destinations, operations, send_webhook
from hookline.cli import main
from hookline.destinations.limits import publish_limits
from hookline.errors import SettingsError
from hookline.ledger import current_ledger
from hookline.operations import Counts
from hookline.pipeline.encode import encode
from hookline.sending.publish import PartialPublish
from tests.support.inbound import Receiver, ended, sender_toml, signed
from tests.support.ledger_audit import Audit
from tests.support.ledger_states import end_attempts
from tests.support.waiting import eventually

FORM = "application/x-www-form-urlencoded"
PAID = """filter = "status == 'paid'"\n"""
SHAPED = PAID + 'body = "{n: n}"\nevents = ["*"]\n'
YES, NO = {"status": "paid", "n": 1, "card": "4242"}, {"status": "open", "n": 2}


@pytest.fixture
def transform():
    def write(code):
        name = f"shapes_{uuid4().hex}"
        Path(f"{name}.py").write_text(f"def make(payload):\n    {code}\n")
        return f'transform = "{name}:make"\n'

    return write


def cli_send(payload, id):
    result = CliRunner().invoke(main, ["send", "crm", json.dumps(payload), "--id", id])
    assert result.exit_code == 0, result.output


WAYS = {
    "delay": lambda p, id: send_webhook.delay("crm", p, event_id=id),
    "bytes": lambda p, id: send_webhook.delay("crm", json.dumps(p).encode(), event_id=id),
    "adelay": lambda p, id: asyncio.run(send_webhook.adelay("crm", p, event_id=id)),
    "apply_async": lambda p, id: send_webhook.apply_async(("crm", p), task_id=id, countdown=9),
    "send_many": lambda p, id: hookline.send_many(
        [{"destination": "crm", "payload": p, "event_id": id}]
    ),
    "publish": lambda p, id: hookline.publish("invoice.paid", p, event_id=id),
    "command": cli_send,
}


@pytest.mark.parametrize("send", WAYS.values(), ids=WAYS)
def test_every_way_in_filters_and_shapes(crm, stored, send):
    crm(SHAPED, "/{card}")
    send(YES, "yes")
    send(NO, "no")
    record, body = stored("yes")
    assert (body, record.envelope.url_values) == (b'{"n":1}', {"card": "4242"})
    assert current_ledger().stats.totals()["webhooks"]["pending"] == 1


def test_forwarded_and_outcome_events_are_filtered_and_shaped(
    crm, receiver, start_worker, tmp_path
):
    chat = f"""
        [destinations.chat]
        url = "{receiver.url("/chat/{data.destination}")}"
        body = "{{text: join(' ', [event_type(), data.cause])}}"
        [outcomes.tell]
        types = ["delivery.died"]
        destination = "chat"
    """
    crm(SHAPED, rest=sender_toml(extra='destination = "crm"') + chat)
    receiver.script("/in", 400)
    start_worker()
    endpoint = Receiver(tmp_path / "receive.log").wait_until_ready()
    try:
        endpoint.post(*signed(NO, "no"))
        endpoint.post(*signed(YES, "yes"))
    finally:
        endpoint.kill()
    assert ended("no").last_attempt.note == "left out by the filter of crm"
    assert [(request.path, request.body) for request in receiver.wait_for(2)] == [
        ("/in", b'{"n":1}'),
        ("/chat/crm", b'{"text":"delivery.died contract:400"}'),
    ]


def test_each_subscriber_gets_its_own_body_and_a_failure_stays_with_one(crm, stored, transform):
    table = '[destinations.{}]\nurl = "https://a.test/{}"\nevents = ["*"]\n{}'.format
    rest = table("greedy", "{n}", transform("payload.clear(); return ['mine']"))
    rest += table("broken", "", transform("return payload['4242']"))
    rest += table("plain", "", "") + table("other", "", 'filter = "!n"\n')
    crm(SHAPED, rest=rest)
    with pytest.raises(PartialPublish) as raised:
        hookline.publish("invoice.paid", YES, event_id="e")

    assert set(raised.value.published.destinations) == {"greedy", "plain", "crm"}
    [(name, error)] = raised.value.refused.items()
    assert (name, type(error.__cause__)) == ("broken", KeyError)
    assert "raised KeyError" in str(error) and "4242" not in str(error)
    assert (stored("e", "greedy")[1], stored("e")[1]) == (b'["mine"]', b'{"n":1}')
    record, body = stored("e", "plain")
    assert (json.loads(body), record.envelope.url_values) == (YES, None)


def test_a_function_follows_the_expression_and_numbers_keep_their_digits(crm, stored, transform):
    crm('body = "{sum: total}"')
    send_webhook.delay("crm", b'{"total": 12345678901234567.10}', event_id="exact")
    assert stored("exact")[1] == b'{"sum":12345678901234567.10}'
    crm("""body = "{by: header('X-By')}"\n""" + transform("return [payload]"))
    send_webhook.delay("crm", {}, event_id="both", headers={"x-by": "me"})
    assert stored("both")[1] == b'[{"by":"me"}]'


@pytest.mark.parametrize(
    ("keys", "payload", "cause"),
    [
        ("""filter = "contains(tags, 'a')" """, {}, "filter .* failed"),
        (PAID, b"a,b", "not JSON"),
        ('body = "missing"', {}, "finds nothing"),
        (f'content_type = "{FORM}"', [1], "a form is made from a dict"),
        ("return None", {}, "returned None"),
        ("return 'x' * 30_000_000", {}, "the limit is"),
    ],
)
def test_an_event_that_cannot_be_shaped_is_refused(crm, stored, transform, keys, payload, cause):
    crm(transform(keys) if keys.startswith("return") else keys)
    with pytest.raises(InvalidPayload, match=f"crm: .*{cause}"):
        send_webhook.delay("crm", payload, event_id="e")
    assert stored("e")[0] is None


def test_an_expression_may_not_read_the_time(crm):
    with pytest.raises(SettingsError, match=r"received_at\(\) cannot be used here"):
        crm('body = "{at: received_at()}"')


def test_a_running_producer_follows_a_new_filter(crm, tmp_path):
    crm()
    assert send_webhook.delay("crm", NO).state == "pending"
    with (tmp_path / "hookline.toml").open("a") as file:
        file.write(PAID)
    eventually(lambda: send_webhook.delay("crm", NO).record().is_filtered)


@pytest.mark.parametrize("as_mark", [False, True])
def test_a_filtered_event_has_ended_well_and_can_be_sent_later(crm, receiver, as_mark):
    def send(id, payload):
        return send_webhook.delay("crm", payload, event_id=id, source_job="run", ordering_key="k")

    crm(PAID)
    publish_limits()
    changes = current_ledger().changes
    changes.bind("first")
    began = datetime.now(UTC) - timedelta(minutes=1)
    left_out = [send(id, NO) for id in ("a", "b", "a")]
    while as_mark and (batch := changes.read()):
        changes.confirm("first", batch)

    record = left_out[0].get(0)
    assert (record.state, record.is_filtered, record.is_mark) == ("discarded", True, as_mark)
    both = Counts(accepted=2, filtered=2)
    assert operations.wait("run") == operations.wait("run", since=began) == both
    assert operations.wait(event_ids=["a", "b"]) == both
    waited = CliRunner().invoke(main, ["wait", "run", "--expect", "2"])
    assert (waited.exit_code, "2 filtered" in waited.output) == (0, True)
    assert "filter left it out" in operations.show("a").deliveries[0].next_action

    assert send("a", YES).state == "pending"
    assert send("a", NO).state == "pending"
    assert operations.job_counts("run") == Counts(accepted=2, pending=1, filtered=1)
    end_attempts("delivered", None)
    assert operations.job_counts("run") == Counts(accepted=2, delivered=1, filtered=1)
    for check in Audit().checks():
        check()


@pytest.mark.parametrize(
    "keys",
    [
        {"transform": "os:system"},
        {"body": "{a: @, b: @}"},
        {"content_type": FORM},
        {"filter": "[@, @][].[@, @]"},
        {"filter": "a || " * 200 + "a"},
        {"success_if": "join('', [a, a])"},
    ],
    ids=str,
)
def test_a_customer_names_no_function_and_writes_no_unbounded_expression(crm, keys):
    crm(rest='[archive]\nurl = "sqlite:///archive.sqlite"')
    with pytest.raises(InvalidDestination, match=next(iter(keys))):
        destinations.add("acme", "https://acme.test/", **keys)
    with pytest.raises(InvalidDestination, match=next(iter(keys))):
        hookline.tenants.create("acme").destinations.add("in", "https://acme.test/", **keys)


def test_a_run_time_destination_never_makes_publish_raise(crm, receiver, start_worker):
    crm()
    keys = {"events": ["*"], "method": "PATCH", "filter": "contains(tags, 'a')"}
    destinations.add("acme", receiver.url("/{id}"), **keys)
    start_worker()
    assert hookline.publish("t", {"id": 1}).destinations == ()
    assert send_webhook.delay("acme", {"id": 1}).get(0).is_filtered
    lacking = hookline.publish("t", {"tags": ["a"]}).get(60, propagate=False)
    assert lacking["acme"].cause == "contract:url"
    hookline.publish("t", {"id": 2, "tags": ["a"]}).get(60)
    assert [(request.method, request.path) for request in receiver.requests] == [("PATCH", "/2")]


def test_a_dict_is_form_encoded_by_the_call_or_by_the_destination(crm, receiver, start_worker):
    other = f'[destinations.plain]\nurl = "{receiver.url("/plain")}"'
    crm(f'content_type = "{FORM}"', rest=other)
    start_worker()
    payload = {"To": "+1 5&5", "tags": ["a", "b"], "on": True, "lines": [{"n": 1}], "no": None}
    send_webhook.delay("plain", payload, content_type=FORM).get(60)
    send_webhook.delay("crm", payload).get(60)
    assert {(request.headers["Content-Type"], request.body) for request in receiver.requests} == {
        (FORM, b"To=%2B1+5%265&tags=a&tags=b&on=true&lines%5B0%5D%5Bn%5D=1&no=")
    }


@given(st.dictionaries(st.text(min_size=1), st.text()))
def test_a_form_reads_back_as_its_dict(fields):
    body, _ = encode(fields, f"{FORM.upper()}; charset=utf-8", 10**6)
    assert dict(parse_qsl(body.decode(), keep_blank_values=True)) == fields


def test_other_bodies_match_their_content_type_too():
    assert encode([{"a": 1}, 2], "application/x-ndjson", 99)[0] == b'{"a":1}\n2\n'
    assert encode('{"a":1}\n', "application/x-ndjson", 99)[0] == b'{"a":1}\n'
    assert encode("a=1", FORM, 99)[0] == b"a=1"
    assert encode({"a": 1}, "application/cloudevents+json", 99)[0] == b'{"a":1}'
    for kind in "text/csv", "application/soap+xml", "multipart/form-data":
        with pytest.raises(InvalidPayload, match="pass the text or its bytes"):
            encode({"a": 1}, kind, 99)


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [('status == "paid"', "'paid'"), ("a && status != paid", "'paid'"), ("a == True", "`true`")],
)
def test_a_value_that_would_be_read_as_a_field_is_refused(crm, mistake, fix):
    with pytest.raises(SettingsError, match=f"write {fix} for the value"):
        crm(f"filter = '''{mistake}'''")
    crm("filter = \"sent == @.paid && 'x' == kind && paid >= total && a != null\"")
    with pytest.raises(InvalidDestination, match=f"write {fix} for the value"):
        destinations.add("added", "https://added.example.com", filter=mistake)


def test_the_test_outbox_counts_what_a_filter_left_out_as_a_success(crm, request):
    crm('filter = "paid"')
    request.getfixturevalue("hookline_outbox")
    for paid in (True, False):
        send_webhook.delay("crm", {"paid": paid}, source_job="run")
    assert operations.wait("run", timeout=0) == Counts(accepted=2, delivered=1, filtered=1)
