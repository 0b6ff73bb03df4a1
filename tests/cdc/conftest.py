import subprocess
import sys
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psycopg
import pytest

from hookline.ledger import current_ledger
from hookline.search.cdc import slots, source
from hookline.search.cdc.follower import Follower
from hookline.search.internal_changes import decode_change
from tests.support.inbound import drained
from tests.support.ledger import lane_id
from tests.support.shop_events import Catalogue
from tests.support.waiting import eventually
from tests.support.workers import Worker

COMMAND = [sys.executable, "-m", "hookline", "cdc", "products"]
NO_ENGINE = 'url = "http://127.0.0.1:1"'
PRODUCTS = "id text PRIMARY KEY, version bigint, price int, notes text"


class Shop:
    """A database with a table `products`, and the settings that follow it."""

    lane = "sender:cdc:products"

    def __init__(self, url, configure, folder):
        self.url, self._configure, self._folder = url, configure, folder
        self.slot = f"slot_{url.rpartition('/')[2]}"
        self.db = psycopg.connect(url, autocommit=True, client_encoding="UTF8")
        self.followers = []

    def sql(self, statement, *values):
        cursor = self.db.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None

    def configure(self, *args, **settings):
        self._configure(self.toml(*args, **settings))

    def toml(self, cdc="", head="", index='[indexes.products]\nurl = "http://127.0.0.1:1"\n'):
        return (
            f'{head}\n{index}\n[cdc.products]\nurl = "{self.url}"\ntable = "products"\n'
            f'slot = "{self.slot}"\n{cdc}\n'
        )

    def set_up(self, columns=PRODUCTS, **settings):
        if columns:
            self.sql(f"CREATE TABLE products ({columns})")
        self.sql("ALTER TABLE products REPLICA IDENTITY FULL")
        self.configure(**settings)
        list(slots.set_up(source.CdcSource("products")))
        return self

    def run(self, *options):
        return subprocess.run([*COMMAND, *options], capture_output=True, text=True, timeout=90)

    def follow(self, *options, until="following public", argv=COMMAND):
        follower = Worker(self._folder / f"follower-{len(self.followers)}.log", [*argv, *options])
        self.followers.append(follower)
        eventually(lambda: until in follower.output or follower.process.poll() is not None, 60)
        assert until in follower.output
        return follower

    def position(self):
        return self.sql("SELECT pg_current_wal_lsn()::text")[0][0]

    def has_confirmed(self, position):
        query = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = %s"
        return self.sql(query, position, self.slot)[0][0]

    def catch_up(self):
        position = self.position()
        eventually(lambda: self.has_confirmed(position), 90)

    def queued(self):
        """With no worker running: the changes in the ledger, in commit order."""
        self.catch_up()
        records = current_ledger().deliveries.get_many(
            sorted(current_ledger().lanes.waiting(lane_id(self.lane), "fresh", 0, 100_000))
        )
        return [decode_change(current_ledger().deliveries.body(record)) for record in records]

    def needs(self, major):
        if self.db.info.server_version < major * 10000:
            pytest.skip(f"needs PostgreSQL {major}; set TEST_POSTGRES_BIN to its programs' folder")

    def index(self, catalogue=None, query=None, keys=""):
        """An index that only this shop feeds. `query` is its source."""
        engine = f'url = "{catalogue.url}"\nname = "{catalogue.name}"' if catalogue else NO_ENGINE
        source = f'source = {{ url = "{self.url}", query = """{query}""" }}' if query else ""
        return f"[indexes.products]\n{engine}\n{keys}\n{source}\n"

    def rows(self, query="SELECT * FROM products"):
        rows = self.sql(f"SELECT to_jsonb(rows) FROM ({query}) rows")
        return {str(row["id"]): row for (row,) in rows}

    def settled(self):
        self.catch_up()
        return drained(self.lane)

    @contextmanager
    def following_here(self, index="products"):
        """Follows in a thread, so that a test can shorten the follower's waits."""
        stop = Event()
        thread = Thread(target=Follower(index, stop, wait=True).run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def close(self):
        for follower in self.followers:
            follower.kill()
            print(follower.output[-3000:])
        # The server is shared, and has room for only so many slots.
        with suppress(psycopg.Error):
            self.sql(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                " WHERE database = current_database() AND NOT active"
            )
        self.db.close()


@pytest.fixture
def open_shop(configure, tmp_path):
    shops = []

    def open_at(server, *options):
        shops.append(Shop(server.create_database(*options), configure, tmp_path))
        return shops[-1]

    yield open_at
    for shop in shops:
        shop.close()


@pytest.fixture
def shop(open_shop, postgres):
    return open_shop(postgres)


@pytest.fixture
def catalogue(opensearch):
    catalogue = Catalogue(opensearch.url)
    yield catalogue
    catalogue.call("DELETE", "")
