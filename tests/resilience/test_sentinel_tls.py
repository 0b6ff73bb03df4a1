"""Sentinel and its primary, both serving only TLS."""

from urllib.parse import urlencode

from hookline import send_webhook
from tests.resilience.control import answers_ping
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


class TlsSentinel(RedisServer):
    """It has the primary's certificate, so that one CA file serves for both."""

    def __init__(self, dir, primary):
        super().__init__(dir)
        self.ca_file, pem = primary.ca_file, primary.dir / "server.pem"
        self.config = self.dir / "sentinel.conf"
        self.config.write_text(
            f"bind 127.0.0.1\nport 0\ntls-port {self.port}\ntls-replication yes\n"
            f'tls-cert-file "{pem}"\ntls-key-file "{pem}"\ntls-ca-cert-file "{self.ca_file}"\n'
            f"tls-auth-clients no\nsentinel monitor main 127.0.0.1 {primary.port} 1\n"
        )

    def command(self):
        return [self.program, str(self.config), "--sentinel"]


def test_sentinel_works_over_tls(deploy, own_redis, start_worker, tmp_path):
    primary = own_redis(tls=True)
    with TlsSentinel(tmp_path / "sentinel", primary) as sentinel:
        query = urlencode({"ssl": "true", "ssl_ca_certs": primary.ca_file})
        deploy(f"sentinel://127.0.0.1:{sentinel.port}/main/0?{query}")
        worker = start_worker()
        assert send_webhook.delay("shop", 1).get(30).state == "delivered"
        eventually(answers_ping)
        assert worker.stop() == 0
