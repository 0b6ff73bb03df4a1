"""What the endpoint answers. Only the reply to a verified challenge quotes the request."""

from typing import NamedTuple

RETRY_AFTER = 30  # seconds


class Reply(NamedTuple):
    """In the order that a Flask view may return it."""

    body: bytes
    status: int
    headers: dict[str, str]


def text(status: int, message: str, headers: dict[str, str] | None = None) -> Reply:
    plain = {"content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff"}
    return Reply(message.encode(), status, plain | (headers or {}))


def later(reason: str) -> Reply:
    return text(503, f"{reason}; send it again later", {"retry-after": str(RETRY_AFTER)})


# These have no body, which would cost a second write to the socket.
ACCEPTED = Reply(b"", 202, {})
DUPLICATE = IGNORED = Reply(b"", 200, {})
HEALTHY = text(200, "ok")
NOT_FOUND = text(404, "there is no such sender")
ONLY_POST = text(405, "send events with POST", {"allow": "POST"})
