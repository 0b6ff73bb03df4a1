"""The version at which each deleted document was deleted. Engines forget that within a minute."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.ledger.script import Script
from hookline.search.change import Version
from hookline.search.versions import counters

_SCRIPT = Script(Path(__file__).with_suffix(".lua"))


class Tombstones:
    def __init__(self, index: str) -> None:
        self._key = key("tombstones", index)

    def get(self, ids: Sequence[str]) -> dict[str, Version]:
        return self.exchange(ids, {})

    def exchange(self, ids: Sequence[str], deletes: Mapping[str, Version]) -> dict[str, Version]:
        """Record `deletes`, and return the tombstones that `ids` had before."""
        padded = {
            id: {writer: f"{count:019}" for writer, count in counters(version).items()}
            for id, version in deletes.items()
        }
        reply = _SCRIPT(self._key, msgspec.json.encode(ids), msgspec.json.encode(padded))
        return {id: _version(text) for id, text in msgspec.json.decode(reply).items()}

    def scan(self) -> Iterator[tuple[str, Version]]:
        """All of them. One may come twice."""
        with reaching_redis() as redis:
            for id, text in redis.hscan_iter(self._key, count=2000):
                yield id.decode(), _version(text)

    def lift(self, id: str) -> None:
        """Forget a delete, so that any version can create the document again."""
        with reaching_redis() as redis:
            redis.hdel(self._key, id)


def _version(text: str | bytes) -> Version:
    vector = {writer: int(count) for writer, count in msgspec.json.decode(text).items()}
    return vector[""] if vector.keys() == {""} else vector
