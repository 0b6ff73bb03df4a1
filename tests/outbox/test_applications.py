"""Real applications, PostgreSQL and workers: every committed event arrives, and no other."""

import signal
from pathlib import Path

import pytest

from hookline import NotFound, operations, settings
from hookline.ledger import current_ledger
from hookline.sending.outbox import conditions
from hookline.sending.outbox.relay import relay_new
from hookline.sending.outbox.with_sqlalchemy import table_at
from tests.outbox.application import Application
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

KILLED = -signal.SIGKILL
#: What the application does just before it dies, at each point after the commit.
AFTER_COMMIT = {
    "committed": "from hookline.sending.outbox.table import Table; Table.with_earlier = die",
    "read": "from hookline.sending.outbox import relay; relay.store = die",
    "stored": "from hookline.sending.outbox.table import Table; Table.delete = die",
}


@pytest.fixture
def tables(receiver):
    return f'[destinations.billing]\nurl = "{receiver.url("/in")}"\nevents = ["invoice.*"]\n'


@pytest.fixture(params=["django", "sqlalchemy"])
def app(request, postgres, configure, tables):
    configure(tables)
    return Application(request.param, postgres.create_database()).migrate()


def accepted():
    return sum(counts["accepted"] for counts in current_ledger().stats.totals().values())


def arrivals(receiver, count):
    return [request.event_id for request in receiver.wait_for(count)]


def test_a_kill_at_any_point_loses_no_committed_event_and_sends_no_other(
    app, receiver, start_worker
):
    flush = "getattr(using, 'flush', bool)()"
    app.run(f"with transaction(): send('uncommitted'); {flush}; die()", KILLED)
    for point, patch in AFTER_COMMIT.items():
        app.run(f"{patch}\nwith transaction(): send({point!r})", KILLED)
    assert (app.count(), accepted()) == (3, 1)
    for point, stored in {"read": 1, "stored": 3}.items():
        app.run(f"{AFTER_COMMIT[point]}\nfrom hookline.worker.relay import main; main('1')", KILLED)
        assert (app.count(), accepted()) == (3, stored)

    start_worker(env=app.env)
    eventually(lambda: app.count() == 0)
    assert sorted(arrivals(receiver, 3)) == sorted(AFTER_COMMIT)
    assert accepted() == 3


def test_an_erasure_covers_the_earlier_rows_whatever_the_applications_clock_says(app):
    def commit(hours, payload):
        clock = (
            f"import time; now = time.time_ns; time.time_ns = lambda: now() + {hours} * 36 * 10**11"
        )
        send = f"with transaction(): send('a', payload={payload!r})"
        app.run("\n".join((clock, AFTER_COMMIT["committed"], send)), KILLED)

    commit(+1, "erased")
    with pytest.raises(NotFound):
        operations.erase("a")
    commit(-1, "later")
    relay_new(app.table, app.table.new_rows(10))
    assert operations.payload("billing|a") == b'"later"' and accepted() == 1


def test_events_are_sent_at_once_and_a_rollback_takes_back_only_its_own(app):
    app.run("""
with transaction():
    send("undone")
    raise Undo
with transaction():
    send("first")
    with savepoint():
        send("inner-undone")
        raise Undo
    with savepoint():
        hookline.publish_on_commit("invoice.paid", 1, event_id="inner", using=using)
    from hookline.ledger import current_ledger
    assert not current_ledger().deliveries.of_event("inner")
with transaction():
    with savepoint():
        send("outer-undone")
    raise Undo
""")
    found = current_ledger().deliveries.get_many(["billing|first", "billing|inner"])
    assert (len(found), accepted(), app.count()) == (2, 2, 0)


def test_events_committed_while_redis_is_down_arrive_in_order(
    app, configure, tables, receiver, start_worker, tmp_path
):
    with RedisServer(tmp_path / "redis") as redis:
        theirs = receiver.url("/acme")
        archive = '[archive]\nurl = "sqlite:///archive.sqlite"\n'
        networks = '[tenants]\nallow_networks = ["127.0.0.0/8"]\n'
        configure(f'redis_url = "{redis.url}"\n{tables}{archive}{networks}')
        app.run(f"hookline.tenant('acme').destinations.add('in', '{theirs}')")
        redis.stop()
        output = app.run("""
with transaction():
    send("1", ordering_key="k")
    hookline.publish_on_commit("invoice.paid", 2, event_id="2", ordering_key="k", using=using)
    hookline.tenant("acme").publish_on_commit("invoice.paid", 0, event_id="theirs", using=using)
""")
        assert "wait in the outbox" in output
        redis.start()
        app.run("with transaction(): send('3', ordering_key='k')")
        assert app.count() == 1

        start_worker(env=app.env)
        ids = arrivals(receiver, 4)
        ids.remove("theirs")
        assert ids == ["1", "2", "3"]


