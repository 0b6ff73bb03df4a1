"""One webhook attempt on the wire: sign, send, classify."""

import base64
import sys
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hookline.errors import InvalidDestination, InvalidEvent, SettingsError
from hookline.http.adapter import DEFAULT_HEADERS, adapter_for
from hookline.http.addresses import Network
from hookline.http.body_rules import MAX_READ_BYTES, BodyRules
from hookline.http.client import ms_since, proxy_url
from hookline.http.connect import ConnectOptions
from hookline.http.oauth2 import Tokens, tokens_for
from hookline.http.response import Failure, RawResponse
from hookline.pipeline.classify import classify, status_outcome, successes
from hookline.pipeline.excerpt import SOURCE_BYTES, acknowledgement, excerpt
from hookline.pipeline.headers import check_headers, header_lines
from hookline.pipeline.outcome import SUCCESS, Outcome, StatusClass
from hookline.pipeline.signed_content import Refused
from hookline.pipeline.signer import Signer
from hookline.pipeline.urls import Url, parse_url
from hookline.settings.destination import Destination, Endpoint

#: A longer body is left unread, at the price of its connection.
MAX_RESPONSE_BYTES = 65536
_MAX_CLIENTS = 20_000
_NO_HEADERS: Mapping[str, str] = {}
NEW_TOKEN = "sent again with a new OAuth2 token after a 401"


class EndpointClient:
    """An endpoint's keys, headers and adapter, prepared once and reused by every attempt."""

    __slots__ = (
        "adapter", "allow_networks", "body_rules", "endpoint", "has_own_signature", "headers",
        "lines", "method", "secrets", "signer", "successes", "tokens",
    )  # fmt: skip

    def __init__(self, endpoint: Endpoint, allow_networks: tuple[Network, ...] | None) -> None:
        # The cache is keyed by id(endpoint). This reference stops that id from being reused.
        self.endpoint = endpoint
        self.allow_networks = allow_networks
        secrets = [secret.reveal() for secret in endpoint.secrets]
        self.method, own = endpoint.method, endpoint.own_signature
        self.has_own_signature = own is not None
        signing = secrets[:1] if own and not own.has_room_for_several else secrets
        self.signer = Signer(signing, own.described if own else None) if secrets else None
        self.successes = successes(
            endpoint.success_statuses, endpoint.retry_statuses, endpoint.dead_statuses
        )
        has_rules = endpoint.success_if or endpoint.retry_if_body
        self.body_rules = BodyRules(endpoint) if has_rules else None
        try:
            self.headers = check_headers({k: v.reveal() for k, v in endpoint.headers.items()})
        except InvalidEvent as error:
            raise SettingsError(f"headers: {error}") from None
        self.lines = sys.intern(header_lines(DEFAULT_HEADERS, self.headers))
        self.secrets = [*secrets, *self.headers.values()]
        options = _connect_options(endpoint, allow_networks)
        self.adapter = adapter_for(options, MAX_READ_BYTES if has_rules else MAX_RESPONSE_BYTES)
        self.tokens: Tokens | None = None
        if isinstance(endpoint, Destination) and (oauth2 := endpoint.oauth2):
            login = oauth2.client_id.reveal(), oauth2.client_secret.reveal()
            form = tuple(oauth2.form().items())
            self.tokens = tokens_for(options, oauth2.token_url.reveal(), *login, form)

    def classify(self, status: int, *, has_retry_after: bool = False) -> StatusClass:
        return classify(
            status,
            has_retry_after=has_retry_after,
            success_statuses=self.endpoint.success_statuses,
            retry_statuses=self.endpoint.retry_statuses,
            dead_statuses=self.endpoint.dead_statuses,
        )


def _connect_options(
    endpoint: Endpoint, allow_networks: tuple[Network, ...] | None
) -> ConnectOptions:
    return ConnectOptions(
        endpoint.ca_file,
        endpoint.client_cert,
        endpoint.client_key,
        proxy_url(endpoint.proxy.reveal()) if endpoint.proxy else None,
        allow_networks,
        # The operator chose the proxy of `[urls]`, so it may be anywhere. A restricted
        # destination's proxy is trusted no more than its URL.
        proxy_networks=allow_networks if isinstance(endpoint, Destination) else None,
    )


_clients: OrderedDict[tuple[int, bool], EndpointClient] = OrderedDict()


def client_for(endpoint: Endpoint, allow_networks: Sequence[Network] | None) -> EndpointClient:
    """Cached by identity: endpoints cannot be hashed, and a reload replaces them."""
    networks = None if allow_networks is None else tuple(allow_networks)
    key = id(endpoint), networks is None
    client = _clients.get(key)
    if client is None or client.allow_networks != networks:
        client = _clients[key] = EndpointClient(endpoint, networks)
        if len(_clients) > _MAX_CLIENTS:
            _clients.popitem(last=False)
    return client


def post(
    endpoint: Endpoint,
    url: str | Url,
    *,
    event_id: str,
    body: bytes,
    content_type: str,
    headers: Mapping[str, str],
    allow_networks: Sequence[Network] | None,
) -> Outcome:
    """Make one attempt, within `endpoint.timeout`. Only unusable settings raise: SettingsError.

    `allow_networks` is None for an operator's destination, which may be at any address. Otherwise
    the request reaches public addresses and those networks. `content_type` and `headers` were
    checked at enqueue; where both name a header, the endpoint's wins over the event's.
    """
    try:
        parsed = parse_url(url) if isinstance(url, str) else url
    except InvalidDestination as error:
        raise SettingsError(str(error)) from None
    if not event_id.isprintable():  # A line break would start a header of its own.
        return Outcome.refused("unreadable", "the event id holds a control character")
    client = client_for(endpoint, allow_networks)
    try:
        attempt = _Attempt(client, parsed, event_id, body, content_type, headers)
    except Refused as error:
        why = f"it cannot be signed: {error.reason}"
        return Outcome.refused("settings", why)
    if client.tokens:
        return attempt.send_with_token(client.tokens)
    return attempt.send(parsed.authorization)


