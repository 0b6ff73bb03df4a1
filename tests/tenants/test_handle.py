import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import redis
import sqlalchemy as sa

import hookline
from hookline import operations, settings, tenants
from hookline.archive import current_archive, tables
from hookline.archive.pruning import Pruner
from hookline.destinations.tenants import tenant_cache
from hookline.ledger import current_ledger
from hookline.tenants import purging
from tests.support.archive import SQLITE, archive_now, deliver_all, fail_all
from tests.support.waiting import eventually

URL = "https://hooks.example.com/in"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
on_both_databases = pytest.mark.parametrize("_deployment", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def acme():
    tenant = hookline.tenant("acme")
    tenant.destinations.add("orders", URL, events=["invoice.*"])
    return tenant


def states(tenant, id):
    return {each.destination: each.state for each in tenant.deliveries(id)}


def test_a_message_goes_by_type_channel_and_filter(acme):
    acme.destinations.add("eu", URL, channels=["eu"])
    acme.destinations.add("large", URL, filter="total > `100`")

    assert acme.publish("invoice.paid", {"total": 5}).destinations == ("orders",)
    assert acme.publish("user.new", {"total": "x"}, channels=["us", "eu"]).destinations == ("eu",)
    assert acme.publish("user.new", {"total": 500}).destinations == ("large",)
    assert acme.publish("user.new", b"\xff", content_type="image/png").destinations == ()
    assert acme.destinations.get("eu").policy == "multi_day"


def test_a_message_that_no_one_takes_is_read_back_from_either_store(acme):
    sent = acme.publish("user.new", {"id": 1}, channels=["eu"])
    at_once = acme.message(sent.id)
    archive_now()

    assert at_once == acme.message(sent.id) == acme.messages(with_payload=True).items[0]
    assert (at_once.payload, at_once.channels) == (b'{"id":1}', ("eu",))
    assert at_once.created_at == sent.created_at
    assert operations.log().deliveries == []


def test_messages_are_accepted_and_read_with_the_archive_down(configure, tmp_path):
    (tmp_path / "folder.sqlite").mkdir()
    configure('[archive]\nurl = "sqlite:///folder.sqlite"')
    acme = hookline.tenant("acme")
    acme.destinations.add("orders", URL)
    sent = acme.publish("invoice.paid", {})

    assert acme.message(sent.id).payload == b"{}"
    assert states(acme, sent.id) == {"orders": "pending"}
    with pytest.raises(hookline.ArchiveUnavailable):
        acme.messages()


def test_tenants_need_an_archive(configure):
    configure()
    with pytest.raises(hookline.ArchiveUnavailable, match="tenants need an archive"):
        hookline.tenant("acme").destinations.add("orders", URL)


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_repeated_message_is_queued_once(acme, size):
    payload = {"text": "x" * size}
    first = acme.publish("invoice.paid", payload, idempotency_key="k")
    assert acme.publish("invoice.paid", payload, idempotency_key="k").is_duplicate
    deliver_all()
    archive_now()
    acme.destinations.add("later", URL)
    again = acme.publish("invoice.paid", payload, idempotency_key="k")

    assert (again.id, again.created_at, again.destinations) == (first.id, first.created_at, ())
    assert states(acme, first.id) == {"orders": "delivered"}
    with pytest.raises(hookline.EventConflict):
        acme.publish("invoice.paid", {}, event_id=first.id)


def test_concurrent_calls_fail_only_for_themselves(acme):
    async def publish():
        calls = [("acme", "invoice.paid"), ("nobody", "invoice.paid"), ("acme", "no type")]
        waiting = (tenants.apublish(*call, {}, event_id="one") for call in [*calls, calls[0]])
        return await asyncio.gather(*waiting, return_exceptions=True)

    sent, unknown, invalid, repeat = asyncio.run(publish())
    assert (sent.destinations, repeat.is_duplicate) == (("orders",), True)
    assert (type(unknown), type(invalid)) == (hookline.NotFound, hookline.InvalidEvent)


@on_both_databases
def test_a_dead_letter_pages_no_one_leaves_redis_and_is_resent_from_the_archive(acme):
    sent = acme.publish("invoice.paid", {"n": 1}, headers={"x-own": "1"}, ordering_key="k")
    fail_all()
    assert current_ledger().incidents.scan_open(0, 10)[1] == []
    archive_now()
    scope = tenant_cache.latest("acme").scope
    assert current_ledger().deliveries.of_event(sent.id, scope) == []
    assert acme.delivery(sent.id, "orders").attempts[0].response == "private answer"
    assert acme.destinations.stats("orders").dead == 1

    acme.resend(sent.id, "orders")
    [record] = current_ledger().deliveries.of_event(sent.id, scope)
    assert record.headers == {"x-own": "1", "webhook-event-type": "invoice.paid"}
    assert current_ledger().deliveries.body(record) == b'{"n":1}'
    deliver_all()
    [delivery] = acme.log().items
    assert [attempt.status for attempt in delivery.attempts] == [401, 200]


@on_both_databases
def test_recovering_sends_what_failed_and_what_was_missed_once(acme):
    acme.publish("invoice.paid", {}, event_id="delivered")
    deliver_all()
    acme.publish("invoice.paid", {}, event_id="failed")
    fail_all()
    acme.destinations.add("other", URL, events=[])
    acme.destinations.send_test("other", "invoice.paid", {})
    acme.destinations.disable("orders")
    assert acme.publish("invoice.paid", {}, event_id="missed").refused == ("orders",)
    acme.publish("invoice.paid", {}, event_id="erased")
    acme.erase("erased")
    acme.publish("user.new", {}, event_id="not-subscribed")
    with pytest.raises(hookline.errors.DestinationDisabled):
        acme.destinations.recover("orders", LONG_AGO)
    acme.destinations.enable("orders")

    later = datetime.now(UTC) + timedelta(minutes=1)
    assert acme.destinations.recover("orders", later) == tenants.Recovery(0, 0)
    assert acme.destinations.recover("orders", LONG_AGO) == tenants.Recovery(1, 1)
    assert acme.destinations.recover("orders", LONG_AGO) == tenants.Recovery(0, 0)
    pending = acme.log(destination="orders", state="pending").items
    assert {each.message.id for each in pending} == {"failed", "missed"}


@on_both_databases
def test_erasing_drops_the_payload_and_answers_for_good(acme):
    sent = acme.publish("invoice.paid", {"card": 1})
    fail_all()
    archive_now()
    acme.erase(sent.id)

    delivery = acme.delivery(sent.id, "orders")
    assert (delivery.message.payload, delivery.attempts[0].response) == (None, None)
    assert acme.destinations.recover("orders", LONG_AGO) == tenants.Recovery(0, 0)
    with pytest.raises(hookline.InvalidEvent, match="erased"):
        acme.resend(sent.id, "orders")


def test_erasing_all_fails_while_the_archive_lacks_some_messages(acme, monkeypatch):
    ids = [acme.publish("user.new", {"card": number}).id for number in range(6)]
    published_by = current_ledger().now()
    eventually(lambda: current_ledger().now() > published_by)
    with monkeypatch.context() as behind:
        behind.setattr("hookline.archive.copying.BATCH", 2)
        behind.setattr("hookline.tenants.recovery._CATCH_UP", 0)
        with pytest.raises(hookline.ArchiveUnavailable, match="may not have been erased"):
            acme.erase_all()
    assert any(acme.message(id).payload for id in ids)

    acme.erase_all()
    assert [acme.message(id).payload for id in ids] == [None] * 6


def test_recovering_fails_while_the_archive_lacks_some_messages(acme, monkeypatch):
    acme.destinations.disable("orders")
    ids = {acme.publish("invoice.paid", number).id for number in range(6)}
    acme.destinations.enable("orders")
    with monkeypatch.context() as behind:
        behind.setattr("hookline.archive.copying.BATCH", 2)
        behind.setattr("hookline.tenants.recovery._CATCH_UP", 0)
        with pytest.raises(hookline.ArchiveUnavailable, match="2 were queued"):
            acme.destinations.recover("orders", LONG_AGO)

    assert acme.destinations.recover("orders", LONG_AGO) == tenants.Recovery(0, 4)
    assert {each.message.id for each in acme.log(state="pending").items} == ids


def test_resending_queues_nothing_while_the_archive_lacks_some_deliveries(acme, monkeypatch):
    for number in range(6):
        acme.publish("invoice.paid", number)
    deliver_all()
    where = operations.LogFilter(tenant="acme")
    with monkeypatch.context() as behind:
        behind.setattr("hookline.archive.copying.BATCH", 8)
        behind.setattr("hookline.operations.resending._CATCH_UP", 0)
        with pytest.raises(hookline.ArchiveUnavailable, match="nothing was resent"):
            operations.resend(where)

    assert operations.resend(where).count == 6


def test_a_test_event_sends_the_example_in_the_catalogue(acme):
    tenants.event_types.add("user.new", "A user signed up.", examples=[{"id": 7}])
    tenants.event_types.add("old", archived=True)
    sent = acme.destinations.send_test("orders", "user.new")

    assert (sent.destinations, acme.message(sent.id).payload) == (("orders",), b'{"id":7}')
    assert [each.name for each in acme.event_types().items] == ["user.new"]
    with pytest.raises(hookline.AlreadyExists):
        tenants.event_types.add("user.new")


@pytest.mark.parametrize(
    "keys",
    [
        {"timeout": "100w"},
        {"timeout": "50ms"},
        {"concurrency": 10**6},
        {"rate_limit": "1/w"},
        {"max_backlog": 10**9},
        {"breaker": False},
        {"owner": "on-call"},
        {"proxy": "http://proxy.example.com"},
        {"headers": {"x-key": "env:HOME"}},
        {"headers": {"Svix-Id": "x"}},
        {"filter": "[@, @] | [@, @]"},
        {"filter": "a =="},
        {"events": [""]},
        {"metadata": {"k": "x" * 5000}},
        {"description": "\ud800"},
        {"url": "http://127.0.0.1/in"},
    ],
)
def test_a_customer_may_set_only_what_is_listed_and_within_bounds(acme, keys):
    before = acme.destinations.get("orders")
    with pytest.raises(hookline.InvalidDestination):
        acme.destinations.change("orders", **keys)
    assert acme.destinations.get("orders") == before


def test_the_operators_run_time_destinations_have_bounds_too():
    with pytest.raises(hookline.InvalidDestination, match="at most 10 minutes"):
        hookline.destinations.add("slow", URL, timeout="5200w")


def test_names_and_uids_are_unique_and_destinations_are_capped(acme):
    acme.change(uid="customer-7", max_destinations=2, metadata={"plan": "pro"})
    acme.destinations.add("second", URL, uid="crm")

    assert tenants.get("customer-7").info().metadata == {"plan": "pro"}
    assert acme.destinations.get("crm").name == "second"
    for taken in (
        lambda: tenants.create("customer-7"),
        lambda: tenants.create("other", uid="acme"),
        lambda: acme.destinations.change("orders", uid="second"),
        lambda: acme.destinations.add("crm", URL),
    ):
        with pytest.raises(hookline.AlreadyExists):
            taken()
    with pytest.raises(hookline.LimitReached):
        acme.destinations.add("third", URL)


def walk(list_page, **options):
    items, cursor = [], None
    while True:
        page = list_page(limit=2, cursor=cursor, **options)
        items += page.items
        if (cursor := page.next_cursor) is None:
            return items


@on_both_databases
def test_every_list_comes_whole_in_pages(acme):
    for n in range(5):
        tenants.create(f"t{n}")
        acme.destinations.add(f"d{n}", URL, events=[])
        acme.publish(f"invoice.{n % 2}", {}, event_id=f"e{n}", channels=[f"c{n % 3}"])

    assert [t.id for t in walk(tenants.list_page, descending=True)][::5] == ["t4", "acme"]
    assert [d.name for d in walk(acme.destinations.list_page)][::5] == ["orders", "d4"]
    assert len({m.id for m in walk(acme.messages)}) == len(walk(acme.log)) == 5
    assert {m.id for m in walk(acme.messages, channel="c0")} == {"e0", "e3"}
    assert {d.message.id for d in walk(acme.log, event_types=["invoice.1"])} == {"e1", "e3"}


def test_a_destinations_name_that_is_used_again_inherits_nothing(acme):
    sent = acme.publish("invoice.paid", {})
    fail_all()
    acme.destinations.disable("orders")
    acme.destinations.remove("orders")
    acme.destinations.add("orders", URL)

    assert (acme.log().items, acme.deliveries(sent.id)) == ([], [])
    assert not acme.destinations.get("orders").disabled


@on_both_databases
def test_deleting_a_tenant_leaves_nothing_of_it_in_either_store(acme, monkeypatch):
    monkeypatch.setattr(purging, "SECOND_PURGE_AFTER", 0)
    acme.change(uid="acme-uid")
    for end in (deliver_all, fail_all, archive_now, fail_all, lambda: None):
        for _ in range(3):
            acme.publish("invoice.paid", {"of": "acme"}, ordering_key="k")
        end()
    acme.publish("invoice.paid", {"of": "acme"}, event_id="known")
    pinned = tenants.get("acme")
    acme.delete()
    purging.purge_deleted_tenants()

    client = redis.Redis.from_url(settings.current().redis_url.reveal())
    prefix = settings.current().key_prefix
    reads = {b"hash": client.hgetall, b"set": client.smembers, b"string": client.get}
    for key in set(client.scan_iter(prefix + "*")) - {f"{prefix}audit".encode()}:
        read = reads.get(client.type(key), lambda key: client.zrange(key, 0, -1))
        assert client.ttl(key) > 0 or "acme" not in f"{key} {read(key)}"
    with current_archive().locked() as connection:
        for table in (tables.deliveries, tables.payloads, tables.series, tables.activity):
            assert connection.scalar(sa.select(sa.func.count()).select_from(table)) == 0

    assert not acme.publish("invoice.paid", {"other": "bytes"}, event_id="known").is_duplicate
    with pytest.raises(hookline.NotFound):
        pinned.message("known")


def test_messages_and_dead_letters_go_after_the_archives_retention(acme, configure):
    acme.publish("invoice.paid", {})
    fail_all()
    acme.publish("invoice.paid", {}, event_id="pending")
    configure(SQLITE + 'retention = "1ms"')
    pruner = Pruner(archive_now())

    eventually(lambda: not pruner.step() and not acme.messages().items)
    assert [each.message.id for each in acme.log().items] == ["pending"]


def test_publishing_reads_only_its_own_tenant_and_only_after_a_change(acme, monkeypatch):
    hookline.tenant("other").destinations.add("orders", URL)
    store, replies = current_ledger().tenants, []
    read = store.read
    monkeypatch.setattr(store, "read", lambda asked: replies.append(read(asked)) or replies[-1])
    acme.publish("invoice.paid", {})

    assert replies == [[True]]


def test_customers_cannot_push_the_operators_entries_out_of_the_audit_trail(acme, monkeypatch):
    monkeypatch.setattr("hookline.ledger.audit.KEPT", 4)
    for n in range(5):
        acme.portal_url()
        acme.acting_as("portal:acme").destinations.change("orders", description=str(n))
    acme.change(name="Acme")

    actions, before = [], None
    while page := current_ledger().audit.latest(2, before):
        actions, before = actions + [entry.action for entry in page], page[-1].id
    customers = ["destinations change", "add portal token"] * 2
    assert actions == ["tenants change", *customers, "destinations add", "tenants create"]


def test_a_customer_runs_one_recovery_at_a_time(acme, monkeypatch):
    other = hookline.tenant("other")
    other.destinations.add("orders", URL)

    def recover(tenant, actor):
        return tenant.acting_as(actor).destinations.recover("orders", LONG_AGO)

    def meanwhile(*_):
        monkeypatch.setattr("hookline.tenants.recovery.has_caught_up", lambda *_: True)
        with pytest.raises(hookline.BacklogFull, match="still running"):
            recover(acme, "portal:acme")
        done.extend([recover(other, "portal:other"), recover(acme, "token:ci")])
        return True

    done = []
    monkeypatch.setattr("hookline.tenants.recovery.has_caught_up", meanwhile)
    recover(acme, "portal:acme")
    assert len([*done, recover(acme, "portal:acme")]) == 3
