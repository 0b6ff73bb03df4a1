"""What goes wrong with the archive in a fault run."""

import errno
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil

from hookline import dlq, operations, send_many
from hookline.archive import current_archive
from hookline.archive.copying import ARCHIVER
from hookline.ledger import current_ledger
from hookline.ledger.records import Queue
from tests.faults import archiver
from tests.faults.faults import Site
from tests.support.ledger import client, key
from tests.support.waiting import eventually

#: How long each kind lasts at least and at most, in lease times.
KINDS = {
    "kill_archiver": (0, 0),
    "lose_database": (1, 1.5),
    "second_archiver": (0.5, 1),
    "race_copies": (1.5, 2),
}
if hasattr(psutil, "RLIMIT_FSIZE"):  # not on macOS
    KINDS["fill_disk"] = (0.5, 1)


class ArchivedSite(Site):
    """`postgres` is the archive's server, if it has one."""

    def __init__(self, *site, options, postgres):
        super().__init__(*site)
        self._options, self._postgres = options, postgres
        self.may_trim = bool(options.small_disk)
        self._chance = random.Random(options.seed)

    def _send(self, destination):
        event = {"destination": destination, "event_id": f"extra-{len(self.extra)}"}
        event |= {"payload": self._chance.randbytes(300), "ordering_key": None}
        send_many([event | {"content_type": "application/octet-stream"}])
        self.extra.append(event)
        return event["event_id"]

    def _deliver_one(self):
        """Proves that deliveries go on. Returns the ref.

        It waits behind its lane's backlog, so the time allowed starts anew with each delivery.
        """
        ref, ledger = f"steady|{self._send('steady')}", current_ledger()

        def delivered():
            return ledger.stats.totals()[Queue.WEBHOOKS]["delivered"]

        while True:
            before = delivered()
            if ledger.deliveries.get(ref).state == "delivered":
                return ref
            eventually(lambda: delivered() != before, self._options.lease + 30, 0.1)  # noqa: B023

    def _stay_unarchived(self, seconds):
        """Delivers meanwhile. True if the archive could not copy in all that time."""
        ref = self._deliver_one()
        time.sleep(seconds)
        self._deliver_one()
        is_waiting = not current_ledger().deliveries.get(ref).is_mark
        self.actions["outages"] += is_waiting
        return is_waiting

    def _archivers(self):
        """The workers' own. The list is empty until one of them has the role."""
        found = []
        for worker in self.started:
            with suppress(psutil.Error):
                children = psutil.Process(worker.process.pid).children()
                found += [one for one in children if "hookline.worker.archiver" in one.cmdline()]
        return found

    @contextmanager
    def _another_archiver(self, how):
        argv = [sys.executable, "-P", archiver.__file__, how]
        with (
            (self.folder / "archivers.log").open("ab") as log,
            subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=log) as process,
        ):
            try:
                process.stdout.readline()
                yield process
                process.terminate()  # a late copy may be the last thing that it does
                process.wait(60)
            finally:
                process.kill()

    def kill_archiver(self, _):
        """The running one dies at any moment, and its successor just after a commit."""
        how = "hasty" if self._options.without == "commit-first" else "doomed"
        client().set(key("lock", ARCHIVER), how, px=60_000)
        for process in self._archivers():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with self._another_archiver(how) as doomed:
            self._deliver_one()
            assert doomed.wait(60) == -signal.SIGKILL

    def second_archiver(self, seconds):
        with self._another_archiver("slow") as second:
            time.sleep(seconds)
            assert second.poll() is None

    def lose_database(self, seconds):
        """PostgreSQL is stopped. SQLite has no server, so another program keeps it locked."""
        with ExitStack() as stack:
            if self._postgres:
                self._postgres.stop()
                stack.callback(self._postgres.start)
            else:
                other = sqlite3.connect(current_archive().path, timeout=60)
                stack.enter_context(closing(other)).execute("BEGIN IMMEDIATE")
            assert self._stay_unarchived(seconds)

    def fill_disk(self, seconds):
        """Without a small disk to fill, the system refuses the archiver's every write to a file."""
        if self._options.small_disk:
            ballast = self._options.small_disk / "ballast"
            try:
                _fill(ballast)
                self._stay_unarchived(seconds)  # it may get by with the room that it has
            finally:
                ballast.unlink()
            return
        for process in (archivers := eventually(self._archivers, 60)):
            limits = process.rlimit(psutil.RLIMIT_FSIZE)
            process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        self._stay_unarchived(seconds)  # PostgreSQL is not affected, and nor is a successor
        for process in archivers:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, limits)

    def race_copies(self, seconds):
        """Replays, resends and erases the latest events, while stale copies of them are written."""
        chance, sent = self._chance, []
        with self._another_archiver("slow"):
            until = time.monotonic() + seconds
            while time.monotonic() < until or len(sent) < 20:
                sent.append(self._send(chance.choice(["steady", "steady", "locked"])))
                time.sleep(chance.uniform(0, 0.1))
                chosen = [chance.choice(sent[-8:])]
                if chance.random() < 0.7:
                    self.actions["replayed"] += dlq.replay(dlq.Filter(event_ids=chosen)).count
                    again = operations.resend(operations.LogFilter(event_ids=chosen))
                    self.actions["resent"] += again.count
                if chance.random() < 0.3:
                    operations.erase(*chosen)
                    self.erased.update(chosen)
                    self.actions["erased"] += 1


def _fill(path):
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**16))
        except OSError as error:
            assert error.errno == errno.ENOSPC
