"""Remembers each slot in Redis, so that it can be found after it has left the settings."""

from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hookline import settings
from hookline.errors import HooklineError, SettingsError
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
    #: Where `url` led, without the password. A reference may later lead elsewhere.
    address: str = ""
    #: The host and port, for messages.
    host: str = ""
    #: The id that its server last had. It shows that two addresses lead to one server.
    server: str = ""

    @property
    def key(self) -> str:
        return f"{self.name} {self.address}".rstrip()

    @property
    def title(self) -> str:
        return f"{self.name} on {self.host}" if self.host else self.name

    @property
    def advice(self) -> str:
        return (
            f"Run `hookline cdc {self.index} --drop`. If that cannot connect, run `SELECT "
            f"pg_drop_replication_slot('{self.name}');` on {self.host or 'its server'}, and then "
            f"`hookline cdc {self.index} --forget`."
        )

    def source(self) -> "SlotSource":
        source = _source(self.index, self.name, Secret(self.url))
        is_there = self._is_at(source)
        return source if is_there else _source(self.index, self.name, Secret(self.address))

    def is_wanted(self) -> bool:
        """True if the settings have its name and address, or if their address cannot be read."""
        try:
            return any(self._is_at(source) for source in self._namesakes())
        except SettingsError:
            return True

    def renamed_source(self) -> "SlotSource | None":
        """Returns the settings' way to this very slot, if they reach it by another address.

        Raises HooklineError if a server that would tell cannot be reached.
        """
        for source in self._namesakes():
            server = source.server().id
            if server == self.server or server == self.source().server().id:
                return source
        return None

    def _is_at(self, source: "SlotSource") -> bool:
        return self.address in ("", source.address())

    def _namesakes(self) -> list["SlotSource"]:
        sections = settings.current().cdc.items()
        return [_source(i, self.name, c.url) for i, c in sections if c.slot_for(i) == self.name]


def remember(source: "SlotSource") -> None:
    """This replaces what was known of the same slot under another address."""
    host, server = source.server()
    slot = KnownSlot(source.slot_name, source.index, source.url_without_password())
    slot = replace(slot, address=source.address(), host=host, server=server)
    earlier = [
        other
        for other in known_slots()
        if other.key == slot.key or (other.name == slot.name and other.server in ("", slot.server))
    ]
    save(replace(slot, was_deployed=any(other.was_deployed for other in earlier)))
    for other in earlier:
        if other.key != slot.key:
            forget(other)


def forget(slot: KnownSlot) -> None:
    current_ledger().indexes.set_slot(slot.key, None)


def abandoned_slots(index: str | None = None) -> list[KnownSlot]:
    def is_abandoned(slot: KnownSlot) -> bool:
        with suppress(HooklineError):
            return not (slot.is_wanted() or slot.renamed_source())
        return True

    return [slot for slot in known_slots() if index in (None, slot.index) and is_abandoned(slot)]


def known_slots() -> list[KnownSlot]:
    stored = current_ledger().indexes.slots()
    return [msgspec.json.decode(text, type=KnownSlot) for text in stored.values()]


def save(slot: KnownSlot) -> None:
    current_ledger().indexes.set_slot(slot.key, msgspec.json.encode(slot).decode())


def _source(index: str, name: str, url: Secret) -> "SlotSource":
    from hookline.search.cdc.source import SlotSource  # needs the optional driver

    return SlotSource(index, name, url)
