"""A real Redis for tests."""

import shutil
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.server_process import MissingProgram, ServerProcess


class RedisServer(ServerProcess):
    """`with RedisServer(tmp_path, "--maxmemory", "5mb") as server`, or call `start()`.

    AOF is on, and `extra_args` override the defaults. `tls=True` serves only TLS, with a
    certificate from a throwaway CA in `ca_file`. `replica_of` is another RedisServer.
    """

    def __init__(self, dir, *extra_args, password=None, tls=False, replica_of=None):
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self.program:
            raise MissingProgram("redis-server is not installed; `make test` installs it")
        super().__init__(dir)
        self.extra_args = [str(arg) for arg in extra_args]
        self.password = password
        self.replica_of = replica_of
        self.ca_file = self._issue_certificate() if tls else None

    @property
    def url(self):
        login = f":{quote(self.password, safe='')}@" if self.password else ""
        address = f"{login}127.0.0.1:{self.port}/0"
        if self.ca_file:
            return f"rediss://{address}?{urlencode({'ssl_ca_certs': self.ca_file})}"
        return f"redis://{address}"

    def client(self, **options):
        """A new client that does not retry, so that a test sees each failure."""
        defaults = {"retry": Retry(NoBackoff(), 0), "socket_timeout": 30}
        return redis.Redis.from_url(self.url, **defaults | options)

    def command(self):
        options = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": self.dir,
            "save": "",
            "appendonly": "yes",
            "repl-diskless-sync-delay": 0,
        }
        if self.password:
            options |= {"requirepass": self.password, "masterauth": self.password}
        if self.ca_file:
            options |= {
                "port": 0,
                "tls-port": self.port,
                "tls-cert-file": self.dir / "server.pem",
                "tls-key-file": self.dir / "server.pem",
                "tls-ca-cert-file": self.ca_file,
                "tls-auth-clients": "no",
            }
        args = [str(part) for name, value in options.items() for part in (f"--{name}", value)]
        if self.replica_of:
            args += ["--replicaof", "127.0.0.1", str(self.replica_of.port)]
        return [self.program, *args, *self.extra_args]

    def answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except (redis.AuthenticationError, redis.ResponseError):
            return True  # `extra_args` set a password or an ACL
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def _issue_certificate(self):
        import trustme

        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1", "localhost")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.dir / "server.pem")
        authority.cert_pem.write_to_path(self.dir / "ca.pem")
        return self.dir / "ca.pem"
