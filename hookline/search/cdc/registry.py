"""Remembers each slot in Redis, so that it can be found after it has left the settings."""

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hookline import settings
from hookline.ledger import current_ledger
from hookline.settings.secret import Secret

if TYPE_CHECKING:
    from hookline.search.cdc.source import SlotSource


class KnownSlot(msgspec.Struct, frozen=True):
    name: str
    index: str
    #: A reference such as "env:DATABASE_URL", or else the address without its password.
    url: str
    #: False if no worker's settings have had it. It may then be meant for a later deployment.
    was_deployed: bool = False
    #: Since when it has been out of the settings and unfollowed, in milliseconds by Redis.
    unused_since: int | None = None
    #: Since when it has been out of the settings, followed or not.
    left_at: int | None = None
    #: True if it was followed long after that. It may then belong to another deployment.
    is_followed_elsewhere: bool = False

    def source(self) -> "SlotSource":
        from hookline.search.cdc.source import SlotSource  # needs the optional driver

        return SlotSource(self.index, self.name, Secret(self.url))

    @property
    def advice(self) -> str:
        return (
            f"Run `hookline cdc {self.index} --drop`. If that cannot connect, run `SELECT "
            f"pg_drop_replication_slot('{self.name}');` and `hookline cdc {self.index} --forget`."
        )


def remember(source: "SlotSource") -> None:
    slot = KnownSlot(source.slot_name, source.index, source.url_without_password())
    earlier = known_slots().get(slot.name)
    save(replace(slot, was_deployed=bool(earlier and earlier.was_deployed)))


def forget(name: str) -> None:
    current_ledger().indexes.set_slot(name, None)


def abandoned_slots(index: str | None = None) -> list[KnownSlot]:
    wanted = wanted_slots()
    return [s for s in known_slots().values() if s.name not in wanted and index in (None, s.index)]


def wanted_slots() -> set[str]:
    return {cdc.slot_for(index) for index, cdc in settings.current().cdc.items()}


def known_slots() -> dict[str, KnownSlot]:
    stored = current_ledger().indexes.slots()
    return {name: msgspec.json.decode(text, type=KnownSlot) for name, text in stored.items()}


def save(slot: KnownSlot) -> None:
    current_ledger().indexes.set_slot(slot.name, msgspec.json.encode(slot).decode())
