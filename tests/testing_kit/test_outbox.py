"""The outbox beside a real deployment, which it must leave alone."""

import asyncio
import inspect
import io
import subprocess
import sys
import threading
import unittest
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

import hookline
from hookline import destinations, dlq, doctor, operations, send_webhook, tenants
from hookline.archive import current_archive
from hookline.ledger import current_ledger
from hookline.operations import audit, backups
from hookline.paging import alarms
from hookline.testing import NotInOutbox, Outbox
from tests.support.redis_server import RedisServer

URL = "https://receiver.invalid/in"
#: What to pass for a parameter of each name.
SAMPLES = {
    **dict.fromkeys(["destination", "name"], "billing"),
    **dict.fromkeys(["event_id", "id", "message_id"], "real"),
    **dict.fromkeys(["since", "until"], datetime(2020, 1, 1, tzinfo=UTC)),
    "job": "run",
    "url": URL,
    "ref": "billing|real",
    "where": dlq.Filter(destination="billing"),
}


@pytest.fixture
def deployment(configure, receiver, tmp_path_factory):
    """A Redis of its own with some data, to which this process has connections open."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        configure(f"""
            redis_url = "{server.url}"
            archive.url = "sqlite:///archive.sqlite"
            paging.slack_url = "{receiver.url("/pager")}"
            destinations.billing.url = "{URL}"
        """)
        current_archive()
        send_webhook.delay("billing", 0, event_id="real", source_job="run")
        operations.flush("billing", untried=True)
        destinations.add("crm", URL)
        hookline.tenant("acme").destinations.add("billing", URL)
        hookline.app.control.broadcast("ping")
        yield server
        hookline.app.close()


def public_calls(*owners):
    for owner in owners:
        for name in getattr(owner, "__all__", dir(owner)):
            if not name.startswith("_") and inspect.isroutine(
                inspect.getattr_static(owner, name, None) or getattr(owner, name)
            ):
                yield getattr(owner, name)


def call_with_samples(function):
    needed = {
        name: SAMPLES.get(name, "a")
        for name, it in inspect.signature(function).parameters.items()
        if it.default is it.empty and it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)
    }
    result = function(**needed)
    if inspect.iscoroutine(result):
        asyncio.run(result)
    elif inspect.isgenerator(result):
        list(result)


def test_no_call_reaches_redis_the_archive_or_a_pager(deployment, receiver):
    ledger, archive, acme = current_ledger(), current_archive(), tenants.get("acme")
    watcher, mine = deployment.client(), hookline.tenant("mine")
    calls = [*public_calls(operations, dlq, destinations, tenants, tenants.event_types, doctor)]
    calls += public_calls(acme, acme.destinations, mine.destinations, mine)
    assert {operations.pause, dlq.replay, acme.delete, destinations.remove} <= set(calls)
    archive_before = [file.read_bytes() for file in sorted(Path().glob("archive.sqlite*"))]
    watcher.config_resetstat()
    with Outbox():
        for function in calls:
            with suppress(Exception):  # the arguments are only guesses
                call_with_samples(function)
        for reach in (
            operations.status,
            operations.log,
            lambda: dlq.replay(SAMPLES["where"]),
            lambda: backups.back_up(io.BytesIO()),
            doctor.send_test_page,
            # These stand for code that finds a way past `current_ledger`.
            ledger.now,
            lambda: ledger.audit.add("by a script", {}),
            archive.space.used,
            lambda: hookline.app.control.broadcast("ping"),
        ):
            with pytest.raises(NotInOutbox, match="does not stand in"):
                reach()
        alarms.cannot_store(hookline.StoreUnavailable("as a mock would raise it"))
    for thread in threading.enumerate():
        if thread.name == "hookline-alarm":
            thread.join()
    assert watcher.info("commandstats").keys() == {"cmdstat_config|resetstat"}
    assert [file.read_bytes() for file in sorted(Path().glob("archive.sqlite*"))] == archive_before
    assert receiver.requests == []
    assert operations.status().dead == 1


def test_neither_side_sees_the_others_destinations_or_tenants(deployment):
    send_webhook.delay("crm", 1)
    operations.pause("acme/billing")
    entries = len(audit.entries())
    with Outbox():
        with pytest.raises(hookline.InvalidDestination):
            send_webhook.delay("crm", 1)
        with pytest.raises(hookline.NotFound):
            operations.resume("acme/billing")
        destinations.add("erp", URL)
        hookline.tenant("mine").destinations.add("orders", URL)
        operations.pause("mine/orders")
    for name in "erp", "mine/orders":
        with pytest.raises(hookline.NotFound):
            operations.pause(name)
    assert len(audit.entries()) == entries


@pytest.mark.parametrize("in_outbox", [False, True])
def test_pausing_disabling_and_waiting_are_as_in_a_real_ledger(deployment, request, in_outbox):
    if in_outbox:
        request.addfinalizer(Outbox().__enter__().__exit__)
    assert operations.pause("billing").changed and not operations.pause("billing").changed
    sent = [send_webhook.delay("billing", n, event_id=n, source_job="new") for n in (1, 2, 3, 3)]
    with pytest.raises(hookline.EventConflict):
        send_webhook.delay("billing", 4, event_id=3)
    sent[0].revoke()
    counts = operations.Counts(accepted=3, pending=2, discarded=1)
    assert operations.wait("new", timeout=0) == counts
    assert operations.wait(event_ids=["1", "2", "3"], timeout=0) == counts
    assert operations.pause("billing").pending == 2
    for unknown in {"job": "other"}, {"event_ids": ["other"]}:
        with pytest.raises(hookline.NotFound):
            operations.wait(**unknown)
    assert operations.disable("billing").disabled
    with pytest.raises(hookline.DestinationDisabled):
        send_webhook.delay("billing", 5)


@pytest.mark.parametrize("in_outbox", [False, True])
def test_a_tenants_messages_are_as_in_a_real_ledger(deployment, request, in_outbox):
    if in_outbox:
        request.addfinalizer(Outbox().__enter__().__exit__)
    shop = tenants.create("shop", uid="uid-1")
    with pytest.raises(hookline.AlreadyExists):
        tenants.create("other", uid="uid-1")
    for name, events in ("all", ["*"]), ("off", ["*"]), ("orders", ["order.*"]):
        shop.destinations.add(name, URL, events=events)
    shop.destinations.disable("off")
    first, again = (tenants.get("uid-1").publish("invoice.paid", 1, event_id="a") for _ in "12")
    assert (first.destinations, first.refused, first.is_duplicate) == (("all",), ("off",), False)
    assert (again.destinations, again.is_duplicate) == ((), True)
    with pytest.raises(hookline.EventConflict):
        shop.publish("invoice.paid", 2, event_id="a")
    shop.destinations.remove("all")
    assert [it.name for it in shop.destinations.list_page().items] == ["off", "orders"]


def test_resuming_ends_what_a_pause_held(configure):
    configure(f'destinations.billing.url = "{URL}"')
    with Outbox() as outbox:
        operations.pause("billing")
        send_webhook.delay("billing", 1, source_job="run")
        assert outbox[0].state == "pending"
        operations.resume("billing")
        assert outbox[0].state == "delivered"
        outbox.fail("billing")
        send_webhook.delay("billing", 2, source_job="run")
        assert operations.wait("run") == operations.Counts(accepted=2, delivered=1, dead=1)
        later = datetime(2100, 1, 1, tzinfo=UTC)
        assert operations.wait("run", since=later, expect=1).accepted == 0


def test_unittest_has_an_outbox_for_each_test(deployment):
    class Tests(unittest.TestCase):
        def setUp(self):
            self.outbox = self.enterContext(Outbox())

        def test_one(self):
            acme = hookline.tenant("acme")
            acme.destinations.add("orders", URL)
            with Outbox() as inner:
                send_webhook.delay("billing", 1)
            acme.publish("invoice.paid", 2)
            assert [event.payload for event in inner] == [1]
            assert [event.payload for event in self.outbox.to("acme/orders")] == [2]
            with self.assertRaises(hookline.InvalidDestination):
                self.outbox.to("acme/odrers")

        test_two = test_one

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Tests).run(result)
    assert (result.testsRun, result.errors, result.failures) == (2, [], [])
    assert operations.status().accepted == 1


def test_an_event_that_a_filter_leaves_out_is_not_listed(configure):
    configure(f'destinations.billing = {{url = "{URL}/{{id}}", filter = "paid"}}')
    with Outbox() as outbox:
        assert send_webhook.delay("billing", {"paid": False}, event_id="a").get().is_filtered
        assert outbox == []
        send_webhook.delay("billing", {"paid": True, "id": 7}, event_id="a")
        send_webhook.delay("billing", {"paid": False}, event_id="a")
        assert [event.url_values for event in outbox] == [{"id": "7"}]


def test_open_connections_to_a_cluster_are_cut_off_too(configure, redis_cluster):
    configure(f'redis_url = "{redis_cluster.url}"\ndestinations.billing.url = "{URL}"')
    ledger, sent = current_ledger(), send_webhook.delay("billing", 1)
    ref = sent.record().ref
    with Outbox(), pytest.raises(NotInOutbox):
        ledger.deliveries.discard([ref], even_pending=True)
    assert sent.state == "pending"


DJANGO_TESTS = """
import unittest, django, hookline
from django.conf import settings
from django.core.management import call_command
from django.test import TestCase
from hookline.testing import Outbox

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["hookline.django"])
django.setup()
call_command("migrate", verbosity=0)

class Tests(TestCase):
    def test_it(self):
        outbox, acme = self.enterContext(Outbox()), hookline.tenant("acme")
        acme.destinations.add("orders", "https://receiver.invalid/in")
        with self.assertNoLogs(level="WARNING"), self.captureOnCommitCallbacks(execute=True):
            hookline.send_webhook.delay_on_commit("billing", 1)
            hookline.publish_on_commit("invoice.paid", 2)
            acme.publish_on_commit("invoice.paid", 3)
            assert outbox == []
        sent = [(event.destination, event.payload) for event in outbox]
        assert sent == [("billing", 1), ("billing", 2), ("acme/orders", 3)], sent

unittest.main()
"""


def test_djangos_test_case_sees_what_is_sent_on_commit_with_no_redis():
    Path("hookline.toml").write_text(f'destinations.billing = {{url = "{URL}", events = ["*"]}}')
    ended = subprocess.run([sys.executable, "-c", DJANGO_TESTS], capture_output=True, text=True)
    assert ended.returncode == 0 and "Ran 1 test" in ended.stderr, ended.stderr
