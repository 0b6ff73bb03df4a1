"""Which shard has each index's keys: its tombstones, stamps, reconciliations and new trail.

It is the shard of the sender that feeds the index, so that a write needs no other. The settings may
change and the keys cannot follow, so the choice is recorded when it is first made.
"""

from hookline import settings
from hookline.ledger.database import Database
from hookline.ledger.lane_id import LaneId
from hookline.ledger.placement import shard_of
from hookline.ledger.shards import Shards, Subject

_CAPTURED = "cdc:"


def index_in(name: str) -> str:
    """Extracts the index from a name such as "products:reindex" or "cdc:products:raised"."""
    return name.removeprefix(_CAPTURED).partition(":")[0]


def best_home(index: str, count: int) -> int:
    """The shard of the index's first sender, or else that of its change capture."""
    routes = (name for name, route in settings.current().routes.items() if route.index == index)
    return shard_of(LaneId.sender(next(routes, _CAPTURED + index)), count)


class IndexHomes(Subject):
    def __init__(self, shards: Shards) -> None:
        super().__init__(shards)
        self._known: dict[str, Database] = {}

    def of(self, name: str) -> Database:
        if (home := self._known.get(name)) is None:
            shards = self._shards.all
            home = self._known[name] = shards[self._find(index_in(name)) if shards[1:] else 0]
        return home

    def _find(self, index: str) -> int:
        """The first shard decides. The others have copies, for when it is down."""
        found = self._shards.any(lambda db: db.command("HGET", db.key("index_homes"), index))
        home = int(found or _record(self._first, index, best_home(index, self._shards.count)))
        self._shards.try_each(lambda db: _record(db, index, home), self._shards.all[1:])
        return home


def _record(db: Database, index: str, home: int) -> int:
    where = db.key("index_homes"), index
    return int(db.transaction(("HSETNX", *where, home), ("HGET", *where))[1])
