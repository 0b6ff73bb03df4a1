"""The private Redis of `hookline up` and the demo: durable, and reachable by this user alone."""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Self

from hookline.errors import StoreUnavailable
from hookline.ledger.connect import is_ready
from hookline.settings.paths import is_disk_full, private_folder, private_redis_url, socket_path
from hookline.worker.child_process import ChildProcess

_OLDEST = (7, 0)
_INSTALL = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "zypper": "sudo zypper install redis",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "brew": "brew install redis",
}
_OPTIONS = {
    "port": "0",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
}
_LOCK_WAIT = 2.0  # seconds; the Redis of a parent that was just killed is still shutting down
_STOP_WAIT = 30.0  # seconds; killing it after that loses nothing, as every write is on disk
_REVIVE_EVERY = 1.0  # seconds

log = logging.getLogger(__name__)


def find_server() -> str:
    """The path of a redis-server or valkey-server that is new enough."""
    problem = "neither redis-server nor valkey-server is on the PATH"
    for program in filter(None, map(shutil.which, ["redis-server", "valkey-server"])):
        banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"v=(\d+)\.(\d+)", banner)
        if version and (int(version[1]), int(version[2])) >= _OLDEST:
            return program
        problem = f"{program} is version {version[0][2:] if version else 'unknown'}"
    command = next((line for tool, line in _INSTALL.items() if shutil.which(tool)), None)
    how = f"with `{command}`" if command else "from your system's packages"
    raise StoreUnavailable(
        f"Hookline needs Redis 7.0 or later, or Valkey, but {problem}. "
        f"Install one {how}, or set redis_url."
    )


def memory_limit() -> int:
    """Half of the machine's or container's memory. Workers and Redis's forks need the rest."""
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # no cgroup, or one whose limit is "max"
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available // 2


class PrivateRedis:
    """`with PrivateRedis(folder) as server:` runs Redis at `server.url`, with its data in `folder`.

    Ctrl-C does not reach it, so workers can still record their last attempts.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or private_folder()).absolute()
        self.url = private_redis_url(self.folder)
        self._log_path = self.folder / "redis.log"
        self._revive_at = 0.0
        self._last_warning = ""

    @property
    def has_data(self) -> bool:
        return os.path.isdir(self.folder / "appendonlydir")

    def __enter__(self) -> Self:
        self._program = find_server()
        with ExitStack() as undo:
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                self.folder.chmod(0o700)
                (self.folder / ".gitignore").write_text("*\n")
                self._log = undo.enter_context(self._log_path.open("ab"))
            except OSError as error:
                raise StoreUnavailable(
                    f"cannot keep the private Redis's data in {self.folder}: {error.strerror}. "
                    "Run from a folder that you can write to, or set redis_url."
                ) from None
            self._lock()
            self._log.truncate(0)
            self._start()
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_WAIT)
        finally:
            self.process.close()
            self._log.close()

    def unless_running(self) -> AbstractContextManager[object]:
        """For a command that needs the data whether or not `hookline up` is running."""
        return nullcontext() if is_ready(self.url) else self

    def revive(self) -> None:
        """Start Redis again if it has died. Give this to `supervise` as its `watch`.

        It keeps trying, since whatever stops Redis, such as a full disk, may pass.
        """
        if (code := self.process.poll()) is None or time.monotonic() < self._revive_at:
            return
        is_full = is_disk_full(self.folder)
        if is_full:
            self._warn_once(
                f"the private Redis has stopped, because the disk of {self.folder} is full. "
                "Nothing accepted is lost. Free some space, and it will carry on."
            )
        elif not self._last_warning:
            log.warning("the private Redis ended with code %d; starting it again", code)
        self.process.close()
        try:
            self._start()
        except StoreUnavailable as error:
            if not is_full and not self._last_warning:
                self._warn_once(f"{error}\nIt will be tried again until it starts.")
        else:
            if self._last_warning and not is_full:
                self._last_warning = ""
                log.info("the private Redis is running again")
        self._revive_at = time.monotonic() + _REVIVE_EVERY * bool(self._last_warning)

    def _warn_once(self, message: str) -> None:
        if message != self._last_warning:
            self._last_warning = message
            log.warning("%s", message)

    def _lock(self) -> None:
        # Redis inherits the log as its output, so the lock lasts for as long as it can write data.
        deadline = time.monotonic() + _LOCK_WAIT
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(self._log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.05)
        raise StoreUnavailable(
            f"a private Redis is already running in {self.folder}. Stop the other `hookline up`, "
            "or add workers to it with `hookline worker`."
        )

    def _start(self) -> None:
        options = _OPTIONS | {
            "unixsocket": str(socket_path(self.folder)),
            "maxmemory": str(memory_limit()),
        }
        args = [part for name, value in options.items() for part in (f"--{name}", value)]
        self.process = ChildProcess(
            [self._program, *args], cwd=self.folder, stdout=self._log, stderr=self._log, umask=0o077
        )
        try:
            while not self._loaded():
                time.sleep(0.02)
        except BaseException:
            self.process.close()
            raise

    def _loaded(self) -> bool:
        if self.process.poll() is not None:
            if is_disk_full(self.folder):  # so its log cannot say why
                raise StoreUnavailable(
                    f"the private Redis did not start, because the disk of {self.folder} is full"
                )
            last = self._log_path.read_text(errors="replace").splitlines()[-3:]
            raise StoreUnavailable(
                "\n".join([f"the private Redis did not start. {self._log_path} ends:", *last])
            )
        return is_ready(self.url)
