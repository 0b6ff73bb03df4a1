"""The file that holds a backup: a header, Redis's keys, the archive's rows, and an end mark.

It is one Zstandard frame with a checksum. Each part is MessagePack, after its size in 8 bytes.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import IO, Any

import msgspec
import zstandard

from hookline.errors import HooklineError

FORMAT = 1
_MAGIC = b"hookline backup\n"
_LARGEST_PART = 2**33


class Header(msgspec.Struct, tag=True):
    taken_at: datetime
    key_prefix: str
    #: The revision of the archive's tables. None if the backup holds no archive.
    archive_revision: str | None
    v: int = FORMAT
    #: More than one for a Redis Cluster.
    shards: int = 1


class RedisKey(msgspec.Struct, tag="k", array_like=True):
    name: bytes
    expires_at: int
    value: bytes


class TableRows(msgspec.Struct, tag="r", array_like=True):
    table: str
    rows: list[Any]


class _End(msgspec.Struct, tag="e", array_like=True):
    pass


def write(file: IO[bytes], header: Header, parts: Iterable[RedisKey | TableRows]) -> None:
    file.write(_MAGIC)
    compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    for part in chain([header], parts, [_End()]):
        packed = msgspec.msgpack.encode(part)
        file.write(compressor.compress(len(packed).to_bytes(8) + packed))
    file.write(compressor.flush())


def read(file: IO[bytes]) -> tuple[Header, Iterator[RedisKey | TableRows]]:
    """The parts are to be trusted only once they have all been read."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise HooklineError("that is not a file that `hookline backup` wrote")
    stream = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    header: Header = _next_part(stream, msgspec.msgpack.Decoder(Header))
    if header.v > FORMAT:
        raise HooklineError("a newer Hookline wrote this backup; restore it with that version")

    def parts() -> Iterator[RedisKey | TableRows]:
        decoder = msgspec.msgpack.Decoder(RedisKey | TableRows | _End)
        while not isinstance(part := _next_part(stream, decoder), _End):
            yield part
        try:
            stream.read(1)  # so that it reaches the checksum
        except zstandard.ZstdError:
            raise _damaged() from None

    return header, parts()


def _next_part(stream: IO[bytes], decoder: msgspec.msgpack.Decoder[Any]) -> Any:
    try:
        if (size := int.from_bytes(stream.read(8))) > _LARGEST_PART:
            raise _damaged()
        return decoder.decode(stream.read(size))
    except (zstandard.ZstdError, ValueError, msgspec.DecodeError):
        raise _damaged() from None


def _damaged() -> HooklineError:
    return HooklineError("the backup is damaged or cut short")
