"""Finding the destination, sender or defaults that govern a lane, as the settings are now."""

import logging
import time
from collections.abc import Collection

from hookline import settings
from hookline.errors import SettingsError
from hookline.ledger.records import Queue, Record
from hookline.settings import Destination, Policy, Sender, Target
from hookline.targets.internal import internal_senders
from hookline.targets.registry import registry

#: Starts the lane and the destination of every inbound event. No destination's name has a colon.
SENDER = "sender:"

logger = logging.getLogger("hookline.settings")
_read_at = 0.0
_complaint = ""
#: The sections whose secrets this process uses. One that only enqueues needs none.
needed_sections: list[str] = []


def sections_for(queues: Collection[str]) -> list[str]:
    """The sections whose secrets a worker on these queues uses."""
    needs = {
        Queue.WEBHOOKS: ["destinations", "urls"],
        Queue.INDEXES: ["indexes"],
        Queue.DEAD_LETTER: ["paging"],
    }
    return [section for queue, named in needs.items() if queue in queues for section in named]


def reread_settings(older_than: float = 1.0) -> None:
    """Takes up changed settings. Bad ones are reported once, and the last good ones stay."""
    global _read_at, _complaint
    if time.monotonic() - _read_at < older_than:
        return
    _read_at = time.monotonic()
    try:
        settings.refresh(needed_sections)
        _complaint = ""
    except SettingsError as error:
        if str(error) != _complaint:
            _complaint = str(error)
            logger.warning("keeping the last good settings: %s", error)


def revision() -> object:
    """Compares unequal to the last one whenever a target may have changed."""
    return settings.current(), registry.recent()


def destination_named(name: str) -> Destination | None:
    """The settings come first, so a process that names only those never reads the others."""
    if (destination := settings.current().destinations.get(name)) is not None:
        return destination
    added = registry.recent().get(name)
    return added.destination() if added else None


def destination_names() -> list[str]:
    return list({**settings.current().destinations, **registry.recent()})


def _find(lane: str) -> Target | None:
    if ":" not in lane:
        return destination_named(lane)
    if lane.startswith(SENDER):
        name = lane.removeprefix(SENDER)
        return (internal_senders() if ":" in name else settings.current().senders).get(name)
    return settings.current().urls


def target_of(lane: str) -> Target | None:
    """None if it has been removed. It may also be new, so all is read again before saying so.

    Raises StoreUnavailable if it may be a run-time destination, and Redis cannot say.
    """
    if (target := _find(lane)) is not None:
        return target
    reread_settings(older_than=0)
    if ":" not in lane and lane not in settings.current().destinations:
        registry.latest()
    return _find(lane)


def queue_of(target: Target) -> Queue:
    if isinstance(target, Sender):
        return Queue.HANDLERS if target.handler else Queue.INDEXES
    return Queue.WEBHOOKS


def policy_of(record: Record, target: Target | None) -> Policy:
    """The event's own policy while that still exists, else its target's."""
    policies = settings.current().policies
    return policies.get(record.policy or "") or policies.get(
        target.policy if target else "", policies["default"]
    )


def owner_of(target: Target | None) -> str:
    now = settings.current()
    index = now.indexes.get(target.index or "") if isinstance(target, Sender) else None
    return (
        (target.owner if target else None) or (index.owner if index else None) or now.paging.owner
    )
