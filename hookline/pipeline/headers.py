"""Users' headers, checked before they are stored, so that an attempt can send them as they are."""

import re
from collections.abc import Mapping

from hookline.errors import InvalidEvent

MAX_BYTES = 16384
MAX_CONTENT_TYPE = 255
RESERVED = frozenset(
    {
        *("webhook-id", "webhook-timestamp", "webhook-signature", "idempotency-key"),
        *("host", "content-type", "content-length", "transfer-encoding", "connection"),
        *("keep-alive", "upgrade", "expect", "te", "trailer", "proxy-authorization"),
    }
)
_TOKEN = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_NAME = re.compile(_TOKEN)
_VALUE = re.compile(r"[\t\x20-\x7e]*")
_CONTENT_TYPE = re.compile(rf"{_TOKEN}/{_TOKEN}( *;[\x20-\x7e]*)?")


def check_headers(
    headers: Mapping[str, str] | None, reserved: frozenset[str] = RESERVED
) -> dict[str, str]:
    """A copy that is safe to send. No error quotes a value, which may be a secret."""
    if headers is None:
        return {}
    if not isinstance(headers, Mapping):
        raise InvalidEvent(f"headers must be a dict, not {type(headers).__name__}")
    checked: dict[str, str] = {}
    seen: set[str] = set()
    for position, (name, value) in enumerate(headers.items(), 1):
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidEvent(
                f"header #{position} has an invalid name; use letters, digits and hyphens"
            )
        if name.lower() in reserved:
            fix = "pass content_type instead" if name.lower() == "content-type" else "leave it out"
            raise InvalidEvent(f"Hookline controls the header {name} itself; {fix}")
        if name.lower() in seen:
            raise InvalidEvent(f"the header {name} is given twice; keep one")
        if not isinstance(value, str):
            raise InvalidEvent(f"the header {name} must be text, not {type(value).__name__}")
        if not _VALUE.fullmatch(value):
            raise InvalidEvent(
                f"the header {name} holds a line break or a character that is not printable "
                "ASCII; percent-encode the value, or move it to the payload"
            )
        seen.add(name.lower())
        checked[str.__str__(name)] = value.strip()
    if sum(len(name) + len(value) for name, value in checked.items()) > MAX_BYTES:
        raise InvalidEvent(f"the headers are over {MAX_BYTES} bytes; move data to the payload")
    return checked


def check_content_type(content_type: str) -> str:
    if isinstance(content_type, str) and len(content_type) <= MAX_CONTENT_TYPE:
        content_type = content_type.strip()
        if _CONTENT_TYPE.fullmatch(content_type):
            return content_type
    raise InvalidEvent('content_type must be a media type, such as "text/csv; charset=utf-8"')


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def header_lines(*layers: Mapping[str, str]) -> str:
    """Checked headers as they go on the wire. Of two with one name, the later layer's is kept."""
    lines = {
        name.lower(): f"{name}: {value}\r\n" for layer in layers for name, value in layer.items()
    }
    return "".join(lines.values())
