"""The whole of hookline.toml."""

from typing import Any, Literal, Self

from pydantic import ByteSize, Field, IPvAnyNetwork, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from hookline.settings.destination import Destination, Endpoint
from hookline.settings.index import Index
from hookline.settings.paging import Paging
from hookline.settings.policy import BUILT_IN, Policy
from hookline.settings.sender import Sender
from hookline.settings.values import Duration, Name, Secret


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HOOKLINE_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    redis_url: Secret | None = Field(
        None, description="redis://, rediss://, unix:// or sentinel://. Unset: `hookline up`'s own."
    )
    key_prefix: str = Field("hookline:", min_length=1, description="The start of every Redis key.")
    wait_for_replicas: int = Field(0, ge=0, description="Replicas that must hold a new event.")
    accept_risks: frozenset[Literal["eviction", "no_persistence"]] = Field(
        frozenset(), description="Ways to lose events that workers should start in spite of."
    )
    environment: str = Field("production", description="The name that pages carry.")
    max_payload: ByteSize = Field(ByteSize(25 * 2**20), description="The largest payload.")
    retention: Duration = Field(604800, description="How long delivered records are kept.")
    allow_networks: tuple[IPvAnyNetwork, ...] = Field(
        (), description="Private networks that call-time URLs and run-time destinations may reach."
    )
    policies: dict[Name, Policy] = Field({}, validate_default=True)
    destinations: dict[Name, Destination] = {}
    urls: Endpoint = Field(default_factory=Endpoint)
    paging: Paging = Field(default_factory=Paging)
    senders: dict[Name, Sender] = {}
    indexes: dict[Name, Index] = {}

    @field_validator("policies", mode="before")
    @classmethod
    def _inherit(cls, own: Any) -> Any:
        if not isinstance(own, dict) or not all(isinstance(p, dict) for p in own.values()):
            return own
        default = own.get("default", {})
        return {name: BUILT_IN.get(name, default) | own.get(name, {}) for name in BUILT_IN | own}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name, target in [
            *self.destinations.items(),
            *self.senders.items(),
            ("urls", self.urls),
        ]:
            if target.policy not in self.policies:
                raise ValueError(f"{name} names the policy {target.policy!r}, which does not exist")
        return self
