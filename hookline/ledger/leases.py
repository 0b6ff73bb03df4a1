"""Leases: granting them to workers, renewing them, and recording how their attempts ended."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec
import redis

from hookline.errors import StoreUnavailable
from hookline.ledger.bodies import read_bodies
from hookline.ledger.database import Database, Script
from hookline.ledger.deliveries import INLINE_BYTES
from hookline.ledger.lane_id import LaneId
from hookline.ledger.records import Queue, Record, decode_record
from hookline.ledger.shards import Subject
from hookline.pipeline.outcome import Outcome, StatusClass

#: Milliseconds for which a lease outlives its last renewal.
LEASE_TIME = 10_000
#: The leases that a lane is offered in one round when many wait. Reading and writing the lane costs
#: Redis as much as one delivery does.
ROUND_SIZE = 16
#: A payload up to this size comes with its lease. A larger one is worth a second round trip.
_REPLY_BYTES = 2048

_LEASE = Script("lease")
_RENEW = Script("renew")
_FINISH = Script("finish")
_RECLAIM = Script("reclaim")


def read_scripts() -> list[str]:
    """A worker does this as it starts, since later it may have no file to spare."""
    return [script.source for script in (_LEASE, _RENEW, _FINISH, _RECLAIM)]


class Standing(IntEnum):
    """How likely a webhook lane's next attempt is to hang. Other lanes count as proven."""

    #: Its latest attempt succeeded, or failed quickly.
    PROVEN = 0
    UNTRIED = 1
    #: It is timing out, or has yet to answer its first attempts.
    DOUBTFUL = 2


class Allowance(NamedTuple):
    """What one call may lease from the lanes of one standing."""

    standing: Standing
    leases: int
    #: Bytes. A lane whose next payload is larger is passed over.
    max_size: float = math.inf


class Lease(msgspec.Struct, gc=False):
    """The right to make one attempt."""

    name: bytes
    queue: str
    record: Record
    #: None if the payload is large, and must be fetched.
    body: bytes | None
    #: When it was taken, on Redis's clock and on this machine's monotonic one.
    leased_at: int
    leased_at_local: float
    #: When its deadline began to run. For a delivery that has met no trouble, that is `leased_at`.
    deadline_from: int
    standing: int
    shard: int = 0

    @property
    def attempt(self) -> int:
        return self.record.tries + 1

    def elapsed(self) -> float:
        """Seconds since the delivery's deadline began to run."""
        before = (self.leased_at - self.deadline_from) / 1000
        return before + time.monotonic() - self.leased_at_local

    def result(
        self,
        verdict: Literal["delivered", "retry", "dead"],
        outcome: Outcome | None = None,
        *,
        wait: float | None = None,
        hold: float = 0,
        cause: str | None = None,
    ) -> "Result":
        """With no outcome, no attempt was made. `wait` and `hold` are in seconds."""
        return Result(
            self.name.decode(),
            verdict,
            self.attempt,
            self.leased_at,
            self.record.digest,
            outcome,
            None if wait is None else math.ceil(wait * 1000),
            math.ceil(hold * 1000) if hold else None,
            cause,
        )

    def __repr__(self) -> str:
        return f"<Lease {self.record.ref} attempt {self.attempt}>"


class Result(msgspec.Struct, omit_defaults=True, array_like=True, gc=False):
    """lua/finish.lua reads the fields by position, which is quicker than by name."""

    lease: str
    verdict: str
    attempt: int
    leased_at: int
    digest: str
    outcome: Outcome | None = None
    wait: int | None = None
    #: How long the whole lane should wait, after a 429.
    hold: int | None = None
    cause: str | None = None


class Offer(NamedTuple):
    """A worker's offer to lease the work that its own results make due, as by freeing a lane.

    If all workers were woken, the first would take that work and the others would ask in vain.
    """

    queues: Collection[str]
    #: Called in place of waking them.
    wake: Callable[[], object]


