"""`hookline move`: to another Redis, and splitting one ledger into a cluster's shards."""

import io
import random
import subprocess
import sys
from uuid import uuid4

import pytest

import hookline
from hookline import dlq, operations, send_webhook, settings
from hookline.archive.connect import close_archive
from hookline.destinations.limits import publish_limits
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import copying, current_ledger, moving, new_token, splitting
from hookline.ledger.keys import KEYS
from hookline.ledger.records import Queue
from hookline.ledger.scanning import OF_PROCESSES
from hookline.operations import audit, backups
from hookline.paging.terminal import terminal_hook
from hookline.worker.private_redis import PrivateRedis
from tests.support.archive import SQLITE, archive_now, deliver_all, fail_all
from tests.support.ledger import client
from tests.support.ledger_audit import audit_every_shard
from tests.support.ledger_states import SHOP, accept
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

NAMES = [f"d{n}" for n in range(25)]
TARGETS = [*NAMES, *(f"https://c{n}.example/hook" for n in range(5))]
INDEXES = ["products", "orders", "cdc"]
JOBS = ["nightly", "hourly"]
TABLES = SQLITE + SHOP + "".join(f'[destinations.{n}]\nurl = "https://a.example"\n' for n in NAMES)


@pytest.fixture
def other_redis(tmp_path):
    with RedisServer(tmp_path / "other") as server:
        yield server


@pytest.fixture
def use(configure):
    """`use(url)` points the settings at that Redis. At first they name the shared one."""
    configure(TABLES)
    yield lambda url: configure(f'redis_url = "{url}"\n{TABLES}')
    close_archive()


def live_a_while(seed):
    """Leaves deliveries in every state, in whole records and in marks. Returns the events."""
    chance, events = random.Random(seed), []

    def send(count):
        for n in range(len(events), len(events) + count):
            options = {"event_id": f"e{n}", "source_job": chance.choice([*JOBS, None])}
            options["ordering_key"] = chance.choice([None, None, "a", "b"])
            payload = {"n": n, "text": "x" * chance.choice([1] * 19 + [40_000])}
            for to in chance.sample(TARGETS, chance.choice([1, 1, 6])):
                events.append({"destination": to, "payload": payload, **options})
        hookline.send_many(events[sent:])
        accept("sender:shop", [f"in{len(events)}"], Queue.INDEXES)
        for name in NAMES[:5]:
            accept(name, [f"filtered{len(events)}"], job="nightly", is_filtered=True)
        for name in ("acme", "bolt", "core"):
            hookline.tenant(name).publish("invoice.paid", {"n": 1}, event_id=f"m{len(events)}")

    for name in ("acme", "bolt", "core"):
        hookline.tenant(name).destinations.add("orders", "https://hooks.example.com/in")
    retry = {"verdict": "retry", "wait": 3_600_000}
    steps = [
        deliver_all,
        fail_all,
        deliver_all,
        fail_all,
        lambda: fail_all(**retry),
        publish_limits,
    ]
    for number, step in enumerate(steps):
        sent = len(events)
        send(300 if number == 0 else 25)
        step()
        if number == 1:
            archive_now()
            for incident in current_ledger().incidents.latest(0, 15):
                terminal_hook(incident)  # so that some share a storm's page
    dlq.discard(dlq.Filter(destination="d3"))
    operations.pause("d4")
    for index in INDEXES:
        current_ledger().indexes.exchange_tombstones(index, [], {"1": {"": 7}})
        current_ledger().indexes.exchange_tombstones(f"cdc:{index}:raised", [], {"1": {"": 8}})
        current_ledger().indexes.add_touched(index, ["2"])
    current_ledger().leases.grant("lost", list(Queue), 40, token=new_token())
    return events


def view(events):
    """What users can see, whatever the number of shards."""
    ledger, ids = current_ledger(), sorted({event["event_id"] for event in events})
    records = [sorted(ledger.deliveries.of_event(id), key=lambda r: r.ref) for id in ids]
    incidents = sorted(ledger.incidents.latest(0, 999, include_resolved=True), key=lambda i: i.id)
    return {
        "records": records,
        "payloads": ledger.deliveries.bodies([r for own in records for r in own if r.has_body]),
        "totals": ledger.stats.totals(),
        "stats": ledger.stats.by_queue(),
        "marks": ledger.marks.count(),
        "lanes": {lane.id: lane for lane in (*ledger.lanes.all(), *ledger.lanes.of_tenants())},
        "jobs": [
            (operations.job_counts(job), ledger.deliveries.job_refs(job, 0, 0)) for job in JOBS
        ],
        "dead": [letter.ref for letter in dlq.list_letters(limit=200).letters],
        "incidents": [(i.id, i.open, i.count, i.resolved_at) for i in incidents],
        "storms": [
            sorted(m.id for m in ledger.incidents.members_of(i)) for i in incidents if i.is_storm
        ],
        "indexes": [
            (
                *ledger.indexes.scan_tombstones(index),
                *ledger.indexes.scan_tombstones(f"cdc:{index}:raised"),
                *ledger.indexes.scan_touched(index),
            )
            for index in INDEXES
        ],
        "tenants": ledger.tenants.count(),
        "archive": ledger.changes.archive(),
    }


