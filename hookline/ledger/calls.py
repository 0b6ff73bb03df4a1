"""How a ledger script is called: the key prefix, then its arguments as MessagePack."""

import os
from pathlib import Path
from typing import Any

import msgspec

from hookline import settings
from hookline.ledger.script import Script

_pack = msgspec.msgpack.Encoder().encode


class LedgerScript(Script):
    def __init__(self, name: str, folder: Path = Path(__file__).parent / "lua") -> None:
        super().__init__(folder / f"{name}.lua")

    def run(self, args: dict[str, Any], *bodies: bytes, **options: Any) -> Any:
        return self(settings.current().key_prefix, _pack(args), *bodies, **options)


def new_token() -> str:
    """Names one call, so that Redis knows it if it comes twice."""
    return os.urandom(8).hex()


_write = LedgerScript("write")


def write(*commands: tuple[str | int, ...]) -> list[Any]:
    """Runs bookkeeping commands, which must be safe to repeat, even when Redis is full."""
    replies: list[Any] = _write.run({"commands": commands})
    return replies
