"""Giving a round an archive, and watching it."""

import time

import psutil

from benchmarks.harness.measures import Figures, cpu_seconds
from benchmarks.harness.rig import InvalidRound, Rig
from hookline.archive import current_archive
from hookline.archive.query import Query
from hookline.ledger.records import State
from tests.support.postgres_server import PostgresServer

SQLITE = "sqlite:///archive.sqlite"


def use_archive(rig: Rig, url: str) -> None:
    """Adds it to the settings, with room for all that a round sends, and creates its tables."""
    with (rig.dir / "hookline.toml").open("a") as settings:
        settings.write(f'[archive]\nurl = "{url}"\nmax_size = "100GB"\n')
    rig.call(delivered_rows)


def delivered_rows() -> int:
    return sum(1 for _ in current_archive().log.ids(Query(states=[State.DELIVERED])))


def marks(rig: Rig) -> int:
    """The deliveries that have ended, been copied and been shrunk."""
    return int(rig.redis.client().hget("hookline:totals", "marks") or 0)


def seconds_behind(rig: Rig) -> float:
    """The age of the oldest ended delivery that is yet to be copied."""
    oldest = rig.redis.client().zrange("hookline:ended", 0, 0, withscores=True)
    return float(time.time() - oldest[0][1] / 1000) if oldest else 0


def check_archived(rig: Rig, count: int) -> None:
    rig.until(lambda: marks(rig) >= count, f"{count:,} deliveries to be archived", interval=0.2)
    if (rows := rig.call(delivered_rows)) != count:
        raise InvalidRound(f"the archive has {rows} deliveries of {count}")


def archive_bytes() -> int:
    return current_archive().space.used()


class WatchedArchive:
    """An archive of the kind named, "sqlite" or "postgresql", during a round of deliveries."""

    def __init__(self, rig: Rig, kind: str) -> None:
        self._rig, self._database = rig, []
        #: Seconds, at the latest call of `cpu`.
        self.behind = 0.0
        if kind == "postgresql":
            server = rig.enter_context(PostgresServer())
            self._database.append(psutil.Process(server.pid))
        use_archive(rig, server.create_database() if self._database else SQLITE)

    def cpu(self, workers: list[psutil.Process]) -> Figures:
        """CPU seconds so far, under the names of the figures that they become."""
        self.behind = seconds_behind(self._rig)
        children = (child for worker in workers for child in worker.children())
        archivers = [child for child in children if "hookline.worker.archiver" in child.cmdline()]
        database = {"database_us": cpu_seconds(self._database)} if self._database else {}
        return {"archiver_us": cpu_seconds(archivers)} | database

    def check(self, count: int) -> Figures:
        check_archived(self._rig, count)
        return {"behind_ms": self.behind * 1e3, "row_bytes": self._rig.call(archive_bytes) / count}
