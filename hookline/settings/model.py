"""The whole of hookline.toml."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field

from hookline.pipeline.spelling import nearest
from hookline.settings.api import Api
from hookline.settings.archive import SQLITE, Archive
from hookline.settings.cdc import Cdc
from hookline.settings.destination import Destination, Endpoint
from hookline.settings.index import Index
from hookline.settings.outbox import Outbox
from hookline.settings.outcomes import MAX_TABLES, Outcomes
from hookline.settings.paging import Paging
from hookline.settings.paths import private_folder
from hookline.settings.policy import Policy, built_in_policies, with_built_in
from hookline.settings.portal import Portal
from hookline.settings.route import table_of
from hookline.settings.section import Section
from hookline.settings.sender import Sender
from hookline.settings.tenants import Tenants
from hookline.settings.values import Duration, Name, Network, Secret, Size
from hookline.settings.variables import with_variables


class Settings(Section, frozen=True, kw_only=True):
    """These keys go at the top of the file, above the first table."""

    redis_url: Annotated[
        Secret | None, "redis://, rediss://, unix:// or sentinel://. Unset: `hookline up`'s own."
    ] = None
    key_prefix: Annotated[str, Meta(min_length=1), "The start of every Redis key."] = "hookline:"
    wait_for_replicas: Annotated[
        int | None, Meta(ge=0), "Replicas that must hold a new event. Unset: one, if there is any."
    ] = None
    accept_risks: Annotated[
        frozenset[Literal["eviction", "no_persistence"]],
        "Ways to lose events that workers should start in spite of.",
    ] = frozenset()
    environment: Annotated[str, Meta(min_length=1), "The name that pages carry."] = "production"
    max_payload: Annotated[Size, Meta(gt=0), "The largest payload."] = 25 * 2**20
    retention: Annotated[Duration, "How long Redis remembers an ended event's id."] = 604800
    allow_networks: Annotated[
        tuple[Network, ...],
        "Private networks that call-time URLs and run-time destinations may reach.",
    ] = ()
    archive: Archive = field(default_factory=Archive)
    tenants: Tenants = field(default_factory=Tenants)
    api: Api = field(default_factory=Api)
    portal: Portal = field(default_factory=Portal)
    outbox: Outbox = field(default_factory=Outbox)
    policies: dict[Name, Policy] = field(default_factory=built_in_policies)
    destinations: dict[Name, Destination] = field(default_factory=dict)
    urls: Endpoint = field(default_factory=Endpoint)
    paging: Paging = field(default_factory=Paging)
    senders: dict[Name, Sender] = field(default_factory=dict)
    outcomes: Annotated[dict[Name, Outcomes], Meta(max_length=MAX_TABLES)] = field(
        default_factory=dict
    )
    indexes: dict[Name, Index] = field(default_factory=dict)
    cdc: dict[Name, Cdc] = field(default_factory=dict)

    @property
    def has_archive(self) -> bool:
        """A `redis_url` implies no SQLite file, since that could be on a disk that vanishes."""
        return self.archive.url is not None or self.redis_url is None

    def archive_url(self) -> str | None:
        if self.archive.url:
            return self.archive.url.reveal()
        return f"{SQLITE}{private_folder() / 'archive.sqlite'}" if self.has_archive else None

    @cached_property
    def routes(self) -> dict[str, Sender]:
        """Every route of every sender, as `Sender.by_route` gives them, and "outcomes:NAME"."""
        by_sender = (sender.by_route(name) for name, sender in self.senders.items())
        ours = {f"outcomes:{name}": table.as_route() for name, table in self.outcomes.items()}
        return {name: route for routes in by_sender for name, route in routes.items()} | ours

    def __eq__(self, other: object) -> bool:
        """By identity: even with the same text, a secret or certificate may have changed."""
        return self is other

    __hash__ = object.__hash__

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """The settings of a parsed file, with the variables over them."""
        return cls.parse(with_variables(cls, document))

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(policies := table.get("policies"), dict):
            return table | {"policies": with_built_in(policies)}
        return table

    def check(self) -> None:
        _must_exist("urls.policy", self.urls.policy, self.policies, "policies")
        for name, destination in self.destinations.items():
            _must_exist(
                f"destinations.{name}.policy", destination.policy, self.policies, "policies"
            )
        for name, route in self.routes.items():
            table = table_of(name)
            _must_exist(f"{table}.policy", route.policy, self.policies, "policies")
            if route.index:
                _must_exist(f"{table}.index", route.index, self.indexes, "indexes")
            if to := route.destination:
                _must_exist(f"{table}.destination", to, self.destinations, "destinations")
        for name, index in self.indexes.items():
            if (parent := index.parent) is not None:
                _must_exist(f"indexes.{name}.parent", parent, self.indexes, "indexes")
                if self.indexes[parent].parent:
                    raise ValueError(
                        f"indexes.{name}.parent: {parent} has a parent itself; name the topmost"
                    )
        slots: dict[tuple[Secret, str], str] = {}
        for name, cdc in self.cdc.items():
            _must_exist(f"cdc.{name}", name, self.indexes, "indexes")
            if (first := slots.setdefault((cdc.url, cdc.slot_for(name)), name)) != name:
                raise ValueError(f"cdc.{name}.slot: cdc.{first} has that slot; give each its own")


def _must_exist(key: str, name: str, known: dict[str, Any], section: str) -> None:
    if name not in known:
        fix = f'did you mean "{near}"?' if (near := nearest(name, known)) else "add that table"
        cause = f"there is no [{section}.{name}]" if name else "is empty"
        raise ValueError(f"{key}: {cause}; {fix}")
