"""[destinations.NAME] and [urls]: where webhooks go, and how their attempts are limited."""

from contextlib import suppress
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from hookline.errors import HooklineError
from hookline.pipeline.encode import is_json
from hookline.pipeline.headers import RESERVED, check_content_type, check_headers
from hookline.pipeline.url_template import FIELD, parse_template
from hookline.settings.code import (
    REQUEST_FUNCTIONS,
    Expression,
    FunctionName,
    check_comparisons,
    without_calls,
)
from hookline.settings.section import Deferred
from hookline.settings.signature import Hmac, PublicKey, SignatureTable
from hookline.settings.values import Duration, Rate, Secret, Section, Status

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE", "GET"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]
_Checked = Annotated[Expression, AfterValidator(check_comparisons)]
_OverAnswer = Annotated[_Checked, without_calls(*REQUEST_FUNCTIONS)]
# A time would give an event other bytes each time that it is sent again.
_OverPayload = Annotated[_Checked, without_calls("received_at")]
#: A receiver's own style of signature may use these of our headers.
_SIGNING_HEADERS = {"webhook-id", "webhook-timestamp", "webhook-signature", "idempotency-key"}


class Target(Section):
    # What destinations and senders share: how their events are tried, and who owns them.
    policy: str = Field("default", description="The name of its retry policy.")
    timeout: Duration = Field(15, gt=0, description="The wall-clock limit of one attempt.")
    concurrency: int = Field(
        100, ge=1, le=10**9, description="Attempts in flight, across all workers."
    )
    rate_limit: Rate | None = Field(None, description='Attempts across all workers: "50/s".')
    breaker: bool = Field(True, description="Hold events after 20 transient failures in a row.")
    max_backlog: int = Field(
        2_000_000, ge=1, le=10**9, description="Pending events before more are refused."
    )
    auto_replay: int = Field(
        0, ge=0, le=10, description="Times an out-of-budget dead letter is replayed on recovery."
    )
    keep_payloads: bool = Field(True, description="Keep its payloads in the archive.")
    owner: str | None = Field(None, description="Who its pages name.")


class OAuth2(Section):
    """Where a destination's bearer tokens come from."""

    token_url: Secret = Field(description="The token endpoint, for the client credentials grant.")
    client_id: Secret = Field(description="The client's id.")
    client_secret: Secret = Field(description="The client's secret.")
    scope: str | None = Field(None, description="Scopes to ask for, with spaces between them.")
    audience: str | None = Field(None, description="The API that the token is for, as Auth0 asks.")
    resource: str | None = Field(None, description="The same, as RFC 8707 and Entra ID name it.")
    params: dict[str, Secret] = Field(
        default_factory=dict, description="Further fields for the token request's form."
    )

    def form(self) -> dict[str, str]:
        named = {"scope": self.scope, "audience": self.audience, "resource": self.resource}
        others = {name: value.reveal() for name, value in self.params.items()}
        return {name: value for name, value in named.items() if value} | others


