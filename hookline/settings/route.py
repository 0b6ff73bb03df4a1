"""[[senders.NAME.routes]]: which of a sender's events go to which index, handler or destination."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from hookline.settings.code import Expression, FunctionName
from hookline.settings.destination import Target
from hookline.settings.shapes import fields_of
from hookline.settings.values import Name

_TARGET_KEYS = ("handler", "index", "destination")
_DEFAULTS: dict[str, dict[str, Any]] = {
    "index": {"policy": "search_sync", "concurrency": 4000},
    # Forwarding only queues the event at its destination, so its retries are quick too.
    "destination": {"policy": "search_sync", "concurrency": 1000},
}


def _check_types(types: tuple[str, ...]) -> tuple[str, ...]:
    if not types or not all(types):
        raise ValueError("name at least one event type, or leave `types` out to take all")
    return types


class Feed(Target, frozen=True, kw_only=True):
    # What senders and their routes share: which events they take, and where those go.
    types: Annotated[
        tuple[str, ...],
        _check_types,
        'The event types that it takes; "invoice.*" matches a family. Unset: all.',
    ] = ()
    filter: Annotated[Expression | None, "JMESPath over the event: false to leave it out."] = None
    handler: Annotated[FunctionName | None, 'A function for each event: "module:name".'] = None
    index: Annotated[str | None, "The index that its events are written to."] = None
    destination: Annotated[str | None, "The destination that its events are forwarded to."] = None
    entity: Annotated[
        Expression | None, "JMESPath for a key. The handler gets one key's events one at a time."
    ] = None
    version: Annotated[
        Expression | None, "JMESPath for the entity's version. The handler is spared stale events."
    ] = None
    version_unit: Annotated[
        Literal["s", "ms", "us"] | None,
        "Set this if versions that are numbers count time since 1970.",
    ] = None
    policy: Annotated[str, "Its retry policy. Without a handler: `search_sync`."] = "default"
    concurrency: Annotated[
        int, Meta(ge=1), "Handler processes at work at once. For an index: 4000 writes."
    ] = 4

    @property
    def feeds(self) -> str | None:
        """Where its events go, such as "index products". None for a sender that only has routes."""
        by = f" by {self.entity}" if self.entity else ""
        return next(
            (f"{kind} {name}{by}" for kind in _TARGET_KEYS if (name := getattr(self, kind))), None
        )

    def _check_feed(self, *, is_required: bool) -> None:
        chosen = [kind for kind in _TARGET_KEYS if getattr(self, kind)]
        if len(chosen) > 1 or (is_required and not chosen):
            raise ValueError(
                "set exactly one of handler and index, or a destination, to say where its events "
                "go; for several, give the sender a [[senders.NAME.routes]] table for each"
            )
        if not chosen and (self.types or self.filter):
            raise ValueError("types and filter choose the events of one route; set them on each")
        if not self.handler and (self.entity or self.version or self.version_unit):
            raise ValueError(
                "entity and version are for a handler; set them beside one, "
                "or set id and version on the index"
            )
        if self.version and not self.entity:
            raise ValueError("version needs entity, to say what it is the version of")


def with_defaults(own: dict[str, Any]) -> dict[str, Any]:
    """A sender's or route's table, with the defaults for an index or a destination filled in."""
    return next((keys | own for kind, keys in _DEFAULTS.items() if own.get(kind)), own)


def with_inherited(sender: dict[str, Any]) -> dict[str, Any]:
    """A sender's table, with its limits copied to the routes that set none of their own."""
    if not isinstance(routes := sender.get("routes"), list | tuple):
        return sender
    inherited = {key: sender[key] for key in fields_of(Target) if key in sender}
    if any(sender.get(kind) for kind in _TARGET_KEYS):
        # The sender's concurrency is meant for its own route. If a handler inherited an index's
        # 4,000, it would start 4,000 processes.
        inherited.pop("concurrency", None)
    return sender | {"routes": [inherited | r if isinstance(r, dict) else r for r in routes]}


class Route(Feed, frozen=True, kw_only=True):
    """One of a sender's routes. Limits that it leaves out are the sender's, if that sets them."""

    name: Annotated[Name, "Its name, unique among the sender's routes."]

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return with_defaults(table)

    def check(self) -> None:
        self._check_feed(is_required=True)


def table_of(route: str) -> str:
    """For messages: where "shop", "shop/orders" or "outcomes:email" is in the settings."""
    if ":" in route:
        return route.replace(":", ".")
    return "senders." + route.replace("/", ".routes.")
