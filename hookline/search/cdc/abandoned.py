"""Drops the slots that have left the settings, since each would keep WAL until the disk is full."""

import logging
from contextlib import suppress

from msgspec.structs import replace

from hookline import settings
from hookline.errors import HooklineError, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.paging.conditions import Condition, open_conditions, set_condition
from hookline.search.cdc.registry import KnownSlot, forget, known_slots, remember, save

logger = logging.getLogger("hookline.cdc")

#: Seconds for which a slot is kept, so that a mistaken edit or a rollback loses no change.
KEEP_FOR = 1800.0
#: Seconds after which this deployment's own followers have surely let go of a slot.
HANDOVER = 300.0

ABANDONED = Condition(
    name="cdc-abandoned",
    headline="A replication slot that nothing follows is filling PostgreSQL's disk",
    next_action="Drop the slot, or put its [cdc.*] back in the settings.",
)


def keep_wanted_slots() -> None:
    """Every worker runs this, since during a rollout only some have a slot in their settings."""
    for slot in known_slots() if settings.current().cdc else ():
        kept = replace(
            slot, was_deployed=True, unused_since=None, left_at=None, is_followed_elsewhere=False
        )
        if slot != kept and slot.is_wanted():
            save(kept)


def watch_slots() -> None:
    """Pages for each abandoned slot that it cannot drop."""
    keep_wanted_slots()
    troubles = {}
    for slot in known_slots():
        if not slot.is_wanted() and (why := _drop_if_due(slot)):
            troubles[slot.index] = f"the slot {slot.title} was not dropped: {why}. {slot.advice}"
    for index, trouble in troubles.items():
        set_condition(ABANDONED, trouble, index=index)
    for incident in open_conditions(ABANDONED):
        if incident.index not in troubles:
            set_condition(ABANDONED, None, index=incident.index)


def _drop_if_due(slot: KnownSlot) -> str | None:
    """Returns why a slot that is due could not be dropped."""
    now = current_ledger().now()
    if slot.unused_since is None:
        save(slot := replace(slot, left_at=now, unused_since=now))
    is_due = now - (slot.unused_since or now) >= KEEP_FOR * 1000
    try:
        if source := slot.renamed_source():
            remember(source)
            forget(slot)
            return None
        source = slot.source()
        with source.session() as db:
            state = source.slot(db)
        if state is None:
            forget(slot)
        elif state.active:
            is_foreign = now - (slot.left_at or now) >= HANDOVER * 1000
            save(replace(slot, unused_since=now, is_followed_elsewhere=is_foreign))
        elif is_due and slot.is_followed_elsewhere:
            return (
                "it was followed after it had left these settings; if that was by another "
                f"deployment, only run `hookline cdc {slot.index} --forget`"
            )
        elif is_due and not slot.was_deployed:
            return f"it was set up, but no worker's settings have had [cdc.{slot.index}]"
        elif is_due:
            _drop(slot)
    except StoreUnavailable:
        raise
    except HooklineError as error:
        return str(error).removeprefix(f"cdc.{slot.index}: ").rstrip(".") if is_due else None
    return None


def _drop(slot: KnownSlot) -> None:
    from hookline.search.cdc.slots import drop

    steps = drop(slot.source())
    logger.warning("cdc.%s: %s has left the settings. %s", slot.index, slot.title, next(steps, ""))
    forget(slot)
    with suppress(HooklineError):  # only its owner may drop the publication, which keeps no WAL
        list(steps)
