"""One round's surroundings: a temporary folder, a fresh Redis, and the processes that it starts."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
import requests

from tests.support.redis_server import RedisServer

ROOT = Path(__file__).parents[2]
#: Seconds for which any one step is awaited.
PATIENCE = 90

http = requests.Session()
http.trust_env = False


class InvalidRound(Exception):
    """The round did not do all of its work, so its figures do not count."""


def python(module: str, *args: object) -> list[str]:
    return [sys.executable, "-m", module, *map(str, args)]


class Rig(ExitStack):
    def __init__(self, scale: float, time_limit: float | None = None) -> None:
        super().__init__()
        self.scale = scale
        #: Seconds after which a long row stops sending, and reports what it has.
        self.time_limit = time_limit
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hookline-bench-")))
        # A rewrite would start by chance in some rounds and not in others.
        server = RedisServer(self.dir / "redis", "--auto-aof-rewrite-percentage", 0)
        self.redis = self.enter_context(server)
        self.children: list[subprocess.Popen[bytes]] = []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("HOOKLINE_")}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # or start-up would be mostly compiling
        self.env |= {"PYTHONPATH": str(ROOT), "BENCH_REDIS": self.redis.url}
        self.env["XDG_STATE_HOME"] = str(self.dir / "state")
        self.configure("")

    def scaled(self, count: float) -> int:
        return max(round(count * self.scale), 1)

    def configure(self, tables: str) -> None:
        (self.dir / "hookline.toml").write_text(f'redis_url = "{self.redis.url}"\n{tables}')

    def start(self, argv: list[str]) -> psutil.Process:
        """Starts a process that lives until the round ends, with its output in a file."""
        with (self.dir / f"{len(self.children)}.log").open("wb") as log:
            # A group, not a session: Linux may share the cores out equally among sessions.
            child = subprocess.Popen(
                argv,
                cwd=self.dir,
                env=self.env,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                process_group=0,
            )
        self.children.append(child)
        self.callback(_kill, child)
        return psutil.Process(child.pid)

    def serve(self, argv: list[str], port: int) -> psutil.Process:
        process = self.start(argv)
        self.until(lambda: _listens(port), f"a listener on port {port}")
        return process

    def run(self, argv: list[str]) -> str:
        """Runs a process to its end, and returns what it printed."""
        done = subprocess.run(argv, cwd=self.dir, env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise InvalidRound(f"{argv[1:4]} failed: {(done.stderr or done.stdout)[-1500:]}")
        return done.stdout

    def call(self, function: Callable[..., Any], **arguments: object) -> Any:
        """Calls a module-level function in a new process that has this round's settings."""
        name = f"{function.__module__}:{function.__name__}"
        return json.loads(self.run(python("benchmarks.harness.call", name, json.dumps(arguments))))

    def last_output(self) -> str:
        return "\n".join(_tail(log) for log in sorted(self.dir.glob("*.log")))

    def until(self, check: Callable[[], Any], what: str, interval: float = 0.02) -> Any:
        deadline = time.monotonic() + PATIENCE
        while not (value := check()):
            if time.monotonic() > deadline or any(child.poll() for child in self.children):
                raise InvalidRound(f"gave up waiting for {what}\n{self.last_output()}")
            time.sleep(interval)
        return value


def _tail(log: Path) -> str:
    with log.open(errors="replace") as file:
        file.seek(max(log.stat().st_size - 700, 0))
        return file.read()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _kill(child: subprocess.Popen[bytes]) -> None:
    """A worker's archiver is outside its group."""
    descendants = psutil.Process(child.pid).children() if child.poll() is None else []
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
    child.wait()
