"""The endpoint as one blocking function, for Django, Flask and any other framework's view."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Protocol

from hookline.batching import threads
from hookline.errors import StoreUnavailable
from hookline.inbound.replies import ONLY_POST, Reply
from hookline.inbound.sender_endpoint import SenderEndpoint, declared_length, endpoint_for
from hookline.ledger.records import AcceptResult, Entry
from hookline.pipeline.signature import Headers
from hookline.sending.enqueue import store

#: Seconds that Redis gets to confirm an event, even if it hangs. Slack waits 3 for an answer.
DEADLINE = 2.5
#: A large body adds to the deadline at this rate.
_BYTES_PER_SECOND = 5 * 2**20


class AnyHeaders(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def receive(
    sender: str,
    headers: AnyHeaders,
    body: bytes | Stream,
    *,
    method: str = "POST",
    query: str | bytes = "",
) -> Reply:
    """Verifies and stores one request, and returns what to answer.

    `body` is the raw bytes, or better a stream of them, such as Django's `request` or Flask's
    `request.stream`: then no more than the sender's `max_body` is ever read. `query` is the raw
    query string, which Twilio signs, and which holds the challenge of Meta's GET.
    """
    if not isinstance(body, bytes) and not hasattr(body, "read"):
        raise TypeError(
            f"a signature covers the raw body: pass bytes or a stream, not {type(body).__name__}"
        )
    endpoint = endpoint_for(sender)
    if isinstance(endpoint, Reply):
        return endpoint
    lowered = {name.lower(): value for name, value in headers.items()}
    query = query.decode("latin-1") if isinstance(query, bytes) else query
    if method != "POST":
        return endpoint.answer_get(lowered, query) if method == "GET" else ONLY_POST
    if (declared_length(lowered) or 0) > endpoint.max_body:
        return endpoint.too_large(lowered)
    raw = body if isinstance(body, bytes) else _read(body, endpoint.max_body + 1)
    if len(raw) > endpoint.max_body:
        return endpoint.too_large(lowered)
    return verify_and_store(endpoint, lowered, raw, query)


def verify_and_store(endpoint: SenderEndpoint, headers: Headers, body: bytes, query: str) -> Reply:
    request = endpoint.verify(headers, body, query)
    if isinstance(request, Reply):
        return request
    storing = threads().submit(store_with_short_retry, [(request.entries, request.body)])
    try:
        [result] = storing.result(DEADLINE + len(request.body) / _BYTES_PER_SECOND)
    except (StoreUnavailable, TimeoutError):
        storing.cancel()
        return endpoint.reply(request, None)
    return endpoint.reply(request, result)


def store_with_short_retry(requests: list[tuple[list[Entry], bytes]]) -> list[AcceptResult]:
    """A result for each request, which all its entries share.

    It retries only long enough to reconnect. In a longer outage, the sender must redeliver.
    """
    events = [(entry, body) for entries, body in requests for entry in entries]
    # Some senders never redeliver, so an event is stored even if its answer will have to be 503.
    results = store(events, retry_for=0.5, even_unconfirmed=True)
    return [results[end - 1] for end in accumulate(len(entries) for entries, _ in requests)]


def _read(stream: Stream, remaining: int) -> bytes:
    chunks = []
    while remaining and (chunk := stream.read(min(remaining, 2**16))):
        chunks.append(chunk)
        remaining -= len(chunk)
    return b"".join(chunks)
