"""The API as an ASGI app, to serve alone or to mount in FastAPI or Starlette."""

import re
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.types import ASGIApp, Receive, Scope, Send

from hookline import settings
from hookline.web.api import idempotency
from hookline.web.api.access import Gate, check_access
from hookline.web.api.calls import OPERATIONS
from hookline.web.api.errors import Answer, explain, invalid, refuse
from hookline.web.api.openapi import document
from hookline.web.api.routing import Call, Operation, Router
from hookline.web.api.threads import on_thread

_HEALTH = (["health"], ["api", "v1", "health"])
_DOCUMENT = ["api", "v1", "openapi.json"]
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,256}")
_PRIVATE = (b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")
_JSON = (b"content-type", b"application/json")

_gate, _router = Gate(), Router(OPERATIONS)
_encode = msgspec.json.Encoder().encode


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        for stage in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{stage}.complete"})
        return None
    if scope["type"] != "http":
        return await send({"type": "websocket.close"})
    segments = _segments(scope)
    if segments[:1] == ["portal"]:
        below = scope.get("root_path", "").rstrip("/") + "/portal"
        return await _portal()({**scope, "root_path": below}, receive, send)
    status, body, headers = await _answer(scope, segments, receive)
    lines = [*_PRIVATE, *headers]
    if status != 204:
        lines += _JSON, (b"content-length", b"%d" % len(body))
    await send({"type": "http.response.start", "status": status, "headers": lines})
    return await send({"type": "http.response.body", "body": body})


@cache
def _portal() -> ASGIApp:
    from hookline.web.portal.app import create_app  # templates are slow to import

    return create_app()


def _segments(scope: Scope) -> list[str]:
    """The path below the mount point. An id may hold a slash, if that is percent-encoded."""
    path, mount_point = scope["path"], scope.get("root_path", "").rstrip("/")
    if b"%" in (raw_path := scope.get("raw_path") or b""):
        segments = list(map(unquote, raw_path.decode("latin-1").removesuffix("/").split("/")))
    else:
        segments = path.removesuffix("/").split("/")
    return segments[1 + (mount_point.count("/") if path.startswith(mount_point) else 0) :]


async def _answer(scope: Scope, segments: list[str], receive: Receive) -> Answer:
    method, token = scope["method"], None
    # The health check ignores Redis, since restarting the server would not fix an outage.
    if method in ("GET", "HEAD") and segments in _HEALTH:
        return Answer(204)
    headers = dict(scope["headers"])
    scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    try:
        token = await _gate.admit(secret := secret.strip() if scheme.lower() == "bearer" else "")
        if method == "GET" and segments == _DOCUMENT:
            return Answer(200, _encode(document(scope.get("root_path") or "/")))
        operation = _router.find(method, segments)
        check_access(token, operation.access)
        query, body = scope["query_string"], await _read(headers, receive)
        arguments = operation.arguments(query, body)
        key = _idempotency_key(headers) if method == "POST" else None
        path = {name: segments[place] for name, place in operation.places.items()}
        call = Call(token, path, key, operation.status)
        if operation.is_async:
            return _as_answer(call, await operation.handler(call, **arguments))
        work = partial(_run, operation, call, arguments)
        if key and not operation.is_keyed_by_id:
            request = query + b"\n" + body
            work = partial(idempotency.once, token, secret, key, "/".join(segments), request, work)
        return await on_thread(work)
    except Exception as error:
        return explain(error, to_operator=bool(token and token.tenant is None)).answer


def _idempotency_key(headers: dict[bytes, bytes]) -> str | None:
    key = headers.get(b"idempotency-key", b"").decode("latin-1")
    if key and not _IDEMPOTENCY_KEY.fullmatch(key):
        message = "an idempotency key is up to 256 printable ASCII characters"
        raise invalid(message, "header", "idempotency-key")
    return key or None


async def _read(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    limit, declared = settings.current().api.max_body, headers.get(b"content-length", b"")
    size, chunks = 0, []
    is_too_large = declared.isdigit() and (len(declared) > 18 or int(declared) > limit)
    while not is_too_large:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise refuse(400, "bad_request", "the body was cut short")
        chunks.append(chunk := message.get("body", b""))
        size += len(chunk)
        is_too_large = size > limit
        if not (is_too_large or message.get("more_body")):
            return b"".join(chunks)
    raise refuse(413, "payload_too_large", f"a request's body may be up to {limit:,} bytes")


def _run(operation: Operation, call: Call, arguments: dict[str, Any]) -> Answer:
    return _as_answer(call, operation.handler(call, **arguments))


def _as_answer(call: Call, result: object) -> Answer:
    return Answer(call.status, b"" if call.status == 204 else _encode(result))
