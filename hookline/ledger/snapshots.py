"""Taking a snapshot of the ledger's keys while Redis runs, and putting one back."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any

import redis

from hookline.errors import AccessDenied, HooklineError, StoreUnavailable
from hookline.ledger import leases
from hookline.ledger.database import Closed, Database
from hookline.ledger.indexes import Counters, decode_counters
from hookline.ledger.rdb import Key, keys_in
from hookline.ledger.scanning import (
    OF_PROCESSES,
    by_node,
    check_still_on,
    delete_all,
    exchange,
    kind_of,
    scan,
)
from hookline.ledger.shards import Subject
from hookline.ledger.tenants import TenantHash, all_scopes, as_tenant_hash, digest_of_scope

#: Seconds. Redis may take long to fork, or to load one large key.
_TIMEOUT = 120
#: Seconds for which a cluster's writes may wait while its nodes fork. Calls time out after 4.
_LONGEST_PAUSE = 3
_BATCH, _BATCH_BYTES = 500, 2**22
_SET_WHEN_FULL = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1])"
_SET_ASIDE = """#!lua flags=allow-oom
for i = 1, #KEYS, 2 do redis.pcall('RENAMENX', KEYS[i], KEYS[i + 1]) end"""
#: A restore sets these aside, for its caller to merge with the backup's.
_MERGED_KEYS = {"destinations", "generations", "tenant", "tombstones"}
_ERASURE_KEYS = {"erasures", "erased", "erased_rows"}
_TOKEN_KEYS = {"token", "tokens", "token_use", "portal_tokens", "revoking"}


