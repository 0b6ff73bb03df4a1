"""A worker's relay of one database: the rows that the application did not send after its commit."""

import math
import time
from contextlib import suppress

from hookline import settings
from hookline.errors import StoreUnavailable
from hookline.ledger import LaneId
from hookline.paging.conditions import open_conditions, set_condition
from hookline.sending.outbox import conditions
from hookline.sending.outbox.relay import is_any_shard_up, relay_held, relay_new
from hookline.sending.outbox.rows import NEW, age_of
from hookline.sending.outbox.table import BATCH_ROWS, Table
from hookline.settings.values import format_duration

#: Seconds between polls of an idle table. A new row's application has that long to send it first.
PAUSE = 0.25
#: Seconds spent on held rows before new rows are relayed again.
_HELD_TIME = 0.2
#: Seconds between two updates of the conditions.
_WATCH_EVERY = 5


class Poller:
    def __init__(self, table: Table) -> None:
        self.table = table
        #: The table's last id at the latest poll, and at the one before.
        self._last_id: int | None = None
        self._due_id = 0
        self._polled_at = self._watched_at = -math.inf
        #: How far this round of the lanes with held rows has got, and when the next may begin.
        self._lane, self._next_round = NEW, 0.0
        self._round_has_moved = False
        #: By lane, the seconds for which its first held row had waited in this round.
        self._ages: dict[str, float] = {}

    def step(self) -> bool:
        """Relays a batch of new rows, and some held ones. True if it should run again at once."""
        if time.monotonic() - self._polled_at >= PAUSE:
            last_id = self.table.last_id()
            # The first poll's rows are due at once. Otherwise they would page before any try.
            self._due_id = last_id if self._last_id is None else self._last_id
            self._last_id, self._polled_at = last_id, time.monotonic()
        has_moved = bool(self._due_id) and self._step_new()
        return self._step_held() or has_moved

    def _step_new(self) -> bool:
        try:
            rows = self.table.new_rows(self._due_id)
            return bool(rows and relay_new(self.table, rows))
        except StoreUnavailable:
            if not is_any_shard_up():
                raise
        # The shard that knows the subscribers and tenants is down. Other rows can do without it.
        rows = self.table.addressed_rows(self._due_id)
        return bool(rows and relay_new(self.table, rows))

    def _step_held(self) -> bool:
        if time.monotonic() < self._next_round:
            return False
        deadline = time.monotonic() + _HELD_TIME
        while head := self.table.first_held_after(self._lane):
            # One row shows whether the lane has room, so a full lane costs little.
            limit = 1
            while relay_held(self.table, self.table.held_rows(head.held_for, limit)):
                limit, self._round_has_moved = BATCH_ROWS, True
                if time.monotonic() > deadline:
                    break
            self._lane, self._ages[head.held_for] = head.held_for, age_of(head.written_at)
            if time.monotonic() > deadline:
                return True
        ages, has_moved = self._ages, self._round_has_moved
        self._lane, self._ages, self._round_has_moved = NEW, {}, False
        # The more lanes are full, the less often each is asked.
        self._next_round = 0 if has_moved else time.monotonic() + PAUSE + len(ages) / 100
        with suppress(StoreUnavailable):  # the conditions' shard must not slow the others' rows
            self._watch(ages)
        return has_moved

    def _watch(self, ages: dict[str, float]) -> None:
        late_after = settings.current().outbox.late_after
        if time.monotonic() - self._watched_at < min(_WATCH_EVERY, late_after):
            return
        conditions.watch_new_rows(self.table)
        held = conditions.in_database(conditions.HELD, self.table)
        # All tenants share one incident, since a thousand of them may be full at once.
        oldest: dict[LaneId | None, tuple[float, LaneId]] = {}
        for text, age in sorted(ages.items(), key=lambda item: item[1]):
            lane = LaneId.parse(text)
            oldest[None if lane.tenant else lane] = age, lane
        for incident in open_conditions(held):
            # Resolve only under half of the limit, or a lane that hovers there would page
            # repeatedly.
            if incident.lane not in oldest or oldest[incident.lane][0] < late_after / 2:
                set_condition(held, None, lane=incident.lane)
        for subject, (age, lane) in oldest.items():
            if age > late_after:
                whom = f"the tenant {lane.tenant}" if lane.tenant else lane
                detail = (
                    f"events for {whom} have waited in the outbox in {self.table.name} for "
                    f"{format_duration(age)}, because there is no room for them"
                )
                set_condition(held, detail, lane=subject)
        self._watched_at = time.monotonic()
