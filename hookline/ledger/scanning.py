"""Finding all of a deployment's keys, among those of other applications."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from hookline.errors import StoreUnavailable
from hookline.ledger.cluster import untagged
from hookline.ledger.database import Database
from hookline.ledger.keys import KEYS

#: A backup is also taken before the migration, when the ledger has these as well.
_FORMER_KEYS = {"editions", "fallen", "gathering", "line", "line_heads", "turn"}
#: These describe running processes and nodes, so a copy of the ledger leaves them out.
OF_PROCESSES = {
    *("workers", "settings_digests", "editions", "lock", "turn", "memory", "move"),
    *("shard", "token_ending"),
}
#: kombu puts a dot or a control character where our own keys have a colon.
_KIND = re.compile(rb"[a-z_]+(?=[:.\x06]|\Z)")


def _starting_with(prefix: str) -> str:
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", prefix) + "*"


def scan_prefix(db: Database, prefix: str, type: str, count: int) -> Iterator[list[bytes]]:
    """Batches of the keys of one Redis type that start with `prefix`. A key may come twice."""
    options, cursor = ("MATCH", _starting_with(prefix), "COUNT", count, "TYPE", type), None
    while cursor != 0:
        cursor, keys = db.command("SCAN", cursor or 0, *options)
        yield keys


def kind_of(name: bytes, prefix: bytes = b"") -> str | None:
    """Its entry in KEYS. None for a key that is not ours, such as one under a longer prefix."""
    found = name.startswith(prefix) and _KIND.match(name, len(prefix))
    kind = found[0].decode() if found else None
    return kind if kind in KEYS or kind in _FORMER_KEYS else None


def by_node(shards: Iterable[Database]) -> list[list[Database]]:
    """The shards that share each node."""
    found: dict[str, list[Database]] = {}
    for db in shards:
        found.setdefault(db.find_node(), []).append(db)
    return list(found.values())


def scan(shards: Iterable[Database]) -> Iterator[tuple[Database, list[bytes]]]:
    """Batches of each shard's keys, without their prefix. A key may come twice."""
    for group in by_node(shards):
        node, prefixes = group[0].node, {db: db.prefix.encode() for db in group}
        pattern = _starting_with(untagged(group[0].prefix))
        cursor = None
        while cursor != 0:
            cursor, names = group[0].command("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
            for db, prefix in prefixes.items():
                if ours := [name[len(prefix) :] for name in names if kind_of(name, prefix)]:
                    yield db, ours
        check_still_on(node, group)


def check_still_on(node: str, shards: Iterable[Database]) -> None:
    """Raises StoreUnavailable unless the node has all the keys of these shards."""
    if any(db.find_node() != node for db in shards):
        raise StoreUnavailable("the cluster moved a shard to another node meanwhile")


def delete_all(
    shards: Iterable[Database], but: Container[bytes], kept_kinds: Container[str | None] = ()
) -> None:
    for db, names in scan(shards):
        if doomed := [n for n in names if n not in but and kind_of(n) not in kept_kinds]:
            db.command("DEL", *(db.prefix.encode() + name for name in doomed))


def exchange(connection: Any, commands: Sequence[Sequence[Any]]) -> list[Any]:
    """Redis's own replies, from one round trip."""
    connection.send_packed_command(connection.pack_commands(commands))
    return [connection.read_response() for _ in commands]