@pytest.mark.parametrize("where, seed", [("other_redis", 1), ("redis_cluster", 2)])
def test_a_moved_deployment_looks_the_same_and_carries_on(use, request, where, seed):
    events, url = live_a_while(seed), request.getfixturevalue(where).url
    before = view(events)
    assert before["marks"] > 300 and before["storms"] and before["dead"]
    assert operations.job_counts("nightly").filtered == 30

    moved = operations.move(url)
    with pytest.raises(StoreUnavailable, match="has taken this deployment to another Redis"):
        send_webhook.delay("d0", {})
    with pytest.raises(HooklineError, match="nothing whole to back up"):
        backups.back_up(io.BytesIO())
    with pytest.raises(HooklineError, match="the move has finished"):
        operations.cancel_move()
    assert operations.move(url) == moved

    use(url)
    assert (moved.shards, moved.marks) == (current_ledger().shards.count, before["marks"])
    assert view(events) == before
    assert [entry.action for entry in audit.entries(2)] == ["move", "pause"]
    audit_every_shard()

    marks = (r for own in before["records"] for r in own if r.is_mark and r.state == "delivered")
    delivered = {(mark.destination, mark.event_id) for mark in marks}
    again = [e for e in events if (e["destination"], e["event_id"]) in delivered]
    hookline.send_many(again)
    assert len(again) > 300 and current_ledger().stats.totals() == before["totals"]

    operations.resume("d4")
    assert operations.resend(operations.LogFilter(job="nightly")).count > 50
    assert dlq.replay(dlq.Filter()).count > 20
    operations.retry()
    deliver_all()
    archive_now()
    audit_every_shard()
    for job in JOBS:
        counts, sent = operations.job_counts(job), sum(e["source_job"] == job for e in events)
        assert counts.pending + counts.delivered + counts.dead + counts.discarded == sent


def test_every_kind_of_key_has_a_place_in_a_split():
    placed = {*splitting.Splitter(None, ["a", "b"]).rules(), *splitting._MADE_ANEW.split()}
    assert placed | OF_PROCESSES | {"format"} >= set(KEYS)


def test_other_applications_keys_are_left_alone_on_both_sides(use, other_redis):
    prefix, there = settings.current().key_prefix, other_redis.client()
    foreign = [f"app-{uuid4().hex}", f"{prefix}staging:lanes", f"{prefix}event-bus:lanes"]
    for name in foreign:
        client().set(name, "here")
        there.set(name, "there")
    client().set(only_here := f"{prefix}blue:lanes", "here")
    accept("d0", ["e"])
    operations.move(other_redis.url)
    assert (client().mget(foreign), there.mget(foreign)) == ([b"here"] * 3, [b"there"] * 3)
    assert not there.exists(only_here)


def test_it_refuses_a_running_deployment_and_a_target_that_is_used_or_unsafe(
    use, redis_server, other_redis, start_worker
):
    accept("d0", ["e"], countdown=3_600_000)
    with pytest.raises(HooklineError, match="already holds a deployment"):
        use(other_redis.url)
        operations.status()  # looking at a Redis does not make it used
        accept("d1", ["theirs"])
        operations.move(redis_server.url)
    other_redis.client().flushall()
    use(redis_server.url)

    other_redis.client().config_set("maxmemory-policy", "allkeys-lru")
    with pytest.raises(HooklineError, match="may evict events"):
        operations.move(other_redis.url)
    other_redis.client().config_set("maxmemory-policy", "noeviction")

    start_worker()
    with pytest.raises(HooklineError, match="a worker is running"):
        operations.move(other_redis.url)
    assert other_redis.client().dbsize() == 0
    accept("d0", ["still open"], countdown=3_600_000)


