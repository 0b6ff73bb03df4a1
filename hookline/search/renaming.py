"""Carries tombstones and stamps over when `[indexes.NAME]` is renamed.

Redis files them under that name. Without them an old event could bring a deleted document back, or
replace a newer one. They are copied and not moved, since a rollout may be half-done or undone.
"""

from itertools import islice

import msgspec

from hookline import settings
from hookline.ledger import current_ledger
from hookline.search.captured_versions import CapturedVersions
from hookline.search.presence import Presence
from hookline.settings import Index

_PAGE = 1000
#: By each former name, its revision when it was last copied.
_Copied = dict[str, list[int]]


class FormerNames:
    """Its methods raise EngineFailure or StoreUnavailable."""

    def __init__(self, name: str, index: Index, presence: Presence) -> None:
        self._name, self._presence = name, presence
        # An index that is being rebuilt has no name of its own in the settings.
        self._is_done = settings.current().indexes.get(name) != index

    def inherit_once(self) -> None:
        """Call this before reading tombstones or stamps."""
        if not self._is_done:
            if current_ledger().indexes.inherited(self._name, self._presence.place) is None:
                self.inherit()
            self._is_done = True

    def inherit(self) -> None:
        """Copies what is new under each name that the same index of the engine has had."""
        indexes, place = current_ledger().indexes, self._presence.place
        places = indexes.places()
        if places.get(self._name) != place:
            indexes.set_place(self._name, place)
        stored = indexes.inherited(self._name, place)
        copied = msgspec.json.decode(stored, type=_Copied) if stored else {}
        for former in places.keys() - settings.current().indexes.keys():
            if places[former] != place:
                continue
            revision = [indexes.revision(former)]
            if revision != copied.get(former) and self._presence.is_known_to(former):
                self._copy(former)
                copied[former] = revision
        if (text := msgspec.json.encode(copied)) != stored:
            indexes.set_inherited(self._name, place, text.decode())

    def _copy(self, former: str) -> None:
        indexes = current_ledger().indexes
        for old, new in zip(_tombstone_names(former), _tombstone_names(self._name), strict=True):
            tombstones = indexes.scan_tombstones(old)
            while page := dict(islice(tombstones, _PAGE)):
                indexes.exchange_tombstones(new, [], page)
        stamps = indexes.scan_stamps(former)
        while some := [(id, stamp, ()) for id, stamp in islice(stamps, _PAGE)]:
            indexes.add_stamps(self._name, some)


def _tombstone_names(index: str) -> list[str]:
    return [index, *CapturedVersions.names(index)]
