"""What becomes of rows, with the relay run step by step in this process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import hookline
from hookline import dlq, operations, send_webhook
from hookline.cli import main
from hookline.destinations.registry import registry
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId, current_ledger, erasures
from hookline.ledger.lane_id import OUTBOX_LANE
from hookline.ledger.records import State
from hookline.paging.conditions import set_condition
from hookline.sending.enqueue import store
from hookline.sending.outbox import conditions, erasing, polling, with_sqlalchemy
from hookline.sending.outbox.relay import relay_letter, relay_new
from hookline.sending.outbox.rows import NEW, decode_event
from hookline.worker.relaying import RelayParent
from tests.outbox.application import create_table, with_driver
from tests.support.ledger import database
from tests.support.redis_clock import RedisClock
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import eventually

SETTINGS = """
[archive]
url = "sqlite:///archive.sqlite"
[outbox]
late_after = "{late_after}"
urls = ["{url}"]
[destinations.small]
url = "https://small.example.com"
events = ["*"]
max_backlog = {room}
[destinations.large]
url = "https://large.example.com"
events = ["*"]
"""


class Shop:
    def __init__(self, url, configure, monkeypatch):
        create_table(url)
        self._url = url
        self.engine = sa.create_engine(with_driver(url))
        self.table = self.another_table()
        self._configure, self._monkeypatch = configure, monkeypatch
        self.configure()

    def another_table(self):
        return with_sqlalchemy.SqlAlchemyTable(self.engine)

    def configure(self, room=2, late_after="5m", more=""):
        self._configure(SETTINGS.format(room=room, late_after=late_after, url=self._url) + more)

    @contextmanager
    def crashing(self):
        """Commits in here are not followed by a send."""
        with self._monkeypatch.context() as patch:
            patch.setattr(with_sqlalchemy, "send_now", lambda *_: None)
            yield

    def commit(self, call, first, id, payload=None, **options):
        with Session(self.engine) as session, session.begin():
            call(first, payload or id, event_id=id, using=session, **options)

    def send(self, *arguments, **options):
        self.commit(send_webhook.delay_on_commit, *arguments, **options)

    def publish(self, id, to=hookline, **options):
        self.commit(to.publish_on_commit, "invoice.paid", id, **options)

    def relay(self):
        poller = polling.Poller(self.another_table())
        while poller.step() | poller.step():
            pass

    def lanes(self):
        rows = self.table.run("SELECT held_for FROM hookline_outbox ORDER BY id").rows
        return [lane for (lane,) in rows]


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, configure, monkeypatch, tmp_path):
    monkeypatch.setattr(polling, "PAUSE", 0)
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/db"
    url = url if is_sqlite else request.getfixturevalue("postgres").create_database()
    shop = Shop(url, configure, monkeypatch)
    yield shop
    shop.engine.dispose()


def record(name, id):
    return current_ledger().deliveries.get(f"{name}|{id}")


def in_order(name, ids):
    """Those of the ids that the destination has, by their place under their ordering key."""
    found = filter(None, (record(name, id) for id in ids))
    return [each.event_id for each in sorted(found, key=lambda each: each.place)]


def letters():
    ledger = current_ledger()
    return ledger.deliveries.get_many(letter.ref for letter in dlq.list_letters().letters)


def test_a_full_destination_keeps_its_rows_in_order_and_holds_up_no_other(shop):
    ids = [str(number) for number in range(6)]
    for id in ids[:3]:
        shop.send("small", id, ordering_key="k")
    shop.publish("3", ordering_key="k")
    current_ledger().deliveries.discard(["small|0"], even_pending=True)
    shop.send("small", "4", ordering_key="k")  # there is room, but it is not its turn
    shop.publish("5", ordering_key="k")
    assert shop.lanes() == ["small"] * 4
    assert in_order("large", ids) == ["3", "5"]

    shop.relay()
    assert in_order("small", ids[1:]) == ["1", "2"]
    shop.configure(room=100)
    shop.relay()
    assert (in_order("small", ids[1:]), shop.lanes()) == (ids[1:], [])


def test_a_failure_while_rows_are_being_held_loses_none(shop, monkeypatch):
    with shop.crashing():
        for id in "abcd":
            shop.send("small", id, ordering_key="k")
    table, delete = shop.another_table(), with_sqlalchemy.SqlAlchemyTable.delete
    monkeypatch.setattr(table, "delete", lambda ids: delete(table, ids) / (4 not in ids))
    with pytest.raises(ZeroDivisionError):
        relay_new(table, table.new_rows(10))
    assert shop.lanes() == [NEW, NEW]

    shop.configure(room=4)
    shop.relay()
    assert in_order("small", "abcd") == list("abcd")


def test_a_late_row_pages_about_its_destination_until_it_has_gone(shop):
    for id in "abc":
        shop.send("small", id)
    name = conditions.in_database(conditions.HELD, shop.table).name
    shop.relay()
    assert current_ledger().incidents.current(name) == []

    shop.configure(late_after="1ms")
    shop.relay()
    [incident] = current_ledger().incidents.current(name)
    assert incident.lane == LaneId.destination("small")
    shop.configure(room=3)
    shop.relay()
    assert current_ledger().incidents.current(name) == []


def test_the_application_pages_about_an_old_row_that_no_relay_takes(shop):
    with shop.crashing():
        shop.send("large", "left")
    shop.configure(late_after="1ms")
    shop.send("large", "next")
    name = conditions.in_database(conditions.NOT_RELAYED, shop.table).name
    assert current_ledger().incidents.current(name)
    shop.relay()
    assert not current_ledger().incidents.current(name)


def test_a_relay_that_starts_does_not_page_about_rows_that_it_takes_at_once(shop):
    with shop.crashing():
        shop.send("large", "old")
    shop.table.run("UPDATE hookline_outbox SET written_at = 1")
    polling.Poller(shop.table).step()
    name = conditions.in_database(conditions.NOT_RELAYED, shop.table).name
    assert record("large", "old") and not current_ledger().incidents.current(name)


@pytest.mark.parametrize("ending", [State.DEAD, State.DISCARDED])
def test_relaying_a_row_twice_restarts_nothing_but_a_new_row_does(shop, ending):
    with shop.crashing():
        shop.send("large", "a")
    rows, deliveries = shop.table.new_rows(10), current_ledger().deliveries
    relay_new(shop.table, rows)
    deliveries.mark_dead(["large|a"], "flushed")
    if ending is State.DISCARDED:
        deliveries.discard(["large|a"])
    before = record("large", "a")

    relay_new(shop.table, rows)
    assert record("large", "a") == before
    eventually(lambda: current_ledger().now() > before.ended_at + 1)
    shop.send("large", "a")
    assert record("large", "a").state is State.PENDING


def test_a_conflict_becomes_one_dead_letter_under_a_derived_id(shop):
    id = "x" * 200
    shop.send("large", id, "first")
    with shop.crashing():
        shop.send("large", id, "second" * 5000)
        shop.send("large", "next")
    rows = shop.table.new_rows(10)
    for _ in range(2):
        relay_new(shop.table, rows)

    [letter] = letters()
    assert (letter.lane.name, letter.cause) == ("large", "contract:conflict")
    assert len(letter.event_id) == 200 and ".conflict-" in letter.event_id
    assert b"second" in current_ledger().deliveries.body(letter)
    assert record("large", "next") and shop.lanes() == []


def test_a_tenants_conflict_is_the_operators_letter_and_its_replay_publishes(shop):
    acme = hookline.tenant("acme")
    shop.publish("a", acme, payload="first")
    with shop.crashing():
        shop.publish("a", acme, payload="second" * 5000)
    rows = shop.table.new_rows(10)
    for _ in range(2):
        relay_new(shop.table, rows)

    [letter] = letters()
    assert (letter.lane, letter.cause) == (OUTBOX_LANE, "contract:conflict")
    assert relay_letter(current_ledger().deliveries.body(letter)).status_class == "success"
    lane = LaneId.messages(f"acme@{acme.generation}")
    assert current_ledger().lanes.get(lane).kept == 2


def test_a_full_tenant_holds_up_no_other_and_its_successor_inherits_nothing(shop):
    acme, other = hookline.tenant("acme"), hookline.tenant("other")
    acme.destinations.add("in", "https://acme.example.com")
    acme.change(max_bytes=20_000)
    for id, size in {"a": 10_000, "b": 10_000, "c": 1}.items():
        shop.publish(id, acme, payload="x" * size)
    shop.publish("d", other)
    assert shop.lanes() == [f"acme@{acme.generation}/"] * 2
    assert other.message("d")

    acme.delete()
    hookline.tenants.create("acme")
    shop.relay()
    assert shop.lanes() == [] and letters() == []
    with pytest.raises(hookline.NotFound):
        acme.message("b")


def test_a_disabled_destinations_event_is_kept_for_a_replay(shop, start_worker):
    shop.send("large", "first")
    operations.disable("large")
    current_ledger().deliveries.discard(["large|first"], even_pending=True)
    shop.publish("published")
    shop.send("large", "direct")
    [letter] = letters()
    assert (letter.lane, letter.cause) == (OUTBOX_LANE, "contract:outbox")

    operations.enable("large")
    operations.pause("large")
    operations.pause("small")
    start_worker()
    current_ledger().deliveries.replay([letter.ref])
    eventually(lambda: record("large", "direct"))
    assert record("large", "published") is None


def test_a_subscriber_whose_transform_fails_gets_a_letter_of_its_own(shop):
    shop.configure(more='body = "length(@)"\n')
    shop.publish("a", payload=7)
    [letter] = letters()
    assert record("small", "a") and not record("large", "a")

    shop.configure()
    current_ledger().deliveries.discard(["small|a"], even_pending=True)
    relay_letter(current_ledger().deliveries.body(letter))
    assert record("large", "a") and record("small", "a").state is State.DISCARDED


def test_a_damaged_row_becomes_a_letter_and_a_newer_one_waits(shop):
    with shop.crashing():
        for id in "abc":
            shop.send("large", id)
    shop.table.run("UPDATE hookline_outbox SET event = 'nonsense' WHERE id = 1")
    shop.table.run("UPDATE hookline_outbox SET format_version = 2 WHERE id = 3")
    shop.relay()
    assert [letter.lane for letter in letters()] == [OUTBOX_LANE]
    assert record("large", "b") and not record("large", "c")
    assert shop.lanes() == [NEW]


def test_a_row_of_the_first_format_is_still_read(shop):
    event = (
        '{"entry":{"destination":"large","event_id":"a","lane":"large","queue":"webhooks",'
        '"max_backlog":5,"job":"nightly","envelope":{"headers":{"X-A":"b"}},"written_at":1},'
        '"to":"destination"}'
    )
    sql = "INSERT INTO hookline_outbox VALUES (1, 1, '', NULL, 1, :event, :payload)"
    shop.table.run(sql, event=event, payload=b"7")
    shop.relay()
    assert (record("large", "a").job, record("large", "a").headers) == ("nightly", {"X-A": "b"})


def test_one_transaction_may_hold_more_than_a_batch(shop):
    with Session(shop.engine) as session, session.begin():
        for number in range(300):
            payload = "x" * (2**20 if number < 6 else 1)
            send_webhook.delay_on_commit("large", payload, ordering_key="k", using=session)
    assert shop.lanes() == []
    assert current_ledger().lanes.get(LaneId.destination("large")).pending == 300


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_a_batch_reads_no_more_of_a_sudden_backlog_than_it_takes(shop):
    shop.table.run(
        "INSERT INTO hookline_outbox SELECT n, 1, '', NULL, 1, '', '' "
        "FROM generate_series(1, 20000) AS n"
    )
    fetched = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
    with shop.table.transaction():
        assert len(shop.table.new_rows(20000)) == 250
        assert shop.table.run(fetched).rows[0][0] < 1000


def test_racing_relays_keep_the_order_and_store_each_event_once(shop):
    ids, random = [str(number) for number in range(60)], Random(1)
    with shop.crashing():
        for id in ids:
            if random.random() < 0.5:
                shop.publish(id, ordering_key="k")
            else:
                shop.send("small", id, ordering_key="k")
    for room in (7, 30, 60):
        shop.configure(room=room)
        with ThreadPoolExecutor() as pool:
            for relay in [pool.submit(shop.relay) for _ in range(3)]:
                relay.result()
        shop.relay()
        assert in_order("small", ids) == ids[:room]
        assert len(shop.lanes()) == 60 - room
    assert letters() == []


def test_a_session_inside_another_transaction_sends_nothing_early(shop):
    with shop.engine.connect() as connection, connection.begin() as outer:
        with Session(connection) as session, session.begin():
            send_webhook.delay_on_commit("large", 1, event_id="a", using=session)
        outer.rollback()
    shop.relay()
    assert record("large", "a") is None


def test_the_test_outbox_sees_what_is_committed(shop, request):
    outbox = request.getfixturevalue("hookline_outbox")
    (acme := hookline.tenant("acme")).destinations.add("in", "https://acme.example.com")
    sessions = scoped_session(sessionmaker(shop.engine))
    send_webhook.delay_on_commit("large", 1, using=sessions)
    assert outbox == []
    sessions.commit()
    with shop.engine.connect() as connection, connection.begin() as outer:
        with Session(connection) as session, session.begin():
            hookline.publish_on_commit("invoice.paid", 2, using=session)
            acme.publish_on_commit("invoice.paid", 3, using=session)
        outer.rollback()
    assert [event.payload for event in outbox] == [1, 2, 2, 3]


def test_what_is_not_a_session_is_refused(shop):
    with pytest.raises(hookline.InvalidEvent, match="not Engine"):
        send_webhook.delay_on_commit("large", 1, using=shop.engine)
    with pytest.raises(hookline.SettingsError, match="binds"):
        send_webhook.delay_on_commit("large", 1, using=Session())


CRM = """
[destinations.crm]
url = "https://crm.example.com/invoices/{id}"
events = ["*"]
filter = "total"
body = "{amount: total}"
"""


def test_rows_are_filtered_and_shaped_once_and_another_url_value_is_a_conflict(shop):
    shop.configure(room=100, more=CRM)
    with shop.crashing():
        shop.send("crm", "left-out", {"id": 1, "total": 0})
        shop.publish("published", payload={"id": 2, "total": 5})
        for id in (3, 3, 4, 5):
            shop.send("crm", "a", {"id": id, "total": 6})
    shop.relay()
    assert record("crm", "left-out").is_filtered
    for id, value, body in ("published", "2", b'{"amount":5}'), ("a", "3", b'{"amount":6}'):
        assert record("crm", id).envelope.url_values == {"id": value}
        assert current_ledger().deliveries.body(record("crm", id)) == body
    assert sorted(letter.envelope.url_values["id"] for letter in letters()) == ["4", "5"]


def test_a_destination_that_cannot_be_looked_up_is_found_when_its_row_is_relayed(shop, monkeypatch):
    def down():
        raise StoreUnavailable("Redis is down")

    hookline.destinations.add("added", "https://added.example.com/{id}")
    with monkeypatch.context() as patch:
        patch.setattr(registry, "_settings", None)
        patch.setattr(registry, "latest", down)
        shop.send("added", "a", {"id": 7}, source_job="nightly")
        shop.send("mistyped", "b")
        with pytest.raises(hookline.InvalidPayload):
            shop.send("added", "c", object())
    assert shop.lanes() == [NEW, NEW]
    shop.relay()
    assert record("added", "a").job == "nightly"
    [letter] = letters()
    assert "no destination 'mistyped'" in letter.last_attempt.error


def test_erasing_an_event_deletes_its_waiting_rows_and_no_others(shop):
    for id in ("1", "2", "a_c", "abc"):
        shop.publish(id)
    with shop.crashing():
        shop.send("large", "unsent", headers={"event_id": "abc"})
        shop.send("large", "kept", headers={"event_id": "a_c"})
    operations.erase("abc", "large")
    assert shop.lanes() == ["small", "small", NEW, NEW]
    assert [delivery.destination for delivery in operations.erase("a_c")] == ["large"]
    assert "from the outbox" in CliRunner().invoke(main, ["erase", "unsent", "--yes"]).output

    shop.configure(room=100)
    shop.relay()
    assert record("small", "abc") and record("large", "kept")
    assert not record("small", "a_c") and not record("large", "unsent")


def test_what_waits_for_a_tenant_is_erased_with_it_and_does_not_bring_it_back(shop):
    acme, other = hookline.tenants.create("acme", uid="u-1"), hookline.tenants.create("other")
    with shop.crashing():
        shop.publish("a", hookline.tenant("acme"))
        shop.publish("b", hookline.tenant("u-1"))
        for id in "ac":
            shop.publish(id, other)
    done = CliRunner().invoke(main, ["erase", "a", "--tenant", "other", "--yes", "--json"])
    assert (done.exit_code, len(shop.lanes())) == (0, 3)
    acme.delete()
    shop.relay()
    assert other.message("c")
    for find in (lambda: other.message("a"), lambda: hookline.tenants.get("acme")):
        with pytest.raises(hookline.NotFound):
            find()


@pytest.mark.parametrize("table", ["unknown", "down"])
def test_rows_that_an_erasure_cannot_reach_are_never_sent(shop, monkeypatch, tmp_path, table):
    acme, other = hookline.tenants.create("acme", uid="u-1"), hookline.tenants.create("other")
    for id in ("1", "2", "held"):
        shop.publish(id)
    with shop.crashing():
        for id in "unsent", "kept":
            shop.send("large", id)
        shop.publish("half")
        shop.publish("theirs", hookline.tenant("u-1"))
        for id in "ab":
            shop.publish(id, other)
    current_ledger().roles.hold(conditions.RELAYING, conditions.ANYONE, 60_000)

    down = [with_sqlalchemy.table_at(f"sqlite:///{tmp_path}/no/such/db")]
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "configured_tables", lambda: down * (table == "down"))
        operations.erase("held")
        for arguments in ["unsent"], ["half", "--destination", "small"], ["a", "--tenant", "other"]:
            done = CliRunner().invoke(main, ["erase", *arguments, "--yes"])
            assert done.exit_code and "workers will delete it" in done.output
        acme.delete()
    assert len(shop.lanes()) == 7

    shop.configure(room=100)
    shop.relay()
    assert shop.lanes() == []
    assert record("large", "kept") and record("large", "half") and other.message("b")
    assert not (record("small", "held") or record("small", "half") or record("large", "unsent"))
    for find in (lambda: other.message("a"), lambda: hookline.tenants.get("u-1")):
        with pytest.raises(hookline.NotFound):
            find()
    shop.publish("later", hookline.tenant("acme"))
    assert hookline.tenants.get("acme").message("later")


@pytest.mark.parametrize("kind", ["sent", "published", "refused", "a tenant's"])
def test_a_row_that_is_erased_while_a_relay_holds_it_is_not_stored(shop, monkeypatch, kind):
    acme = hookline.tenants.create("acme")
    current_ledger().lanes.set_disabled(LaneId.destination("large"), kind == "refused")
    with shop.crashing():
        if kind in ("sent", "refused"):
            shop.send("large", "erased")
        else:
            shop.publish("erased", hookline if kind == "published" else acme)
        shop.send("small", "kept")
    unerased = ["erased"]

    def store_after_erasing(events, **options):
        while unerased:
            (acme if kind == "a tenant's" else operations).erase(unerased.pop())
        return store(events, **options)

    monkeypatch.setattr("hookline.sending.outbox.relay.store", store_after_erasing)
    shop.relay()
    assert record("small", "kept") and shop.lanes() == []
    assert not (record("large", "erased") or record("small", "erased") or letters())
    with pytest.raises(hookline.NotFound):
        acme.message("erased")


def test_a_published_row_can_be_erased_for_one_subscriber(shop):
    with shop.crashing():
        shop.publish("half")
    done = CliRunner().invoke(main, ["erase", "half", "--destination", "small", "--yes"])
    assert done.exit_code == 0, done.output
    shop.relay()
    assert record("large", "half") and not record("small", "half")


def test_a_row_has_the_date_that_an_earlier_version_relays_it_by(shop):
    """Without it, that relay would drop the row for an erasure of any age."""
    with shop.crashing():
        shop.send("large", "a")
    [row] = shop.table.new_rows(shop.table.last_id()).values()
    assert decode_event(row.event).entry.written_at == pytest.approx(row.written_at, abs=60_000)


def erase_out_of_reach(monkeypatch, *ids):
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "configured_tables", list)
        for id in ids:
            with pytest.raises(hookline.NotFound):
                operations.erase(id)
    erased_by = current_ledger().now()
    eventually(lambda: current_ledger().now() > erased_by + 250)  # more than a slow round trip


@pytest.mark.parametrize("minutes", [-60, 60])
def test_an_erasure_covers_the_earlier_rows_whatever_redis_clock_says(shop, monkeypatch, minutes):
    RedisClock(monkeypatch).move(minutes)
    with shop.crashing():
        shop.send("large", "a", "erased")
        erase_out_of_reach(monkeypatch, "a")
        shop.send("large", "a", "later")
    shop.relay()
    assert operations.payload("large|a") == b'"later"' and not letters()

    current_ledger().deliveries.mark_dead(["large|a"], "flushed")
    erase_out_of_reach(monkeypatch)
    shop.send("large", "a", "later")
    assert record("large", "a").state is State.PENDING


def test_a_row_that_is_older_than_the_erasures_that_redis_knows_is_not_sent(shop, monkeypatch):
    monkeypatch.setattr(erasures, "_KEPT_FOR_OUTBOXES", 2)
    with shop.crashing():
        for id in "forgotten", "known", "kept":
            shop.send("large", id)
        erase_out_of_reach(monkeypatch, "forgotten", "another", "known")
        shop.send("large", "later")
    shop.relay()
    assert [id for id in ("forgotten", "known", "kept", "later") if record("large", id)] == [
        "later"
    ]
    held = {letter.event_id.partition(".")[0]: letter for letter in letters()}
    assert held.keys() == {"forgotten", "kept"}
    relay_letter(current_ledger().deliveries.body(held["kept"]))
    assert record("large", "kept")


def test_erasing_an_event_erases_the_dead_letter_that_its_row_became(shop):
    current_ledger().lanes.set_disabled(LaneId.destination("large"), True)
    for id in "erased", "kept":
        shop.send("large", id)
    assert len(letters()) == 2
    operations.erase("erased")
    assert [letter.event_id.partition(".")[0] for letter in letters()] == ["kept"]


def test_two_statements_follow_a_commit_and_leave_the_connection_as_it_was(shop):
    shop.send("large", "first")
    seen = []
    sa.event.listen(shop.engine, "before_cursor_execute", lambda *call: seen.append(call[2]))
    shop.send("large", "second", ordering_key="k")
    assert [sql.split()[0] for sql in seen] == ["INSERT", "SELECT", "DELETE"]
    if shop.table.is_postgresql:
        shop.table.run("SET synchronous_commit = on")
        shop.send("large", "third")
        assert shop.table.run("SHOW synchronous_commit").rows[0][0] == "on"


@pytest.mark.slow
def test_rows_wait_in_order_for_their_own_shard_and_for_no_other(configure, monkeypatch, tmp_path):
    monkeypatch.setattr(polling, "PAUSE", 0)
    with RedisCluster(tmp_path / "cluster") as cluster:

        def on_cluster(text):
            configure(f'redis_url = "{cluster.url}"\n{text}')

        shop, ids = Shop(f"sqlite:///{tmp_path}/db", on_cluster, monkeypatch), list("abc")
        shop.configure(more='[destinations.billing]\nurl = "https://crm.example.com"')
        with shop.crashing():
            for id in ids:
                shop.send("billing", id, ordering_key="k")
                shop.send("large", id, ordering_key="k")
        node = cluster.owner_of(database("billing").prefix)
        assert node not in map(cluster.owner_of, (database().prefix, database("large").prefix))
        node.kill()
        shop.relay()
        assert (in_order("large", ids), shop.lanes()) == (ids, ["billing"] * 3)
        node.start()
        cluster.settle()
        eventually(lambda: shop.relay() or not shop.lanes())
        assert in_order("billing", ids) == ids
        shop.engine.dispose()


def test_a_page_about_a_database_resolves_once_no_relay_has_that_database(shop):
    shop.configure(late_after="1ms")
    gone = with_sqlalchemy.table_at("sqlite:///gone")
    conditions.note_watching(shop.table, 60_000)
    for table in (shop.table, gone):
        set_condition(conditions.in_database(conditions.UNREADABLE, table), table.name)
        held = conditions.in_database(conditions.HELD, table)
        set_condition(held, table.name, lane=LaneId.destination("small"))
    parent = RelayParent()

    def paged():
        parent.watch_for_relay()
        return [incident.detail for incident in current_ledger().incidents.current_like("outbox")]

    assert len(paged()) == 4
    eventually(lambda: paged() == [shop.table.name] * 2)


def test_sending_does_not_fill_the_applications_cache_of_statements(shop):
    shop.engine.update_execution_options(compiled_cache=(cache := {}))
    for id in "abcde":
        shop.send("large", id)
    assert not cache and shop.lanes() == []
