"""Pages when an index has been deleted, or has been replaced by another of the same name."""

import shlex
from contextlib import suppress

from hookline import settings
from hookline.errors import SettingsError
from hookline.paging.conditions import Condition, open_conditions, set_condition
from hookline.search.engines.base import EngineFailure
from hookline.search.presence import State
from hookline.search.writer import writer_for

#: What is wrong, and what to do before a reconciliation.
_TROUBLE: dict[State, tuple[str, str]] = {
    "deleted": (
        "the engine no longer has the index, so its events are held",
        "Restore the index, or create it with its mapping and any alias",
    ),
    "replaced": (
        "the index was deleted, and the one that has its name now may lack documents",
        "Check its mapping, since the engine may have created it for a write",
    ),
    "recreated": (
        "the index was deleted, and the one that has its name now has a mapping that the engine "
        "guessed from a write, so its events are held",
        "Delete it, and restore the index or create it with its mapping",
    ),
}


def trouble_with(index: str, state: State) -> tuple[str, str] | None:
    """Returns what is wrong and what to do, or None if all is well."""
    if state not in _TROUBLE:
        return None
    wrong, first = _TROUBLE[state]
    return wrong, f"{first}. Then run `hookline reconcile {shlex.quote(index)} --apply`."


def watch_indexes() -> None:
    indexes = settings.current().indexes
    for name in indexes:
        # An engine that does not answer pages through its events.
        with suppress(EngineFailure, SettingsError):
            writer = writer_for(name)
            writer.mirror.lift_abandoned_block()  # it may be stopping only another indexer
            presence = writer.presence
            trouble = trouble_with(name, state := presence.check())
            set_condition(
                _index_deleted(trouble[1] if trouble else ""), trouble and trouble[0], index=name
            )
            if state == "deleted":
                presence.accept_replacement()  # the page asks on-call to create it again
            writer.former_names.inherit()  # workers with the earlier settings may still be writing
    for incident in open_conditions(_index_deleted("")):
        if incident.index not in indexes:
            set_condition(_index_deleted(""), None, index=incident.index)


def recheck_deleted_indexes() -> None:
    """Makes this process's writers recheck the indexes that any worker has found deleted."""
    indexes = settings.current().indexes
    for incident in open_conditions(_index_deleted("")) if indexes else ():
        if incident.index and incident.index in indexes:
            with suppress(SettingsError):
                writer_for(incident.index).presence.invalidate()


def _index_deleted(next_action: str) -> Condition:
    return Condition(
        name="index-deleted", headline="Documents are missing from search", next_action=next_action
    )
