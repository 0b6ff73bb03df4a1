"""Tools for testing code that sends or receives webhooks."""

from typing import TYPE_CHECKING, Any

from hookline.isolation import NotInOutbox
from hookline.testing.receiver import HANG, HANG_UP, Reply, Request, ScriptedReceiver

if TYPE_CHECKING:
    from hookline.testing.outbox import Outbox

__all__ = ["HANG", "HANG_UP", "NotInOutbox", "Outbox", "Reply", "Request", "ScriptedReceiver"]


def __getattr__(name: str) -> Any:
    """pytest imports this package at every start, so the outbox is imported on first use."""
    if name != "Outbox":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hookline.testing.outbox import Outbox

    return Outbox
