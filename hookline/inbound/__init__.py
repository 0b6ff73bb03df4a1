"""Receiving webhooks: verify the bytes, tell a repeat from a new event, store it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hookline.inbound.asgi import app
    from hookline.inbound.endpoint import receive
    from hookline.inbound.event import Event, Reject
    from hookline.inbound.replies import Reply
    from hookline.inbound.verify_function import Request

# Each is imported on first use, so that a handler's module or a command loads no endpoint.
_MODULES = {
    "Event": "event",
    "Reject": "event",
    "Reply": "replies",
    "Request": "verify_function",
    "app": "asgi",
    "receive": "endpoint",
}

__all__ = ["Event", "Reject", "Reply", "Request", "app", "receive"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value
