import io
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from hookline import destinations, operations, send_many, settings, tenants
from hookline.archive import current_archive
from hookline.archive.connect import close_archive
from hookline.archive.dumps import Dumps
from hookline.archive.tables import deliveries
from hookline.destinations.registry import registry
from hookline.errors import AccessDenied, HooklineError
from hookline.ledger import changes, current_ledger
from hookline.ledger.rdb import BadSnapshot, keys_in
from hookline.operations import backups, later_changes, tokens
from hookline.tenants.purging import purge_deleted_tenants
from hookline.worker import preflight
from hookline.worker.private_redis import PrivateRedis
from tests.support.archive import SQLITE, archive_now, deliver_all
from tests.support.ledger import key
from tests.support.ledger_states import accept
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def client(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.config_set("repl-diskless-sync-delay", 0)
        yield client


def restore(data, **options):
    file = io.BytesIO(data)
    return backups.restore(file, backups.check(file), **options)


def test_both_stores_go_back_together_and_a_damaged_backup_changes_nothing(archive, client):
    accept("billing", ["copied"], body=b"first", job="nightly")
    deliver_all()
    archive_now()
    accept("billing", ["uncopied"], body=b"second")
    deliver_all()
    waiting = [f"{'a' * n}-{n}" for n in range(150)]  # Redis compresses long names
    accept("crm", waiting, body=random.Random(1).randbytes(20_000))
    operations.pause("crm")
    client.set(other := f"{settings.current().key_prefix}staging:lanes", "old")
    backups.back_up(file := io.BytesIO())
    client.set(other, "new")
    accept("billing", ["later"])
    archive_now()

    data = file.getvalue()
    for damaged in b"", data[:-20], data[:999] + bytes([data[999] ^ 1]) + data[1000:]:
        with pytest.raises(HooklineError):
            restore(damaged)
    assert operations.status().accepted == 153
    restore(data)
    assert operations.status().accepted == 152
    logged = [delivery.event_id for delivery in operations.log(limit=999).deliveries]
    assert sorted(logged) == sorted(["copied", "uncopied", *waiting])
    assert operations.payload("billing|copied") == b"first"
    assert operations.payload("billing|uncopied") == b"second"
    assert client.get(other) == b"new"


def test_a_restore_revives_no_revoked_token(archive, client):
    revoked, kept = tokens.add("revoked"), tokens.add("kept")
    portal = tokens.add_portal_token("acme", 1)
    backups.back_up(file := io.BytesIO())
    tokens.revoke("revoked")
    tokens.expire_portal_tokens("acme")
    later = tokens.add("later")

    def working():
        return {secret for secret in (revoked, kept, portal, later) if tokens.find(secret)}

    restore(file.getvalue())
    assert working() == {kept, later}
    assert [token.name for token in tokens.list_all()] == ["kept", "later"]

    # After a lost disk, nothing says which of the backup's tokens were revoked.
    lose_redis(client)
    restore(file.getvalue())
    assert working() == set()
    restore(file.getvalue(), with_tokens=True)
    assert working() == {revoked, kept, portal}


def test_a_restore_revives_no_deleted_tenant(archive, client):
    for id in "gone", "stays":
        tenants.create(id).publish("invoice.paid", {"of": id}, event_id=id)
    archive_now()
    backups.back_up(file := io.BytesIO())
    tenants.get("gone").delete()

    def ids():
        return [tenant.id for tenant in tenants.list_page().items]

    def archived():
        with current_archive().dumps.snapshot(meanwhile=lambda: None) as tables:
            rows = [row for table, some in tables if table == deliveries.name for row in some]
        return {row[deliveries.c.keys().index("event_id")] for row in rows}

    for _ in range(2):
        assert restore(file.getvalue()).deleted_tenants == ["gone"]
        assert ids() == ["stays"]
    purge_deleted_tenants()
    assert archived() == {"stays"}

    assert restore(file.getvalue(), undelete_tenants=True).deleted_tenants == []
    assert ids() == ["gone", "stays"]
    assert archived() == {"gone", "stays"}


def test_a_deleted_tenant_stays_deleted_after_redis_has_lost_its_disk(archive, client):
    for id in "gone", "stays":
        tenants.create(id)
    backups.back_up(file := io.BytesIO())
    tenants.get("gone").delete()
    lose_redis(client)
    assert restore(file.getvalue()).deleted_tenants == ["gone"]
    for options in {"undelete_tenants": True}, {}:
        assert restore(file.getvalue(), **options).deleted_tenants == []


def lose_redis(client):
    client.delete(*client.keys(f"{settings.current().key_prefix}*"))


@pytest.mark.parametrize("lost", [None, "redis", "archive"])
def test_a_restore_revives_no_erased_payload_while_either_store_remembers(archive, client, lost):
    acme = tenants.create("acme")
    acme.destinations.add("orders", "https://orders.example.com/")
    accept("billing", ["archived", "other"], body=b"private")
    deliver_all()
    archive_now()
    for name in "billing", "crm":
        accept(name, ["pending", "half"], body=b"private")
    for id in "erased", "kept":
        acme.publish("invoice.paid", {"of": id}, event_id=id)
    backups.back_up(file := io.BytesIO())
    operations.erase("archived")
    operations.erase("pending")
    operations.erase("half", "crm")
    acme.erase("erased")
    if lost == "redis":
        lose_redis(client)
    elif lost == "archive":
        archive.deliveries.forget_erasures(2**50)

    for _ in range(2):
        restore(file.getvalue())
        for ref in "billing|archived", "billing|pending", "crm|pending", "crm|half":
            assert operations.payload(ref) is None
        assert operations.payload("billing|other") == b"private"
        assert operations.payload("billing|half") == b"private"
        states = [acme.delivery(id, "orders").state for id in ("erased", "kept")]
        assert states == ["discarded", "pending"]
        bodies = [client.get(name) for name in client.keys(key("body", "*"))]
        assert sorted(bodies) == [b"private", b'{"of":"kept"}']


def test_a_snapshot_of_format_1_is_migrated_and_revives_no_erased_payload(configure, tmp_path):
    with RedisServer(tmp_path / "redis", "--repl-diskless-sync-delay", "0") as server:
        configure(f'redis_url = "{server.url}"\nkey_prefix = "hookline:"\n{SQLITE}')
        for line in (Path(__file__).parents[1] / "ledger/format_1.jsonl").read_text().splitlines():
            command, *args = json.loads(line)
            server.client().execute_command(command, *(arg.encode("latin-1") for arg in args))
        subprocess.run(["redis-cli", "-u", server.url, "--rdb", "old.rdb"], check=True)
        current_ledger().migration.run()
        [erased] = operations.erase("dead")
        pending = operations.status().pending

        restore(Path("old.rdb").read_bytes())
        archive_now()
        assert operations.payload(erased.ref) is None
        assert (operations.status().dead, operations.status().pending) == (0, pending)
    close_archive()


def test_a_deleted_tenants_erasures_name_nothing_and_still_hold_if_it_is_restored(archive, client):
    acme = tenants.create("acme")
    acme.destinations.add("orders", "https://orders.example.com/")
    for id in "archived-secret", "kept":
        acme.publish("invoice.paid", {"of": id}, event_id=id)
    archive_now()
    acme.publish("invoice.paid", {"of": "secret"}, event_id="uncopied-secret")
    backups.back_up(file := io.BytesIO())
    for id in "archived-secret", "uncopied-secret":
        acme.erase(id)
    acme.delete()

    def is_unnamed():
        purge_deleted_tenants()
        listed = b" ".join(client.zrange(key("erased"), 0, -1))
        return b"acme" not in listed and b"secret" not in listed

    eventually(is_unnamed, timeout=5)
    restore(file.getvalue(), undelete_tenants=True)
    archive_now()
    payloads = [acme.message(id).payload for id in ("archived-secret", "uncopied-secret", "kept")]
    assert payloads == [None, None, b'{"of":"kept"}']
    assert [client.get(name) for name in client.keys(key("body", "*"))] == [b'{"of":"kept"}']


@pytest.mark.parametrize("has_archive", [True, False])
def test_erasures_that_redis_has_forgotten_come_from_the_archive_or_stop_the_restore(
    configure, client, monkeypatch, has_archive
):
    configure(SQLITE * has_archive)
    monkeypatch.setattr(changes, "ERASURES_KEPT", 3)
    accept("https://a.example", list("abcdef"))
    backups.back_up(file := io.BytesIO())
    for id in "abcde":
        operations.erase(id)
    assert client.zcard(key("erased")) == 3
    if has_archive:
        restore(file.getvalue())
    else:
        with pytest.raises(HooklineError, match="--with-erased"):
            restore(file.getvalue())
    assert operations.status().pending == 1
    restore(file.getvalue(), with_erased=True)
    assert operations.status().pending == (1 if has_archive else 4)
    close_archive()


def test_an_erasure_spares_a_later_event_with_the_same_id(configure, client):
    configure()
    accept("https://a.example", ["erased", "kept"])
    current_ledger().changes.request_erasure("later")
    eventually(lambda: current_ledger().now() > current_ledger().erasures.since(0)[0].at)
    accept("https://a.example", ["later"])
    backups.back_up(file := io.BytesIO())
    operations.erase("erased")
    restore(file.getvalue())
    assert operations.status().pending == 2


def test_a_document_that_was_deleted_since_the_backup_keeps_its_tombstone(archive, client):
    indexes = current_ledger().indexes
    indexes.exchange_tombstones("products", [], {"early": {"shop": 1}, "both": {"shop": 1}})
    backups.back_up(file := io.BytesIO())
    later = {str(n): {"shop": 2**62 + n} for n in range(700)} | {"both": {"shop": 2}}
    indexes.exchange_tombstones("products", [], later)
    restore(file.getvalue())
    assert dict(indexes.scan_tombstones("products")) == later | {"early": {"shop": 1}}


def secrets_now():
    own = {name: it.secret for name, it in registry.latest().items()}
    theirs = tenants.get("acme").destinations
    return own | {f"acme/{it.name}": theirs.secret(it.name) for it in theirs.list_page().items}


@pytest.fixture
def changed_since(archive, client):
    """A backup, after which destinations were removed, rotated and added again."""
    both = destinations, tenants.create("acme").destinations
    for each in both:
        for name in "removed", "rotated", "replaced", "same":
            each.add(name, "https://old.example.com/")
    backups.back_up(file := io.BytesIO())
    then = secrets_now()
    for each in both:
        each.remove("removed")
        each.rotate_secret("rotated", overlap=0)
        each.remove("replaced")
        each.add("replaced", "https://new.example.com/")
    return file.getvalue(), then, secrets_now()


def test_a_restore_revives_no_removed_destination_or_rotated_secret(changed_since):
    data, then, now = changed_since
    backups.back_up(newer := io.BytesIO())
    names = ["removed", "replaced", "rotated"]
    for _ in range(2):
        assert restore(data).destinations == [*(f"acme/{name}" for name in names), *names]
        assert secrets_now() == now
    assert registry.latest()["replaced"].generation == 2
    assert not registry.latest()["rotated"].retiring

    restore(data, revert_destinations=True)
    assert secrets_now() == then
    # What is replaced is now the older of the two, and must not win.
    assert restore(newer.getvalue()).destinations == []
    assert secrets_now() == now


def test_after_a_lost_disk_the_destinations_are_those_of_the_backup(changed_since, client):
    data, then, _ = changed_since
    lose_redis(client)
    restore(data)
    assert secrets_now() == then


@pytest.mark.parametrize("step", [(Dumps, "replace_all"), (later_changes, "update_destinations")])
def test_later_changes_outlast_an_interrupted_restore(changed_since, client, monkeypatch, step):
    data, _, now = changed_since

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, interrupt)
        restore(data)
    assert "a restore has not finished" in preflight.problems(["webhooks"])[0]
    restore(data)
    assert secrets_now() == now and not client.keys(key("before_restore") + "*")


