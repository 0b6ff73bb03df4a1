"""Encodes and decodes documents as JSON without losing numeric precision."""

import json
from contextlib import suppress
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from hashlib import blake2b
from typing import Any

import msgspec

from hookline.pipeline.decode import ESCAPE
from hookline.pipeline.decode import exact_number as exact_number
from hookline.search.change import Document, InvalidChange

#: The field in which a document says where it came from.
STAMP = "_hookline"

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def _canonical_number(text: str) -> int | Decimal:
    number = Decimal(text).normalize(_EXACT)
    return int(number) if number.adjusted() < 400 and number == int(number) else number


_decoder = msgspec.json.Decoder(float_hook=exact_number)
_encoder = msgspec.json.Encoder(decimal_format="number")
_canonical_decoder = msgspec.json.Decoder(float_hook=_canonical_number)
_canonical_encoder = msgspec.json.Encoder(decimal_format="number", order="sorted")
_FAULTS = (msgspec.MsgspecError, TypeError, ValueError, ArithmeticError, RecursionError)


def decode(body: bytes | str) -> Any:
    try:
        return _decoder.decode(body)
    except _FAULTS:
        raise InvalidChange("the body is not JSON, or is nested too deeply") from None


def decode_stored(body: bytes | str) -> Any:
    """Decodes an engine's reply, whose documents may hold what `decode` refuses.

    Another indexer can store half a surrogate pair, bytes that are not UTF-8 or an enormous number.
    Such a value becomes U+FFFD or text, so that the rest of the reply can be used.
    """
    with suppress(InvalidChange):
        return decode(body)
    text = body if isinstance(body, str) else body.decode(errors="replace")
    text = ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], text)
    try:
        return json.loads(
            text, strict=False, parse_float=_any_number, parse_int=_any_number, parse_constant=str
        )
    except _FAULTS:
        raise InvalidChange("the reply is not JSON, or is nested too deeply") from None


def _any_number(text: str) -> Any:
    try:
        return decode(text)
    except InvalidChange:
        return text


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except _FAULTS as error:
        raise _unwritable(error) from None


def digest(document: Document) -> str:
    """Hashes a document, ignoring its stamp, the order of its keys and how numbers are written."""
    try:
        plain = _canonical_decoder.decode(_encoder.encode(unstamped(document)))
        return blake2b(_canonical_encoder.encode(plain), digest_size=12).hexdigest()
    except _FAULTS as error:
        raise _unwritable(error) from None


def unstamped(document: Document) -> Document:
    return {k: v for k, v in document.items() if k != STAMP} if STAMP in document else document


def _unwritable(error: Exception) -> InvalidChange:
    return InvalidChange(
        f"the document holds a value that JSON cannot represent ({type(error).__name__})"
    )
