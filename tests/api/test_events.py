"""Hookline's own calls, for the operator's events."""

import pytest

import hookline
from hookline import operations
from tests.support.api import TENANTS
from tests.support.archive import deliver_all

DESTINATIONS = """
[destinations.billing]
url = "https://billing.example.com/in"
events = ["invoice.*"]
[destinations.crm]
url = "https://crm.example.com/in"
events = ["invoice.paid"]
max_backlog = 1
"""


@pytest.fixture(autouse=True)
def _destinations(token, configure):
    configure(TENANTS + DESTINATIONS)


def test_an_event_is_sent_to_a_named_destination_and_looked_up(http):
    event = {"destination": "billing", "payload": [1, 2], "eventId": "a/1", "sourceJob": "nightly"}
    sent = http.post("/hookline/send", json=event)
    assert (sent.status_code, sent.json()) == (202, {"id": "a/1", "destinations": ["billing"]})
    assert operations.payload("billing|a/1") == b"[1,2]"
    assert http.post("/hookline/send", json=event | {"payload": 3}).status_code == 409

    deliver_all()
    [delivery] = http.get("/hookline/event/a%2F1").json()["deliveries"]
    assert (delivery["state"], delivery["sourceJob"]) == ("delivered", "nightly")
    assert [(a["status"], a["durationMs"]) for a in delivery["attempts"]] == [(200, 5)]


@pytest.mark.parametrize("destination", ["https://example.com/in", "biling"])
def test_a_url_or_an_unknown_name_is_refused(http, destination):
    answer = http.post("/hookline/send", json={"destination": destination, "payload": {}})
    assert answer.status_code == 422


def test_text_is_sent_as_it_is(http):
    event = {"destination": "billing", "payload": "a,b\n", "contentType": "text/csv"}
    id = http.post("/hookline/send", json=event).json()["id"]
    assert operations.payload(f"billing|{id}") == b"a,b\n"
    assert http.post("/hookline/send", json=event | {"payload": {}}).status_code == 422


def test_publishing_is_idempotent_and_says_when_a_subscriber_is_full(http):
    def publish(key):
        event = {"eventType": "invoice.paid", "payload": {}}
        return http.post("/hookline/publish", json=event, headers={"Idempotency-Key": key})

    first = publish("a").json()
    assert sorted(first["destinations"]) == ["billing", "crm"]
    assert publish("a").json() == first
    refused = publish("b")
    assert refused.status_code == 429
    assert "crm already has 1 pending" in refused.json()["detail"]


def test_a_tenants_message_is_not_one_of_the_operators_events(http):
    hookline.tenant("acme").publish("invoice.paid", {}, event_id="theirs")
    assert http.get("/hookline/event/theirs").status_code == 404


def test_events_are_filtered_shaped_and_form_encoded(http, configure):
    shaped = 'filter = "n"\nbody = "{count: n}"\n'
    configure(TENANTS + DESTINATIONS + shaped)
    published = {"eventType": "invoice.paid", "eventId": "p", "payload": {"n": 2}}
    assert http.post("/hookline/publish", json=published).status_code == 202
    assert operations.payload("crm|p") == b'{"count":2}'
    assert operations.payload("billing|p") == b'{"n":2}'

    left_out = {"destination": "crm", "eventId": "f", "payload": {}}
    assert http.post("/hookline/send", json=left_out).status_code == 202
    [delivery] = http.get("/hookline/event/f").json()["deliveries"]
    assert (delivery["state"], delivery["filtered"]) == ("discarded", True)

    form = {"destination": "billing", "eventId": "g", "payload": {"a": "b c"}}
    form["contentType"] = "application/x-www-form-urlencoded"
    assert http.post("/hookline/send", json=form).status_code == 202
    assert operations.payload("billing|g") == b"a=b+c"