def _as_failure(status: int, *, has_retry_after: bool) -> StatusClass:
    return StatusClass.THROTTLED if has_retry_after else StatusClass.SERVER


class _Attempt:
    __slots__ = (
        "body", "client", "deadline", "headers", "own_lines", "signature", "signing_headers",
        "started", "url",
    )  # fmt: skip

    def __init__(
        self,
        client: EndpointClient,
        url: Url,
        event_id: str,
        body: bytes,
        content_type: str,
        headers: Mapping[str, str],
    ) -> None:
        if client.method == "GET":
            body = b""
        self.client, self.url, self.body, self.headers = client, url, body, headers
        self.started = time.monotonic()
        self.deadline = self.started + client.endpoint.timeout
        now, self.signature, self.signing_headers = str(int(time.time())), "", _NO_HEADERS
        if client.has_own_signature:
            self._sign_in_own_style(event_id, content_type)
            return
        self.own_lines = (
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
            f"webhook-id: {event_id}\r\nIdempotency-Key: {event_id}\r\nwebhook-timestamp: {now}\r\n"
        )
        if client.signer:
            signatures = self.signature = client.signer.standard(body, now, event_id)
            if client.endpoint.svix_headers:
                self.own_lines += (
                    f"svix-id: {event_id}\r\nsvix-timestamp: {now}\r\n"
                    f"svix-signature: {signatures}\r\n"
                )
            self.own_lines += f"webhook-signature: {signatures}\r\n"

    def _sign_in_own_style(self, event_id: str, content_type: str) -> None:
        """Its headers take the place of any others with their names, including our own."""
        assert self.client.signer
        now, url = time.time(), self.url.origin + self.url.target
        own = self.client.signer.own_headers(self.body, now, event_id, url)
        usual = {"webhook-id": event_id, "Idempotency-Key": event_id}
        self.signing_headers = {**usual, "webhook-timestamp": str(int(now)), **own}
        self.signature = list(own.values())[-1]
        self.own_lines = f"Content-Type: {content_type}\r\nContent-Length: {len(self.body)}\r\n"

    def send(self, authorization: str | None) -> Outcome:
        client, lines = self.client, self.client.lines
        if self.headers or authorization or self.signing_headers:
            login = {"Authorization": authorization} if authorization else {}
            lines = header_lines(
                DEFAULT_HEADERS, self.headers, client.headers, login, self.signing_headers
            )
        try:
            response = client.adapter.exchange(
                client.method, self.url, lines + self.own_lines, self.body, self.deadline
            )
        except Failure as failure:
            return failure.outcome(ms_since(self.started))
        status, duration_ms = response.status, ms_since(self.started)
        if client.body_rules and (failed := self._reported(client.body_rules, response)):
            said = self._excerpt(response, authorization)
            return replace(failed, excerpt=said, duration_ms=duration_ms, note=response.note)
        if status in client.successes:
            said = None
            if raw := response.raw_body():
                said = acknowledgement(raw) or self._excerpt(response, authorization)
            return Outcome(
                SUCCESS, status, excerpt=said, duration_ms=duration_ms, note=response.note
            )
        outcome = status_outcome(
            status, response.headers, time.time(), duration_ms, client.classify
        )
        return replace(
            outcome,
            excerpt=self._excerpt(response, authorization),
            # The request that was sent first may have been acted on.
            no_effect=outcome.no_effect and response.note is None,
            note=response.note,
        )

    def _reported(self, rules: BodyRules, response: RawResponse) -> Outcome | None:
        """The outcome of an answer that would end the delivery, but for what its body says."""
        status, client = response.status, self.client
        if client.classify(status).transient or status in client.endpoint.dead_statuses:
            return None
        if (objection := rules.objection(response)) is None:
            return None
        outcome = status_outcome(status, response.headers, time.time(), 0, _as_failure)
        return replace(
            outcome,
            reason="body",
            error=f"{outcome.error}, but {objection}",
            no_effect=outcome.no_effect and response.note is None,
        )

    def send_with_token(self, tokens: Tokens) -> Outcome:
        token = tokens.get(self.deadline)
        if isinstance(token, Outcome):
            return replace(token, duration_ms=ms_since(self.started))
        first = self.send(f"Bearer {token}")
        if first.status != 401:
            return first
        token = tokens.get(self.deadline, refused=token)
        second = token if isinstance(token, Outcome) else self.send(f"Bearer {token}")
        return replace(
            second,
            duration_ms=ms_since(self.started),
            no_effect=first.no_effect and second.no_effect,
            note=None if second is token else NEW_TOKEN,
        )

    def _excerpt(self, response: RawResponse, authorization: str | None) -> str | None:
        secrets = [*self.client.secrets, *self.headers.values(), *self.url.target.split("?", 1)]
        secrets += self.signature.split()
        if authorization:
            scheme, credentials = authorization.split()
            secrets.append(credentials)
            if scheme == "Basic":
                secrets += base64.b64decode(credentials).decode(errors="replace").split(":", 1)
        return excerpt(response.body(SOURCE_BYTES), self.body, secrets)
