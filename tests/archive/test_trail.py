"""An index's trail, on its way from Redis to the archive, and with no archive."""

import time
from types import SimpleNamespace

import pytest

from hookline import settings
from hookline.archive.pruning import Pruner
from hookline.drift.sightings import Sightings
from hookline.drift.snapshot_age import SnapshotAge
from hookline.ledger import current_ledger, trails
from hookline.ledger.trail_migration import migrate_trails
from hookline.operations import archives
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.search.change import Change
from hookline.search.trail import Trail
from tests.support.archive import SQLITE, archive_now
from tests.support.ledger import client, database, key
from tests.support.ledger_states import SHOP
from tests.support.waiting import eventually, free_port

APPLIED = Outcome(StatusClass.SUCCESS, reason="applied")


@pytest.fixture
def trail():
    return Trail("products", length=3, ttl=3600)


def write(trail, id, *versions):
    changes = [Change(id, version, {}, False, "shop", f"e{version}") for version in versions]
    trail.add(changes, [APPLIED] * len(changes))


def versions(trail, id):
    return [entry.version for entry in trail.read(id)]


def now():
    return current_ledger().now() / 1000


def test_a_trail_reads_the_same_wherever_its_entries_are(archive, trail):
    began, reader = now(), trail.reader()
    write(trail, "a\0", 1, 2)
    write(Trail("other", 3, 3600), "a\0", 9)
    assert versions(reader, "a\0") == [1, 2]
    for _ in range(2):  # an archiver that is killed before it tells Redis
        archive.trails.copy(current_ledger().trails.read(), None)
    assert versions(trail, "a\0") == [1, 2]
    archive_now()
    assert client().xlen(key("trail")) == 0
    write(trail, "a\0", 3, 2**63 - 1)
    assert versions(trail, "a\0") == versions(reader, "a\0") == [2, 3, 2**63 - 1]
    assert reader.gap_since(began) is None


def test_entries_go_after_trail_ttl(set_up, trail):
    archive = set_up(tables=SHOP + 'trail_ttl = "50ms"')
    write(trail, "a", 1)
    archive_now()
    assert versions(trail, "a") == [1]
    eventually(lambda: Pruner(archive).step() or not versions(trail, "a"))
    assert versions(trail, "a") == []


def test_with_no_archive_the_oldest_give_way_and_the_gap_is_known(configure, trail, monkeypatch):
    monkeypatch.setattr(trails, "MAX_BYTES", 2000)
    configure()
    began = now()
    write(trail, "old", 1)
    assert trail.reader().gap_since(began) is None
    for version in range(200):
        write(trail, "a", version)
    assert (versions(trail, "old"), versions(trail, "a")) == ([], [197, 198, 199])
    assert client().xlen(key("trail")) < 40
    assert "[archive]" in trail.reader().gap_since(began)
    assert trail.reader().gap_since(now() + 0.001) is None


def test_a_new_archive_knows_that_it_lacks_the_earlier_trail(archive, configure, trail):
    began = now()
    write(trail, "a", 1)
    archive_now()
    configure('[archive]\nurl = "sqlite:///other.sqlite"')
    archives.adopt()
    assert "another archive" in trail.reader().gap_since(began)
    write(trail, "a", 2)
    archive_now()
    assert "another archive" in trail.reader().gap_since(began)


def test_the_trails_of_format_1_survive_past_the_usual_limit(configure, trail, monkeypatch):
    monkeypatch.setattr(trails, "MAX_BYTES", 2000)
    configure()
    written = round(now() - 60, 3)
    for n in range(100):
        lines = (f'{written} ["shop","e{v}",{v},false,"applied"]' for v in (1, 2))
        client().rpush(name := key("trail", "products", f"a:{n}"), *lines)
        client().expire(name, 3600)
    for _ in range(2):
        migrate_trails(database())
    write(trail, "a:7", 3)
    assert not client().exists(name)
    assert (versions(trail, "a:7"), trail.read("a:0")[0].time) == ([1, 2, 3], written)
    assert trail.reader().gap_since(written) is None

    configure(SQLITE)
    archive_now()
    assert (versions(trail, "a:7"), trail.read("a:0")[0].time) == ([1, 2, 3], written)


def test_an_export_deletes_nothing_while_the_trail_has_a_gap_or_cannot_be_read(
    configure, trail, monkeypatch
):
    def age():
        writer = SimpleNamespace(name="products", trail=trail, mapping=None)
        index = settings.current().indexes["products"]
        return SnapshotAge(writer, index, began, False, 0, Sightings("products", 1))

    monkeypatch.setattr(trails, "MAX_BYTES", 200)
    configure(SHOP)
    began = time.time() - 1
    before = age()
    assert before.trail_gap is None
    write(trail, "a", *range(10))
    assert "[archive]" in before.trail_gap

    configure(f'[archive]\nurl = "postgresql://me@127.0.0.1:{free_port()}/x"{SHOP}')
    down = age()
    assert down.may_be_newer(SimpleNamespace(id="b", index_version=1), None)
    assert "unavailable" in down.trail_gap
