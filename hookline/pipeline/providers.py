"""The built-in providers' schemes, as data. To add a provider, add an entry to PROVIDERS."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import msgspec

from hookline.pipeline.signature import Signature

_HOUR = 3600


class Answer(msgspec.Struct, frozen=True):
    """What a provider expects back for a verified request."""

    status: int = 200
    body: str = ""
    content_type: str = "application/json"
    #: The values that paths in the request's body must have. None stands for a missing field.
    when: Mapping[str, object] = msgspec.field(default_factory=dict)


class Handshake(Answer, frozen=True):
    """A signed request that only tests the endpoint. It is answered, and not stored."""

    #: The path of the text to send back.
    challenge: str | None = None
    #: The JSON fields for the challenge and its signature in hex. Unset: it goes back as text.
    proof: tuple[str, str] | None = None


class Provider(msgspec.Struct, frozen=True):
    """Headers and paths are listed by preference. A path is field names joined by dots."""

    #: A request needs one of these. Samples get the first that the sender's secret can make.
    signatures: tuple[Signature, ...]
    id_headers: tuple[str, ...] = ()
    id_paths: tuple[str, ...] = ()
    #: True if the body's digest serves as the id. This suits a provider that sends no id, but puts
    #: a time in each body and redelivers it unchanged.
    body_is_id: bool = False
    type_headers: tuple[str, ...] = ()
    type_paths: tuple[str, ...] = ()
    #: Stored with an event, besides `type_headers`, because their facts are not in the body.
    #: This is an allowlist, since any other header may hold a credential.
    kept_headers: tuple[str, ...] = ()
    #: Seconds for which it redelivers by itself.
    redelivery_window: float = 0
    handshakes: tuple[Handshake, ...] = ()
    #: Whether it tests the endpoint with a GET that has `hub.challenge`.
    subscribes: bool = False
    #: The first whose `when` matches is the response. Without one: 202, or 200 if nothing was
    #: stored.
    answers: tuple[Answer, ...] = ()


def _standard(family: Literal["webhook", "svix"]) -> tuple[Signature, Signature]:
    shared = Signature(
        f"{family}-signature",
        encoding="base64",
        prefix="v1,",
        signed="{id}.{timestamp}.{body}",
        timestamp_header=f"{family}-timestamp",
        id_header=f"{family}-id",
        standard_secrets=True,
        separator=" ",
    )
    return shared, replace(shared, algorithm="ed25519", prefix="v1a,")


def _timed(header: str) -> Signature:
    """t=TIME,v1=SIGNATURE"""
    return Signature(header, prefix="v1=", timestamp_prefix="t=", signed="{timestamp}.{body}")


def _v0(header: str, time_header: str) -> Signature:
    return Signature(
        header, prefix="v0=", timestamp_header=time_header, signed="v0:{timestamp}:{body}"
    )


def token_in(header: str, prefix: str = "") -> Signature:
    return Signature(header, "token", "text", prefix, signed="")


STANDARD_HMAC, STANDARD_ED25519 = _standard("webhook")
OK = (Answer(),)
_HUB = Signature("x-hub-signature-256", prefix="sha256=")
_TWILIO = Signature("x-twilio-signature", "sha1", "base64", signed="{url}{form}")

PROVIDERS: dict[str, Provider] = {
    "standard": Provider(
        (STANDARD_HMAC, STANDARD_ED25519, *_standard("svix")),
        id_headers=("webhook-id",),
        type_paths=("type",),
        redelivery_window=76 * _HOUR,
    ),
    "stripe": Provider(
        (_timed("stripe-signature"),),
        id_paths=("id",),
        type_paths=("type",),
        redelivery_window=72 * _HOUR,
    ),
    "github": Provider(
        (_HUB,),
        id_headers=("x-github-delivery",),
        type_headers=("x-github-event",),
        kept_headers=("x-github-hook-id", "x-github-hook-installation-target-id"),
    ),
    "shopify": Provider(
        tuple(Signature(f"{x}shopify-hmac-sha256", encoding="base64") for x in ("x-", "")),
        id_headers=("x-shopify-webhook-id", "shopify-webhook-id"),
        type_headers=("x-shopify-topic", "shopify-topic"),
        kept_headers=tuple(
            f"{x}shopify-{name}"
            for x in ("x-", "")
            for name in ("shop-domain", "api-version", "event-id", "triggered-at")
        ),
        redelivery_window=4 * _HOUR,
    ),
    "slack": Provider(
        (_v0("x-slack-signature", "x-slack-request-timestamp"),),
        id_paths=("event_id",),
        type_paths=("event.type", "type"),
        redelivery_window=24 * _HOUR,  # with "delayed events" on
        handshakes=(Handshake(when={"type": "url_verification"}, challenge="challenge"),),
        answers=OK,
    ),
    "zoom": Provider(
        (_v0("x-zm-signature", "x-zm-request-timestamp"),),
        body_is_id=True,
        type_paths=("event",),
        redelivery_window=2 * _HOUR,
        handshakes=(
            Handshake(
                when={"event": "endpoint.url_validation"},
                challenge="payload.plainToken",
                proof=("plainToken", "encryptedToken"),
            ),
        ),
        answers=OK,
    ),
    "meta": Provider(
        (_HUB,),
        body_is_id=True,
        type_paths=("object",),
        redelivery_window=36 * _HOUR,
        subscribes=True,
        answers=OK,
    ),
    "paddle": Provider(
        (
            Signature(
                "paddle-signature",
                prefix="h1=",
                timestamp_prefix="ts=",
                signed="{timestamp}:{body}",
                separator=";",
            ),
        ),
        id_paths=("event_id",),
        type_paths=("event_type",),
        redelivery_window=72 * _HOUR,
        answers=OK,
    ),
    "sanity": Provider(
        (replace(_timed("sanity-webhook-signature"), encoding="base64url", timestamp_unit="ms"),),
        id_headers=("idempotency-key",),
        type_headers=("sanity-operation",),
        kept_headers=tuple(
            f"sanity-{name}"
            for name in ("project-id", "dataset", "document-id", "transaction-time")
        ),
        redelivery_window=_HOUR,
        answers=OK,
    ),
    "calendly": Provider(
        (_timed("calendly-webhook-signature"),),
        body_is_id=True,
        type_paths=("event",),
        redelivery_window=24 * _HOUR,
        answers=OK,
    ),
    "gitlab": Provider(
        (token_in("x-gitlab-token"), STANDARD_HMAC),
        id_headers=("idempotency-key", "webhook-id"),
        type_headers=("x-gitlab-event",),
        kept_headers=("x-gitlab-instance", "x-gitlab-event-uuid"),
        answers=OK,
    ),
    "twilio": Provider(
        (_TWILIO, replace(_TWILIO, algorithm="sha256")),
        id_headers=("i-twilio-idempotency-token",),
        type_paths=("MessageStatus", "SmsStatus", "CallStatus"),
        answers=(Answer(body="<Response/>", content_type="text/xml"),),
    ),
    "sendgrid": Provider(
        (
            Signature(
                "x-twilio-email-event-webhook-signature",
                "ecdsa",
                "base64",
                timestamp_header="x-twilio-email-event-webhook-timestamp",
                signed="{timestamp}{body}",
            ),
        ),
        body_is_id=True,
        redelivery_window=24 * _HOUR,
        answers=OK,
    ),
    # Discord posts both webhook events, which have an `event`, and interactions, which do not.
    "discord": Provider(
        (
            Signature(
                "x-signature-ed25519",
                "ed25519",
                timestamp_header="x-signature-timestamp",
                signed="{timestamp}{body}",
            ),
        ),
        id_paths=("id",),
        body_is_id=True,
        type_paths=("event.type", "data.name", "data.custom_id"),
        redelivery_window=600,
        handshakes=(
            Handshake(204, when={"type": 0}),
            Handshake(body='{"type":1}', when={"type": 1, "event": None}),
        ),
        answers=(
            # Type 5 defers the reply to a command or modal. Type 6 defers a component's update.
            Answer(body='{"type":5}', when={"type": 2}),
            Answer(body='{"type":5}', when={"type": 5}),
            Answer(body='{"type":6}', when={"type": 3}),
            Answer(body='{"type":8,"data":{"choices":[]}}', when={"type": 4}),
            Answer(204),
        ),
    ),
}

#: The schemes whose details come from a sender's own settings.
GENERIC: dict[str, Provider] = {
    "hmac": Provider(()),
    "public_key": Provider(()),
    "token": Provider((token_in("authorization", "Bearer "),)),
    "basic": Provider((Signature("authorization", "basic", "text", "Basic ", signed=""),)),
    "custom": Provider(()),
}