class Snapshots(Subject):
    """It works on a ledger of any format, and leaves other applications' keys alone."""

    @cached_property
    def shards(self) -> list[Database]:
        """Their commands run even on a ledger that has not been migrated."""
        is_private = self._shards.is_private
        return [Database(*each, is_private, is_migrating=True) for each in self._shards.clients]

    def has_old_format(self) -> bool:
        return self.shards[0].has_old_format()

    def check_stopped(self) -> None:
        """Raises if a worker is running. For one that has just stopped, it waits to be sure."""

        def last_seen(db: Database) -> int:
            return max((at for _, at in db.scored_members(db.key("workers"), -1, -1)), default=0)

        give_up = time.monotonic() + leases.LEASE_TIME / 1000
        for db, seen in [(db, last_seen(db)) for db in self.shards]:
            while db.command("TIME")[0] * 1000 - seen < leases.LEASE_TIME:
                if last_seen(db) > seen:
                    raise HooklineError("a worker is running; stop them all first")
                if time.monotonic() > give_up:
                    break
                time.sleep(0.1)

    def closed(self) -> Closed | None:
        """Why scripts refuse the ledger, if a restore or a move is the reason."""
        if self.is_restoring():
            return Closed.RESTORING
        formats = [db.command("GET", db.key("format")) for db in self.shards]
        return next((why for why in Closed if b"%d" % why in formats), None)

    def is_restoring(self) -> bool:
        """True from the start of `replaced_by` until `finish_restoring`."""
        marks = self._shards.each_up(
            lambda db: db.command("EXISTS", db.key("before_restore")), self.shards
        )
        return any(marks)

    @contextmanager
    def taking(self) -> Iterator[Iterator[Key]]:
        """The keys as they were at one moment, which has passed when the block begins.

        It asks as a new replica would, so Redis forks and goes on serving.
        """
        if closed := self.closed():
            raise HooklineError(f"there is nothing whole to back up, because {closed.reason}")
        groups = by_node(self.shards)
        # A node that may send without a file first waits some seconds for more replicas to join.
        options = ("rdb-only", 1, *(("capa", "eof") if len(groups) == 1 else ()))
        with ExitStack() as stack:
            connections = [stack.enter_context(_connection(group[0])) for group in groups]
            # What follows PSYNC is not in the protocol that redis-py reads.
            streams = [stack.enter_context(each._sock.makefile("rb")) for each in connections]
            for connection in connections:
                _ask(connection, [("REPLCONF", *options)], "replconf +psync")
            with _at_one_moment(groups):
                for connection in connections:
                    connection.send_command("PSYNC", "?", -1)
                for stream in streams:
                    if not (answer := _line(stream)).startswith("+FULLRESYNC"):
                        raise _refusal(answer.lstrip("-"), "replconf +psync")
            yield chain.from_iterable(map(self._received, streams, groups))

    def _received(self, stream: IO[bytes], shards: list[Database]) -> Iterator[Key]:
        try:
            _line(stream)  # its size or its end mark, and it has an end of its own
            yield from (key for key in self.ours_in(stream) if self._home(key) in shards)
        except OSError as error:
            raise shards[0].unavailable(error) from None

    def ours_in(self, snapshot: IO[bytes]) -> Iterator[Key]:
        database = int(self._shards.clients[0][0].connection_pool.connection_kwargs.get("db", 0))
        return (key for key in keys_in(snapshot, database) if self._home(key))

    def _home(self, key: Key) -> Database | None:
        return next((db for db in self.shards if kind_of(key.name, db.prefix.encode())), None)

    def check_restorable(self, key: Key) -> None:
        """Raises if Redis would refuse such a key. One that has expired is read and not stored."""
        for db, *_ in by_node(self.shards):
            probe = "RESTORE", db.key("lock", "restore"), 1, key.value, "ABSTTL", "REPLACE"
            # A full Redis has room once its present keys have gone.
            with _connection(db) as connection, suppress(redis.OutOfMemoryError):
                _ask(connection, [probe], "restore")

    @contextmanager
    def replaced_by(
        self, keys: Iterable[Key], *, keep_tokens: bool, keep_former_tenants: bool
    ) -> Iterator[None]:
        """Scripts refuse the ledger from the start until the block has ended without an error.

        What is kept is neither deleted nor overwritten, so it outlasts an interrupted restore.
        So do the replaced destinations and tombstones, which can be read until `finish_restoring`.
        """
        kept = set(_TOKEN_KEYS if keep_tokens else ())
        if keep_former_tenants:
            kept.add("former_tenants")
        kept.add("before_restore")
        first = self.shards[0]
        kept.update(kind for kind in _ERASURE_KEYS if first.command("EXISTS", first.key(kind)))
        skipped = OF_PROCESSES | kept
        last: dict[Database, tuple[Any, ...]] = {}
        for db in self.shards:
            db.command("EVAL", _SET_WHEN_FULL, 1, db.key("format"), int(Closed.RESTORING))
            last[db] = "DEL", db.key("format")
        self._set_aside()
        delete_all(self.shards, but=[b"format"], kept_kinds=kept)
        with ExitStack() as stack:
            connections = {db: stack.enter_context(_connection(db)) for db in self.shards}
            batches: dict[Database, list[tuple[Any, ...]]] = {db: [] for db in self.shards}

            def flush() -> None:
                for db, batch in batches.items():
                    _ask(connections[db], batch, "restore")
                    batch.clear()

            size = 0
            for key in keys:
                command = "RESTORE", key.name, key.expires_at, key.value, "ABSTTL", "REPLACE"
                home = self._home(key)
                if not home or (kind := kind_of(key.name, home.prefix.encode())) in skipped:
                    continue
                if kind == "format":
                    last[home] = command
                    continue
                batches[home].append(command)
                if (size := size + len(key.value)) > _BATCH_BYTES or len(batches[home]) == _BATCH:
                    flush()
                    size = 0
            flush()
        yield
        for db, final in last.items():
            db.command(*final)

    def _set_aside(self) -> None:
        """What an interrupted restore has set aside is not overwritten."""
        first = self.shards[0]
        first.command("EVAL", _SET_WHEN_FULL, 1, first.key("before_restore"), 1)
        for db, names in scan(self.shards):
            starts = db.prefix.encode(), db.key("before_restore", "").encode()
            wanted = (name for name in names if kind_of(name) in _MERGED_KEYS)
            if keys := [start + name for name in wanted for start in starts]:
                db.command("EVAL", _SET_ASIDE, len(keys), *keys)

    def replaced_destinations(self) -> tuple[dict[str, bytes], dict[str, int]]:
        """By name: the run-time destinations, and the latest generations even of removed ones."""
        db = self._first
        records = dict(db.scan_hash(db.key("before_restore", "destinations")))
        return records, db.counters(db.key("before_restore", "generations"))

    def replaced_tenants(self) -> Iterator[tuple[str, TenantHash]]:
        """Those whose id a tenant has now."""
        db = self._first
        for id in db.members(db.key("tenants"), 0, -1):
            if fields := db.command("HGETALL", db.key("before_restore", "tenant", id)):
                yield id, as_tenant_hash([*chain(*fields.items())])

    def replaced_tombstones(self) -> Iterator[tuple[str, dict[str, Counters]]]:
        """Batches of them, by document id, each with the name that `Indexes` keeps it under."""
        start = b"before_restore:tombstones:"
        for db, names in scan(self.shards):
            for name in (name for name in names if name.startswith(start)):
                rows = db.scan_hash(db.prefix + name.decode())
                while batch := {id: decode_counters(text) for id, text in islice(rows, _BATCH)}:
                    yield name.removeprefix(start).decode(), batch

    def finish_restoring(self) -> None:
        for db, names in scan(self.shards):
            if aside := [name for name in names if name.startswith(b"before_restore:")]:
                db.command("DEL", *(db.prefix.encode() + name for name in aside))
        self.shards[0].command("DEL", self.shards[0].key("before_restore"))

    def former_tenants(self, also: Iterable[str]) -> list[str]:
        """The scopes of the tenants that exist, although they were once deleted.

        `also` has the digests of any that this Redis may not know to be deleted.
        """
        db = self._first
        former = {*db.members(db.key("former_tenants"), 0, -1), *also}
        return [it for it in all_scopes(db) if digest_of_scope(it) in former] if former else []


