"""The transitions that workers make: lease, renew, finish, reclaim."""

import math
import time
from collections.abc import Collection, Sequence
from typing import Any, Literal

import msgspec

from hookline.ledger.accepting import INLINE_BYTES
from hookline.ledger.calls import LedgerScript
from hookline.ledger.records import Record, decode_record
from hookline.pipeline.outcome import Outcome

#: Milliseconds for which a lease outlives its last renewal.
LEASE_TIME = 10_000

_lease = LedgerScript("lease")
_renew = LedgerScript("renew")
_finish = LedgerScript("finish")
_reclaim = LedgerScript("reclaim")


class Lease(msgspec.Struct, gc=False):
    """The right to make one attempt."""

    name: bytes
    queue: str
    record: Record
    #: None if the payload is large, and must be fetched.
    body: bytes | None
    #: When it was taken, on Redis's clock and on this machine's monotonic one.
    leased_at: int
    leased_here: float
    resumed_at: int

    @property
    def attempt(self) -> int:
        return self.record.tries + 1

    def elapsed(self) -> float:
        """Seconds since the delivery's deadline began to run."""
        began = max(self.record.started_at, self.resumed_at)
        return (self.leased_at - began) / 1000 + time.monotonic() - self.leased_here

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
            math.ceil(hold * 1000) or None,
            cause,
        )

    def __repr__(self) -> str:
        return f"<Lease {self.record.ref} attempt {self.attempt}>"


class Result(msgspec.Struct, omit_defaults=True, gc=False):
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


def lease(
    worker: str,
    queues: Collection[str],
    count: int,
    *,
    token: str,
    per_lane: int | None = None,
    max_bytes: int = 4 << 20,
    crowded: Collection[str] = (),
) -> tuple[list[Lease], float]:
    """Up to `count` due deliveries outside `crowded` lanes, and the seconds until more are due."""
    reply = _lease.run(
        {
            "worker": worker,
            "queues": queues,
            "count": count,
            "per_lane": per_lane or count,
            "token": token,
            "bytes": max_bytes,
            "crowded": crowded,
            "inline_bytes": INLINE_BYTES,
            "lease_time": LEASE_TIME,
        }
    )
    now, here = reply[0], time.monotonic()
    leases = [
        Lease(name, queue.decode(), decode_record(packed), body, now, here, resumed_at)
        for name, queue, resumed_at, packed, body in zip(*[iter(reply[2:])] * 5, strict=True)
    ]
    return leases, math.inf if reply[1] < 0 else reply[1] / 1000


def renew(
    worker: str, queues: Collection[str], leases: Collection[bytes], edition: str = ""
) -> bool:
    """False if Redis holds no limits, so they must be published again."""
    names = [name.decode() for name in leases]
    args = {"worker": worker, "queues": queues, "leases": names, "lease_time": LEASE_TIME}
    return bool(_renew.run(args | {"edition": edition}, patience=0.1))


def finish(results: Sequence[Result]) -> list[Record | None]:
    """Each delivery as it now is, or None where its lease had been lost."""
    replies: list[Any] = []
    while len(replies) < len(results):
        replies += _finish.run({"results": results[len(replies) :]})
    return [packed and decode_record(packed) for packed in replies]


def reclaim(count: int = 200) -> tuple[list[Record], bool]:
    """The deliveries whose leases had run out, and whether there may be more."""
    more, *records = _reclaim.run({"count": count, "lease_time": LEASE_TIME})
    return [decode_record(packed) for packed in records], bool(more)
