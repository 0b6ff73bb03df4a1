"""A deployment's shards: sending each call to the right one, or to all of them at once.

Each shard is a whole ledger under a key prefix of its own. A single Redis is one shard, and then
everything here is a plain call in the caller's thread.
"""

import heapq
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import redis

from hookline.errors import StoreUnavailable
from hookline.ledger.database import Database, Script
from hookline.ledger.gaps import current_gaps
from hookline.ledger.lane_id import PAGES_LANE, LaneId
from hookline.ledger.placement import shard_of, shard_of_ref
from hookline.ledger.records import Record

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Reply = TypeVar("Reply")
#: Gives the client and key prefix of each shard, in order. It may raise StoreUnavailable.
Connect = Callable[[], Sequence[tuple[redis.Redis, str]]]

_THREADS_PER_SHARD = 16
_CURSOR_BITS = 64


class _OneOfSeveral(Database):
    """Its scripts are told which shard they run in, as `args.shard` and `args.shard_count`."""

    def __init__(self, client: redis.Redis, prefix: str, number: int, count: int) -> None:
        super().__init__(client, prefix)
        self._place = {"shard": number, "shard_count": count}

    def run(self, script: Script, args: dict[str, Any], *bodies: bytes, **options: Any) -> Any:
        return super().run(script, args | self._place, *bodies, **options)