@contextmanager
def _at_one_moment(groups: list[list[Database]]) -> Iterator[None]:
    """A cluster's nodes take no writes during the block, in which they fork.

    Otherwise an event that one shard hands to another could be in neither's snapshot.
    """
    nodes = [group[0].node for group in groups]
    with ExitStack() as stack:
        if len(groups) > 1:
            _wait_for_other_forks([group[0] for group in groups])
        began = time.monotonic()
        for db, *_ in groups if len(groups) > 1 else ():
            connection = stack.enter_context(_connection(db))
            _ask(connection, [("CLIENT", "PAUSE", _LONGEST_PAUSE * 1000, "WRITE")], "client")
            stack.callback(_ask, connection, [("CLIENT", "UNPAUSE")], "client")
        yield
        for node, group in zip(nodes, groups, strict=True):
            check_still_on(node, group)
        if len(groups) > 1 and time.monotonic() - began > _LONGEST_PAUSE:
            raise StoreUnavailable("the cluster's nodes did not fork at one moment; try again")


def _wait_for_other_forks(shards: list[Database]) -> None:
    """Redis runs one child process at a time."""

    def is_busy(db: Database) -> bool:
        info = db.command("INFO", "persistence")
        return bool(info["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"])

    give_up = time.monotonic() + _TIMEOUT
    while any(map(is_busy, shards)) and time.monotonic() < give_up:
        time.sleep(0.1)


def _connection(db: Database) -> Any:
    return db.connection(socket_timeout=_TIMEOUT)


def _ask(connection: Any, commands: list[tuple[Any, ...]], rule: str) -> None:
    try:
        exchange(connection, commands)
    except redis.OutOfMemoryError:
        raise
    except redis.ResponseError as error:
        raise _refusal(str(error), rule) from None


def _refusal(answer: str, rule: str) -> StoreUnavailable:
    if "payload version" in answer:
        return StoreUnavailable("this Redis is older than the one that the backup was taken from")
    # Each managed Redis has its own words for a command that it forbids, so any refusal gets this.
    otherwise = (
        "for a managed Redis that never allows it, use the provider's snapshots, "
        "and back up the archive with its database's own tools"
    )
    if "permission" in answer or "unknown command" in answer:
        return AccessDenied(
            f"Redis does not allow this. Run it with a redis_url whose user also has +{rule}; "
            + otherwise
        )
    return StoreUnavailable(f"Redis refused: {answer[:200] or 'it hung up'}; {otherwise}")


def _line(stream: IO[bytes]) -> str:
    """Redis sends empty lines while it prepares, to keep the connection alive."""
    try:
        while (line := stream.readline()) == b"\n":
            pass
    except OSError as error:
        raise StoreUnavailable(f"Redis sent no snapshot: {error}") from None
    return line.decode(errors="replace").strip()
