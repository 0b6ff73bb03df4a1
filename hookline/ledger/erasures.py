"""The latest erasures, remembered for the copies that were out of reach: backups and outboxes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import sha256

from hookline.ledger.changes import REQUEST_ERASURE, Erasure, read_erasures
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import ref_of
from hookline.ledger.replicas import for_revocations
from hookline.ledger.scanning import scan
from hookline.ledger.server import time_of
from hookline.ledger.shards import Subject
from hookline.ledger.tenants import all_scopes

#: How many are remembered for outboxes. Every shard has a copy.
_KEPT_FOR_OUTBOXES = 50_000
#: The member whose time is that of the latest erasure that a list has dropped.
_FORGOTTEN = ""
#: Begins a member whose tenant and event id have been replaced by their digests.
_HIDDEN = "#"


class Erasures(Subject):
    def since(self, at: int) -> list[Erasure]:
        """Returns the erasures requested at or after `at`, apart from those of deleted tenants."""
        return [it for it in self._listed(at) if it.event_id and not _is_hidden(it)]

    def _listed(self, at: int) -> list[Erasure]:
        return read_erasures(self._first, "erased", at, "+inf", "BYSCORE")

    def forgotten_until(self) -> int | None:
        """The time of the latest erasure that `since` no longer knows, if there is one."""
        at = self._first.command("ZSCORE", self._first.key("erased"), _FORGOTTEN)
        return None if at is None else int(float(at))

    def hide_tenant(self, scope: str) -> None:
        """Keeps only digests of a deleted tenant's erasures, in case a restore brings it back."""
        db, key, cursor = self._first, self._first.key("erased"), None
        pattern = ref_of(LaneId.messages(scope).text, "*")
        while cursor != 0:
            cursor, found = db.command("ZSCAN", key, cursor or 0, "MATCH", pattern, "COUNT", 1000)
            for member, at in found:
                ref = member.decode()
                hidden = ref_of(_HIDDEN + _digest(scope), _digest(ref.partition("|")[2]))
                db.transaction(("ZADD", key, "GT", int(at), hidden), ("ZREM", key, ref))

    def of_restored_tenants(
        self, at: int, archived_ids: Callable[[str], Iterable[str]]
    ) -> Iterator[Erasure]:
        """The erasures that `since` leaves out, for the deleted tenants that exist again.

        `archived_ids` gives the event ids that the archive has for a tenant's scope.
        """
        hidden: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for each in filter(_is_hidden, self._listed(at)):
            hidden[(each.destination or "").removeprefix(_HIDDEN)][each.event_id] = each.at
        scopes = [it for it in all_scopes(self._first) if _digest(it) in hidden] if hidden else []
        wanted = {digest for scope in scopes for digest in hidden[_digest(scope)]}
        live = [id for id in self._live_ids() if _digest(id) in wanted] if scopes else []
        for scope in scopes:
            times = hidden[_digest(scope)]
            for id in (*live, *archived_ids(scope)):
                if erased_at := times.get(_digest(id)):
                    yield Erasure(id, LaneId.messages(scope).text, erased_at)

    def _live_ids(self) -> Iterator[str]:
        for _, names in scan(self._shards.all):
            yield from (name[6:].decode() for name in names if name.startswith(b"event:"))

    def add_for_outboxes(self, subjects: Collection[str]) -> None:
        """The other shards get a copy, since rows are relayed even while the first is down."""
        args = {"list": "erased_rows", "kept": _KEPT_FOR_OUTBOXES, "at": time_of(self._first)}
        args["members"] = list(map(_digest, subjects))
        self._first.run(REQUEST_ERASURE, args, replicas=for_revocations())
        self._shards.try_each(lambda db: db.run(REQUEST_ERASURE, args), self._shards.all[1:])

    def for_outboxes(self, subjects: Collection[str]) -> tuple[dict[str, int], int]:
        """Those of the subjects that have been erased, each with the latest time.

        The time of the latest erasure that has been forgotten follows, or -1.
        """
        if not subjects:
            return {}, -1
        members = _FORGOTTEN, *map(_digest, subjects)
        forgotten, *times = self._shards.any(
            lambda db: db.command("ZMSCORE", db.key("erased_rows"), *members)
        )
        found = {each: int(float(at)) for each, at in zip(subjects, times, strict=True) if at}
        return found, int(float(forgotten or -1))

    @staticmethod
    def guard(subjects: Iterable[str], since: int) -> tuple[int, list[str]]:
        """Has lua/accept.lua check these subjects, in the same step that stores an entry."""
        return since, list(map(_digest, subjects))

    def progress(self) -> tuple[int, ...]:
        """It changes with each erasure, and as a deleted tenant's data is purged."""
        db = self._first
        latest = (db.scored_members(db.key(name), -1, -1) for name in ("erased", "former_tenants"))
        times = [at for row in latest for _, at in row]
        return *times, db.command("ZCARD", db.key("deleted_tenants"))

    def rewrite_append_only_file(self) -> None:
        """Redis does it in the background. Raises StoreUnavailable if it is doing so already."""
        self._first.command("BGREWRITEAOF")


def _is_hidden(erasure: Erasure) -> bool:
    return (erasure.destination or "").startswith(_HIDDEN)


def _digest(subject: str) -> str:
    """A subject may hold the name of a deleted tenant, which Redis must not keep."""
    return sha256(subject.encode(errors="replace")).hexdigest()[:32]
