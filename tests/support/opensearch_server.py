"""A real single-node OpenSearch for tests."""

import os
import shutil
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import urllib3

from tests.support.server_process import MissingProgram, UnprivilegedServer
from tests.support.waiting import free_port


def _home():
    """OPENSEARCH_HOME, or where scripts/install-opensearch puts it for this user or for root."""
    caches = [os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "/var/cache"]
    homes = [Path(cache, "hookline/opensearch/libexec/opensearch") for cache in caches]
    if given := os.environ.get("OPENSEARCH_HOME"):
        homes = [Path(given)]
    for home in homes:
        if os.access(home / "bin/opensearch", os.X_OK):
            return home
    raise MissingProgram("OpenSearch is not installed; run scripts/install-opensearch")


def _java_home(home):
    java = shutil.which("java", path=f"{home}/jdk/bin:{home}/../../lib/jvm/bin")
    java = java or shutil.which("java")
    if not java:
        raise MissingProgram("OpenSearch needs Java; run scripts/install-opensearch")
    return Path(java).resolve().parents[1]


def drop_index(url, name):
    """Deletes an index, or the one that an alias stands for."""
    found = urllib3.request("GET", f"{url}/{name}?ignore_unavailable=true", timeout=60)
    for index in found.json():
        urllib3.request("DELETE", f"{url}/{index}", timeout=60)


class OpenSearchServer(UnprivilegedServer):
    """`with OpenSearchServer() as server`. Each of `settings` is a "name=value"."""

    start_timeout = 170

    def __init__(self, *settings, heap="512m"):
        self.home = _home()
        java_home = _java_home(self.home)
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = settings
        config = self.dir / "config"
        config.mkdir()
        shutil.copy(self.home / "config/log4j2.properties", config)
        (config / "opensearch.yml").touch()
        # The stock options write a GC log into the installation, which may be read-only.
        jvm = [f"-Xms{heap}", f"-Xmx{heap}", "-XX:+UseSerialGC", f"-Djava.io.tmpdir={self.dir}"]
        (config / "jvm.options").write_text("\n".join([*jvm, "18-:-Djava.security.manager=allow"]))
        self.hand_over()
        self.popen_options["env"] = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(java_home),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(self.dir),
        }

    def command(self):
        settings = [
            "discovery.type=single-node",
            "network.host=127.0.0.1",
            f"http.port={self.port}",
            f"transport.port={free_port()}",
            f"path.data={self.dir / 'data'}",
            f"path.logs={self.dir / 'logs'}",
            "cluster.routing.allocation.disk.threshold_enabled=false",
            *self.settings,
        ]
        return [self.home / "bin/opensearch", *(f"-E{setting}" for setting in settings)]

    def answers(self):
        health = f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s"
        try:
            with build_opener(ProxyHandler({})).open(health, timeout=10):
                return True
        except OSError:
            return False
