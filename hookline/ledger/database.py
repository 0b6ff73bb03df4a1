"""Talking to one Redis under one key prefix: commands, pipelines and Lua scripts."""

import hashlib
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import cached_property
from typing import Any, cast
from weakref import WeakSet

import redis
from hiredis import pack_command
from redis.exceptions import NoScriptError

from hookline.errors import AccessDenied, StoreUnavailable
from hookline.ledger.cluster import SlotMoving, slot_of, untagged
from hookline.ledger.keys import KEYS
from hookline.ledger.records import pack
from hookline.ledger.replicas import PATIENCE, Replicas, Unconfirmed, wait_for_exactly
from hookline.ledger.script_constants import ACL_DENIALS, REFUSALS
from hookline.ledger.script_source import source_of
from hookline.settings.paths import is_disk_full, private_folder, why_no_private_redis

Command = tuple[str | bytes | int | float, ...]

#: The stored format that this code reads and writes.
FORMAT = 2
_OLD_FORMAT = (
    "Redis holds the data of an older Hookline, which has not been migrated yet; stop the old "
    "workers and start `hookline worker` of this version, which migrates it"
)

#: Seconds for which a call is sent again while Redis is away, unless its caller says otherwise.
RETRY_FOR = 2.0
_TRANSIENT = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError)
#: While a slot is moving, a call waits this many times `retry_for`, because a move ends soon.
_SLOT_MOVE_FACTOR = 10


class Closed(IntEnum):
    """The values of `format` with which every script refuses a ledger. See lua/lib/base.lua."""

    RESTORING, LEAVING, MOVED, ARRIVING = range(1000, 1004)

    @property
    def reason(self) -> str:
        return {
            Closed.RESTORING: "a restore has not finished; if it was stopped, run it again",
            Closed.LEAVING: "a move to another Redis has not finished; if it was stopped, run "
            "`hookline move` again, or with --cancel",
            Closed.MOVED: "`hookline move` has taken this deployment to another Redis; set "
            "redis_url to that one",
            Closed.ARRIVING: "a move to this Redis has not finished; if it was stopped, run "
            "`hookline move` again with the earlier redis_url in the settings",
        }[self]


class RedisFull(StoreUnavailable):
    """Redis has reached its `maxmemory`."""


class ScriptFailed(StoreUnavailable):
    """An error inside a script, from damaged data or a fault in Hookline. Waiting does not help."""

    script = ""


def is_denied(error: Exception) -> bool:
    """Whether Redis's ACL refused a command, key or channel, even inside a script."""
    is_direct = isinstance(error, AccessDenied | redis.exceptions.NoPermissionError)
    return is_direct or any(denial in str(error) for denial in ACL_DENIALS)


def unavailable(error: Exception, prefix: str) -> StoreUnavailable:
    """One of redis-py's errors as Hookline's, with the fix where there is one."""
    if "OLDFORMAT" in str(error):
        return StoreUnavailable(_OLD_FORMAT)
    if closed := re.match(r"CLOSED (100[0-3])", str(error)):
        return StoreUnavailable(f"Redis's data cannot be used: {Closed(int(closed[1])).reason}")
    if isinstance(error, redis.OutOfMemoryError):
        return RedisFull("Redis is full: raise its maxmemory, or let workers drain it")
    if is_denied(error):
        return AccessDenied(
            f"Redis's ACL denies something that Hookline needs ({error}); give the user in "
            f"redis_url these rules: ~{untagged(prefix)}* &* +@all -@dangerous +info"
        )
    return StoreUnavailable(f"Redis is unavailable: {error}")


