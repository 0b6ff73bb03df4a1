"""Pages when changes do not reach an index through its slot."""

import time
from contextlib import suppress

from hookline import settings
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.paging.conditions import Condition, open_conditions, set_condition

#: Seconds for which an error that may pass by itself, such as a restart, pages no one.
PAGE_AFTER = 60.0
#: Seconds for which a follower's heartbeat lasts. One read through a query can take minutes.
_HEARTBEAT_TTL = 300.0

STOPPED = Condition(
    name="cdc-stopped",
    headline="Change capture has stopped",
    next_action="The index is going stale. Fix the cause, and the follower goes on by itself.",
)
INCOMPLETE = Condition(
    name="cdc-incomplete",
    headline="A followed table no longer fits change capture",
    next_action="Fix the cause, then reconcile the index for the changes that it missed.",
)
UNFOLLOWED = Condition(
    name="cdc-unfollowed",
    headline="Nothing runs change capture",
    next_action="Restart `hookline worker`, which starts followers, or run `hookline cdc INDEX`.",
)


class Alerts:
    """One follower's view of its stream. A Redis that is down pages by itself."""

    def __init__(self, index: str) -> None:
        self._index = index
        self._failing_since: float | None = None
        self._standing_by_since: float | None = None
        #: What this follower last stored for each condition.
        self._stored: dict[str, str | None] = {}
        #: When each of its locks is next renewed.
        self._next_heartbeat: dict[str, float] = {}

    def send_heartbeat(self, slot: str | None = None) -> None:
        """Tells the workers that this index has a follower, which will page for itself.

        With the `slot` that it holds, it also tells other followers whom they are standing by for.
        """
        self._renew(_follower_lock(self._index))
        if slot:
            self._renew(_holder_lock(slot))

    def _renew(self, name: str) -> None:
        if time.monotonic() < self._next_heartbeat.get(name, 0):
            return
        locks = current_ledger().indexes
        lock = name, "running", round(_HEARTBEAT_TTL * 1000)
        with suppress(StoreUnavailable):
            if not locks.try_lock_run(*lock):
                locks.renew_run_lock(*lock)
            self._next_heartbeat[name] = time.monotonic() + 10

    def failed(self, why: str, needs_a_person: bool) -> None:
        now, self._standing_by_since = time.monotonic(), None
        self._failing_since = self._failing_since or now
        self._stored.pop(STOPPED.name, None)  # another follower may have changed it
        if needs_a_person or now - self._failing_since >= PAGE_AFTER:
            self._set(STOPPED, why)

    def progressed(self) -> None:
        self._failing_since = None
        self._set(STOPPED, None)

    def stood_by(self, slot: str) -> None:
        """Resolves the page only after a long standby, since failing followers swap the slot."""
        with suppress(StoreUnavailable):
            if not current_ledger().indexes.is_run_locked(_holder_lock(slot)):
                why = "another deployment or program takes the slot's changes; set another `slot`"
                self.failed(why, needs_a_person=False)
                return
        self._standing_by_since = self._standing_by_since or time.monotonic()
        if time.monotonic() - self._standing_by_since >= PAGE_AFTER:
            self.progressed()

    def checked_tables(self, faults: str | None) -> None:
        self._set(INCOMPLETE, faults)

    def _set(self, condition: Condition, detail: str | None) -> None:
        if self._stored.get(condition.name, "") != detail:
            with suppress(StoreUnavailable):
                set_condition(condition, detail, index=self._index)
                self._stored[condition.name] = detail


class FollowerWatch:
    """Pages for a [cdc.*] that has no follower, as when it was added while the workers ran."""

    def __init__(self) -> None:
        self._missing_since: dict[str, float] = {}

    def watch_followers(self) -> None:
        for index in settings.current().cdc:
            if current_ledger().indexes.is_run_locked(_follower_lock(index)):
                self._missing_since.pop(index, None)
                set_condition(UNFOLLOWED, None, index=index)
                continue
            since = self._missing_since.setdefault(index, time.monotonic())
            if time.monotonic() - since >= PAGE_AFTER:
                detail = "no follower is running, so the index goes stale and a slot holds WAL"
                set_condition(UNFOLLOWED, detail, index=index)


def _follower_lock(index: str) -> str:
    return f"{index}:follower"


def _holder_lock(slot: str) -> str:
    """Named for the slot, since its followers differ on the index's name while that is renamed."""
    return f"{slot}:holder"


def resolve_unfollowed() -> None:
    """Resolves the conditions of indexes that the settings no longer follow."""
    for condition in (STOPPED, INCOMPLETE, UNFOLLOWED):
        for incident in open_conditions(condition):
            if incident.index not in settings.current().cdc:
                set_condition(condition, None, index=incident.index)