def test_a_copy_that_is_wrong_or_does_not_fit_is_removed_and_the_source_goes_on(
    use, other_redis, monkeypatch
):
    accept("d0", map(str, range(300)), body=random.Random(1).randbytes(20_000))
    there, verify = other_redis.client(), copying.Writer.verify

    def verify_after_damage(writer):
        there.setrange(next(there.scan_iter("*:body:7|*", 9999)), 5, "!")
        return verify(writer)

    with monkeypatch.context() as patch, pytest.raises(HooklineError, match="`body` differs"):
        patch.setattr(copying.Writer, "verify", verify_after_damage)
        operations.move(other_redis.url)
    there.config_set("maxmemory", "4mb")
    with pytest.raises(HooklineError, match="full"):
        operations.move(other_redis.url)
    assert there.dbsize() == 0
    accept("d0", ["still open"])


def test_a_move_that_is_killed_at_any_step_leaves_one_copy_at_most_and_can_be_run_again(
    configure, redis_cluster, monkeypatch
):
    def is_open(url, prefix):
        configure(f'redis_url = "{url}"\nkey_prefix = "{prefix}"\n')
        replies = current_ledger().shards.try_each(
            lambda db: db.transaction(("EXISTS", db.key("lanes")))
        )
        return [1] in replies

    step, flush = moving._step, copying.Writer._flush
    for steps in (1, 7, 14, 15, 22):
        now, countdown = configure(f'key_prefix = "{uuid4().hex}:"'), iter(range(steps))
        here = now.redis_url.reveal()
        for name in NAMES:
            accept(name, ["a", "b"], job="nightly")

        def then_die(work, countdown=countdown):
            def wrapped(*args):
                if next(countdown, None) is None:
                    raise KeyboardInterrupt
                return work(*args)

            return wrapped

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(moving, "_step", then_die(step))
            patch.setattr(copying.Writer, "_flush", then_die(flush))
            operations.move(redis_cluster.url)
        assert not is_open(here, now.key_prefix)
        if steps == 14:
            assert operations.cancel_move()
            assert not is_open(redis_cluster.url, now.key_prefix) and is_open(here, now.key_prefix)
        assert operations.move(redis_cluster.url).pending == 50
        assert not is_open(here, now.key_prefix) and is_open(redis_cluster.url, now.key_prefix)
        audit_every_shard()


def test_a_cluster_moves_to_another_but_not_to_a_single_redis(
    use, redis_cluster, other_redis, tmp_path
):
    use(redis_cluster.url)
    for name in NAMES:
        accept(name, ["a"])
    with pytest.raises(HooklineError, match="cannot be merged"):
        operations.move(other_redis.url)
    with RedisCluster(tmp_path / "second") as second:
        assert operations.move(second.url).pending == len(NAMES)
        assert len(current_ledger().server.unreachable_shards()) == 12
        use(second.url)
        audit_every_shard()


def test_the_command_takes_the_private_redis_to_a_cluster(
    redis_cluster, receiver, tmp_path, start_worker, monkeypatch
):
    def write_settings(text):
        (tmp_path / "hookline.toml").write_text(f'key_prefix = "{prefix}"\n{text}\n{destination}')
        settings.use(None)

    def run(*arguments):
        argv = [sys.executable, "-m", "hookline", *arguments]
        return subprocess.run(argv, capture_output=True, text=True, timeout=90)

    prefix, destination = (
        f"{uuid4().hex}:",
        f'[destinations.crm]\nurl = "{receiver.script("/", 200)}"\n',
    )
    write_settings("")
    with PrivateRedis():
        send_webhook.delay("crm", 1, event_id="delivered")
        deliver_all()
        archive_now()
        send_webhook.delay("crm", 2, event_id="pending")
    close_archive()

    monkeypatch.setenv("NEW_URL", redis_cluster.url)
    write_settings('redis_url = "env:NEW_URL"')
    assert "hookline move --to" in run("worker").stderr
    done = run("move", "--to", "env:NEW_URL", "--yes")
    assert "verified: 1 pending event, 0 dead letters and 1 remembered id" in done.stdout
    assert "do not name its archive" in run("worker").stderr
    write_settings("")
    assert "has taken this deployment to another Redis" in run("up").stdout

    write_settings(done.stdout.partition("has:")[2])
    start_worker()
    send_webhook.delay("crm", 1, event_id="delivered")
    eventually(lambda: len(operations.log(operations.LogFilter(state="delivered")).deliveries) == 2)
    assert [request.event_id for request in receiver.requests] == ["pending"]
    close_archive()
