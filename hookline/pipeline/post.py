"""One attempt on the wire: sign, POST, classify."""

import base64
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hookline.errors import InvalidDestination, SettingsError
from hookline.pipeline.addresses import Network
from hookline.pipeline.excerpt import SOURCE_BYTES, excerpt
from hookline.pipeline.headers import header_lines
from hookline.pipeline.http import ms_since
from hookline.pipeline.oauth2 import Tokens
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.pipeline.prepared import Prepared, prepare
from hookline.pipeline.sign import signature
from hookline.pipeline.status_outcome import status_outcome
from hookline.pipeline.urls import Url, parse_url
from hookline.pipeline.wire.adapter import DEFAULT_HEADERS
from hookline.pipeline.wire.answer import Answer
from hookline.pipeline.wire.failure import Failure
from hookline.settings.destination import Endpoint

NEW_TOKEN = "sent again with a new OAuth2 token after a 401"


def post(
    endpoint: Endpoint,
    url: str,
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
        parsed = parse_url(url)
    except InvalidDestination as error:
        raise SettingsError(str(error)) from None
    if not event_id.isprintable():  # A line break would start a header of its own.
        return Outcome(
            StatusClass.CONTRACT,
            reason="unreadable",
            error="the event id holds a control character",
            no_effect=True,
        )
    prepared = prepare(endpoint, allow_networks)
    attempt = _Attempt(prepared, parsed, event_id, body, content_type, headers)
    if prepared.tokens:
        return attempt.send_with_token(prepared.tokens)
    return attempt.send(parsed.authorization)


class _Attempt:
    __slots__ = ("body", "deadline", "headers", "own_lines", "prepared", "started", "url")

    def __init__(
        self,
        prepared: Prepared,
        url: Url,
        event_id: str,
        body: bytes,
        content_type: str,
        headers: Mapping[str, str],
    ) -> None:
        self.prepared, self.url, self.body, self.headers = prepared, url, body, headers
        self.started = time.monotonic()
        self.deadline = self.started + prepared.endpoint.timeout
        now = int(time.time())
        self.own_lines = (
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
            f"webhook-id: {event_id}\r\nIdempotency-Key: {event_id}\r\nwebhook-timestamp: {now}\r\n"
        )
        if prepared.keys:
            signatures = " ".join([signature(key, event_id, now, body) for key in prepared.keys])
            self.own_lines += f"webhook-signature: {signatures}\r\n"

    def send(self, authorization: str | None) -> Outcome:
        prepared, lines = self.prepared, self.prepared.lines
        if self.headers or authorization:
            login = {"Authorization": authorization} if authorization else {}
            lines = header_lines(DEFAULT_HEADERS, self.headers, prepared.headers, login)
        try:
            answer = prepared.adapter.exchange(
                "POST", self.url, lines + self.own_lines, self.body, self.deadline
            )
        except Failure as failure:
            return failure.outcome(ms_since(self.started))
        status, duration_ms = answer.status, ms_since(self.started)
        if prepared.classify(status) is StatusClass.SUCCESS:
            return Outcome(StatusClass.SUCCESS, status, duration_ms=duration_ms, note=answer.note)
        outcome = status_outcome(status, answer.headers, prepared.classify, duration_ms)
        return replace(
            outcome,
            excerpt=self._excerpt(answer, authorization),
            # The request that was sent first may have been acted on.
            no_effect=outcome.no_effect and answer.note is None,
            note=answer.note,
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

    def _excerpt(self, answer: Answer, authorization: str | None) -> str | None:
        secrets = [*self.prepared.secrets, *self.headers.values(), *self.url.target.split("?", 1)]
        secrets += self.own_lines.partition("webhook-signature: ")[2].split()
        if authorization:
            scheme, credentials = authorization.split()
            secrets.append(credentials)
            if scheme == "Basic":
                secrets += base64.b64decode(credentials).decode(errors="replace").split(":", 1)
        return excerpt(answer.body(SOURCE_BYTES), self.body, secrets)
