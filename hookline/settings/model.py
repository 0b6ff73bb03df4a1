"""The whole of hookline.toml."""

from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator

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
from hookline.settings.policy import BUILT_IN, Policy
from hookline.settings.portal import Portal
from hookline.settings.route import table_of
from hookline.settings.section import Deferred
from hookline.settings.sender import Sender
from hookline.settings.tenants import Tenants
from hookline.settings.values import Duration, Name, Network, Secret, Section
from hookline.settings.variables import with_variables


class Settings(Section):
    """These keys go at the top of the file, above the first table."""

    redis_url: Secret | None = Field(
        None, description="redis://, rediss://, unix:// or sentinel://. Unset: `hookline up`'s own."
    )
    key_prefix: str = Field("hookline:", min_length=1, description="The start of every Redis key.")
    wait_for_replicas: int | None = Field(
        None, ge=0, description="Replicas that must hold a new event. Unset: one, if there is any."
    )
    accept_risks: frozenset[Literal["eviction", "no_persistence"]] = Field(
        frozenset(), description="Ways to lose events that workers should start in spite of."
    )
    environment: str = Field("production", min_length=1, description="The name that pages carry.")
    max_payload: ByteSize = Field(ByteSize(25 * 2**20), gt=0, description="The largest payload.")
    retention: Duration = Field(604800, description="How long Redis remembers an ended event's id.")
    allow_networks: tuple[Network, ...] = Field(
        (), description="Private networks that call-time URLs and run-time destinations may reach."
    )
    archive: Deferred[Archive] = Field(default_factory=Archive.model_construct)
    tenants: Deferred[Tenants] = Field(default_factory=Tenants.model_construct)
    api: Deferred[Api] = Field(default_factory=Api.model_construct)
    portal: Deferred[Portal] = Field(default_factory=Portal.model_construct)
    outbox: Deferred[Outbox] = Field(default_factory=Outbox.model_construct)
    policies: dict[Name, Policy] = Field({}, validate_default=True)
    destinations: dict[Name, Deferred[Destination]] = Field({})
    urls: Deferred[Endpoint] = Field(default_factory=Endpoint.model_construct)
    paging: Deferred[Paging] = Field(default_factory=Paging.model_construct)
    senders: dict[Name, Deferred[Sender]] = Field({})
    outcomes: dict[Name, Deferred[Outcomes]] = Field({}, max_length=MAX_TABLES)
    indexes: dict[Name, Deferred[Index]] = Field({})
    cdc: dict[Name, Deferred[Cdc]] = Field({})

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

    def __hash__(self) -> int:
        return id(self)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """The settings of a parsed file, with the variables over them."""
        return cls.model_validate(with_variables(cls, document))

    @field_validator("policies", mode="before")
    @classmethod
    def _inherit(cls, own: Any) -> Any:
        if not isinstance(own, dict):
            return own
        default: dict[str, Any] = own["default"] if isinstance(own.get("default"), dict) else {}
        policies: dict[str, Any] = {name: {} for name in BUILT_IN} | own
        return {
            name: BUILT_IN.get(name, default) | policy if isinstance(policy, dict) else policy
            for name, policy in policies.items()
        }

    @model_validator(mode="after")
    def _check_names(self) -> Self:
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
        slots: dict[tuple[Secret, str], str] = {}
        for name, cdc in self.cdc.items():
            _must_exist(f"cdc.{name}", name, self.indexes, "indexes")
            if (first := slots.setdefault((cdc.url, cdc.slot_for(name)), name)) != name:
                raise ValueError(f"cdc.{name}.slot: cdc.{first} has that slot; give each its own")
        return self


def _must_exist(key: str, name: str, known: dict[str, Any], section: str) -> None:
    if name not in known:
        fix = f'did you mean "{near}"?' if (near := nearest(name, known)) else "add that table"
        cause = f"there is no [{section}.{name}]" if name else "is empty"
        raise ValueError(f"{key}: {cause}; {fix}")
