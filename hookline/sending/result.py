"""What `delay()` returns."""

import math
import time

import msgspec

from hookline.errors import DeliveryFailed, HooklineError, NotFound
from hookline.ledger import current_ledger
from hookline.ledger.records import Record, State, ref_of

#: Seconds that `get` waits before it tries an unreadable archive again.
_ARCHIVE_RETRY = 60
_archive_failed_at = -math.inf


class Sent(msgspec.Struct, frozen=True, gc=False):
    #: The event id.
    id: str
    _destination: str

    @property
    def _ref(self) -> str:
        return ref_of(self._destination, self.id)

    def record(self) -> Record:
        if (record := current_ledger().deliveries.get(self._ref)) is None:
            raise NotFound(f"the record of {self.id} has expired")
        return record

    @property
    def state(self) -> State:
        return self.record().state

    def ready(self) -> bool:
        return self.state is not State.PENDING

    def get(self, timeout: float | None = None, *, propagate: bool = True) -> Record:
        """Waits for the delivery to end. Raises DeliveryFailed unless delivered or filtered."""
        began = time.monotonic()
        while (record := self.record()).state is State.PENDING:
            waited = time.monotonic() - began
            if timeout is not None and waited >= timeout:
                raise TimeoutError(f"{self.id} is still pending after {timeout:g} s")
            time.sleep(min(0.002 + waited / 10, 0.25))
        if propagate:
            self.check(record)
        return _archived_record(record) if record.is_mark else record

    def check(self, record: Record) -> None:
        if record.state is not State.DELIVERED and not record.is_filtered:
            cause = f" ({record.cause})" if record.cause else ""
            raise DeliveryFailed(
                f"{self.id} to {record.lane} is {record.state}{cause}; see `hookline show`"
            )

    def revoke(self) -> None:
        """Discards the delivery, unless it has been delivered."""
        current_ledger().deliveries.discard([self._ref], even_pending=True)


def _archived_record(mark: Record) -> Record:
    """The archived record that a mark stands for, or the mark if this process cannot read that."""
    global _archive_failed_at
    from hookline.archive import find_archive  # late, since enqueueing never needs it

    if time.monotonic() - _archive_failed_at < _ARCHIVE_RETRY:
        return mark
    try:
        archive = find_archive()
        rows = archive.log.of_events([mark.event_id], mark.lane.scope) if archive else []
    except HooklineError:
        _archive_failed_at = time.monotonic()
        return mark
    ending = mark.ref, mark.ended_at
    return next((r.record for r in rows if (r.record.ref, r.record.ended_at) == ending), mark)
