"""A follower while the things around it fail."""

from threading import Event, Thread

import psutil
import psycopg
from msgspec.structs import replace

from hookline.destinations.lookup import target_of
from hookline.ledger import current_ledger
from hookline.search.cdc.follower import Follower
from tests.support.ledger import lane_id, lane_state
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


def test_nothing_is_confirmed_while_redis_is_down(shop, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        follower = shop.set_up(head=f'redis_url = "{redis.url}"').follow()
        redis.stop()
        shop.sql("INSERT INTO products VALUES ('a', 1)")
        position = shop.position()
        eventually(lambda: "waiting" in follower.output)
        assert follower.stop() == 0
        assert not shop.has_confirmed(position)
        shop.follow(until="waiting")
        redis.start()
        assert [change.id for change in shop.queued()] == ["a"]


def test_a_full_backlog_holds_the_slot_until_there_is_room(shop, monkeypatch, caplog):
    shop.set_up()
    small = replace(target_of(lane_id(shop.lane)), max_backlog=3)
    monkeypatch.setattr("hookline.search.internal_changes.target_of", lambda _: small)
    shop.sql("INSERT INTO products SELECT n, 1 FROM generate_series(1, 5) n")
    position, stop = shop.position(), Event()
    thread = Thread(target=Follower("products", stop).run)
    thread.start()
    try:
        eventually(lambda: "3 pending events" in caplog.text)
        assert not shop.has_confirmed(position)
        current_ledger().deliveries.discard(
            current_ledger().lanes.waiting(lane_id(shop.lane), "fresh", 0, 3), even_pending=True
        )
        assert [change.id for change in shop.queued()] == ["4", "5"]
    finally:
        stop.set()
        thread.join()


def test_it_outlasts_a_restart_of_postgresql(open_shop):
    with PostgresServer() as server:
        shop = open_shop(server).set_up()
        follower = shop.follow()
        shop.sql("INSERT INTO products VALUES ('a', 1)")
        server.stop()
        assert server.process.returncode == 0  # the follower did not hold up its shutdown
        eventually(lambda: "trying again" in follower.output)
        server.start()
        shop.db = psycopg.connect(shop.url, autocommit=True)
        shop.sql("INSERT INTO products VALUES ('b', 1)")
        assert [change.id for change in shop.queued()] == ["a", "b"]


def test_an_idle_table_in_a_busy_server_holds_no_wal_back(shop, postgres):
    shop.set_up().follow()
    position = shop.position()
    query = "SELECT restart_lsn > %s FROM pg_replication_slots WHERE slot_name = %s"
    with psycopg.connect(postgres.create_database(), autocommit=True) as other:
        other.execute("CREATE TABLE busy (n int)")

        def is_released():
            other.execute("INSERT INTO busy SELECT generate_series(1, 1000)")
            other.execute("CHECKPOINT")
            return shop.sql(query, position, shop.slot)[0][0]

        eventually(is_released, interval=0.2)
    assert shop.queued() == []


def test_memory_does_not_grow_with_a_transaction(shop):
    shop.set_up(cdc='columns = ["id", "version", "price"]')
    process = psutil.Process(shop.follow().process.pid)
    start = peak = process.memory_info().rss
    shop.sql(
        "INSERT INTO products SELECT n, 1, 1, repeat('x', 100000) FROM generate_series(1, 2000) n"
    )
    position = shop.position()

    def is_done():
        nonlocal peak
        peak = max(peak, process.memory_info().rss)
        return shop.has_confirmed(position)

    eventually(is_done, 90)
    assert lane_state(shop.lane).pending == 2000
    assert peak - start < 40e6  # of a transaction of 200 MB
