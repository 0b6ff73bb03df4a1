"""A primary, a replica and a Sentinel that watches them."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import quote

from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

SERVICE = "hookline"


class Sentinel(RedisServer):
    def __init__(self, dir, primary, password):
        super().__init__(dir, password=password)
        self.config = self.dir / "sentinel.conf"
        self.config.write_text(
            f'bind 127.0.0.1\nport {self.port}\nrequirepass "{password}"\n'
            f"sentinel monitor {SERVICE} 127.0.0.1 {primary.port} 1\n"
            f'sentinel auth-pass {SERVICE} "{primary.password}"\n'
            f"sentinel down-after-milliseconds {SERVICE} 2000\n"
        )

    def command(self):
        return [self.program, str(self.config), "--sentinel"]


def replicating(replica):
    with replica.client() as client:
        eventually(lambda: client.info("replication")["master_link_status"] == "up")
    return replica


@contextmanager
def sentinel_group(dir):
    """Has `primary`, `replica` and a `url` that names a dead Sentinel before the live one."""
    with ExitStack() as stack:
        enter, password = stack.enter_context, "p@ss/word"
        primary = enter(RedisServer(dir / "primary", password=password))
        replica = enter(RedisServer(dir / "replica", password=password, replica_of=primary))
        replicating(replica)
        with Sentinel(dir / "dead", primary, "watch") as dead:
            sentinel = enter(Sentinel(dir / "sentinel", primary, "watch"))
        client = enter(sentinel.client())
        eventually(lambda: [r for r in client.sentinel_slaves(SERVICE) if r["slave-repl-offset"]])
        hosts = f"127.0.0.1:{dead.port},127.0.0.1:{sentinel.port}"
        url = f"sentinel://:{quote(password, safe='')}@{hosts}/{SERVICE}/0?sentinel_password=watch"
        yield SimpleNamespace(primary=primary, replica=replica, url=url)
