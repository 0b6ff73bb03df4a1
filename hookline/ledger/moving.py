"""Moving a stopped deployment's keys to another Redis, so that at most one copy can ever run.

Scripts refuse a ledger whose `format` is one of `Closed`. The source is closed before it is read,
and the target until the copy has been verified and the source is marked as moved for good. Both
hold the move's id, so a move that was killed can tell its own half-made copy from a deployment.
"""

from contextlib import suppress
from typing import NamedTuple

from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger.copying import Reader, Writer, readers
from hookline.ledger.database import FORMAT, Closed, Database, Script
from hookline.ledger.ledger import Ledger
from hookline.ledger.records import new_token
from hookline.ledger.scanning import OF_PROCESSES, delete_all, kind_of, scan
from hookline.ledger.splitting import Placed, Splitter

_STEP = Script("move")
#: What a command such as `hookline doctor` leaves in a Redis that is otherwise unused.
_TRACES = OF_PROCESSES - {"workers"} | {"format", "clock", "_kombu", "identity", "archive"}


class _State(NamedTuple):
    format: int | None
    #: The ids of the move that it is the source of, and of the one that it is the target of.
    leaving: bytes | None
    arriving: bytes | None
    #: The id of the latest run of either.
    run: bytes | None

    @classmethod
    def of(cls, db: Database) -> "_State":
        fields = "HMGET", db.key("move"), "leaving", "arriving", "run"
        stored, ids = db.pipeline([("GET", db.key("format")), fields])
        return cls(stored and int(float(stored)), *ids)

    def is_copy_for(self, move: bytes | None) -> bool:
        """Whether it is the unfinished target of that move."""
        return self.format == Closed.ARRIVING and self.arriving == move


class Move:
    def __init__(self, source: Ledger, target: Ledger) -> None:
        self._ledger, self._run = source, new_token()
        self._source, self._target = source.snapshots.shards, target.snapshots.shards

    @property
    def is_copied(self) -> bool:
        """Whether an earlier run has got so far that only the target is left to open."""
        return _State.of(self._source[0]).format == Closed.MOVED

    def check(self) -> None:
        """Raises unless the move can be made now. It changes nothing."""
        source = _State.of(self._source[0])
        if source.format == Closed.MOVED:
            if _State.of(self._target[0]).arriving != source.leaving:
                raise HooklineError(
                    "this deployment has already been moved, and not to that Redis; "
                    "set redis_url to the one that it went to"
                )
            return
        if source.format not in (FORMAT, Closed.LEAVING):
            self._ledger.server.check_reachable()  # it says why
        if len(self._source) not in (1, len(self._target)):
            raise HooklineError("a cluster's shards cannot be merged; move it to another cluster")
        self._ledger.snapshots.check_stopped()
        others = [db for db in self._target if not _State.of(db).is_copy_for(source.leaving)]
        for _, names in scan(others):
            if any(kind_of(name) not in _TRACES for name in names):
                raise _occupied()

    def copy(self) -> None:
        """Closes the source, copies it and verifies the copy.

        After an error the source is opened again, if it can be reached.
        """
        id = _State.of(self._source[0]).leaving or new_token().encode()
        try:
            for db in self._source:
                _step(db, "leave", id, self._run)
            self._ledger.snapshots.check_stopped()  # one may have started at the last moment
            if not all(_step(db, "arrive", id, self._run) for db in self._target):
                raise _occupied()
            delete_all(self._target, but=(b"format", b"move"))
            writer = Writer(self._target, self._check_is_latest_run)
            writer.write(self._parts(readers(self._source)))
            writer.verify()
        except HooklineError:
            with suppress(StoreUnavailable):
                self._undo(id)
            raise
        # The first shard's mark is the point of no return.
        if not _step(self._source[0], "commit", id, self._run):
            raise _overtaken()

    def open_target(self) -> bool:
        """False if an earlier run had already opened all of it."""
        _, id, _, run = _State.of(self._source[0])
        for db in self._source[1:]:
            _step(db, "commit", id, run)
        return any([_step(db, "open", id, run) for db in self._target])  # noqa: C419

    def _parts(self, sources: list[Reader]) -> Placed:
        if len(sources) < len(self._target):
            return Splitter(sources[0], [db.prefix for db in self._target]).parts()
        return self._as_they_are(sources)

    def _as_they_are(self, sources: list[Reader]) -> Placed:
        for number, source in enumerate(sources):
            yield from ((number, part) for part in source.parts())

    def _check_is_latest_run(self) -> None:
        if _State.of(self._source[0]).run != self._run.encode():
            raise _overtaken()

    def _undo(self, id: bytes) -> None:
        if _State.of(self._source[0]).run != self._run.encode():
            return
        with suppress(StoreUnavailable):
            ours = [db for db in self._target if _State.of(db).is_copy_for(id)]
            delete_all(ours, but=(b"format", b"move"))
            for db in ours:
                db.command("DEL", db.key("format"), db.key("move"))
        cancel(self._ledger)


def cancel(source: Ledger) -> bool:
    """Opens the source of an unfinished move again. False if there was none."""
    shards = source.snapshots.shards
    if _State.of(shards[0]).format == Closed.MOVED:
        raise HooklineError("the move has finished, and the other Redis may have been used since")
    return any([_step(db, "stay", "", "") for db in shards])  # noqa: C419


def _step(db: Database, step: str, id: bytes | str | None, run: bytes | str | None) -> bool:
    return bool(db.call(_STEP, db.prefix, step, id or "", run or ""))


def _occupied() -> HooklineError:
    return HooklineError(
        "that Redis already holds a deployment under this key_prefix; move to one that does not"
    )


def _overtaken() -> HooklineError:
    return HooklineError("another `hookline move` has taken over from this one")