def test_a_snapshot_that_redis_wrote_is_restored(configure, client, redis_server, tmp_path):
    configure()
    accept("https://a.example", ["before"])
    subprocess.run(["redis-cli", "-u", redis_server.url, "--rdb", tmp_path / "old.rdb"], check=True)
    accept("https://a.example", ["after"])
    data = (tmp_path / "old.rdb").read_bytes()
    with pytest.raises(HooklineError, match="damaged"):
        restore(data.replace(b"before", b"befors"))
    restore(data)
    assert operations.status().accepted == 1


def test_the_commands_move_the_private_redis_to_a_new_folder(tmp_path, monkeypatch):
    hookline, file = [sys.executable, "-m", "hookline"], tmp_path / "hookline.backup"
    with PrivateRedis():
        send_many([{"destination": "https://receiver.invalid/", "payload": {}}])
    subprocess.run([*hookline, "backup", file], check=True)
    assert file.stat().st_mode & 0o777 == 0o600

    (tmp_path / "new").mkdir()
    monkeypatch.chdir(tmp_path / "new")
    settings.use(None)
    subprocess.run([*hookline, "restore", file, "--yes"], check=True)
    with PrivateRedis():
        assert operations.status().pending == len(operations.log().deliveries) == 1

    [copy] = (tmp_path / "new").glob("before-restore-*.backup")
    subprocess.run([*hookline, "restore", copy, "--no-copy", "--yes"], check=True)
    with PrivateRedis():
        assert operations.status().pending == len(operations.log().deliveries) == 0


