"""What the test servers share: one child process, its log, and waiting until it answers."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.waiting import eventually, free_port


class MissingProgram(Exception):
    """The server's program is not installed. The message says how to get it."""


class ServerProcess:
    """A server on a free loopback port. It keeps its port and data across restarts.

    Subclasses give `command()` and `answers()`. A `with` block starts and closes it.
    """

    stop_signal = signal.SIGTERM
    start_timeout = 60

    def __init__(self, dir):
        self.dir = Path(dir)
        self.dir.mkdir(parents=True, exist_ok=True)
        self.log = self.dir / "server.log"
        self.port = free_port()
        self.process = None
        self.popen_options = {}

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Start it unless it is running, and wait until it answers."""
        if self.running:
            return self
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.popen_options,
            )
        try:
            eventually(self._ready, self.start_timeout)
        except BaseException:
            self.kill()
            raise
        return self

    def _ready(self):
        if not self.running:
            tail = self.log.read_text(errors="replace")[-3000:]
            raise RuntimeError(f"{type(self).__name__} ended while starting:\n{tail}")
        return self.answers()

    def stop(self):
        """Shut down cleanly."""
        if self.running:
            self.process.send_signal(signal.SIGCONT)  # a test may have frozen it
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        """Crash: SIGKILL, with no chance to save."""
        if self.running:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self.kill()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


class UnprivilegedServer(ServerProcess):
    """For programs that refuse to run as root: under root, they run as `nobody`.

    `nobody` cannot enter pytest's temp folders, so each server makes its own. `close()` removes it.
    """

    def __init__(self):
        super().__init__(tempfile.mkdtemp(prefix="hookline-test-"))
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.popen_options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.hand_over()

    def hand_over(self):
        """Give the folder and all that is in it to the server's user."""
        if "user" in self.popen_options:
            for path in [self.dir, *self.dir.rglob("*")]:
                os.chown(path, self.popen_options["user"], self.popen_options["group"])

    def close(self):
        super().close()
        shutil.rmtree(self.dir, ignore_errors=True)