class Script:
    """A file of lua/. Its line `--include a b` stands for those files of lua/lib.

    Every script is safe to run twice, because a call whose reply is lost is sent again.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def source(self) -> str:
        return source_of(self.name)

    @cached_property
    def sha(self) -> str:
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


_TRANSACTION, _REPLICAS = Script("transaction"), Script("replicas")


class Database:
    def __init__(
        self, client: redis.Redis, prefix: str, is_private: bool = False, is_migrating: bool = False
    ) -> None:
        """Only the migration may use a ledger of the old format."""
        self._is_migrating = self._is_format_known = is_migrating
        self._client, self.prefix, self._is_private = client, prefix, is_private
        # Scripts keep connections outside redis-py's pool, whose checkout is slow. Each is listed
        # with whether it is connected.
        self._idle: list[tuple[Any, bool]] = []
        self._slot = slot_of(client)
        # While a slot is moving, a script would stop half-way at the first key that had gone. But a
        # node refuses to start one there if a declared key is missing, and this one always is.
        self._declared: Command = (1, self.key("slot_guard")) if self._slot else (0,)
        self._replicas = Replicas(are_possible=not is_private)
        _databases.add(self)

    @property
    def node(self) -> str:
        """The host and port of this shard's primary in a cluster. Empty for a single Redis."""
        try:
            return "{}:{}".format(*self._slot.primary()) if self._slot else ""
        except redis.RedisError as error:
            raise self.unavailable(error) from None

    def key(self, name: str, *parts: str | int) -> str:
        if name not in KEYS:
            raise KeyError(f"{name} is not in the list of keys")
        return self.prefix + ":".join((name, *map(str, parts)))

    @contextmanager
    def client(self) -> Iterator[redis.Redis]:
        """The client, with redis-py's errors turned into StoreUnavailable. Replies are bytes."""
        if not self._is_format_known and self.has_old_format():
            raise StoreUnavailable(_OLD_FORMAT)
        try:
            yield self._client
        except redis.RedisError as error:
            raise self.unavailable(error) from None

    def find_node(self) -> str:
        """As `node`, but it asks. Raises StoreUnavailable while the shard's slot is moving."""
        if self._slot:
            self.command("EXISTS", self.key("slot_guard"))
        return self.node

    @contextmanager
    def connection(self, **options: Any) -> Iterator[Any]:
        """A connection of the caller's own, with errors turned into StoreUnavailable."""
        self.find_node()
        pool = self._client.connection_pool
        connection: Any = pool.connection_class(**pool.connection_kwargs | options)
        try:
            connection.connect()
            yield connection
        except redis.RedisError as error:
            raise self.unavailable(error) from None
        finally:
            connection.disconnect()

    def has_old_format(self) -> bool:
        """True until a migration has finished. lua/lib/base.lua makes the same check."""
        # The first script to write any of these in a new ledger sets the format before it does.
        signs = map(self.key, ("lanes", "limits", "workers"))
        try:
            is_used, stored = self._client.exists(*signs), self._client.get(self.key("format"))
        except redis.RedisError as error:
            raise self.unavailable(error) from None
        if stored is None:
            return bool(is_used)
        is_old = float(cast(bytes, stored)) < FORMAT
        self._is_format_known |= not is_old
        return is_old

    def unavailable(self, error: Exception) -> StoreUnavailable:
        if self._is_private and isinstance(error, redis.ConnectionError):
            if is_disk_full(folder := private_folder()):
                return StoreUnavailable(
                    f"the private Redis cannot run, because the disk of {folder} is full; "
                    "free some space, and `hookline up` will start it again"
                )
            return StoreUnavailable(why_no_private_redis())
        return unavailable(error, self.prefix)

    def command(self, *command: str | bytes | float) -> Any:
        with self.client() as client:
            return client.execute_command(*command)  # type: ignore[no-untyped-call]

    def pipeline(self, commands: Iterable[Command]) -> list[Any]:
        """The replies to many commands, from one round trip. Others may run between them."""
        with self.client() as client, client.pipeline(transaction=False) as pipe:
            for command in commands:
                pipe.execute_command(*command)  # type: ignore[no-untyped-call]
            return pipe.execute()

    def transaction(self, *commands: tuple[str | int, ...], replicas: int | None = 0) -> list[Any]:
        """Runs commands atomically, even in a full Redis, and again after a dropped connection.

        They must be safe to repeat. The replies are Redis's own, without redis-py's conversions.
        """
        replies: list[Any] = self.run(_TRANSACTION, {"commands": commands}, replicas=replicas)
        return replies

    def members(self, key: str, *options: str | float) -> list[str]:
        """ZRANGE, decoded."""
        return [member.decode() for member in self.command("ZRANGE", key, *options)]

    def members_after(self, key: str, after: str | None, count: int, descending: bool) -> list[str]:
        """A page of a sorted set whose scores are all the same."""
        first, last, *order = ("+", "-", "REV") if descending else ("-", "+")
        start = first if after is None else f"({after}"
        return self.members(key, start, last, "BYLEX", *order, "LIMIT", 0, count)

    def scored_members(self, key: str, *options: str | float) -> list[tuple[str, int]]:
        row = self.command("ZRANGE", key, *options, "WITHSCORES")
        return [(m.decode(), int(float(s))) for m, s in zip(row[::2], row[1::2], strict=True)]

    def counters(self, key: str) -> dict[str, int]:
        """A hash of integers, decoded."""
        return {field.decode(): int(n) for field, n in self.command("HGETALL", key).items()}

    def scan_hash(
        self, key: str, count: int = 1000, match: str | None = None
    ) -> Iterator[tuple[str, bytes]]:
        """Every field and its value. A field may come twice."""
        with self.client() as client:
            for field, value in client.hscan_iter(key, match, count):
                yield field.decode(), value

    def run(self, script: Script, args: dict[str, Any], *bodies: bytes, **options: Any) -> Any:
        """Calls a script that includes lua/lib/base.lua. `options` are those of `call`."""
        if self._is_migrating:
            args = args | {"is_migrating": True}
        return self.call(script, self.prefix, pack(args), *bodies, **options)

    def call(
        self,
        script: Script,
        *args: str | bytes | int | float,
        before: Sequence[Command] = (),
        replicas: int | None = 0,
        even_unconfirmed: bool = False,
        check_first: bool = False,
        retry_for: float = RETRY_FOR,
        meanwhile: Callable[[], object] | None = None,
    ) -> Any:
        """The script's reply, from one round trip that first runs the `before` commands.

        `replicas` is how many replicas must confirm it. None means one, if the primary has any.
        While that one is known to be silent, the script runs only if `even_unconfirmed` is true.
        `check_first` asks even one that has just answered, for a change that is harmful to repeat.
        `meanwhile` is called while Redis works, once for each try.
        Raises StoreUnavailable if Redis stays away for `retry_for` seconds.
        """
        commands = [*before, ("EVALSHA", script.sha, *self._declared, *args)]
        try:
            is_doubted = replicas is None and (
                time.monotonic() >= self._replicas.check_from
                or (check_first and self._replicas.were_seen)
            )
            if is_doubted and not even_unconfirmed:
                self._check_replica(retry_for)
            try:
                return self._exchange_in_time(commands, retry_for, meanwhile, replicas)[len(before)]
            except NoScriptError:
                commands[-1] = ("EVAL", script.source, *self._declared, *args)
                return self._exchange_in_time(commands, retry_for, meanwhile, replicas)[len(before)]
        except Unconfirmed as error:
            raise StoreUnavailable(
                f"Redis is unavailable: {error}; the write was made, but a failover could undo it"
            ) from None
        except redis.RedisError as error:
            if not _is_script_failure(error):
                raise self.unavailable(error) from None
            failure = ScriptFailed(f"the ledger's {script.name} script failed: {error}")
            failure.script = script.name
            raise failure from None

    def _check_replica(self, retry_for: float) -> None:
        try:
            self._exchange_in_time([], retry_for, replicas=None)
        except Unconfirmed as error:
            raise StoreUnavailable(
                f"Redis is unavailable: {error}, so the write was not made"
            ) from None

    def strings(self, keys: Iterable[str]) -> list[bytes | None]:
        """MGET. It goes the way that scripts do, which costs much less than `command`."""
        try:
            [values] = self._exchange_in_time([("MGET", *keys)], RETRY_FOR)
        except redis.RedisError as error:
            raise self.unavailable(error) from None
        return list(values)

    def _exchange_in_time(
        self,
        commands: Sequence[Command],
        retry_for: float,
        meanwhile: Callable[[], object] | None = None,
        replicas: int | None = 0,
    ) -> list[Any]:
        """Sends the commands again while Redis is away, for up to `retry_for` seconds."""
        began, pause = time.monotonic(), 0.0
        while True:
            try:
                return self._exchange(commands, meanwhile, replicas)
            except _TRANSIENT as error:
                give_up = began + retry_for
                if isinstance(error, SlotMoving):
                    give_up = began + retry_for * _SLOT_MOVE_FACTOR
                elif isinstance(error, Unconfirmed):
                    give_up = began + PATIENCE
                elif self._slot and pause:  # so that each call does not wait again for a dead node
                    give_up = min(give_up, self._slot.failing_since() + retry_for)
                elif self._slot and retry_for:  # after a timeout, a replica may be in charge by now
                    give_up = math.inf
                if time.monotonic() + pause > give_up:
                    raise
                time.sleep(pause)
                pause = min(pause * 2 + 0.02, 0.5)

    def note_replicas(self) -> None:
        """Records that a replica exists, for callers that check rarely or may not run INFO."""
        self.command(*self._about_replicas)

    @cached_property
    def _about_replicas(self) -> Command:
        return "EVAL", _REPLICAS.source, *self._declared, self.key("lock", "replica")

    def _exchange(
        self,
        commands: Sequence[Command],
        meanwhile: Callable[[], object] | None,
        replicas: int | None,
    ) -> list[Any]:
        try:
            connection, is_connected = self._idle.pop()
        except IndexError:
            pool = self._client.connection_pool
            connection, is_connected = pool.connection_class(**pool.connection_kwargs), False
        known = self._replicas
        had_replica = is_connected and known.were_seen
        # The question shares the round trip. A new connection may lead to another primary.
        if asks := replicas or (replicas is None and known.are_in_doubt(is_new=not is_connected)):
            commands = [*commands, self._about_replicas]
        try:
            if not is_connected:
                connection.connect()
                is_connected = True
            packed: list[bytes] = list(map(pack_command, commands))  # type: ignore[arg-type]
            connection.send_packed_command(packed, False)
            if meanwhile:
                meanwhile()
            replies = [connection.read_response() for _ in commands]
            if replicas:
                wait_for_exactly(connection, replicas)
            elif asks:
                known.wait_for_one(connection, has_replica=replies[-1], had_replica=had_replica)
            return replies
        except BaseException as error:
            is_connected = False
            connection.disconnect()
            if isinstance(error, _TRANSIENT):
                # The idle connections are probably broken too, and trying each would use up the
                # caller's time.
                self._idle.clear()
            raise
        finally:
            # Keep a broken connection too. Dropping it would leave its buffers to the cycle
            # collector.
            self._idle.append((connection, is_connected))


def _is_script_failure(error: redis.RedisError) -> bool:
    """Redis names the script's line in any error, also when it refuses one of its commands."""
    is_refusal = any(refusal in str(error) for refusal in REFUSALS)
    return type(error) is redis.ResponseError and "user_script" in str(error) and not is_refusal


def _forget_connections() -> None:
    """A forked child must not write to its parent's sockets."""
    for database in _databases:
        database._idle.clear()


_databases: WeakSet[Database] = WeakSet()
os.register_at_fork(after_in_child=_forget_connections)