def test_an_interrupted_restore_is_named_and_can_be_run_again(archive, client, monkeypatch):
    accept("billing", ["kept"])
    archive_now()
    backups.back_up(file := io.BytesIO())

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dumps, "replace_all", interrupt)
        restore(file.getvalue())
    for use in (lambda: accept("billing", ["new"]), lambda: backups.back_up(io.BytesIO())):
        with pytest.raises(HooklineError, match="a restore has not finished"):
            use()
    restore(file.getvalue())
    assert operations.status().pending == len(operations.log().deliveries) == 1


@pytest.mark.slow
def test_an_archive_moves_from_sqlite_to_postgresql_and_back(configure, client, postgres, tmp_path):
    def use(url):
        configure(f'[archive]\nurl = "{url}"\n')

    use(f"sqlite:///{tmp_path}/first.sqlite")
    for n, url in enumerate([postgres.create_database(), f"sqlite:///{tmp_path}/last.sqlite"]):
        accept("https://a.example", [f"id-{n}"], body=b"payload %d" % n, job="nightly")
        deliver_all()
        archive_now()
        before = operations.log().deliveries
        backups.back_up(file := io.BytesIO())
        use(url)
        restore(file.getvalue())
        assert operations.log().deliveries == before and len(before) == n + 1
        assert {operations.payload(d.ref) for d in before} >= {b"payload 0", b"payload %d" % n}
    close_archive()


