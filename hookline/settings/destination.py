"""[destinations.NAME]: where webhooks go."""

from pathlib import Path

from pydantic import Field

from hookline.settings.target import Target
from hookline.settings.values import Secret, Section


class OAuth2(Section):
    token_url: Secret = Field(description="The token endpoint, for the client credentials grant.")
    client_id: Secret = Field(description="The client's id.")
    client_secret: Secret = Field(description="The client's secret.")
    scope: str | None = Field(None, description="Scopes to ask for, with spaces between them.")


class Endpoint(Target):
    """How to talk to a receiver. `[urls]` is one of these, for URLs passed at call time."""

    secrets: tuple[Secret, ...] = Field((), description="Signing secrets. Each one signs.")
    headers: dict[str, Secret] = Field({}, description="Headers added to every request.")
    success_statuses: frozenset[int] = Field(frozenset(), description="Statuses that also deliver.")
    retry_statuses: frozenset[int] = Field(frozenset(), description="Statuses that are retried.")
    dead_statuses: frozenset[int] = Field(frozenset(), description="Statuses never retried.")
    ca_file: Path | None = Field(None, description="The CA bundle to trust in place of the usual.")
    client_cert: Path | None = Field(None, description="A client certificate, as PEM.")
    client_key: Path | None = Field(None, description="Its key, if that is a separate file.")
    proxy: Secret | None = Field(None, description="The URL of an HTTP proxy.")


class Destination(Endpoint):
    url: Secret = Field(description="Where to POST.")
    oauth2: OAuth2 | None = Field(None, description="Fetch a bearer token for each request.")
    events: tuple[str, ...] = Field(
        (), description='Event types that `publish` sends here; "invoice.*" matches a family.'
    )