class Shards:
    """Nothing connects until a shard is asked for."""

    def __init__(self, connect: Connect, is_private: bool = False) -> None:
        self._connect, self.is_private = connect, is_private
        self._clients: Sequence[tuple[redis.Redis, str]] = ()
        self._all: list[Database] = []
        #: By process id and shard, so that one that hangs uses up no other's threads.
        self._pools: dict[tuple[int, Database], ThreadPoolExecutor] = {}

    @property
    def all(self) -> list[Database]:
        return self._all or self._find()

    def _find(self) -> list[Database]:
        clients = self._connect()
        if not self._all:  # another thread may have been quicker
            count, self._clients = len(clients), clients
            self._all = [
                _OneOfSeveral(*each, number, count)
                if count > 1
                else Database(*each, self.is_private)
                for number, each in enumerate(clients)
            ]
        return self._all

    @property
    def clients(self) -> Sequence[tuple[redis.Redis, str]]:
        """The client and key prefix of each shard."""
        return self._clients if self.all else ()

    def close(self) -> None:
        for client, _ in self._clients:
            client.close()

    @property
    def count(self) -> int:
        return len(self.all)

    @property
    def are_several(self) -> bool:
        """It never connects, and is False until something else has."""
        return len(self._all) > 1

    @property
    def first(self) -> Database:
        """It also holds what belongs to no lane, such as the registry."""
        return self.all[0]

    def of(self, lane: LaneId) -> Database:
        shards = self.all
        return shards[shard_of(lane, len(shards))]

    def holding(self, lane: LaneId) -> list[Database]:
        """The lane's shard, or all of them for the lane of pages."""
        return self.all if lane == PAGES_LANE else [self.of(lane)]

    def of_record(self, record: Record) -> Database:
        return self.of(record.lane)

    def number_of(self, lane: LaneId) -> int:
        """For keeping batches apart. It never connects, and is 0 until something else has."""
        return shard_of(lane, len(self._all) or 1)

    def of_ref(self, ref: str) -> Database | None:
        """None if it may be in any."""
        number = shard_of_ref(ref, self.count)
        return None if number is None else self.all[number]

    def split(
        self, items: Iterable[Item], home: Callable[[Item], Database | None]
    ) -> dict[Database, list[Item]]:
        """Each shard's items, in order. One whose home is None goes to all."""
        if len(shards := self.all) == 1:
            return {shards[0]: all} if (all := list(items)) else {}
        parts: dict[Database, list[Item]] = {}
        for item in items:
            for db in [own] if (own := home(item)) else shards:
                parts.setdefault(db, []).append(item)
        return parts

    def each(
        self, work: Callable[[Database], Reply], among: Iterable[Database] | None = None
    ) -> list[Reply]:
        """Each shard's reply, in order. If one fails, the others still do their work."""
        replies = self.try_each(work, among)
        return [_raised_or_returned(reply) for reply in replies]

    def each_up(
        self, work: Callable[[Database], Reply], among: Iterable[Database] | None = None
    ) -> list[Reply]:
        """The replies of the shards that are up. It raises if none is, or if a script fails."""
        shards = self.all if among is None else list(among)
        if gaps := current_gaps():  # one that comes back stays out, so that a view's parts agree
            shards = [db for db in shards if self.all.index(db) not in gaps] or shards
        replies = self.try_each(work, shards)
        answered = [reply for reply in replies if type(reply) is not StoreUnavailable]
        for db, reply in zip(shards, replies, strict=True) if answered else ():
            self._note_gap(db, reply)
        return [_raised_or_returned(reply) for reply in answered or replies]

    def gather(
        self, work: Callable[[Database], Reply], among: Iterable[Database] | None = None
    ) -> list[Reply]:
        """For a merged read: `each`, or `each_up` where gaps are allowed."""
        return (self.each if current_gaps() is None else self.each_up)(work, among)

    def do_without_first(self, error: StoreUnavailable) -> None:
        """For an error from the first shard. It is raised again unless gaps are allowed."""
        if not self.are_several or not self._note_gap(self.first, error):
            raise error

    def unless_first_is_down(self, work: Callable[[], Reply]) -> Reply | None:
        """For work in the first shard that the others need not wait for. None if it is down."""
        try:
            return work()
        except StoreUnavailable as error:
            if type(error) is not StoreUnavailable or not self.are_several:
                raise
            return None

    def is_left_out(self, lane: LaneId) -> bool:
        """Whether its shard is one of the gaps so far."""
        return self.number_of(lane) in (current_gaps() or ())

    def _note_gap(self, db: Database, reply: object) -> bool:
        gaps = current_gaps()
        if gaps is None or type(reply) is not StoreUnavailable or not self.are_several:
            return False
        gaps.setdefault(self.all.index(db), str(reply))
        return True

    def any(self, work: Callable[[Database], Reply]) -> Reply:
        """The reply of the first shard that is up."""
        *others, last = self.all
        for db in others:
            try:
                return work(db)
            except StoreUnavailable as error:
                if type(error) is not StoreUnavailable:
                    raise
        return work(last)

    def try_each(
        self,
        work: Callable[[Database], Reply],
        among: Iterable[Database] | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> list[Reply | StoreUnavailable]:
        """Each shard's reply or error, in order. This thread calls `meanwhile` while they work."""
        shards = self.all if among is None else list(among)
        replies = dict(self._as_they_come(work, shards, meanwhile))
        return [replies[db] for db in shards]

    def find(
        self,
        items: Iterable[Item],
        home: Callable[[Item], Database | None],
        work: Callable[[Database, list[Item]], Iterable[Reply | None]],
    ) -> list[Reply]:
        """As `ask`, but only what was found. Where gaps are allowed, some may have been missed."""
        return list(filter(None, self.ask(items, home, work, may_skip=True)))

    def ask(
        self,
        items: Iterable[Item],
        home: Callable[[Item], Database | None],
        work: Callable[[Database, list[Item]], Iterable[Reply]],
        *,
        may_skip: bool = False,
    ) -> list[Reply]:
        """A reply for each item, in order. `work` gives those for one shard's items.

        An item whose home is None goes to all shards. Those that do not have it reply None, and
        one that is down matters only if no other has it. With `may_skip`, such an item has no
        reply where gaps are allowed.
        """
        items = list(items)
        if len(shards := self.all) == 1:
            return list(work(shards[0], items)) if items else []
        homes = list(map(home, items))
        parts = self.split(range(len(items)), homes.__getitem__)
        found: dict[int, Reply] = {}
        lacking, errors = set(range(len(items))), dict[Database, StoreUnavailable]()

        def ask_one(db: Database) -> list[Reply]:
            return list(work(db, [items[place] for place in parts[db]]))

        with closing(self._as_they_come(ask_one, list(parts))) as answers:
            for db, replies in answers:
                if isinstance(replies, StoreUnavailable):
                    errors[db] = replies
                    continue
                for place, reply in zip(parts[db], replies, strict=True):
                    if place in lacking:
                        found[place] = reply
                        if reply is not None or homes[place]:
                            lacking.remove(place)
                if not lacking:
                    break
        for db, error in errors.items():
            if lacking.intersection(parts[db]) and not (may_skip and self._note_gap(db, error)):
                raise error
        return [found[place] for place in sorted(found)]

    def counters(self, name: str, *parts: str) -> Counter[str]:
        """The sum over all shards of a hash of integers."""
        total = Counter[str]()
        for own in self.gather(lambda db: db.counters(db.key(name, *parts))):
            total.update(own)
        return total

    def ranked(
        self,
        key: Sequence[str],
        start: int,
        count: int,
        descending: bool = False,
        *,
        only_reachable: bool = False,
    ) -> list[tuple[str, int]]:
        """A page of the members and scores of a sorted set that each shard has a part of."""
        if count < 1:
            return []
        # With several shards, only the merged order can be skipped.
        first, end = start if self.count == 1 else 0, start + count
        span = (first, end - 1, "REV") if descending else (first, end - 1)
        each = self.each_up if only_reachable else self.gather
        parts = each(lambda db: db.scored_members(db.key(*key), *span))
        merged = heapq.merge(*parts, key=lambda row: row[::-1], reverse=descending)
        return list(islice(merged, start - first, end - first))

    def scan(
        self, cursor: int, count: int, work: Callable[[Database, int, int], tuple[int, list[Item]]]
    ) -> tuple[int, list[Item]]:
        """One step of a scan of the shards that are up. `work` takes a shard's cursor and count.

        The cursor holds those of all shards side by side, so a scan starts at 0.
        """

        def step(db: Database) -> tuple[int, list[Item]]:
            shift = self.all.index(db) * _CURSOR_BITS
            own = (cursor >> shift) % 2**_CURSOR_BITS
            following, found = work(db, own, max(count // self.count, 1))
            return following << shift, found

        steps = self.each_up(step)
        return sum(own for own, _ in steps), [item for _, found in steps for item in found]

    def _as_they_come(
        self,
        work: Callable[[Database], Reply],
        shards: Sequence[Database],
        meanwhile: Callable[[], object] | None = None,
    ) -> Generator[tuple[Database, Reply | StoreUnavailable], None, None]:
        def attempt(db: Database) -> tuple[Database, Reply | StoreUnavailable]:
            try:
                return db, work(db)
            except StoreUnavailable as error:
                return db, error

        if len(shards) < 2:
            yield from map(attempt, shards)
            return
        from concurrent.futures import as_completed  # a single Redis need not import it

        futures = [self._start(db, partial(copy_context().run, attempt, db)) for db in shards]
        try:
            if meanwhile:
                meanwhile()
            yield from (future.result() for future in as_completed(futures))
        finally:
            for future in futures:
                future.cancel()

    def _start(self, db: Database, work: Callable[[], Reply]) -> "Future[Reply]":
        from concurrent.futures import Future

        try:
            from concurrent.futures import ThreadPoolExecutor

            if (own := (os.getpid(), db)) not in self._pools:
                self._pools[own] = ThreadPoolExecutor(_THREADS_PER_SHARD, "hookline-shard")
            return self._pools[own].submit(work)
        except RuntimeError:  # the interpreter is ending, and starts no more work in threads
            done = Future[Reply]()
            done.set_result(work())
            return done


class Subject:
    """The reads and writes of one subject. What belongs to a lane is in that lane's shard."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    @property
    def _first(self) -> Database:
        """Where whatever belongs to no lane is kept."""
        return self._shards.first


def _raised_or_returned(reply: Reply | StoreUnavailable) -> Reply:
    if isinstance(reply, StoreUnavailable):
        raise reply
    return reply
