"""The stored state of `hookline reindex`, which the command and every writer share."""

from typing import Literal

import msgspec

from hookline.ledger import current_ledger


class Rebuild(msgspec.Struct, frozen=True, omit_defaults=True):
    #: The index that is being built, if any, and its uuid once it exists.
    target: str = ""
    uuid: str = ""
    #: From "swapping" on, the alias may have moved.
    phase: Literal["building", "swapping"] = "building"
    #: The index whose writes the command has blocked, until that block is lifted.
    blocked: str = ""
    from_source: bool = False
    #: A digest of what was asked for. A run that asks for the same goes on with `target`.
    request: str = ""
    #: The index that the alias was last moved to, and those that wait to be dropped.
    live: str = ""
    old: tuple[str, ...] = ()
    #: The latest index whose primary terms were raised before it was filled.
    raised: str = ""


class RebuildStore:
    """`place` tells apart the engines and names that one index's settings have pointed at."""

    def __init__(self, index: str, place: str) -> None:
        self.index, self._place = index, place
        #: The name of the lock that the command holds while it runs.
        self.lock = f"{index}:reindex"

    def read(self) -> Rebuild:
        stored = current_ledger().indexes.rebuild(self.index, self._place)
        return msgspec.json.decode(stored, type=Rebuild) if stored else Rebuild()

    def save(self, state: Rebuild) -> None:
        stored = msgspec.json.encode(state).decode()
        current_ledger().indexes.set_rebuild(self.index, self._place, stored)

    def abandoned(self) -> Rebuild | None:
        """Returns the state of a rebuild that is unfinished, and that no command is running."""
        state = self.read()
        is_abandoned = state.target and not current_ledger().indexes.is_run_locked(self.lock)
        return state if is_abandoned else None
