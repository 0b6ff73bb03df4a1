"""Expanding a compressed body, within a limit."""

import zlib

from hookline.errors import HooklineError
from hookline.pipeline.signature import Headers

#: gzip allows several members in a row. Each costs a copy of what is left of the body.
_MAX_MEMBERS = 32
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class TooLarge(HooklineError):
    """The body expands past the limit."""


def is_compressed(headers: Headers) -> bool:
    encoding = headers.get("content-encoding")
    return encoding is not None and encoding.strip().lower() in ("gzip", "x-gzip", "deflate")


def expand(body: bytes, limit: int) -> bytes | None:
    """Returns None if the body is not compressed, as when a proxy has expanded it.

    Raises TooLarge.
    """
    members = []
    for _ in range(_MAX_MEMBERS):
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            members.append(stream.decompress(body, limit + 1))
        except zlib.error:
            return None
        if (limit := limit - len(members[-1])) < 0:
            raise TooLarge
        if not stream.eof:
            return None
        if not (body := stream.unused_data):
            return b"".join(members)
    return None


def expands_past(body: bytes, limit: int) -> bool:
    try:
        expand(body, limit)
    except TooLarge:
        return True
    return False
