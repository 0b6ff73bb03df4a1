"""Tells an index that has yet to be created from one that has been deleted.

A deleted index must not be created again by the next event. It would have a dynamic mapping, hold
almost nothing, and perhaps take the name of an alias.
"""

from hashlib import blake2b
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from hookline.ledger import current_ledger
from hookline.search.engines.base import Engine, Identity, IndexMissing
from hookline.settings import Index

#: "replaced" means that another index has the name, and nobody was told that the first had gone.
#: "recreated" is the same, where the engine seems to have made it for a write that was in flight.
State = Literal["new", "present", "deleted", "replaced", "recreated"]


class _Known(msgspec.Struct):
    identity: Identity
    #: True if whichever index has the name next is the right one.
    may_change: bool = False


class Presence:
    """Its methods raise EngineFailure or StoreUnavailable."""

    def __init__(self, name: str, index: Index, engine: Engine) -> None:
        self._name, self._engine, self._is_confirmed = name, engine, False
        # Settings that point at another server, or another name, mean a new index.
        url = urlsplit(index.url.reveal() if index.url else "")
        place = (url.netloc.rpartition("@")[2], index.app_id, index.name or name)
        self.place = blake2b(msgspec.json.encode(place), digest_size=8).hexdigest()

    def ensure(self) -> None:
        """Creates an index that has never existed, and raises IndexMissing for a deleted one."""
        if self._is_confirmed:
            return
        if (state := self.check()) in ("deleted", "recreated"):
            raise IndexMissing
        if state == "new":
            self._engine.create()
            self.check()

    def confirm(self) -> None:
        """Call this after a write, since some engines create an index only then."""
        if not self._is_confirmed:
            self.check()

    def invalidate(self) -> None:
        """Makes the next write check the index first."""
        self._is_confirmed = False

    def note_absence(self) -> None:
        """Call this when the engine says that there is no index. It raises if there was one."""
        self._is_confirmed = False
        if self._remembered():
            raise IndexMissing

    def check(self) -> State:
        known, found = self._remembered(), self._engine.identify()
        self._is_confirmed = found is not None
        if found is None:
            return "deleted" if known else "new"
        if known and not known.may_change:
            if found == known.identity or found.is_unknown:
                return "present"
            # An alias that takes an index's name is how an index is rebuilt without downtime.
            has_moved = found.is_movable or (found.is_alias and known.identity.is_movable)
            if not (has_moved or known.identity.is_unknown):
                self._is_confirmed = not self._engine.has_guessed_mapping()
                return "replaced" if self._is_confirmed else "recreated"
        self._remember(_Known(found))
        return "present"

    def accept_replacement(self) -> None:
        """Takes whichever index has the name now, or has it next, as the right one."""
        if (known := self._remembered()) and not known.may_change:
            self._remember(_Known(known.identity, may_change=True))

    def allow_creation(self) -> None:
        """Lets the next write create a deleted index, unless its name was someone's alias.

        If the engine has already created the index again, that one is accepted.
        """
        known, state = self._remembered(), self.check()
        if state == "recreated" or (state == "deleted" and known and not known.identity.is_movable):
            self._remember(None)

    def is_known_to(self, name: str) -> bool:
        """True if the index that is there now is the one last seen under another `name`."""
        known = self._remembered(name)
        return known is not None and known.identity == self._engine.identify()

    def _remembered(self, name: str | None = None) -> _Known | None:
        stored = current_ledger().indexes.identity(name or self._name, self.place)
        return msgspec.json.decode(stored, type=_Known) if stored else None

    def _remember(self, known: _Known | None) -> None:
        stored = msgspec.json.encode(known).decode() if known else None
        current_ledger().indexes.set_identity(self._name, self.place, stored)
