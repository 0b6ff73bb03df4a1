"""The audit trail: who did what, to which events, and to how many."""

import getpass
import os
import socket
from collections.abc import Mapping
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec

from hookline.ledger.database import Script
from hookline.ledger.records import as_time
from hookline.ledger.shards import Subject

KEPT = 10_000
#: The start of the actor who holds a portal token.
CUSTOMER = "portal:"
PORTAL_TOKEN_ADDED = "add portal token"

_ADD_CUSTOMERS = Script("audit_customer")


class AuditEntry(msgspec.Struct):
    #: Pass it as `before` to get the entries that are older.
    id: str
    at: datetime
    actor: str
    action: str
    detail: dict[str, Any]


class Audit(Subject):
    """Customers' entries have a stream of their own, so they never push out the operator's."""

    def _streams(self) -> tuple[str, str]:
        return self._first.key("audit"), self._first.key("audit", "customers")

    def add(
        self,
        action: str,
        detail: Mapping[str, Any],
        actor: str | None = None,
        *,
        replacing: str | None = None,
    ) -> str:
        """Works even in a full Redis. `detail` must hold no payload, secret or URL path."""
        text = msgspec.json.encode(dict(detail)).decode()
        fields = "actor", actor or this_user(), "action", action, "detail", text
        main, customers = self._streams()
        if action == PORTAL_TOKEN_ADDED or (actor or "").startswith(CUSTOMER):
            id = self._first.call(_ADD_CUSTOMERS, main, customers, KEPT, *fields)
            return str(id.decode())
        removal = [("XDEL", main, replacing)] if replacing else []
        *_, id = self._first.transaction(*removal, ("XADD", main, "MAXLEN", KEPT, "*", *fields))
        return str(id.decode())

    def latest(self, limit: int, before: str | None = None) -> list[AuditEntry]:
        newest = f"({before}" if before else "+"
        with self._first.client() as client:
            streams: Any = [client.xrevrange(key, newest, count=limit) for key in self._streams()]
        rows = sorted(chain(*streams), key=lambda row: list(map(int, row[0].split(b"-"))))
        return [
            AuditEntry(
                id=id.decode(),
                at=as_time(int(id.partition(b"-")[0])),
                actor=fields[b"actor"].decode(),
                action=fields[b"action"].decode(),
                detail=msgspec.json.decode(fields[b"detail"]),
            )
            for id, fields in rows[::-1][:limit]
        ]


def this_user() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
