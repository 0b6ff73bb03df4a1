"""Requests that were turned away: counts, and a bounded log that holds no body.

They gather in memory and go to Redis a few times a second. So a flood costs Redis almost nothing,
and what is deferred while Redis is down is counted when it is back.
"""

import atexit
import os
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from hookline.errors import HooklineError
from hookline.ledger import reading
from hookline.ledger.calls import LedgerScript, new_token
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key

#: A rejected request is at fault itself. A deferred one was sound, and should be sent again.
Kind = Literal["rejected", "deferred"]

#: Refusals kept for each sender and kind, so that forged requests never push out deferred ones.
KEEP = 1000
FLUSH_EVERY = 0.2  # seconds

_add = LedgerScript("refusals", Path(__file__).parent)


class Refusal(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    sender: str
    #: Milliseconds, on the receiver's clock.
    at: int
    reason: str
    kind: Kind
    claimed_id: str | None = None


_decode = msgspec.msgpack.Decoder(Refusal).decode


def refusal_counts() -> dict[str, dict[str, int]]:
    """For each sender that has any: "rejected", "deferred", and "last_at" in milliseconds."""
    counts: dict[str, dict[str, int]] = {}
    for field, value in reading.counters(key("refused", "counts")).items():
        name, _, sender = field.partition(":")
        counts.setdefault(sender, {"rejected": 0, "deferred": 0, "last_at": 0})[name] = value
    return counts


def refusals_for(claimed_id: str) -> list[Refusal]:
    """The logged refusals of requests that gave this delivery id, oldest first."""
    with reaching_redis() as redis, redis.pipeline(transaction=False) as pipe:
        for sender in refusal_counts():
            for kind in ("rejected", "deferred"):
                pipe.lrange(key("refused", kind, sender), 0, -1)
        logged = (_decode(packed) for log in pipe.execute() for packed in reversed(log))
        return sorted((r for r in logged if r.claimed_id == claimed_id), key=lambda r: r.at)


class _Unsaved:
    """This process's refusals that Redis does not have yet."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._process = new_token()
        self._counts: Counter[tuple[str, Kind]] = Counter()
        self._latest: dict[tuple[str, Kind], deque[Refusal]] = defaultdict(
            lambda: deque(maxlen=KEEP)
        )
        #: A call whose answer never came. It is repeated as it was, so that it counts once.
        self._call: dict[str, Any] | None = None
        self._adding, self._flushing = threading.Lock(), threading.Lock()
        self._has_flusher = False

    def add(self, sender: str, kind: Kind, reason: str, claimed_id: str | None) -> None:
        """Never waits for Redis. `sender` is in the settings, and `reason` quotes no request."""
        refusal = Refusal(sender, int(time.time() * 1000), reason, kind, claimed_id)
        with self._adding:
            self._counts[sender, kind] += 1
            self._latest[sender, kind].append(refusal)
            if not self._has_flusher:
                self._has_flusher = True
                threading.Thread(target=self._drain, name="hookline-refusals", daemon=True).start()

    def flush(self) -> None:
        """Saves what it can now. While Redis is away, the rest stays for the next call."""
        with self._flushing, suppress(HooklineError):
            for _ in range(2):  # the unanswered call, then what has gathered since
                if call := self._call or self._next_call():
                    self._call = call
                    _add.run(call, patience=0.1)
                    self._call = None

    def _next_call(self) -> dict[str, Any] | None:
        with self._adding:
            tallies = [
                {"sender": sender, "kind": kind, "count": self._counts.pop((sender, kind))}
                | {"latest": list(latest), "last_at": latest[-1].at}
                for (sender, kind), latest in self._latest.items()
            ]
            self._latest.clear()
        if not tallies:
            return None
        return {"process": self._process, "token": new_token(), "keep": KEEP, "tallies": tallies}

    def _drain(self) -> None:
        while True:
            time.sleep(FLUSH_EVERY)
            self.flush()
            with self._adding:
                if not (self._counts or self._call):
                    self._has_flusher = False
                    return


unsaved = _Unsaved()
os.register_at_fork(after_in_child=unsaved.reset)
atexit.register(unsaved.flush)
