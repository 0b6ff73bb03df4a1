"""A payload becomes bytes once, at enqueue. Every attempt and replay sends those bytes."""

import gc
import re

import msgspec

from hookline.errors import InvalidPayload
from hookline.pipeline.decode import FORM
from hookline.pipeline.forms import encode_form
from hookline.pipeline.headers import check_content_type, media_type
from hookline.pipeline.json_rules import MAX_DEPTH, to_plain

JSON = "application/json"

_JSON_LINES = re.compile(r".*(ndjson|jsonl|json-?lines)")
#: A receiver of these types cannot read JSON, and there is no one way to write a dict as them.
_NEVER_JSON = re.compile(r"multipart/.*|.*[/+](xml|csv|html|tab-separated-values)")

_BYTES = (bytes, bytearray, memoryview)
_write = msgspec.json.Encoder().encode
_read = msgspec.json.Decoder().decode


def encode(payload: object, content_type: str | None, max_bytes: int) -> tuple[bytes, str]:
    """The body and its content type, which is JSON's unless one is given.

    Bytes go as they are, and so does text whose content type is not JSON. Anything else
    follows the rules of `json_rules`, and becomes a form, JSON lines or compact UTF-8 JSON.
    """
    content_type = JSON if content_type is None else check_content_type(content_type)
    if isinstance(payload, _BYTES):
        body = bytes(payload)
    elif content_type == JSON or is_json(content_type):
        body = _write_if_plain(payload) or _write(to_plain(payload))
    else:
        body = _write_as(media_type(content_type), payload)
    if len(body) > max_bytes:
        raise InvalidPayload(
            f"the payload is {len(body):,} bytes and the limit is {max_bytes:,}; "
            "send a link to the data, or raise max_payload"
        )
    return body, content_type


def is_json(content_type: str) -> bool:
    """Whether a body of this type is one JSON value."""
    kind = media_type(content_type)
    return "json" in kind and not _JSON_LINES.fullmatch(kind)


def is_made_from_values(content_type: str) -> bool:
    """Whether it is one of the types besides JSON that `encode` writes a dict or list as."""
    kind = media_type(content_type)
    return kind == FORM or bool(_JSON_LINES.fullmatch(kind))


def _write_as(kind: str, payload: object) -> bytes:
    plain = to_plain(payload)
    if isinstance(payload, str):
        return str(plain).encode()
    if kind == FORM:
        return encode_form(plain)
    if _JSON_LINES.fullmatch(kind):
        lines = plain if isinstance(plain, list) else [plain]
        return b"".join(_write(line) + b"\n" for line in lines)
    if _NEVER_JSON.fullmatch(kind) and isinstance(plain, dict | list):
        raise InvalidPayload(
            f"a {type(payload).__name__} cannot be sent as {kind}; pass the text or its bytes"
        )
    return _write(plain)


def _write_if_plain(payload: object) -> bytes | None:
    """The JSON of a payload that needs no rule applied, found without a Python loop over it.

    Whatever msgspec would change in silence (NaN to null, a set to a list in any order, 1 and "1"
    to the same key) does not read back equal.
    """
    try:
        body = _write(payload)
        copy = _read(body)
        return body if copy == payload and _is_shallow(copy) else None
    except (TypeError, ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError):
        return None


def _is_shallow(plain: object) -> bool:
    level = [plain]
    for _ in range(MAX_DEPTH):
        # The referents of plain lists and dicts are their items: one level down, in one call.
        level = gc.get_referents(*level)
        if not level:
            return True
    return False