class Leases(Subject):
    def grant(
        self,
        worker: str,
        queues: Collection[str],
        count: int,
        *,
        token: str,
        per_lane: int | None = None,
        round_size: int = ROUND_SIZE,
        max_bytes: int = 4 << 20,
        skip_lanes: Collection[LaneId | str] = (),
        first_lanes: Collection[LaneId | str] = (),
        only_first: bool = False,
        allowances: Sequence[Allowance] = (),
        is_wary: bool = False,
        shard: int = 0,
    ) -> tuple[list[Lease], float]:
        """Up to `count` of one shard's due deliveries, and the seconds until more are due.

        A call that repeats the worker's last `token` gets the same leases again. lua/lease.lua
        describes the options.
        """
        args = {
            "worker": worker,
            "queues": queues,
            "count": count,
            "per_lane": per_lane or count,
            "round_size": round_size,
            "token": f"{token}.{shard}" if shard else token,
            "bytes": max_bytes,
            "skip_lanes": skip_lanes,
            "first_lanes": first_lanes,
            "only_first": only_first,
            "allowances": allowances or [Allowance(standing, count) for standing in Standing],
            "is_wary": is_wary,
            "inline_bytes": _REPLY_BYTES,
            "lease_time": LEASE_TIME,
        }
        db = self._shards.all[shard]
        reply = db.run(_LEASE, args)
        now, here = reply[0], time.monotonic()
        leases, unreadable = [], []
        for name, queue, standing, since, packed, body in zip(*[iter(reply[2:])] * 6, strict=True):
            try:
                record = decode_record(packed)
            except (msgspec.DecodeError, UnicodeError) as error:
                unreadable.append(Result(name.decode(), "unreadable", 0, now, "", cause=str(error)))
            else:
                leases.append(
                    Lease(name, queue.decode(), record, body, now, here, since, standing, shard)
                )
        self.finish(unreadable)
        small = [it for it in leases if it.body is None and it.record.size <= INLINE_BYTES]
        for lease, body in zip(small, read_bodies(db, [it.record for it in small]), strict=True):
            lease.body = body
        return leases, math.inf if reply[1] < 0 else reply[1] / 1000

    def renew(
        self,
        worker: str,
        queues: Collection[str],
        leases: Collection[bytes],
        settings_digest: str = "",
        shard: int = 0,
    ) -> bool:
        """Extends one shard's leases, and marks the worker as alive there.

        Returns False if Redis holds no limits, which the caller must then publish.
        """
        args = {
            "worker": worker,
            "queues": queues,
            "leases": [name.decode() for name in leases],
            "lease_time": LEASE_TIME,
            "settings_digest": settings_digest,
        }
        return bool(self._shards.all[shard].run(_RENEW, args, retry_for=0.1))

    def finish(self, results: Sequence[Result], offer: Offer | None = None) -> list[Record | None]:
        """Records attempts. Returns each delivery as it now is, or None if its lease was lost."""
        return self._shards.ask(
            results, lambda it: self._shards.all[_shard_in(it.lease)], partial(_finish, offer)
        )

    def reclaim(self, count: int = 200) -> tuple[list[Record], bool]:
        """Queues again the deliveries whose leases ran out. Also says if there may be more."""
        args = {"count": count, "lease_time": LEASE_TIME}
        replies = self._shards.each_up(lambda db: db.run(_RECLAIM, args))
        records = [decode_record(packed) for _, *own in replies for packed in own]
        return records, any(more for more, *_ in replies)

    def wake_ups(self, shard: int = 0) -> Iterator[tuple[str, float]]:
        """Blocks. Whenever work falls due sooner, yields its queue and the seconds until then.

        It yields 0 for every queue once it is listening, for whatever came before that. It ends if
        the shard falls silent or moves to another node.
        """
        db = self._shards.all[shard]
        queues = {db.key("wake", queue).encode(): queue for queue in Queue}
        with db.connection() as connection:
            has_answered = True
            while has_answered:
                # Asking again after each silence shows whether the connection still works.
                connection.send_command("SSUBSCRIBE", *queues)
                has_answered = False
                with suppress(redis.TimeoutError):
                    while True:
                        kind, channel, news = connection.read_response(disconnect_on_error=False)
                        if kind == b"sunsubscribe":
                            return
                        has_answered = True
                        yield queues[channel], float(news) / 1000 if kind == b"smessage" else 0


def store_failure(error: StoreUnavailable) -> Outcome:
    """The outcome of an attempt that needed Redis. An outage spends no attempt.

    Its lease's own shard may be up, and record many such outcomes while another fails over.
    """
    is_outage = type(error) is StoreUnavailable
    return Outcome(StatusClass.UNKNOWN, reason="redis", error=str(error)[:300], outage=is_outage)


def _shard_in(lease: str) -> int:
    """A lease's name begins with its caller's token. Its shard follows that, unless it is 0."""
    return int(lease.partition("|")[0].partition(".")[2] or 0)


def _finish(offer: Offer | None, db: Database, results: list[Result]) -> list[Record | None]:
    own_queues = dict.fromkeys(offer.queues if offer else (), True)
    replies: list[Any] = []
    while len(replies) < len(results):
        replies += db.run(_FINISH, {"results": results[len(replies) :], "own_queues": own_queues})
        if replies.pop() and offer:
            offer.wake()
    return [packed and decode_record(packed) for packed in replies]
