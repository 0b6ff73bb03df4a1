"""What is kept about each search index: tombstones, stamps, and its reconciliations."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from hookline.ledger.database import Script
from hookline.ledger.index_homes import IndexHomes, index_in
from hookline.ledger.shards import Shards, Subject

#: A version, as a counter for each writer.
Counters = dict[str, int]

_TOMBSTONES, _STAMPS = Script("tombstones"), Script("stamps")
_RECONCILE_LOCK = Script("reconcile_lock")
_json = msgspec.json.encode


class Indexes(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        self._home = IndexHomes(shards).of

    # What was last seen of the index at a place, which is an engine and a name.

    def identity(self, index: str, place: str) -> bytes | None:
        return self._drift_field(index, f"at {place}")

    def set_identity(self, index: str, place: str, identity: str | None) -> None:
        db = self._home(index)
        where = db.key("drift", index), f"at {place}"
        db.transaction(("HSET", *where, identity) if identity else ("HDEL", *where))

    # Renaming: the latest place of every name, and what each has copied from its former names.

    def places(self) -> dict[str, str]:
        found = self._first.scan_hash(self._first.key("index_places"))
        return {index: place.decode() for index, place in found}

    def set_place(self, index: str, place: str) -> None:
        self._first.transaction(("HSET", self._first.key("index_places"), index, place))

    def inherited(self, index: str, place: str) -> bytes | None:
        return self._drift_field(index, f"inherited at {place}")

    def set_inherited(self, index: str, place: str, copied: str) -> None:
        self._set_drift_field(index, f"inherited at {place}", copied)

    def revision(self, index: str) -> int:
        """A count that rises with each new stamp, tombstone or captured version."""
        return int(self._drift_field(index, "revision") or 0)

    # A reindex: its state, and the documents that have been written since it began.

    def rebuild(self, index: str, place: str) -> bytes | None:
        db = self._home(index)
        key = db.key("drift", index)
        found: bytes | None = db.command("HGET", key, f"rebuild at {place}")
        return found

    def set_rebuild(self, index: str, place: str, state: str) -> None:
        self._set_drift_field(index, f"rebuild at {place}", state)

    def add_touched(self, index: str, ids: Sequence[str]) -> None:
        key = self._touched_key(index)
        for start in range(0, len(ids), 1000):
            fields = [part for id in ids[start : start + 1000] for part in (id, "")]
            self._home(index).transaction(("HSET", key, *fields))

    def scan_touched(self, index: str) -> Iterator[str]:
        """All of them. One may come twice."""
        return (id for id, _ in self._home(index).scan_hash(self._touched_key(index), 2000))

    def clear_touched(self, index: str) -> None:
        self._home(index).transaction(("UNLINK", self._touched_key(index)))

    def _touched_key(self, index: str) -> str:
        return self._home(index).key("drift", index, "touched")

    # Tombstones: the version at which each deleted document was deleted.

    def exchange_tombstones(
        self, index: str, ids: Sequence[str], deletes: Mapping[str, Mapping[str, int]]
    ) -> dict[str, Counters]:
        """Records `deletes`, and returns the tombstones that `ids` had before."""
        db = self._home(index)
        # Lua compares the counters as text, because its numbers cannot hold 64 bits.
        padded = {id: {w: f"{n:019}" for w, n in its.items()} for id, its in deletes.items()}
        key = db.key("tombstones", index)
        drift = (db.key("drift", index_in(index)),) if deletes else ()
        reply = db.call(_TOMBSTONES, key, _json(ids), _json(padded), *drift)
        return {id: decode_counters(text) for id, text in msgspec.json.decode(reply).items()}

    def scan_tombstones(self, index: str) -> Iterator[tuple[str, Counters]]:
        """All of them. One may come twice."""
        db = self._home(index)
        for id, text in db.scan_hash(db.key("tombstones", index), 2000):
            yield id, decode_counters(text)

    def remove_tombstone(self, index: str, id: str) -> Counters | None:
        """Returns the tombstone that it removed."""
        db = self._home(index)
        key = db.key("tombstones", index)
        removed, _ = db.transaction(("HGET", key, id), ("HDEL", key, id))
        return decode_counters(removed) if removed else None

    # Stamps: the version and origin of documents that cannot store them in the index.

    def has_stamps(self, index: str) -> bool:
        db = self._home(index)
        return bool(db.command("EXISTS", db.key("stamps", index)))

    def add_stamps(self, index: str, stamps: Sequence[tuple[str, str, Sequence[str]]]) -> None:
        """Each is a document's id, its new stamp, and the stamps that it no longer needs."""
        db = self._home(index)
        db.call(_STAMPS, db.key("stamps", index), _json(stamps), db.key("drift", index))

    def stamps(self, index: str, ids: Sequence[str]) -> list[tuple[bytes, ...]]:
        db = self._home(index)
        found = db.command("HMGET", db.key("stamps", index), *ids)
        return [tuple(lines.split(b"\n")) if lines else () for lines in found]

    def scan_stamps(self, index: str) -> Iterator[tuple[str, str]]:
        """Each stamp, with its document's id. One may come twice."""
        db = self._home(index)
        for id, lines in db.scan_hash(db.key("stamps", index), 2000):
            yield from ((id, line.decode()) for line in lines.split(b"\n"))

    # The trails themselves are in trails.py.

    def _drift_field(self, index: str, field: str) -> bytes | None:
        db = self._home(index)
        found: bytes | None = db.command("HGET", db.key("drift", index), field)
        return found

    def _set_drift_field(self, index: str, field: str, value: str | int) -> None:
        db = self._home(index)
        db.transaction(("HSET", db.key("drift", index), field, value))

    def last_untraced_write(self, index: str) -> int | None:
        """When documents were last written in bulk, with no entries in their trails."""
        time = self._drift_field(index, "untraced")
        return int(time) if time else None

    def set_last_untraced_write(self, index: str, time: int) -> None:
        self._set_drift_field(index, "untraced", time)

    # Sightings: when reconciliations first saw the orphans that another indexer wrote.

    def sightings(self, index: str) -> bytes | None:
        return self._drift_field(index, "seen")

    def set_sightings(self, index: str, sightings: str) -> None:
        self._set_drift_field(index, "seen", sightings)

    # Change capture: the layout of an index's tables, and every slot that has been followed.

    def layout(self, index: str) -> bytes | None:
        return self._drift_field(index, "layout")

    def set_layout(self, index: str, layout: str) -> None:
        self._set_drift_field(index, "layout", layout)

    def slots(self) -> dict[str, bytes]:
        return dict(self._first.scan_hash(self._first.key("drift")))

    def set_slot(self, name: str, slot: str | None) -> None:
        where = self._first.key("drift"), name
        self._first.transaction(("HSET", *where, slot) if slot else ("HDEL", *where))

    # Findings: for each document that a reconciliation sent to review, its item and that run.

    def findings(self, index: str, ids: Sequence[str]) -> list[str | None]:
        """The review item of each document."""
        found = self._home(index).command("HMGET", self._findings_key(index), *ids)
        return [entry.decode().split()[0] if entry else None for entry in found]

    def scan_findings(self, index: str) -> Iterator[tuple[str, str, str]]:
        """Each document's id, its review item, and the latest run that made the finding."""
        for id, entry in self._home(index).scan_hash(self._findings_key(index)):
            item, run = entry.decode().split()
            yield id, item, run

    def set_findings(self, index: str, run: str, items: Mapping[str, str]) -> None:
        fields = [part for id, item in items.items() for part in (id, f"{item} {run}")]
        self._home(index).command("HSET", self._findings_key(index), *fields)

    def remove_finding(self, index: str, id: str) -> None:
        self._home(index).transaction(
            ("HDEL", self._findings_key(index), id), ("HDEL", self._kept_key(index), id)
        )

    def kept_findings(self, index: str, ids: Sequence[str]) -> list[str | None]:
        """For each document, the review item in which a person chose the index's side."""
        found = self._home(index).command("HMGET", self._kept_key(index), *ids)
        return [item.decode() if item else None for item in found]

    def keep_finding(self, index: str, id: str, item: str) -> None:
        self._home(index).transaction(("HSET", self._kept_key(index), id, item))

    def _kept_key(self, index: str) -> str:
        return self._home(index).key("drift", index, "kept")

    def _findings_key(self, index: str) -> str:
        return self._home(index).key("drift", index, "filed")

    # Periodic reconciliation. A lock lets one run at a time.

    def scheduled_since(self, index: str, now: int) -> int:
        """The `now` of the first call for this index."""
        db = self._home(index)
        key = db.key("drift", index)
        return int(db.transaction(("HSETNX", key, "since", now), ("HGET", key, "since"))[1])

    def last_run(self, index: str) -> bytes | None:
        return self._drift_field(index, "result")

    def is_run_locked(self, index: str) -> bool:
        return bool(self._home(index).command("EXISTS", self._lock_key(index)))

    def try_lock_run(self, index: str, token: str, milliseconds: int) -> bool:
        command = "SET", self._lock_key(index), token, "NX", "PX", milliseconds
        return bool(self._home(index).transaction(command)[0])

    def renew_run_lock(self, index: str, token: str, milliseconds: int) -> bool:
        """False if the lock has been lost. It waits for Redis for half the lock's life."""
        args = self._lock_key(index), token, milliseconds
        return bool(self._home(index).call(_RECONCILE_LOCK, *args, retry_for=milliseconds / 2000))

    def unlock_run(self, index: str) -> None:
        self._home(index).transaction(("DEL", self._lock_key(index)))

    def unlock_own_run(self, index: str, token: str) -> None:
        self._home(index).call(_RECONCILE_LOCK, self._lock_key(index), token, 0)

    def finish_run(self, index: str, token: str, result: bytes) -> None:
        """Stores the result and releases the lock, unless the lock has been lost."""
        db = self._home(index)
        key = db.key("drift", index)
        db.call(_RECONCILE_LOCK, self._lock_key(index), token, 0, key, result)

    def _lock_key(self, index: str) -> str:
        return self._home(index).key("lock", "reconcile", index)


def decode_counters(text: str | bytes) -> Counters:
    return {writer: int(count) for writer, count in msgspec.json.decode(text).items()}
