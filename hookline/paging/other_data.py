"""Noticing that `redis_url` or `key_prefix` leads to other data than the deployment had.

The new Redis cannot know that. The archive can, and so can a machine on which a worker has run,
because workers keep a note of their ledger in the user's state folder.
"""

import hashlib
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from hookline import settings
from hookline.destinations.registry import registry
from hookline.errors import StoreUnavailable
from hookline.ledger import Ledger, current_ledger
from hookline.ledger.connect import redis_url
from hookline.ledger.records import EVENT_QUEUES
from hookline.paging.conditions import Condition, open_conditions, set_condition

#: Seconds between two looks at the ledger.
_WATCH_EVERY = 5

OTHER_DATA = Condition(
    name="other-data",
    headline="Redis does not hold the deployment's earlier data",
    next_action="If redis_url or key_prefix has changed, run workers on the earlier one until its "
    "events are dealt with. If Redis has lost its data, restore a backup. To go on without that "
    "data, run `hookline adopt`.",
)


class _Note(msgspec.Struct):
    """A ledger, as a worker last saw it."""

    id: str
    #: Without the login.
    address: str
    work: str
    #: When workers here began to use it. Only a later adoption of another means to leave it.
    since: int

    def __str__(self) -> str:
        return f"{self.address} ({self.work or 'no work'} when last seen)"


def work_in(ledger: Ledger, destinations: int) -> str:
    """What leaving the ledger would strand, in words. Empty if there is nothing."""
    totals = ledger.stats.totals()
    counts = {
        "pending events": sum(totals[queue]["pending"] for queue in EVENT_QUEUES),
        "dead letters": sum(totals[queue]["dead"] for queue in EVENT_QUEUES),
        "run-time destinations": destinations,
        "tenants": ledger.tenants.count(),
    }
    return ", ".join(f"{what}: {n:,}" for what, n in counts.items()) * any(counts.values())


def objection_to_other_data() -> str | None:
    """What these settings would strand in the Redis that workers last used here, with the fix.

    A Redis that has lost its data only pages, so that new events are still delivered.
    """
    if not (last := _read_note()) or not last.work or last.address == _address():
        return None
    with suppress(StoreUnavailable):  # a worker that starts meanwhile pages later
        identity = current_ledger().identity
        if last.id != identity.id() and not identity.is_adopted(last.since):
            return (
                f"the settings lead to other data than workers here last used, which is at {last}; "
                "put the earlier redis_url and key_prefix back and take it along with "
                "`hookline move --to URL`, or run `hookline adopt` to leave it behind"
            )
    return None


class Watch:
    def __init__(self) -> None:
        self._last, self._watched_at = _read_note(), -math.inf

    def watch_ledger(self) -> None:
        """Pages if the ledger is not the one that this machine or the archive knew."""
        if time.monotonic() - self._watched_at < _WATCH_EVERY:
            return
        self._watched_at = time.monotonic()
        ledger, last = current_ledger(), self._last
        identity, id = ledger.identity, ledger.identity.id()
        since = last.since if last and last.id == id else ledger.now()
        seen = _Note(id, _address(), work_in(ledger, len(registry.latest())), since)
        # Jobs may have sent more to another address after its workers had stopped.
        if last and last.id != seen.id and (last.work or last.address != seen.address):
            if not identity.is_adopted(last.since):
                set_condition(OTHER_DATA, f"workers used other data before, at {last}")
        elif identity.has_used_archive() and not (
            identity.is_adopted() or open_conditions(OTHER_DATA)
        ):
            set_condition(OTHER_DATA, "the archive holds deliveries that this Redis never had")
        if seen != last:
            _write_note(seen)
        self._last = seen


def _address() -> str:
    url = urlsplit(redis_url())
    place = url.netloc.rpartition("@")[2] + url.path
    return f'{place} with key_prefix "{settings.current().key_prefix}"'


def _note_path() -> Path:
    """Not beside the settings, which may be read-only, or be copied to another deployment."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    name = os.fsencode(f"{settings.settings_path()} {settings.current().environment}")
    return Path(state, "hookline", f"{hashlib.sha256(name).hexdigest()[:32]}.json")


def _read_note() -> _Note | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_note_path().read_bytes(), type=_Note)
    return None


def _write_note(note: _Note) -> None:
    """The private Redis needs none, since worker/left_behind.py can look into it."""
    path = _note_path()
    with suppress(OSError):  # as in a read-only container, where only the archive can know
        if not settings.current().redis_url:
            return path.unlink()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(msgspec.json.encode(note))
        draft.replace(path)
    return None
