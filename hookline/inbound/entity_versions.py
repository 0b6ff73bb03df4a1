"""The newest version of each entity that a route's handler has processed."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from hookline.destinations.routes import names_of
from hookline.inbound.identity import Identifier
from hookline.ledger import current_ledger
from hookline.search.change import InvalidChange, Version
from hookline.search.expressions import Expression, Request
from hookline.search.versions import Order, compare, highest, join, parse_version
from hookline.settings import Sender
from hookline.settings.route import table_of


@dataclass(frozen=True)
class EntityVersion:
    """An event's version of its entity.

    It needs no lock, as an entity's events run one at a time.
    """

    route: str
    #: The route's other names, so that renaming it forgets no version.
    aliases: list[str]
    entity: str
    version: Version

    @classmethod
    def of(cls, route: str, sender: Sender, data: Any, request: Request) -> Self | None:
        """None if the route has no versions, or the event no entity. Raises InvalidChange."""
        if not sender.version or (entity := Identifier(sender).entity_of(data, request)) is None:
            return None
        expression = Expression(sender.version, f"{table_of(route)}.version")
        value = expression(data, request)
        try:
            aliases = [name for name in names_of(sender) if name != route]
            return cls(route, aliases, entity, parse_version(value, sender.version_unit))
        except InvalidChange as error:
            raise InvalidChange(f"{expression}: {error}") from None

    def is_stale(self) -> bool:
        """An equal version is not stale, because different events often share a timestamp."""
        newest = self._newest()
        return newest is not None and compare(self.version, newest) is Order.DOMINATED

    def remember(self) -> None:
        newest = msgspec.json.encode(join(self.version, self._newest()))
        current_ledger().senders.set_handled_version(self.route, self.entity, newest)

    def _newest(self) -> Version | None:
        read = current_ledger().senders.handled_version
        stored = (read(name, self.entity) for name in (self.route, *self.aliases))
        return highest(msgspec.json.decode(each) for each in stored if each)
