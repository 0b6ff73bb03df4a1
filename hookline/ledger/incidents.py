"""Incidents, and the page of each. A dead letter opens or joins its incident in Lua.

An incident and its page are in the shard of its lane, or else in the first. Storms are counted in
the first shard, which keeps a copy of each member that is from another. See lua/storm.lua.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import Condition, Incident, Record, decode_incident
from hookline.ledger.shards import Shards, Subject

#: Seconds for which a page is kept after its incident resolves, as the incident itself is.
KEEP_PAGE = 30 * 86400
#: Milliseconds between the pages of one owner's storms, at least.
FOLLOW_UP_AFTER = 600_000

_CONDITION, _STORM = Script("condition"), Script("storm")
_PER_CALL, _HOMES_KEPT = 200, 10_000
#: The id prefix of a copy that represents another shard's incident in a storm.
_COPY = "copy:"
_PAGED, _RESOLVED = "paged:", "resolved:"


class StoredPage(NamedTuple):
    #: As JSON. None until the terminal hook has composed it.
    page: bytes | None
    #: The pagers that have accepted it, and those that have been told that it is over.
    paged: set[str]
    resolved: set[str]


class Notice(NamedTuple):
    """What a record on the `dead_letter` queue asks of the terminal hook."""

    incident_id: str
    resolve: bool

    @classmethod
    def of(cls, record: Record) -> "Notice":
        incident_id = record.event_id.removeprefix("incident:")
        return cls(incident_id, record.destination == "hookline:resolve")


class Incidents(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        #: The shard of each recently read incident, because an id does not show its shard.
        self._homes: dict[str, Database] = {}

    def get(self, id: str) -> Incident | None:
        return next(iter(self.get_many([id])), None)

    def get_many(self, ids: Sequence[str]) -> list[Incident]:
        """Those that exist, in order."""
        ids = [id for id in ids if not id.startswith(_COPY)]
        found = self._shards.find(ids, self._homes.get, self._read)
        if self._shards.count > 1:
            with suppress(StoreUnavailable):
                self._add_storms([it for it in found if it.lane and not it.storm])
        return found

    def _read(self, db: Database, ids: Sequence[str]) -> list[Incident | None]:
        packed = db.command("MGET", *(db.key("incident", id) for id in ids)) if ids else []
        found = [decode_incident(each) if each else None for each in packed]
        if len(self._homes) > _HOMES_KEPT:
            self._homes.clear()
        self._homes.update({incident.id: db for incident in found if incident})
        return found

    def _add_storms(self, incidents: list[Incident]) -> None:
        """Only its copy knows that an incident of another shard is in a storm."""
        copies = self._read(self._first, [_COPY + incident.id for incident in incidents])
        for incident, copy in zip(incidents, copies, strict=True):
            incident.storm = copy.storm if copy else None

    def shard_of(self, id: str) -> Database:
        """The first, if there is no such incident."""
        if self._shards.count > 1 and id not in self._homes:
            self._shards.ask([id], self._homes.get, self._read)
        return self._homes.get(id) or self._first

    def latest(self, offset: int, limit: int, *, include_resolved: bool = False) -> list[Incident]:
        key = ["incidents" if include_resolved else "open_incidents"]
        return self.get_many([id for id, _ in self._shards.ranked(key, offset, limit, True)])

    def count_open(self) -> int:
        return sum(self._shards.gather(lambda db: db.command("ZCARD", db.key("open_incidents"))))

    def scan_open(self, cursor: int, count: int) -> tuple[int, list[Incident]]:
        """The next cursor, and about `count` open incidents. A scan starts at 0."""

        def step(db: Database, cursor: int, count: int) -> tuple[int, list[Incident]]:
            cursor, found = db.command("ZSCAN", db.key("open_incidents"), cursor, "COUNT", count)
            return cursor, list(filter(None, self._read(db, [id.decode() for id, _ in found])))

        return self._shards.scan(cursor, count, step)

    def current(self, cause: str) -> list[Incident]:
        """For each lane or index, and the deployment, the latest open incident with this cause."""
        return self._current(lambda field: field.endswith(f"|{cause}"))

    def current_like(self, *starts: str) -> list[Incident]:
        """`current`, for every cause that starts in one of these ways."""
        return self._current(lambda field: field.rpartition("|")[2].startswith(starts))

    def wide_conditions(self) -> list[Incident]:
        """The open conditions of indexes and of the whole deployment, newest first."""
        found = self._current(lambda field: field.startswith(("|", "index:")))
        return sorted((i for i in found if i.is_condition), key=lambda i: -i.opened_at)

    def _current(self, wanted: Callable[[str], bool]) -> list[Incident]:
        """Of the shards that are up."""

        def find_in(db: Database) -> list[Incident | None]:
            fields = db.scan_hash(db.key("current_incidents"))
            return self._read(db, list({id.decode() for field, id in fields if wanted(field)}))

        return list(filter(None, chain(*self._shards.each_up(find_in))))

    def set_condition(
        self,
        condition: Condition,
        detail: str | None,
        *,
        lane: LaneId | None = None,
        index: str | None = None,
        owner: str | None = None,
    ) -> Incident | None:
        """Opens or updates the condition's incident. With no detail, resolves it."""
        about = {"lane": lane or "", "index": index, "owner": owner}
        db = self._shards.of(lane) if lane else self._first
        packed = db.run(_CONDITION, {"condition": condition, "detail": detail, **about})
        return decode_incident(packed) if packed else None

    def joins_storm(self, id: str, owner: str) -> bool:
        """Counts an incident that is about to page. True if a storm's page stands for it."""
        args, own = {"step": "admit", "id": id, "owner": owner}, self.shard_of(id)
        packed = own is not self._first and own.command("GET", own.key("incident", id))
        if packed and not decode_incident(packed).storm:
            # While the first shard is down, each of the others counts storms of its own.
            with suppress(StoreUnavailable):
                return bool(self._first.run(_STORM, args | {"id": _COPY + id}, packed))
        return bool(own.run(_STORM, args))

    def leave_storm(self, id: str) -> None:
        """For a resolved incident. One that shares its storm's shard has left it already."""
        if self.shard_of(id) is not self._first:
            self._first.run(_STORM, {"step": "leave", "id": _COPY + id, "owner": ""})

    def seal(self, storm: str, owner: str) -> float:
        """Closes a storm to new incidents and returns 0, or returns the seconds until it may."""
        args = {"step": "seal", "id": storm, "owner": owner, "apart": FOLLOW_UP_AFTER}
        return int(self.shard_of(storm).run(_STORM, args)) / 1000

    def defer(self, storm: str, owner: str, ids: Sequence[str]) -> None:
        """Takes incidents out of a sealed storm. The open ones join its follow-up."""
        db, args = self.shard_of(storm), {"step": "defer", "id": storm, "owner": owner}
        for start in range(0, len(ids), _PER_CALL):
            db.run(_STORM, args | {"members": ids[start : start + _PER_CALL]})

    def members_of(self, storm: Incident) -> Iterator[Incident]:
        """Oldest first. A copy stands in for one whose shard is down."""
        db = self.shard_of(storm.id)
        span = storm.since or storm.opened_at, storm.last_at, "BYSCORE"
        lists = db.key("incidents"), db.key("incidents", "copies")
        rows = sorted(row[::-1] for key in lists for row in db.scored_members(key, *span))
        for start in range(0, len(rows), _PER_CALL):
            nearby = self._read(db, [id for _, id in rows[start : start + _PER_CALL]])
            yield from self._originals([it for it in nearby if it and it.storm == storm.id])

    def _originals(self, members: list[Incident]) -> list[Incident]:
        copies = [member for member in members if member.id.startswith(_COPY)]
        for copy in copies:
            copy.id = copy.id.removeprefix(_COPY)
        parts = self._shards.split(copies, lambda it: self._shards.of(it.lane) if it.lane else None)
        found = self._shards.try_each(lambda db: self._read(db, [c.id for c in parts[db]]), parts)
        originals = {it.id: it for own in found if isinstance(own, list) for it in own if it}
        return [replace(originals.get(it.id, it), storm=it.storm) for it in members]

    def pages(self, ids: Sequence[str]) -> list[StoredPage]:
        rows = self._shards.ask(
            ids,
            self.shard_of,
            lambda db, own: db.pipeline(("HGETALL", db.key("page", id)) for id in own),
        )
        return [_stored_page(row) for row in rows]

    def page(self, id: str) -> StoredPage:
        [row] = self._on_page(id, "HGETALL")
        return _stored_page(dict(zip(row[::2], row[1::2], strict=True)))

    def save_page(self, id: str, page: bytes) -> None:
        self._on_page(id, "HSET", "page", page.decode())

    def mark_page_accepted(self, id: str, pager: str, *, resolve: bool) -> None:
        field = (_RESOLVED if resolve else _PAGED) + pager
        self._on_page(id, "HSET", field, 1)

    def expire_page(self, id: str) -> None:
        self._on_page(id, "EXPIRE", KEEP_PAGE)

    def _on_page(self, id: str, command: str, *args: str | int) -> list[Any]:
        db = self.shard_of(id)
        return db.transaction((command, db.key("page", id), *args))


def _stored_page(row: dict[bytes, bytes]) -> StoredPage:
    def pagers(mark: str) -> set[str]:
        return {f.removeprefix(mark) for f in map(bytes.decode, row) if f.startswith(mark)}

    return StoredPage(row.get(b"page"), pagers(_PAGED), pagers(_RESOLVED))
