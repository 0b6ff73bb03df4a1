"""From JSON as people type or save it to the bytes that are sent."""

import json
from collections import Counter
from typing import Any

import msgspec

from hookline.errors import InvalidPayload
from hookline.pipeline.json_rules import MAX_DEPTH, to_plain


def compact_json(data: bytes, source: str) -> bytes:
    """Compact UTF-8, however `data` is laid out. Numbers keep the digits they were written with."""
    if not data.strip():
        raise InvalidPayload(f"{source} is empty; an empty JSON payload is written {{}}")
    try:
        # The first reading is only for the rules of `delay()`: nesting, NaN, lone surrogates.
        to_plain(json.loads(data, parse_int=str, parse_float=str, object_pairs_hook=_object))
        return msgspec.json.encode(json.loads(data, parse_int=msgspec.Raw, parse_float=msgspec.Raw))
    except json.JSONDecodeError as error:
        raise InvalidPayload(
            f"{source} is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno}. Correct it, or pass --raw to send the bytes as they are."
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidPayload(
            f"{source} is not UTF-8 at line {line}. Save it as UTF-8, "
            "or pass --raw to send the bytes as they are."
        ) from None
    except RecursionError:
        raise InvalidPayload(f"{source} is nested more than {MAX_DEPTH} levels deep") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidPayload(f"the payload has the key {name[:40]!r} twice in one object; keep one")
    return made
