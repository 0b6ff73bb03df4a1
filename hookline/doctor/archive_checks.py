"""Doctor's checks of the archive: that it can be written, keeps up, and has room."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hookline import settings
from hookline.archive import find_archive
from hookline.archive.connect import HOW_TO_GET_ONE
from hookline.archive.copying import ARCHIVER, redis_memory
from hookline.doctor.finding import Finding
from hookline.errors import ArchiveUnavailable
from hookline.ledger import current_ledger
from hookline.operations.memory import format_bytes
from hookline.settings.archive import SQLITE_MAX_SIZE
from hookline.settings.values import format_duration

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

#: Seconds for which a change may wait to be copied before that is a warning, and a problem.
_LATE, _STUCK = 30, 600


def findings() -> Iterator[Finding]:
    try:
        if (archive := find_archive()) is None:
            yield _without_archive()
            return
        with archive.locked():
            found = [*_lag(), *_space(archive)]
        used = format_bytes(archive.space.used())
        yield from found or [Finding("archive", "ok", f"{archive.name} holds {used} and keeps up")]
    except ArchiveUnavailable as error:
        fix = "Deliveries go on, and their history waits in Redis for as long as there is room."
        yield Finding("archive", "problem", str(error), fix)


def _without_archive() -> Finding:
    if current_ledger().changes.archive():
        return Finding(
            "archive",
            "problem",
            "the deployment has an archive, but these settings name none",
            "Set [archive] url as the workers have it, or run `hookline archive detach`.",
        )
    summary = "there is none, so `log` and `resend` do not work and delivered payloads are dropped"
    return Finding("archive", "ok", f"{summary}. {HOW_TO_GET_ONE}")


def _lag() -> Iterator[Finding]:
    ledger = current_ledger()
    backlog, now = ledger.changes.backlog(), ledger.now()
    if (late := (now - (backlog.oldest_at or now)) / 1000) > _LATE:
        is_running = ledger.roles.is_held(ARCHIVER)
        yield Finding(
            "archive",
            "problem" if late > _STUCK else "warning",
            f"{backlog.count:,} changes wait to be copied, the oldest for {format_duration(late)}",
            "See the workers' log for `hookline.archive`, and the database's load."
            if is_running
            else "Start `hookline worker` with these settings.",
        )


def _space(archive: "Archive") -> Iterator[Finding]:
    wanted, space = settings.current().archive, archive.space
    used, limit = space.used(), space.limit(wanted.max_size, redis_memory())
    if limit is None:
        return
    fix = "Raise [archive] max_size, or lower its retention."
    if archive.path and limit < (wanted.max_size or SQLITE_MAX_SIZE):
        fix = f"Free some space on the disk of {archive.path}."
    held = (current_ledger().now() - space.trimmed_to()) / 1000
    if used > limit:
        summary = f"it holds {format_bytes(used)}, and its limit is {format_bytes(limit)}"
        yield Finding("archive", "warning", f"{summary}; pending and dead deliveries stay", fix)
    elif held < wanted.retention and used > limit / 2:
        summary = f"its {format_bytes(limit)} hold only the last {format_duration(held)}"
        kept = format_duration(wanted.retention)
        yield Finding("archive", "warning", f"{summary}, and retention is {kept}", fix)
