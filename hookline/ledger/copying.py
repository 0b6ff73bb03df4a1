"""Copying keys to another Redis, and checking the copy.

It uses ordinary commands, since RESTORE is often forbidden and refuses a newer server's data.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from hookline.errors import HooklineError
from hookline.ledger.database import Database
from hookline.ledger.scanning import OF_PROCESSES, exchange, kind_of, scan

_KEYS_PER_CALL, _ITEMS_PER_CALL, _BYTES_PER_CALL = 200, 500, 2**23
#: Seconds.
_TIMEOUT = 120


class Part(NamedTuple):
    """A key, or some of a large one."""

    #: Without the prefix.
    name: bytes
    type: bytes
    #: In milliseconds, or -1 for never.
    expires_at: int
    #: Fields and values, members and scores, or ids and entries. A set's values are empty, and so
    #: are the fields of a list or a string.
    items: list[tuple[bytes, Any]]


class Reader:
    """The keys of a shard that nothing is writing to."""

    def __init__(self, db: Database, names: Iterable[bytes]) -> None:
        self.prefix, self._db = db.prefix.encode(), db
        #: The keys' names, by their entry in KEYS.
        self.names: dict[str, list[bytes]] = {}
        for name in names:
            if (kind := kind_of(name)) and kind not in OF_PROCESSES and kind != "format":
                self.names.setdefault(kind, []).append(name)

    def parts(self, *kinds: str) -> Iterator[Part]:
        """Those of these kinds of key, or of all. A key's parts come in order."""
        names = [name for kind in kinds or self.names for name in self.names.get(kind, ())]
        with self._db.connection(socket_timeout=_TIMEOUT) as connection:
            for start in range(0, len(names), _KEYS_PER_CALL):
                yield from self._read(connection, names[start : start + _KEYS_PER_CALL])

    def items(self, kind: str) -> Iterator[tuple[bytes, Any]]:
        return chain.from_iterable(part.items for part in self.parts(kind))

    def _read(self, connection: Any, names: list[bytes]) -> Iterator[Part]:
        def ask(command: str, of: list[bytes]) -> dict[bytes, Any]:
            replies = exchange(connection, [(command, self.prefix + name) for name in of])
            return dict(zip(of, replies, strict=True))

        types, expiries = ask("TYPE", names), ask("PEXPIRETIME", names)
        sizes = ask("STRLEN", [name for name in names if types[name] == b"string"])
        batches, size = [list[bytes]()], 0
        for name in (name for name in names if types[name] != b"none"):
            if (size := size + sizes.get(name, 0)) > _BYTES_PER_CALL:
                batches.append([])
                size = sizes[name]
            batches[-1].append(name)
        for batch in batches:
            readings = [_Reading(self.prefix + name, types[name]) for name in batch]
            replies = exchange(connection, [reading.command() for reading in readings])
            for name, reading, reply in zip(batch, readings, replies, strict=True):
                yield Part(name, types[name], expiries[name], reading.take(reply))
                while not reading.is_done:
                    [reply] = exchange(connection, [reading.command()])
                    yield Part(name, types[name], expiries[name], reading.take(reply))


def readers(shards: Sequence[Database]) -> list[Reader]:
    names: dict[Database, set[bytes]] = {db: set() for db in shards}
    for db, some in scan(shards):
        names[db].update(some)
    return [Reader(*each) for each in names.items()]


