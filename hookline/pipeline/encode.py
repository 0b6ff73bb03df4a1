"""A payload becomes bytes once, at enqueue. Every attempt and replay sends those bytes."""

import gc

import msgspec

from hookline.errors import InvalidPayload
from hookline.pipeline.headers import check_content_type
from hookline.pipeline.json_rules import MAX_DEPTH, to_plain

JSON = "application/json"

_write = msgspec.json.Encoder().encode
_read = msgspec.json.Decoder().decode


def encode(payload: object, content_type: str | None, max_bytes: int) -> tuple[bytes, str]:
    """The body and its content type, which is JSON's unless one is given.

    Bytes go as they are, and so does text whose content type is not JSON. Anything else is
    compact UTF-8 JSON, by the rules of `json_rules`.
    """
    content_type = JSON if content_type is None else check_content_type(content_type)
    if isinstance(payload, bytes | bytearray | memoryview):
        body = bytes(payload)
    elif isinstance(payload, str) and "json" not in content_type.lower():
        body = to_plain(payload).encode()
    else:
        body = _write_if_plain(payload) or _write(to_plain(payload))
    if len(body) > max_bytes:
        raise InvalidPayload(
            f"the payload is {len(body):,} bytes and the limit is {max_bytes:,}; "
            "send a link to the data, or raise max_payload"
        )
    return body, content_type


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
