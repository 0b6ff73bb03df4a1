"""[senders.NAME]: who sends us webhooks, and what becomes of them."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import replace

from hookline.pipeline.providers import GENERIC, OK, PROVIDERS, Answer, Provider, token_in
from hookline.settings.code import (
    REQUEST_FUNCTIONS,
    Expression,
    FunctionName,
    calls_in,
    check_kept_header,
    headers_in,
)
from hookline.settings.route import Feed, Route, with_defaults, with_inherited
from hookline.settings.section import InvalidValues
from hookline.settings.shapes import fields_of
from hookline.settings.signature import HeaderName, Hmac, PublicKey
from hookline.settings.values import Duration, Secret, Size, format_duration

_SCHEMES = PROVIDERS | GENERIC

if TYPE_CHECKING:
    Scheme = str
else:
    Scheme = Literal[*_SCHEMES]


def check_secret(text: str) -> None:
    """Raise ValueError for the two mistakes that every scheme shares."""
    if not text.strip():
        raise ValueError("the secret is empty, so anyone could sign; set the sender's secret")
    if text.lstrip().startswith("v1,"):
        raise ValueError('the secret starts with "v1,", as a signature does; remove that prefix')


def _check_literal(secret: Secret) -> Secret:
    if not secret.is_reference:
        check_secret(secret.written)
    return secret


def _check_url(url: str) -> str:
    """The URL as it is signed, which is without a login or a fragment."""
    advice = 'write the whole URL in ASCII, such as "https://example.com/hooks/sms"'
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError(advice) from None
    if not is_whole or not url.isascii():
        raise ValueError(advice)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()


class Sender(Feed, frozen=True, kw_only=True):
    scheme: Annotated[Scheme, 'How it signs. With `verify`, it is "custom".']
    secrets: Annotated[
        tuple[Annotated[Secret, _check_literal], ...],
        "Signing secrets, public keys or tokens. A signature by any one is accepted.",
    ]
    hmac: Annotated[Hmac | None, 'How it signs, when the scheme is "hmac".'] = None
    public_key: Annotated[PublicKey | None, 'How it signs, when the scheme is "public_key".'] = None
    token_header: Annotated[
        HeaderName | None, 'The header for the scheme "token". Unset: `Authorization: Bearer`.'
    ] = None
    verify: Annotated[
        FunctionName | None, 'Your own check of each request, in place of a scheme: "module:name".'
    ] = None
    url: Annotated[
        str | None, _check_url, "The public URL that it posts to, if it signs that, as Twilio does."
    ] = None
    verify_token: Annotated[
        Secret | None, "The token of a GET with `hub.challenge`, which Meta tests a URL with."
    ] = None
    challenge: Annotated[
        Expression | None, "JMESPath for text to send back. A request that has it is not stored."
    ] = None
    status: Annotated[
        int | None, Meta(ge=200, le=299), "The answer to each event. Unset: its scheme's."
    ] = None
    replay_window: Annotated[Duration, Meta(gt=0), "How far a signed time may be from ours."] = 300
    max_body: Annotated[Size, Meta(gt=0), "The largest request body."] = 25 * 2**20
    id: Annotated[Expression | None, "The delivery id, as JMESPath over the body."] = None
    id_header: Annotated[HeaderName | None, "The header with the delivery id."] = None
    type: Annotated[Expression | None, "The event type, as JMESPath over the body."] = None
    type_header: Annotated[HeaderName | None, "The header with the event type."] = None
    dedup: Annotated[bool, "Drop a request whose delivery id was already accepted."] = True
    dedup_ttl: Annotated[Duration, Meta(gt=0), "How long a delivery id is remembered."] = 604800
    redelivery_window: Annotated[
        Duration, "How long the sender redelivers by itself. Unset: its scheme's."
    ] = 0
    keep_headers: Annotated[
        tuple[Annotated[HeaderName, check_kept_header], ...],
        "Headers to store, besides its scheme's and those that expressions read.",
    ] = ()
    routes: tuple[Route, ...] = ()

    @cached_property
    def provider(self) -> Provider:
        """The provider for its scheme, with the sender's own settings applied."""
        found = _SCHEMES[self.scheme]
        if table := self.hmac or self.public_key:
            found = replace(found, signatures=(table.described,))
        if self.token_header:
            found = replace(found, signatures=(token_in(self.token_header),))
        if self.type or self.type_header:
            headers = (self.type_header,) if self.type_header else ()
            kept = (*found.kept_headers, *found.type_headers)
            found = replace(found, type_headers=headers, type_paths=(), kept_headers=kept)
        if self.status:
            return replace(found, answers=(Answer(self.status),))
        has_id = self.id or self.id_header or (table and table.id_header)
        if self.scheme in GENERIC and not (has_id and self.dedup):
            # Some senders retry on anything but 200, and here a retry would pass as a new event.
            return replace(found, answers=OK)
        return found

    def by_route(self, name: str) -> dict[str, Self]:
        """The settings of each of its routes: "shop" for its own, "shop/orders" for a named one.

        Those of a named route are this sender's, with the route's keys in place of its own.
        """
        found = {name: self} if self.feeds else {}
        for route in self.routes:
            keys = {key: getattr(route, key) for key in fields_of(Feed)}
            found[f"{name}/{route.name}"] = replace(self, **keys, routes=())
        return found

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {"scheme": "custom", "secrets": ()} if "verify" in table else {}
        if provider := PROVIDERS.get(str(table.get("scheme"))):
            defaults["redelivery_window"] = provider.redelivery_window
        return defaults | with_defaults(with_inherited(table))

    def check(self) -> None:
        if not self.secrets and self.scheme != "custom":
            cause = "give at least one secret; unsigned requests are never accepted"
            raise InvalidValues([(("secrets",), cause)])
        self._check_feed(is_required=not self.routes)
        names = [route.name for route in self.routes]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'two of its routes are called "{twice}"; give each its own name')
        self._check_scheme()
        self._check_id_and_type()
        if self.dedup and self.dedup_ttl < self.redelivery_window:
            raise ValueError(
                f"dedup_ttl is {format_duration(self.dedup_ttl)}, but the sender redelivers for "
                f"{format_duration(self.redelivery_window)}, so a repeat could pass as new; "
                "raise dedup_ttl, or set redelivery_window if this sender stops sooner"
            )

    def _check_scheme(self) -> None:
        for name in "hmac", "public_key":
            if (self.scheme == name) != bool(getattr(self, name)):
                raise ValueError(f'scheme = "{name}" and a table [senders.NAME.{name}] go together')
        if (self.scheme == "custom") != bool(self.verify):
            raise ValueError('verify = "module:function" takes the place of scheme; set only one')
        if self.token_header and self.scheme != "token":
            raise ValueError('token_header is for scheme = "token"')
        signatures = self.provider.signatures
        if any("{url}" in each.signed for each in signatures) != bool(self.url):
            raise ValueError(
                "its signature does not cover the URL; remove url"
                if self.url
                else "its signature covers the URL; set url to the public URL that it posts to"
            )
        stored = [("id_header", self.id_header), ("type_header", self.type_header)]
        stored += [("keep_headers", name) for name in self.keep_headers]
        stored += [("header() in id", name) for name in headers_in(self.id)]
        entities = (feed.entity for feed in (self, *self.routes))
        stored += [("header() in entity", name) for name in headers_in(*entities)]
        for key, header in stored:
            if any(each.header == header for each in signatures):
                raise ValueError(f"{key} names the signature, which is never stored; remove it")

    def _check_id_and_type(self) -> None:
        for key in "id", "type":
            if getattr(self, key) and getattr(self, f"{key}_header"):
                raise ValueError(f"set {key} or {key}_header, not both")
        for key in "type", "challenge":
            text = getattr(self, key)
            if text and any(name in REQUEST_FUNCTIONS for name, _ in calls_in(text)):
                raise ValueError(f"{key} can read only the body")
        has_type = self.type or self.provider.type_headers or self.provider.type_paths
        if not has_type and (self.types or any(route.types for route in self.routes)):
            raise ValueError(
                f'scheme = "{self.scheme}" gives events no type, so `types` would take none; '
                "set `type` or `type_header` on the sender, or use `filter`"
            )
