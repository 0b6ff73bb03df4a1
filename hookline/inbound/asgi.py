"""The endpoint as an ASGI app, to serve alone or to mount in FastAPI or Starlette."""

from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from functools import cache, partial
from typing import Any

from hookline.batching import AsyncBatcher
from hookline.errors import StoreUnavailable
from hookline.inbound import replies
from hookline.inbound.compression import expands_past, is_compressed
from hookline.inbound.endpoint import DEADLINE, store_with_short_retry, verify_and_store
from hookline.inbound.off_loop import off_loop
from hookline.inbound.refusals import unsaved
from hookline.inbound.replies import Reply
from hookline.inbound.sender_endpoint import SenderEndpoint, declared_length, endpoint_for
from hookline.inbound.uploads import receive_large, store_large
from hookline.ledger import current_ledger
from hookline.ledger.records import AcceptResult, Entry
from hookline.pipeline.signature import Headers

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

#: A longer body is buffered on disk, and verified in a thread.
SMALL_BODY = 128 * 1024


@cache
def _batcher(shard: int) -> AsyncBatcher[tuple[list[Entry], bytes], AcceptResult]:
    """One for each shard, so that one in trouble holds up only its own senders."""
    return AsyncBatcher(store_with_short_retry, most=200, timeout=DEADLINE)


class _Disconnected(Exception):
    pass


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        return await _lifespan(receive, send)
    if scope["type"] != "http":
        return await send({"type": "websocket.close"})
    reply = _route(scope, receive)
    try:
        body, status, headers = reply if isinstance(reply, Reply) else await reply
    except _Disconnected:
        return None
    lines = [(name.encode(), value.encode()) for name, value in headers.items()] if headers else []
    if status != 204:
        lines.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": lines})
    return await send({"type": "http.response.body", "body": body})


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    unsaved.flush()
    await send({"type": "lifespan.shutdown.complete"})


def _route(scope: Message, receive: Receive) -> Reply | Awaitable[Reply]:
    """/hooks/NAME. Under a mount point, which may itself be /hooks, just /NAME will do."""
    mount_point = scope.get("root_path", "")
    folder, _, name = scope["path"].removeprefix(mount_point).rstrip("/").rpartition("/")
    if name == "health" and not folder and scope["method"] in ("GET", "HEAD"):
        return replies.HEALTHY
    if folder != "/hooks" and (folder or not mount_point):
        return replies.NOT_FOUND
    if scope["method"] not in ("POST", "GET"):
        return replies.ONLY_POST
    endpoint = endpoint_for(name)
    if isinstance(endpoint, Reply):
        return endpoint
    headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
    query = scope.get("query_string", b"").decode("latin-1")
    if scope["method"] == "GET":
        return off_loop(endpoint, headers, partial(endpoint.answer_get, headers, query))
    return _post(endpoint, headers, query, receive)


async def _post(endpoint: SenderEndpoint, headers: Headers, query: str, receive: Receive) -> Reply:
    declared = declared_length(headers)
    if declared and declared > endpoint.max_body:
        return endpoint.too_large(headers)
    start, is_whole = await _read(receive, min(SMALL_BODY, endpoint.max_body))
    if len(start) > endpoint.max_body:
        return endpoint.too_large(headers)
    if not is_whole:
        return await receive_large(endpoint, headers, query, start, _chunks(receive))
    # A large body may come in one piece, as after a host's middleware, or may be compressed.
    if len(start) > SMALL_BODY or (is_compressed(headers) and expands_past(start, SMALL_BODY)):
        return await store_large(endpoint, headers, query, lambda: start, len(start))
    if endpoint.sender.verify:
        work = partial(verify_and_store, endpoint, headers, start, query)
        return await off_loop(endpoint, headers, work)
    request = endpoint.verify(headers, start, query)
    if isinstance(request, Reply):
        return request
    try:
        store = _batcher(current_ledger().shards.number_of(request.entries[0].lane))
        return endpoint.reply(request, await store((request.entries, request.body)))
    except (StoreUnavailable, TimeoutError):
        return endpoint.reply(request, None)


async def _read(receive: Receive, limit: int) -> tuple[bytes, bool]:
    """Reads until it has more than `limit` bytes. True if they are the whole body."""
    gathered, more = bytearray(), True
    while more and len(gathered) <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _Disconnected
        chunk, more = message.get("body", b""), message.get("more_body", False)
        if not (more or gathered):
            return chunk, True
        gathered += chunk
    return bytes(gathered), not more


async def _chunks(receive: Receive) -> AsyncIterator[bytes]:
    """The rest of the body, in chunks. Only the last chunk may be empty."""
    is_last = False
    while not is_last:
        chunk, is_last = await _read(receive, 0)
        yield chunk
