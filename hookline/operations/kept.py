"""Merging what Redis and the archive keep of an event. Redis's copy is the newer one."""

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hookline import settings
from hookline.archive import current_archive, find_archive
from hookline.archive.connect import HOW_TO_GET_ONE
from hookline.archive.copying import ARCHIVER, catch_up
from hookline.errors import ArchiveUnavailable, NotFound, SettingsError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.gaps import allowing
from hookline.ledger.records import Record, State
from hookline.settings.values import format_duration

if TYPE_CHECKING:
    from hookline.archive.archive import Archive

#: Seconds that a reader spends copying changes, when no archiver runs.
_CATCH_UP = 1
_MAY_CHANGE = (State.PENDING, State.DEAD)


def recent_archive(needed_for: str) -> "Archive":
    """The archive, for a reader of its lists. With no worker running, the reader copies first."""
    archive = current_archive(needed_for)
    try:
        if not current_ledger().roles.is_held(ARCHIVER):
            # This login may be one that can only read.
            with suppress(ArchiveUnavailable), allowing(None):
                catch_up(archive, _CATCH_UP)
    except StoreUnavailable as error:
        current_ledger().shards.do_without_first(error)
    return archive


def drop_archived_payloads() -> None:
    """Call it after discarding. An archiver does this within a second, but there may be none."""
    with suppress(ArchiveUnavailable, SettingsError):
        recent_archive("this")


def kept_records(event_id: str, scope: str = "") -> list[Record]:
    """Oldest first. `has_body` says whether either store holds the payload.

    What Redis knows is returned even if the archive cannot be read.
    """
    live = current_ledger().deliveries.of_event(event_id, scope)
    try:
        archive = find_archive()
        rows = archive.log.of_events([event_id], scope) if archive else []
        archived = [row.record for row in rows if not row.record.lane.is_messages]
    except (ArchiveUnavailable, SettingsError):
        if not live:
            raise
        return live
    known = _without_unknown(merged(archived, live))
    return sorted(known, key=lambda r: (r.created_at, r.destination))


def as_of_now(archived: list[Record]) -> list[Record]:
    """The same deliveries in order, with the latest changes to those that had not ended."""
    live = current_ledger().deliveries.get_many({r.ref for r in archived if r.state in _MAY_CHANGE})
    return _without_unknown(merged(archived, live)[: len(archived)])


def _without_unknown(records: list[Record]) -> list[Record]:
    """In a partial view, the archive alone cannot tell what has become of some deliveries."""
    is_left_out = current_ledger().shards.is_left_out
    return [r for r in records if not (r.state in _MAY_CHANGE and is_left_out(r.lane))]


def merged(archived: list[Record], live: list[Record]) -> list[Record]:
    """The archived records in order, and then the live ones that the archive lacks."""
    found = {(record.ref, record.created_at): record for record in archived}
    latest = {ref: (ref, created_at) for ref, created_at in sorted(found)}
    for record in live:
        key = latest.get(record.ref) if record.is_mark else (record.ref, record.created_at)
        if key is None or (old := found.get(key)) is None:
            found[record.ref, record.created_at] = record
            continue
        gone = record.erased or record.state is State.DISCARDED
        if record.is_mark:
            ending = {"state": record.state, "ended_at": record.ended_at, "due_at": None}
            record = replace(old, cause=None, erased=old.erased or record.erased, **ending)
        is_archived = old.has_body and old.digest == record.digest
        found[key] = replace(record, has_body=(record.has_body or is_archived) and not gone)
    return list(found.values())


def body_of(record: Record) -> bytes | None:
    """From Redis if it is there, and otherwise from the archive."""
    if not record.has_body:
        return None
    if (body := current_ledger().deliveries.body(record)) is not None:
        return body
    if (archive := find_archive()) is None:
        return None
    for id, row in archive.log.of_events([record.event_id], record.lane.scope):
        if (row.ref, row.created_at) == (record.ref, record.created_at):
            return archive.payloads.of_delivery(id)
    return None


def no_such_event(event_id: str) -> NotFound:
    now = settings.current()
    kept = format_duration(max(now.retention, now.archive.retention if now.has_archive else 0))
    why = (
        f"there is no event {event_id[:200]!r}: check the id's spelling and case; "
        f"if those are right, it never came, or it ended over {kept} ago"
    )
    if (archive := find_archive()) is None:
        return NotFound(why)
    ids = archive.log.event_ids(event_id, 6)
    listed = ", ".join(ids[:5]) + ", …" * (len(ids) > 5)
    return NotFound(f"{why}. These ids start with it: {listed}" if ids and event_id else why)


def why_no_payload() -> str:
    """Raises ArchiveUnavailable if the payload may be in an archive that cannot be read."""
    if (archive := find_archive()) is None:
        return f"with no archive, only pending and dead events keep one. {HOW_TO_GET_ONE}"
    archive.space.used()
    return "it was erased or discarded, is past the archive's limits, or `keep_payloads` is false"
