"""Keeps one outbox relay running, and pages if rows are written that nothing would relay."""

import hashlib
import math
import os
import sys
import time

from hookline import settings
from hookline.ledger import current_ledger, new_token
from hookline.paging.conditions import set_condition
from hookline.sending.outbox.conditions import NO_RELAY, RELAYING, WRITING, unwatched_incidents
from hookline.settings.django import MODULE
from hookline.worker.child_process import ChildProcess

#: The exit status of a relay whose Django project turns out to have no outbox.
NOTHING_TO_RELAY = 3
#: Milliseconds after which another worker takes over from a relay that never started.
_START_TIME = 15_000
#: Seconds between two starts, so that a relay that cannot start costs little.
_RESTART_AFTER = 5


def relay_role() -> str | None:
    """Workers that name the same databases share one relay. None if this one names none."""
    names = [os.environ.get(MODULE, ""), *(url.written for url in settings.current().outbox.urls)]
    digest = hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]
    return f"{RELAYING}-{digest}" if any(names) else None


class RelayParent:
    def __init__(self) -> None:
        self._owner = new_token()
        self._child: ChildProcess | None = None
        self._started_at = -math.inf
        #: The role of the latest child, and one that had nothing to relay.
        self._role: str | None = None
        self._idle_role: str | None = None
        self._last_ok_at = time.monotonic()
        #: True at first, since another worker may have left the condition open.
        self._may_have_paged = True
        #: The incidents that no relay was watching at the last check, and when that was.
        self._unwatched: set[str] = set()
        self._checked_at = time.monotonic()

    def keep_relay(self) -> None:
        if self._child and (status := self._child.poll()) is not None:
            self._child.close()
            self._child = None
            self._idle_role = self._role if status == NOTHING_TO_RELAY else None
        if self._child or time.monotonic() - self._started_at < _RESTART_AFTER:
            return
        role = relay_role()
        if role is None or role == self._idle_role:
            return
        if current_ledger().roles.hold(role, self._owner, _START_TIME):
            self._role, self._started_at = role, time.monotonic()
            self._child = ChildProcess([sys.executable, "-m", "hookline.worker.relay", self._owner])

    def watch_for_relay(self) -> None:
        roles, late_after = current_ledger().roles, settings.current().outbox.late_after
        if not roles.is_held(WRITING) or roles.is_held(RELAYING):
            self._last_ok_at = time.monotonic()
            if self._may_have_paged:
                set_condition(NO_RELAY, None)
                self._may_have_paged = False
        elif time.monotonic() - self._last_ok_at > late_after:
            self._may_have_paged = True
            set_condition(NO_RELAY, "the application commits to an outbox, but no relay runs")
        if time.monotonic() - self._checked_at > late_after:
            self._resolve_unwatched()

    def _resolve_unwatched(self) -> None:
        """Resolves the incidents of databases that are no longer in the settings.

        An incident must be unwatched at two checks in a row, because a relay may be starting.
        """
        incidents = unwatched_incidents()
        for incident in incidents:
            if incident.id in self._unwatched and incident.condition:
                set_condition(incident.condition, None, lane=incident.lane)
        self._unwatched = {incident.id for incident in incidents}
        self._checked_at = time.monotonic()
