"""The ledger: every Redis key, command and script. It is the only authority on what is sent next.

`Ledger` is the way in, and `current_ledger()` is the one that this process's settings name.
"""

from hookline.ledger.connect import current_ledger
from hookline.ledger.database import Closed, ScriptFailed, is_denied
from hookline.ledger.lane_id import LaneId, LaneKind
from hookline.ledger.ledger import Ledger
from hookline.ledger.records import new_token

__all__ = [
    "Closed",
    "LaneId",
    "LaneKind",
    "Ledger",
    "ScriptFailed",
    "current_ledger",
    "is_denied",
    "new_token",
]
