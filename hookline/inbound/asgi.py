"""The endpoint as an ASGI app, to serve alone or to mount in FastAPI or Starlette."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from hookline.async_batcher import AsyncBatcher
from hookline.errors import StoreUnavailable
from hookline.inbound import replies
from hookline.inbound.claims import Headers
from hookline.inbound.endpoint import DEADLINE, store_briefly, take
from hookline.inbound.gate import Gate, declared_length, gate_for
from hookline.inbound.refusals import unsaved
from hookline.inbound.replies import Reply
from hookline.inbound.room import Room

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

#: A longer body is read only once there is room for all of it, and is verified off the loop.
SMALL_BODY = 128 * 1024
#: Seconds that a large body may wait for room, and then take to arrive.
ROOM_WAIT, UPLOAD_TIME = 8, 60

_room = Room(128 * 2**20)
_store = AsyncBatcher(store_briefly, most=200, timeout=DEADLINE)


class _Disconnected(Exception):
    pass


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        return await _live(receive, send)
    if scope["type"] != "http":
        return await send({"type": "websocket.close"})
    try:
        body, status, headers = await _route(scope, receive)
    except _Disconnected:
        return None
    lines = [(name.encode(), value.encode()) for name, value in headers.items()]
    lines.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": lines})
    return await send({"type": "http.response.body", "body": body})


async def _live(receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    unsaved.flush()
    await send({"type": "lifespan.shutdown.complete"})


async def _route(scope: Message, receive: Receive) -> Reply:
    """/hooks/NAME. Under a mount point, which may itself be /hooks, just /NAME will do."""
    mount_point = scope.get("root_path", "")
    folder, _, name = scope["path"].removeprefix(mount_point).rstrip("/").rpartition("/")
    if name == "health" and not folder and scope["method"] in ("GET", "HEAD"):
        return replies.HEALTHY
    if folder != "/hooks" and (folder or not mount_point):
        return replies.NOT_FOUND
    if scope["method"] != "POST":
        return replies.ONLY_POST
    gate = gate_for(name)
    if isinstance(gate, Reply):
        return gate
    headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in scope["headers"]}
    return await _post(gate, headers, receive)


async def _post(gate: Gate, headers: Headers, receive: Receive) -> Reply:
    declared = declared_length(headers)
    if declared and declared > gate.max_body:
        return gate.too_large(headers)
    start = bytearray()
    if not await _read(receive, start, min(SMALL_BODY, gate.max_body)):
        return await _post_large(gate, headers, receive, start, declared or gate.max_body)
    body = bytes(start)
    if len(body) > gate.max_body:
        return gate.too_large(headers)
    if len(body) > SMALL_BODY:  # a host's middleware had read it all already
        return await asyncio.to_thread(take, gate, headers, body)
    entry = gate.admit(headers, body)
    if isinstance(entry, Reply):
        return entry
    try:
        return gate.reply(entry, await _store((entry, body)))
    except (StoreUnavailable, TimeoutError):
        return gate.reply(entry, None)


async def _post_large(
    gate: Gate, headers: Headers, receive: Receive, gathered: bytearray, size: int
) -> Reply:
    if len(gathered) > gate.max_body:
        return gate.too_large(headers)
    if not await _room.take(size, patience=ROOM_WAIT):
        return gate.too_busy(headers)
    try:
        async with asyncio.timeout(UPLOAD_TIME):
            await _read(receive, gathered, gate.max_body)
        if len(gathered) > gate.max_body:
            return gate.too_large(headers)
        body = bytes(gathered)
        gathered.clear()
        return await asyncio.to_thread(take, gate, headers, body)
    except TimeoutError:
        return gate.reject(408, f"the body took more than {UPLOAD_TIME}s to arrive", headers)
    finally:
        _room.give_back(size)


async def _read(receive: Receive, gathered: bytearray, most: int) -> bool:
    """Adds to `gathered` until it holds more than `most` bytes. True if that is the whole body."""
    while len(gathered) <= most:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _Disconnected
        gathered += message.get("body", b"")
        if not message.get("more_body"):
            return True
    return False
