"""How much space the archive takes, and how much it may take."""

import shutil

from hookline.archive.database import LOCK_TIMEOUT, Database
from hookline.archive.tables import summary
from hookline.settings.archive import SQLITE_MAX_SIZE

#: A SQLite archive leaves free a twentieth of its disk or this much, whichever is less.
_DISK_RESERVE = 2**30


class Space:
    def __init__(self, db: Database) -> None:
        self._db = db

    def used(self) -> int:
        """Bytes. For PostgreSQL it is an estimate, without the space that vacuuming will free."""
        if self._db.path is None:
            return int(self._db.summary().size)
        pragma = self._db.pragma
        return int((pragma("page_count") - pragma("freelist_count")) * pragma("page_size"))

    def limit(self, max_size: int | None, redis_memory: int) -> int | None:
        """The bytes that it may use: `max_size`, or less if its disk is short of space."""
        if self._db.path is None:
            return max_size
        return min(max_size or SQLITE_MAX_SIZE, self.disk_limit(redis_memory))

    def disk_limit(self, redis_memory: int) -> int:
        """The size up to which a SQLite file may grow.

        Redis may be on the same disk, and needs space for a second copy of its data while it
        rewrites its log. The limit is never below the file's size, so that another program that
        fills the disk makes the archive reuse its own pages, and not drop its history.
        """
        assert self._db.path is not None
        disk = shutil.disk_usage(self._db.path.parent)
        reserve = min(disk.total // 20, _DISK_RESERVE) + 2 * redis_memory
        size = int(self._db.pragma("page_count") * self._db.pragma("page_size"))
        return size + max(disk.free - reserve, 0)

    def stop_at_disk_limit(self, redis_memory: int) -> None:
        """Makes the writes of this transaction fail rather than take the disk's last space."""
        if self._db.path:
            pages = self.disk_limit(redis_memory) // self._db.pragma("page_size")
            self._db.pragma(f"max_page_count = {pages}")

    def shrink_to(self, size: int) -> bool:
        """Gives some free pages back to the disk, if a SQLite file is larger. True if it did."""
        if self._db.path is None:
            return False
        pragma = self._db.pragma
        excess = pragma("page_count") - size // pragma("page_size")
        if (pages := min(excess, pragma("freelist_count"), 2000)) <= 0:
            return False
        pragma(f"incremental_vacuum({pages})")
        return bool(pragma("auto_vacuum"))

    def overwrite_dropped(self, wait: float = LOCK_TIMEOUT) -> None:
        """Empties SQLite's write-ahead log, which holds earlier versions of pages."""
        if self._db.path:
            self._db.empty_log(wait)

    def trimmed_to(self) -> int:
        """The time of acceptance up to which deliveries have gone for lack of space, or 0."""
        return int(self._db.summary().trimmed_to)

    def note_trimmed(self, time: int) -> None:
        with self._db.writing() as connection:
            later = summary.update().where(summary.c.trimmed_to < time)
            connection.execute(later.values(trimmed_to=time))
