"""The audit trail: who did what, to which events, and to how many."""

import getpass
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec

from hookline.ledger.calls import write
from hookline.ledger.connect import reaching_redis
from hookline.ledger.journal import as_time
from hookline.ledger.keys import key

KEPT = 10_000


class AuditEntry(msgspec.Struct):
    #: Pass it as `before` to get the entries that are older.
    id: str
    at: datetime
    actor: str
    action: str
    detail: dict[str, Any]


def record(action: str, detail: Mapping[str, Any], actor: str | None = None) -> str:
    """Adds an entry, even in a full Redis. `detail` must hold no payload, secret or URL path."""
    fields = "actor", actor or this_user(), "action", action
    text = msgspec.json.encode(dict(detail)).decode()
    [id] = write(("XADD", key("audit"), "MAXLEN", KEPT, "*", *fields, "detail", text))
    return str(id.decode())


@contextmanager
def recording(
    action: str, detail: dict[str, Any], actor: str | None = None
) -> Iterator[dict[str, Any]]:
    """For long work, which adds its count to `detail`. Even a killed process leaves an entry."""
    provisional = record(action, detail | {"unfinished": True}, actor)
    try:
        yield detail
    except BaseException:
        detail["interrupted"] = True
        raise
    finally:
        record(action, detail, actor)
        write(("XDEL", key("audit"), provisional))


def entries(limit: int = 50, before: str | None = None) -> list[AuditEntry]:
    """Newest first."""
    with reaching_redis() as redis:
        rows: Any = redis.xrevrange(key("audit"), f"({before}" if before else "+", count=limit)
    return [
        AuditEntry(
            id=id.decode(),
            at=as_time(int(id.partition(b"-")[0])),
            actor=fields[b"actor"].decode(),
            action=fields[b"action"].decode(),
            detail=msgspec.json.decode(fields[b"detail"]),
        )
        for id, fields in rows
    ]


def this_user() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
