"""Requests that were refused: counts, and a bounded log that holds no body.

They gather in memory and go to Redis a few times a second. So a flood costs Redis almost nothing,
and what is deferred while Redis is down is counted when it is back.
"""

import atexit
import os
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress

from hookline.errors import HooklineError
from hookline.ledger import current_ledger, new_token
from hookline.ledger.senders import REFUSALS_KEPT, Refusal, RefusalKind, RefusalTally

FLUSH_EVERY = 0.2  # seconds


class _RefusalBuffer:
    """This process's refusals that Redis does not have yet."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._process = new_token()
        self._counts: Counter[tuple[str, RefusalKind]] = Counter()
        self._latest: dict[tuple[str, RefusalKind], deque[Refusal]] = defaultdict(
            lambda: deque(maxlen=REFUSALS_KEPT)
        )
        #: A write that Redis did not confirm. It is repeated unchanged, so that it counts once.
        self._call: tuple[str, list[RefusalTally]] | None = None
        self._adding, self._flushing = threading.Lock(), threading.Lock()
        self._has_flusher = False

    def add(self, sender: str, kind: RefusalKind, reason: str, claimed_id: str | None) -> None:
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
                    current_ledger().senders.add_refusals(self._process, *call)
                    self._call = None

    def _next_call(self) -> tuple[str, list[RefusalTally]] | None:
        with self._adding:
            tallies = [
                RefusalTally(
                    sender, kind, self._counts.pop((sender, kind)), list(latest), latest[-1].at
                )
                for (sender, kind), latest in self._latest.items()
            ]
            self._latest.clear()
        return (new_token(), tallies) if tallies else None

    def _drain(self) -> None:
        while True:
            time.sleep(FLUSH_EVERY)
            self.flush()
            with self._adding:
                if not (self._counts or self._call):
                    self._has_flusher = False
                    return


unsaved = _RefusalBuffer()
os.register_at_fork(after_in_child=unsaved.reset)
atexit.register(unsaved.flush)
