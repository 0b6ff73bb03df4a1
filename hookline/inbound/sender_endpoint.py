"""One sender's endpoint: it turns a request into ledger entries, and the result into a reply."""

import logging
import time

import msgspec

from hookline import settings
from hookline.destinations.lookup import reread_settings
from hookline.errors import SettingsError
from hookline.inbound import replies
from hookline.inbound.answers import Answers, Subscription
from hookline.inbound.compression import TooLarge, expand, is_compressed
from hookline.inbound.identity import Identifier, Identity
from hookline.inbound.refusals import unsaved
from hookline.inbound.replies import Reply
from hookline.inbound.routing import Router
from hookline.inbound.schemes import Mismatch, Refused, Verifier
from hookline.inbound.verify_function import Undecided, VerifyFunction
from hookline.ledger import LaneId, transitions
from hookline.ledger.records import AcceptResult, Entry
from hookline.ledger.transitions import Transition
from hookline.pipeline.signature import Headers
from hookline.pipeline.signing_keys import Key
from hookline.settings import Sender

logger = logging.getLogger("hookline.inbound")


class Verified(msgspec.Struct, gc=False):
    """A request that is ready to be stored."""

    #: One for each route that takes it.
    entries: list[Entry]
    #: Expanded, if it came compressed.
    body: bytes
    #: The response once it is stored, or None for the default.
    answer: Reply | None


class SenderEndpoint:
    """Building one reads the sender's secrets, and raises SettingsError for a bad one."""

    def __init__(self, name: str, sender: Sender) -> None:
        self.name, self.sender, self.max_body = name, sender, int(sender.max_body)
        self._verifier, self._identifier = Verifier(name, sender), Identifier(sender)
        self._verify_function = VerifyFunction(name, sender) if sender.verify else None
        self._router, self._answers = Router(name, sender), Answers(sender)
        self._subscription = Subscription(name, sender)

    def verify(self, headers: Headers, body: bytes, query: str = "") -> Verified | Reply:
        """What to store, or the reply to a request that leaves nothing to store."""
        try:
            if is_compressed(headers):
                proof, body = self._check_compressed(headers, body, query)
            else:
                proof = self._check(headers, body, query)
        except Refused as refusal:
            return self.reject(401, refusal.reason, headers, body)
        except TooLarge:
            return self.too_large(headers)
        except Undecided as error:
            return self.defer(str(error), headers)
        if isinstance(proof, Reply):
            return proof
        identity = self._identifier.identify(headers, body)
        if identity.data is not None and (
            reply := self._answers.to_handshake(identity.data, proof)
        ):
            return reply
        answer = self._answers.to_event(identity.data) if self._answers.has_own else None
        if entries := self._router.entries(identity, headers, body):
            return Verified(entries, body, answer)
        self._ignore(identity)
        return answer or replies.IGNORED

    def answer_get(self, headers: Headers, query: str) -> Reply:
        """A GET is never an event, but some senders test the endpoint with one."""
        try:
            if self._subscription.is_expected:
                return self._subscription.answer(query)
            if self._verify_function:
                return self._verify_function("GET", headers, b"", query) or replies.ONLY_POST
        except Refused as refusal:
            return self.reject(403, refusal.reason, headers)
        except Undecided as error:
            return self.defer(str(error), headers)
        return replies.ONLY_POST

    def _check(self, headers: Headers, body: bytes, query: str) -> Key | Reply | None:
        """Returns the key that signed the request, or the result of the `verify` function."""
        if self._verify_function:
            return self._verify_function("POST", headers, body, query)
        return self._verifier.verify(headers, body, time.time(), query)

    def _check_compressed(
        self, headers: Headers, body: bytes, query: str
    ) -> tuple[Key | Reply | None, bytes]:
        """Like `_check`, and also returns the expanded body. A sender may sign either form."""
        try:
            proof = self._check(headers, body, query)
        except Mismatch:
            if (expanded := expand(body, self.max_body)) is None:
                raise
            return self._check(headers, expanded, query), expanded
        expanded = expand(body, self.max_body)
        return proof, body if expanded is None else expanded

    def _ignore(self, identity: Identity) -> None:
        """Its id is not remembered, so a redelivery can reach a route that is added later."""
        reason = "no route takes it"
        if identity.event_type:
            reason = f"no route takes this {identity.event_type} event"
        unsaved.add(self.name, "ignored", reason, identity.delivery_id)
        if transitions.is_logged():
            lane = LaneId.sender(self.name).label
            id = identity.delivery_id or ""
            transitions.emit(Transition("ignored", id, lane, None, "ignored"))

    def reply(self, request: Verified, result: AcceptResult | None) -> Reply:
        """`result` is None if Redis gave none in time."""
        if result is AcceptResult.STORED:
            return request.answer or replies.ACCEPTED
        if result is AcceptResult.DUPLICATE:
            return request.answer or replies.DUPLICATE
        reason = "the backlog is at its limit" if result else "Redis did not confirm the event"
        unsaved.add(self.name, "deferred", reason, request.entries[0].event_id)
        return replies.later(reason)

    def reject(self, status: int, reason: str, headers: Headers, body: bytes = b"") -> Reply:
        unsaved.add(self.name, "rejected", reason, self._identifier.claimed_id(headers, body))
        if status == 401 and self.sender.scheme == "basic":
            # Some clients send their login only once they have been asked for it.
            return replies.text(status, reason, {"www-authenticate": 'Basic realm="hookline"'})
        return replies.text(status, reason)

    def too_large(self, headers: Headers) -> Reply:
        return self.reject(413, f"the body is larger than {self.max_body:,} bytes", headers)

    def too_busy(self, headers: Headers) -> Reply:
        return self.defer("too many large bodies are on their way in", headers)

    def defer(self, reason: str, headers: Headers) -> Reply:
        unsaved.add(self.name, "deferred", reason, self._identifier.claimed_id(headers))
        return replies.later(reason)


#: By sender name: the settings that were last tried, and the last endpoint that could be built.
_endpoints: dict[str, tuple[Sender, SenderEndpoint | None]] = {}


def endpoint_for(name: str) -> SenderEndpoint | Reply:
    """The sender's endpoint under the current settings, or an error reply if there is none."""
    reread_settings()
    if (sender := settings.current().senders.get(name)) is None:
        return replies.NOT_FOUND
    tried, endpoint = _endpoints.get(name, (None, None))
    if tried is not sender:
        try:
            endpoint = SenderEndpoint(name, sender)
        except SettingsError as error:
            logger.warning("%s: %s", "keeping the last good secrets" if endpoint else name, error)
        _endpoints[name] = sender, endpoint
    if endpoint is None:
        reason = "the sender's secrets cannot be used"
        if sender.verify:
            reason = "the sender's verify function or secrets cannot be used"
        unsaved.add(name, "deferred", reason, None)
        return replies.later(reason)
    return endpoint


def declared_length(headers: Headers) -> int | None:
    length = headers.get("content-length", "")
    return int(length) if length.isdecimal() and len(length) < 20 else None
