"""[destinations.NAME] and [urls]: where webhooks go, and how their attempts are limited."""

from contextlib import suppress
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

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
from hookline.settings.section import Section
from hookline.settings.shapes import Parser
from hookline.settings.signature import Hmac, PublicKey, SignatureTable
from hookline.settings.values import Duration, Rate, Secret, Status

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE", "GET"],
    Parser(lambda value: value.upper() if isinstance(value, str) else value),
]
_Checked = Annotated[Expression, check_comparisons]
OverAnswer = Annotated[_Checked, without_calls(*REQUEST_FUNCTIONS)]
# A time would give an event other bytes each time that it is sent again.
OverPayload = Annotated[_Checked, without_calls("received_at")]
#: A receiver's own style of signature may use these of our headers.
_SIGNING_HEADERS = {"webhook-id", "webhook-timestamp", "webhook-signature", "idempotency-key"}


class Target(Section, frozen=True, kw_only=True):
    # What destinations and senders share: how their events are tried, and who owns them.
    policy: Annotated[str, "The name of its retry policy."] = "default"
    timeout: Annotated[Duration, Meta(gt=0), "The wall-clock limit of one attempt."] = 15
    concurrency: Annotated[int, Meta(ge=1, le=10**9), "Attempts in flight, across all workers."] = (
        100
    )
    rate_limit: Annotated[Rate | None, 'Attempts across all workers: "50/s".'] = None
    breaker: Annotated[bool, "Hold events after 20 transient failures in a row."] = True
    max_backlog: Annotated[int, Meta(ge=1, le=10**9), "Pending events before more are refused."] = (
        2_000_000
    )
    auto_replay: Annotated[
        int, Meta(ge=0, le=10), "Times an out-of-budget dead letter is replayed on recovery."
    ] = 0
    keep_payloads: Annotated[bool, "Keep its payloads in the archive."] = True
    owner: Annotated[str | None, "Who its pages name."] = None


class OAuth2(Section, frozen=True, kw_only=True):
    """Where a destination's bearer tokens come from."""

    token_url: Annotated[Secret, "The token endpoint, for the client credentials grant."]
    client_id: Annotated[Secret, "The client's id."]
    client_secret: Annotated[Secret, "The client's secret."]
    scope: Annotated[str | None, "Scopes to ask for, with spaces between them."] = None
    audience: Annotated[str | None, "The API that the token is for, as Auth0 asks."] = None
    resource: Annotated[str | None, "The same, as RFC 8707 and Entra ID name it."] = None
    params: Annotated[dict[str, Secret], "Further fields for the token request's form."] = field(
        default_factory=dict
    )

    def form(self) -> dict[str, str]:
        named = {"scope": self.scope, "audience": self.audience, "resource": self.resource}
        others = {name: value.reveal() for name, value in self.params.items()}
        return {name: value for name, value in named.items() if value} | others


def _check_header_names(headers: dict[str, Secret]) -> dict[str, Secret]:
    check_headers(dict.fromkeys(headers, ""))
    return headers


class Endpoint(Target, frozen=True, kw_only=True):
    """How to talk to a receiver. `[urls]` is one of these, for URLs passed at call time."""

    method: Annotated[Method, "The request's method. A GET has no body."] = "POST"
    secrets: Annotated[
        tuple[Secret, ...], "Signing secrets, or private ed25519 keys (`whsk_`). Each one signs."
    ] = ()
    hmac: Annotated[Hmac | None, "Sign in the receiver's own style."] = None
    public_key: Annotated[PublicKey | None, "The same, with a private key."] = None
    svix_headers: Annotated[
        bool, "Repeat the three `webhook-*` headers of the signature as `svix-*`."
    ] = False
    headers: Annotated[
        dict[str, Secret], _check_header_names, "Headers added to every request."
    ] = field(default_factory=dict)
    success_statuses: Annotated[frozenset[Status], "Statuses that also deliver."] = frozenset()
    retry_statuses: Annotated[frozenset[Status], "Statuses that are retried."] = frozenset()
    dead_statuses: Annotated[frozenset[Status], "Statuses never retried."] = frozenset()
    success_if: Annotated[
        OverAnswer | None, "JMESPath over a 2xx's JSON body. Unless it holds, the event is retried."
    ] = None
    retry_if_body: Annotated[
        str | None,
        Meta(min_length=1, max_length=500),
        "An answer whose body holds this text is retried.",
    ] = None
    ca_file: Annotated[Path | None, "The CA bundle to trust in place of the usual."] = None
    client_cert: Annotated[Path | None, "A client certificate, as PEM."] = None
    client_key: Annotated[Path | None, "Its key, if that is a separate file."] = None
    proxy: Annotated[Secret | None, "The URL of an HTTP proxy."] = None

    @property
    def own_signature(self) -> SignatureTable | None:
        return self.hmac or self.public_key

    def check(self) -> None:
        for one, other in combinations(["success_statuses", "retry_statuses", "dead_statuses"], 2):
            if both := getattr(self, one) & getattr(self, other):
                raise ValueError(f"{min(both)} is in both {one} and {other}; keep it in one")
        if self.client_key and not self.client_cert:
            raise ValueError("client_key needs client_cert, the certificate that it belongs to")
        if self.own_signature:
            self._check_signature(self.own_signature)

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


def _check_url_fields(fields: tuple[str, ...]) -> tuple[str, ...]:
    if not all(map(FIELD.fullmatch, fields)):
        raise ValueError('write each without its braces, such as "id" or "customer.id"')
    return fields


class Destination(Endpoint, frozen=True, kw_only=True):
    """Where webhooks go."""

    #: False if braces in its URL are only part of that URL.
    has_placeholders: ClassVar[bool] = True

    url: Annotated[Secret, "Where to send. `{id}` in it is the payload's field `id`."]
    oauth2: Annotated[OAuth2 | None, "Fetch a bearer token for each request."] = None
    disable_after: Annotated[
        Duration | None,
        Meta(gt=0),
        "Disable it after failing this long, or at a 410. Unset: never.",
    ] = None
    events: Annotated[
        tuple[str, ...], 'Event types that `publish` sends here; "invoice.*" matches a family.'
    ] = ()
    filter: Annotated[
        OverPayload | None, "JMESPath over the payload: false to leave the event out."
    ] = None
    body: Annotated[OverPayload | None, "JMESPath that makes the body from the payload."] = None
    transform: Annotated[
        FunctionName | None, 'A function that does so, after any `body`: "module:name".'
    ] = None
    content_type: Annotated[
        str | None, check_content_type, "The type that its bodies are sent as, in place of JSON."
    ] = None
    url_fields: Annotated[
        tuple[str, ...],
        _check_url_fields,
        "The placeholders of an `env:` or `file:` URL, if the body is reshaped.",
    ] = ()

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