def test_a_call_adds_one_statement_to_the_transaction(app):
    django = """
from django.test.utils import CaptureQueriesContext
with transaction(), CaptureQueriesContext(connection) as queries:
    send("a")
print([query["sql"].split()[0] for query in queries[:]])
"""
    sqlalchemy = """
seen = []
sa.event.listen(engine, "before_cursor_execute", lambda _, __, sql, *a: seen.append(sql.split()[0]))
sa.event.listen(engine, "commit", lambda _: print(seen), once=True)
with transaction():
    send("a")
"""
    assert app.run(django if "django" in app.head else sqlalchemy).startswith("['INSERT']\n")


def test_an_outbox_that_no_worker_relays_is_logged_paged_and_found_by_doctor(
    app, configure, tables, start_worker
):
    configure(f'{tables}[outbox]\nlate_after = "100ms"\n')
    start_worker()
    assert "no worker relays the outbox" in app.run("with transaction(): send('a')")

    def paging():
        return current_ledger().incidents.current(conditions.NO_RELAY.name)

    eventually(paging)
    assert "no worker relays it" in app.python("-m", "hookline", "doctor", status=1)
    start_worker(env=app.env)
    eventually(lambda: not paging())


def test_a_database_that_cannot_be_read_pages_and_holds_up_no_other(
    postgres, configure, tables, receiver, start_worker
):
    app, bare = Application("sqlalchemy", postgres.create_database()), postgres.create_database()
    configure(f'{tables}[outbox]\nlate_after = "100ms"\nurls = ["{bare}", "{app.url}"]\n')
    app.migrate().run(f"{AFTER_COMMIT['committed']}\nwith transaction(): send('a')", KILLED)
    start_worker()
    assert arrivals(receiver, 1) == ["a"]

    name = conditions.in_database(conditions.UNREADABLE, table_at(bare)).name
    [incident] = eventually(lambda: current_ledger().incidents.current(name))
    assert "add_outbox_table" in incident.detail
    Application("sqlalchemy", bare).migrate()
    eventually(lambda: not current_ledger().incidents.current(name))


def test_an_async_session_sends_without_blocking_its_loop(postgres, configure, tables):
    configure(tables)
    app = Application("sqlalchemy", postgres.create_database()).migrate()
    app.run("""
import asyncio, threading
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from hookline.ledger import current_ledger
from hookline.sending.outbox import relay

threads, store = set(), relay.store
relay.store = lambda *a, **k: threads.add(threading.current_thread()) or store(*a, **k)

async def order(sessions, number):
    with suppress(Undo):
        async with sessions.begin() as session:
            send_webhook.delay_on_commit("billing", number, using=session)
            await session.flush()
            if number % 2:
                raise Undo

async def main():
    own = create_async_engine(engine.url, pool_size=2, max_overflow=0)
    await asyncio.gather(*(order(async_sessionmaker(own), number) for number in range(20)))
    await own.dispose()

asyncio.run(main())
assert threads and threading.main_thread() not in threads
""")
    assert (accepted(), app.count()) == (10, 0)


def test_django_relays_each_database_and_reads_its_settings_from_the_dict(
    postgres, configure, receiver, start_worker, monkeypatch
):
    now, other = configure(), postgres.create_database()
    replica = f"sqlite:///{Path('unmigrated').absolute()}"
    app = Application("django", postgres.create_database(), other=other, third=replica)
    own = {
        "redis_url": now.redis_url.reveal(),
        "key_prefix": now.key_prefix,
        "destinations": {"billing": {"url": receiver.url("/in")}},
    }
    with open("shop_settings.py", "a") as module:
        module.write(f"HOOKLINE = {own!r}\n")
    settings.settings_path().unlink()
    monkeypatch.delenv("HOOKLINE_CONFIG")

    assert "migrate hookline --database default" in app.run("send('a')", status=1)
    assert "has the outbox's table" in app.python("-m", "django", "hookline", "doctor", status=1)
    app.python("-m", "django", "makemigrations", "--check", "--dry-run")
    app.migrate().migrate("--database", "other")
    for alias in ("default", "other"):
        patch = AFTER_COMMIT["committed"]
        app.run(f"{patch}\nusing = {alias!r}\nwith transaction(): send(using)", KILLED)
    start_worker(env=app.env)
    assert sorted(arrivals(receiver, 2)) == ["default", "other"]


def test_without_the_app_a_refusal_is_raised_only_after_every_hook_has_run(configure, tables):
    configure(tables)
    app = Application("django", "sqlite:///db")
    with open("shop_settings.py", "a") as module:
        module.write("INSTALLED_APPS = []\n")
    output = app.run("""
send("taken")
try:
    with transaction():
        send("taken", payload="other bytes")
        with savepoint():
            raise Undo
        hookline.publish_on_commit("invoice.paid", 1)
        send("later")
        on_commit(lambda: print("own hook"))
except hookline.EventConflict:
    print("raised")
with transaction():
    send("afterwards")
""")
    assert output.startswith("own hook\nraised\n")
    assert accepted() == 4