class _Reading:
    """How far the reading of one key has got."""

    def __init__(self, key: bytes, type: bytes) -> None:
        self._key, self._type, self.is_done = key, type, False
        self._place: Any = b"-" if type == b"stream" else 0
        self._seen: set[bytes] = set()

    def command(self) -> tuple[Any, ...]:
        key, place, count = self._key, self._place, _ITEMS_PER_CALL
        match self._type:
            case b"string":
                return "GET", key
            case b"hash" | b"set":
                return "HSCAN" if self._type == b"hash" else "SSCAN", key, place, "COUNT", count
            case b"zset":
                return "ZRANGE", key, place, place + count - 1, "WITHSCORES"
            case b"list":
                return "LRANGE", key, place, place + count - 1
        return "XRANGE", key, place, "+", "COUNT", count

    def take(self, reply: Any) -> list[tuple[bytes, Any]]:
        items: list[tuple[bytes, Any]]
        if self._type == b"string":
            self.is_done = True
            return [] if reply is None else [(b"", reply)]
        if self._type in (b"hash", b"set"):
            self._place, row = reply
            self.is_done = self._place == b"0"
            found = _pairs(row) if self._type == b"hash" else dict.fromkeys(row, b"")
            items = [item for item in found.items() if item[0] not in self._seen]
            self._seen.update(found)  # a scan may give a field twice
            return items
        if self._type == b"stream":
            items = [(id, tuple(entry)) for id, entry in reply]
            self._place = items and b"(" + items[-1][0]
        else:
            scored = _pairs(reply).items() if self._type == b"zset" else None
            items = [(m, float(s)) for m, s in scored] if scored else [(b"", v) for v in reply]
            self._place += len(items)
        self.is_done = len(items) < _ITEMS_PER_CALL
        return items


def _pairs(row: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(row[::2], row[1::2], strict=True))


class _Digests:
    """A checksum of each key, which is the same however the key is cut into parts."""

    def __init__(self) -> None:
        self.of: defaultdict[bytes, int] = defaultdict(int)
        self.expiries: dict[bytes, int] = {}

    def add(self, part: Part) -> None:
        digest = self.of[part.name]
        for item in part.items:
            own = hash((part.type, part.expires_at, item))
            digest = hash((digest, own)) if part.type == b"list" else digest ^ own
        self.of[part.name] = digest
        if part.expires_at > 0:
            self.expiries[part.name] = part.expires_at


class Writer:
    """Writes to shards that are empty, and remembers what they should then hold.

    `before_write` is called before each round trip, and may raise to stop the copy.
    """

    def __init__(self, shards: Sequence[Database], before_write: Callable[[], None]) -> None:
        self._shards, self._before_write = shards, before_write
        self._digests = [_Digests() for _ in shards]
        self._waiting: list[list[tuple[Any, ...]]] = [[] for _ in shards]
        self._size = 0

    def write(self, parts: Iterable[tuple[int, Part]]) -> None:
        """Each part comes with the number of its shard."""
        for number, part in parts:
            if not part.items:
                continue
            self._digests[number].add(part)
            self._waiting[number] += _commands(self._shards[number].prefix.encode(), part)
            # Small items count as 200 bytes, to bound the commands in a round trip too.
            self._size += sum(200 + (len(v) if isinstance(v, bytes) else 0) for _, v in part.items)
            if self._size > _BYTES_PER_CALL // 4:
                self._flush()
        self._flush()

    def _flush(self) -> None:
        self._before_write()
        for db, commands in zip(self._shards, self._waiting, strict=True):
            db.pipeline(commands)
            commands.clear()
        self._size = 0

    def verify(self) -> None:
        """Reads the whole copy back, and raises unless it is right."""
        for db, reader, written in zip(
            self._shards, readers(self._shards), self._digests, strict=True
        ):
            found = _Digests()
            for part in reader.parts():
                found.add(part)
            now = (db.command("TIME")[0] + 1) * 1000
            for name in written.of.keys() | found.of.keys():
                has_expired = written.expiries.get(name, now) < now
                is_same = found.of.get(name) == written.of.get(name)
                if not is_same and not has_expired:
                    raise HooklineError(
                        f"the copy is not what was written: a key of the kind `{kind_of(name)}` "
                        "differs. Is something else writing there, or is Redis evicting keys?"
                    )


def _commands(prefix: bytes, part: Part) -> list[tuple[Any, ...]]:
    key, items = prefix + part.name, part.items
    commands: list[tuple[Any, ...]]
    match part.type:
        case b"string":
            commands = [("SET", key, items[0][1])]
        case b"hash":
            commands = [("HSET", key, *chain.from_iterable(items))]
        case b"set":
            commands = [("SADD", key, *(member for member, _ in items))]
        case b"zset":
            commands = [("ZADD", key, *(each for m, score in items for each in (score, m)))]
        case b"list":
            commands = [("RPUSH", key, *(value for _, value in items))]
        case _:
            commands = [("XADD", key, id, *entry) for id, entry in items]
    return [*commands, ("PEXPIREAT", key, part.expires_at)] if part.expires_at > 0 else commands