class Endpoint(Target):
    """How to talk to a receiver. `[urls]` is one of these, for URLs passed at call time."""

    method: Method = Field("POST", description="The request's method. A GET has no body.")
    secrets: tuple[Secret, ...] = Field(
        (), description="Signing secrets, or private ed25519 keys (`whsk_`). Each one signs."
    )
    hmac: Deferred[Hmac] | None = Field(None, description="Sign in the receiver's own style.")
    public_key: Deferred[PublicKey] | None = Field(
        None, description="The same, with a private key."
    )
    svix_headers: bool = Field(
        False, description="Repeat the three `webhook-*` headers of the signature as `svix-*`."
    )
    headers: dict[str, Secret] = Field(
        default_factory=dict, description="Headers added to every request."
    )
    success_statuses: frozenset[Status] = Field(
        frozenset(), description="Statuses that also deliver."
    )
    retry_statuses: frozenset[Status] = Field(frozenset(), description="Statuses that are retried.")
    dead_statuses: frozenset[Status] = Field(frozenset(), description="Statuses never retried.")
    success_if: _OverAnswer | None = Field(
        None, description="JMESPath over a 2xx's JSON body. Unless it holds, the event is retried."
    )
    retry_if_body: str | None = Field(
        None,
        min_length=1,
        max_length=500,
        description="An answer whose body holds this text is retried.",
    )
    ca_file: Path | None = Field(None, description="The CA bundle to trust in place of the usual.")
    client_cert: Path | None = Field(None, description="A client certificate, as PEM.")
    client_key: Path | None = Field(None, description="Its key, if that is a separate file.")
    proxy: Secret | None = Field(None, description="The URL of an HTTP proxy.")

    @property
    def own_signature(self) -> SignatureTable | None:
        return self.hmac or self.public_key

    @field_validator("headers")
    @classmethod
    def _check_header_names(cls, headers: dict[str, Secret]) -> dict[str, Secret]:
        check_headers(dict.fromkeys(headers, ""))
        return headers

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for one, other in combinations(["success_statuses", "retry_statuses", "dead_statuses"], 2):
            if both := getattr(self, one) & getattr(self, other):
                raise ValueError(f"{min(both)} is in both {one} and {other}; keep it in one")
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert, the certificate that it belongs to")
        if self.own_signature:
            self._check_signature(self.own_signature)
        return self

    def _check_signature(self, table: SignatureTable) -> None:
        if self.hmac and self.public_key:
            raise ValueError("set hmac or public_key, not both")
        if not self.secrets:
            raise ValueError("a signature needs `secrets`, which holds what to sign with")
        if self.svix_headers:
            raise ValueError("svix_headers repeats the standard signature; leave it out")
        taken = {*(RESERVED - _SIGNING_HEADERS), *map(str.lower, self.headers)}
        for name in table.headers:
            if name in taken:
                raise ValueError(f"the signature cannot use the header {name}, which is in use")
            taken.add(name)


class Destination(Endpoint):
    """Where webhooks go."""

    #: False if braces in its URL are only part of that URL.
    has_placeholders: ClassVar[bool] = True

    url: Secret = Field(description="Where to send. `{id}` in it is the payload's field `id`.")
    oauth2: Deferred[OAuth2] | None = Field(
        None, description="Fetch a bearer token for each request."
    )
    disable_after: Duration | None = Field(
        None, gt=0, description="Disable it after failing this long, or at a 410. Unset: never."
    )
    events: tuple[str, ...] = Field(
        (), description='Event types that `publish` sends here; "invoice.*" matches a family.'
    )
    filter: _OverPayload | None = Field(
        None, description="JMESPath over the payload: false to leave the event out."
    )
    body: _OverPayload | None = Field(
        None, description="JMESPath that makes the body from the payload."
    )
    transform: FunctionName | None = Field(
        None, description='A function that does so, after any `body`: "module:name".'
    )
    content_type: Annotated[str, AfterValidator(check_content_type)] | None = Field(
        None, description="The type that its bodies are sent as, in place of JSON."
    )
    url_fields: tuple[str, ...] = Field(
        (), description="The placeholders of an `env:` or `file:` URL, if the body is reshaped."
    )

    @property
    def reshapes(self) -> bool:
        """Whether a body may differ from its payload, which is then not kept."""
        converts = self.content_type and not is_json(self.content_type)
        return bool(self.body or self.transform or converts)

    @cached_property
    def known_url_fields(self) -> tuple[str, ...]:
        """The fields that its URL needs, as far as this process can tell."""
        fields = self.url_fields
        with suppress(HooklineError):  # An attempt reports a URL that is unusable.
            if self.has_placeholders and "{" in (url := self.url.reveal()):
                fields += parse_template(url).fields
        return fields

    @cached_property
    def reads_payloads(self) -> bool:
        """False if an event is queued for it just as it was encoded."""
        return bool(self.filter or self.reshapes or self.content_type or self.known_url_fields)

    @field_validator("url_fields")
    @classmethod
    def _check_url_fields(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(FIELD.fullmatch, fields)):
            raise ValueError('write each without its braces, such as "id" or "customer.id"')
        return fields