def test_over_tls_and_under_an_acl_a_refusal_names_the_rules_that_work(configure, tmp_path):
    with RedisServer(tmp_path / "redis", tls=True) as server, server.client() as admin:

        def allow(rules):
            admin.execute_command("ACL", "SETUSER", "app", *rules.split())

        allow("on >pw ~* &* +@all -@dangerous +info")
        configure(f'redis_url = "{server.url.replace("//", "//app:pw@", 1)}"')
        accept("https://a.example", ["before"])
        for rule in "+replconf", "+psync":
            with pytest.raises(AccessDenied, match=r"\+replconf \+psync; for a managed Redis"):
                backups.back_up(io.BytesIO())
            allow(rule)
        backups.back_up(file := io.BytesIO())
        accept("https://a.example", ["after"])
        with pytest.raises(AccessDenied, match=r"\+restore"):
            restore(file.getvalue())
        assert operations.status().accepted == 2
        allow("+restore")
        restore(file.getvalue())
        assert operations.status().accepted == 1


@pytest.mark.parametrize("entry", [b"\x63\x01k\x01v", b"\x00\x01k\xc4\x01\x01v"])
def test_an_unknown_type_or_encoding_is_refused_even_with_no_checksum(entry):
    with pytest.raises(BadSnapshot, match="does not know"):
        list(keys_in(io.BytesIO(b"REDIS0099" + entry + b"\xff" + bytes(8)), 0))


@pytest.mark.parametrize("kind", [21, 26, 27])
def test_the_streams_of_later_redis_versions_are_split_whole(kind):
    """These bytes are built by hand from the format's layout, and not by those servers."""
    consumer = b"\x01c" + bytes(16) + b"\x01" + bytes(16)
    group = b"\x01g" + bytes(3) + b"\x01" + bytes(24) + b"\x01" + b"\x01" + consumer
    released = (b"\x01" + bytes(16)) * (kind >= 27)
    producers = b"\x05\x05" + b"\x01\x01p" + b"\x01\x01i\x07\x07" + b"\x01\x00"
    stream = bytes(9) + b"\x01" + group + released + producers * (kind >= 26)
    data = b"REDIS0014" + bytes([kind]) + b"\x01s" + stream + b"\x00\x01k\x01v\xff" + bytes(8)
    found = {key.name: key.value[1:-10] for key in keys_in(io.BytesIO(data), 0)}
    assert found == {b"s": stream, b"k": b"\x01v"}
