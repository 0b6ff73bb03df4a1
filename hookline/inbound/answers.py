"""The responses that a sender expects, to its events and to its tests of the endpoint."""

import hmac
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from hookline.errors import SettingsError
from hookline.inbound import replies
from hookline.inbound.identity import at_path, search
from hookline.inbound.replies import Reply
from hookline.pipeline.providers import Answer, Handshake
from hookline.pipeline.signed_content import Refused
from hookline.pipeline.signing_keys import Key
from hookline.search.expressions import Expression
from hookline.settings import Sender


class Answers:
    """Build one per `Sender` and keep it."""

    def __init__(self, sender: Sender) -> None:
        self._handshakes = sender.provider.handshakes
        self._answers = [(answer, _reply(answer)) for answer in sender.provider.answers]
        #: False if the sender accepts the default responses to every event.
        self.has_own = bool(self._answers)
        self._challenge = Expression(sender.challenge, "challenge") if sender.challenge else None

    def to_event(self, data: Any) -> Reply | None:
        """The response to an event, or None if the default will do."""
        for answer, reply in self._answers:
            if _matches(answer, data):
                return reply
        return None

    def to_handshake(self, data: Any, key: Key | None) -> Reply | None:
        """The response to a handshake that `key` signed, or None if the request is an event."""
        for handshake in self._handshakes:
            if _matches(handshake, data) and (reply := _complete(handshake, data, key)):
                return reply
        if self._challenge and isinstance(text := search(self._challenge, data, None), str):
            return replies.text(200, text)
        return None


class Subscription:
    """A GET with `hub.challenge`. Building one reads `verify_token`, or raises SettingsError."""

    def __init__(self, name: str, sender: Sender) -> None:
        self.is_expected = sender.provider.subscribes or sender.verify_token is not None
        try:
            self._token = sender.verify_token.reveal().encode() if sender.verify_token else b""
        except SettingsError as error:
            raise SettingsError(f"senders.{name}.verify_token: {error}") from None

    def answer(self, query: str) -> Reply:
        """Raises Refused."""
        if not self._token:
            raise Refused("the sender has no verify_token to test a subscription with")
        fields = dict(parse_qsl(query))
        offered = fields.get("hub.verify_token", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._token):
            raise Refused("hub.verify_token is not the sender's verify_token")
        if "hub.challenge" not in fields or fields.get("hub.mode", "subscribe") != "subscribe":
            raise Refused("a GET needs hub.mode=subscribe and a hub.challenge")
        return replies.text(200, fields["hub.challenge"])


def _matches(answer: Answer, data: Any) -> bool:
    return all(at_path(data, path) == value for path, value in answer.when.items())


def _reply(answer: Answer) -> Reply:
    headers = {"content-type": answer.content_type} if answer.body else {}
    return Reply(answer.body.encode(), answer.status, headers)


def _complete(handshake: Handshake, data: Any, key: Key | None) -> Reply | None:
    if handshake.challenge is None:
        # Discord wants a content type even on the 204 for its ping.
        return _reply(handshake)._replace(headers={"content-type": handshake.content_type})
    if not isinstance(challenge := at_path(data, handshake.challenge), str):
        return None
    if handshake.proof is None or key is None:
        return replies.text(handshake.status, challenge)
    values = challenge, key.sign([challenge.encode()]).hex()
    body = msgspec.json.encode(dict(zip(handshake.proof, values, strict=True)))
    return Reply(body, handshake.status, {"content-type": handshake.content_type})
