import io

import pytest

from hookline import operations, settings
from hookline.archive.connect import close_archive
from hookline.errors import HooklineError
from hookline.operations import backups
from tests.support.archive import SQLITE, archive_now, deliver_all
from tests.support.ledger import key
from tests.support.ledger_audit import audit_every_shard
from tests.support.ledger_states import accept
from tests.support.redis_cluster import RedisCluster

NAMES = [f"d{n}" for n in range(40)]


def back_up():
    backups.back_up(file := io.BytesIO())
    return file


def restore(file):
    backups.restore(file, backups.check(file))


def test_a_cluster_goes_back_to_its_backup_even_after_resharding(configure, tmp_path):
    with RedisCluster(tmp_path / "cluster") as cluster:
        configure(f'redis_url = "{cluster.url}"\n{SQLITE}')
        for name in NAMES:
            accept(name, ["copied"], body=name.encode())
        deliver_all()
        archive_now()
        for name in NAMES:
            accept(name, ["waiting"])
        other = f"{settings.current().key_prefix}staging:lanes"
        cluster.owner_of(other).ask("SET", other, "theirs")
        file = back_up()
        assert all(
            node.ask("INFO", "commandstats").count("client|unpause") for node in cluster.nodes
        )

        for name in NAMES:
            accept(name, ["later"])
        moving = cluster.moving_slot(key("format"), to=cluster.nodes[2])
        with moving, pytest.raises(HooklineError, match="being moved"):
            back_up()
        restore(file)
        status = operations.status()
        assert (status.accepted, status.delivered, status.pending) == (80, 40, 40)
        assert operations.payload("d7|copied") == b"d7"
        assert cluster.owner_of(other).ask("GET", other) == "theirs"
        audit_every_shard()
    close_archive()


def test_a_backup_is_restored_only_into_its_own_number_of_shards(
    configure, redis_cluster, redis_server
):
    redis_server.client().config_set("repl-diskless-sync-delay", 0)
    files = {}
    for url in (redis_server.url, redis_cluster.url):
        configure(f'redis_url = "{url}"')
        accept("d0", ["e"])
        files[url] = back_up()
    with pytest.raises(HooklineError, match="hookline move"):
        restore(files[redis_server.url])
    configure()
    with pytest.raises(HooklineError, match="only into one"):
        restore(files[redis_cluster.url])
