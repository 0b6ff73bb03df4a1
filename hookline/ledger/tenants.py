"""Tenants: one hash for each, with its destinations, so that no read or change involves another."""

from collections.abc import Collection, Mapping, Sequence
from hashlib import sha1
from typing import Literal, NamedTuple

from hookline.ledger.database import Database, Script
from hookline.ledger.lane_id import LaneId
from hookline.ledger.replicas import for_revocations
from hookline.ledger.shards import Subject

_READ, _SWAP, _PURGE = Script("read_tenants"), Script("swap_tenant"), Script("purge_tenant")
_DESTINATION = "destination:"
_LANES_PER_CALL, _READS_PER_CALL = 100, 1000
#: Follows a deleted tenant's scope in `deleted_tenants` while it waits for its second purge.
_AGAIN = " again"


class TenantHash(NamedTuple):
    #: It changes with every change to the tenant or to one of its destinations.
    version: str
    account: bytes
    destinations: dict[str, bytes]


class Purge(NamedTuple):
    scope: str
    is_second: bool


class Tenants(Subject):
    def read(self, versions: Mapping[str, str]) -> list[TenantHash | bool]:
        """For each id or uid: False if it names no tenant, or True if its version is current."""
        names, known, replies = list(versions), list(versions.values()), []
        for start in range(0, len(names), _READS_PER_CALL):
            some = slice(start, start + _READS_PER_CALL)
            replies += self._first.run(_READ, {"names": names[some], "versions": known[some]})
        return [as_tenant_hash(each) if isinstance(each, list) else bool(each) for each in replies]

    def swap(
        self,
        scope: str,
        read: str,
        version: str,
        *,
        uid: str | None = None,
        account: bytes | None = None,
        destinations: Mapping[str, bytes | None] | None = None,
    ) -> Literal["done", "stale", "taken"]:
        """See lua/swap_tenant.lua. A destination that is None is removed."""
        fields = {_DESTINATION + name: it or b"" for name, it in (destinations or {}).items()}
        fields["account"] = account or b""
        args = {"id": LaneId.messages(scope).tenant, "scope": scope, "read": read}
        args |= {"uid": uid} if uid else {}
        texts = {field: value.decode() for field, value in fields.items()}
        # The tenant's own shard is updated first, so that it never confirms an outdated version.
        own = self._shard_of(scope)
        forget = "HDEL", own.key("tenant_versions"), scope
        own.transaction(("HSET", own.key("tenant_versions"), scope, version) if version else forget)
        change = {"version": version, "fields": texts}
        answer = self._first.run(_SWAP, args | change, replicas=for_revocations(), check_first=True)
        if answer != b"done":
            own.transaction(forget)
        elif not version and own is not self._first:
            # Its own shard must know too. See lua/lib/outcomes.lua.
            self._shards.try_each(lambda db: db.transaction(_listing(db, scope, 0)), [own])
        return "done" if answer == b"done" else "stale" if answer == b"stale" else "taken"

    def is_latest(self, scope: str, version: str) -> bool:
        """Asks the tenant's own shard if this is the latest version, while the first is down."""
        if not self._shards.are_several or (own := self._shard_of(scope)) is self._first:
            return False
        return bool(own.command("HGET", own.key("tenant_versions"), scope) == version.encode())

    def ids(self, after: str | None, count: int, descending: bool) -> list[str]:
        return self._first.members_after(self._first.key("tenants"), after, count, descending)

    def count(self) -> int:
        return int(self._first.command("ZCARD", self._first.key("tenants")))

    def accounts(self, ids: Sequence[str]) -> list[bytes]:
        """Of those that exist, in order."""
        reads = (("HGET", self._first.key("tenant", id), "account") for id in ids)
        return list(filter(None, self._first.pipeline(reads)))

    def living(self, scopes: Collection[str]) -> set[str]:
        """Those of the scopes whose tenant has not been deleted."""
        found = self._shards.unless_first_is_down(lambda: self._existing(scopes))
        return {it for it in scopes if not self._is_being_purged(it)} if found is None else found

    def _is_being_purged(self, scope: str) -> bool:
        """Its own shard knows by the end of the first purge, so the second leaves nothing."""
        db = self._shard_of(scope)
        listed = db.command("ZMSCORE", db.key("deleted_tenants"), scope, scope + _AGAIN)
        return any(at is not None for at in listed)

    def _existing(self, scopes: Collection[str]) -> set[str]:
        keys = [self._first.key("tenant", LaneId.messages(scope).tenant or "") for scope in scopes]
        found = self._first.transaction(*(("HGET", key, "scope") for key in keys)) if keys else []
        return {scope.decode() for scope in found if scope}.intersection(scopes)

    def due_purges(self, now: int, count: int) -> list[Purge]:
        key = self._first.key("deleted_tenants")
        members = self._first.members(key, "-inf", now, "BYSCORE", "LIMIT", 0, count)
        return [Purge(each.removesuffix(_AGAIN), each.endswith(_AGAIN)) for each in members]

    def schedule_purge(self, done: Purge, following: Purge | None, at: int) -> None:
        for db in dict.fromkeys((self._shard_of(done.scope), self._first)):
            added = [_listing(db, _member(following), at)] if following else []
            db.transaction(("ZREM", db.key("deleted_tenants"), _member(done)), *added)

    def _shard_of(self, scope: str) -> Database:
        """Where its lanes are. The tenant itself is in the first shard."""
        return self._shards.of(LaneId.messages(scope))

    def lanes_of(self, scope: str) -> list[LaneId]:
        """Every lane of the tenant that has state or limits, even a removed destination's."""
        db = self._shard_of(scope)
        hashes = map(db.key, ("lanes", "limits"))
        found = {text for key in hashes for text, _ in db.scan_hash(key, match=f"{scope}/*")}
        return [LaneId.parse(text) for text in found]

    def drop_lanes(self, lanes: Sequence[LaneId]) -> bool:
        """Deletes those of a deleted tenant's lanes that are empty. True if all of them were."""
        starts = range(0, len(lanes), _LANES_PER_CALL)
        return not sum(
            self._shards.of(lanes[0]).run(_PURGE, {"lanes": lanes[start : start + _LANES_PER_CALL]})
            for start in starts
        )


def all_scopes(db: Database) -> list[str]:
    """Those of the tenants that exist. `db` is the first shard."""
    reads = (("HGET", db.key("tenant", id), "scope") for id in db.members(db.key("tenants"), 0, -1))
    return [scope.decode() for scope in db.pipeline(reads) if scope]


def digest_of_scope(scope: str) -> str:
    """What is kept of a deleted tenant. lua/swap_tenant.lua makes the same."""
    return sha1(scope.encode(), usedforsecurity=False).hexdigest()


def _listing(db: Database, member: str, at: int) -> tuple[str | int, ...]:
    return "ZADD", db.key("deleted_tenants"), at, member


def _member(purge: Purge) -> str:
    return purge.scope + _AGAIN * purge.is_second


def as_tenant_hash(row: list[bytes]) -> TenantHash:
    fields = dict(zip(map(bytes.decode, row[::2]), row[1::2], strict=True))
    destinations = {
        field.removeprefix(_DESTINATION): value
        for field, value in fields.items()
        if field.startswith(_DESTINATION)
    }
    return TenantHash(fields["version"].decode(), fields["account"], destinations)
