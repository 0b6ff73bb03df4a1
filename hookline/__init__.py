"""Webhooks on Celery and Redis. Importing this connects to nothing and patches nothing."""

import gc
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from hookline.errors import (
    AlreadyExists,
    ArchiveUnavailable,
    BacklogFull,
    DeliveryFailed,
    DestinationDisabled,
    EventConflict,
    HooklineError,
    InvalidDestination,
    InvalidEvent,
    InvalidPayload,
    InvalidTenant,
    LimitReached,
    NotFound,
    PartialSend,
    SettingsError,
    StoreUnavailable,
)

if TYPE_CHECKING:
    from hookline import destinations, tenants
    from hookline.sending.enqueue import send_many
    from hookline.sending.outbox.on_commit import publish_on_commit
    from hookline.sending.publish import PartialPublish, apublish, publish
    from hookline.tasks.app import app
    from hookline.tasks.send_webhook import send_webhook
    from hookline.tasks.step import register
    from hookline.tenants import tenant

# Each is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "PartialPublish": "hookline.sending.publish",
    "apublish": "hookline.sending.publish",
    "publish": "hookline.sending.publish",
    "publish_on_commit": "hookline.sending.outbox.on_commit",
    "tenant": "hookline.tenants",
    "app": "hookline.tasks.app",
    "register": "hookline.tasks.step",
    "send_many": "hookline.sending.enqueue",
    "send_webhook": "hookline.tasks.proxy",
}

__all__ = [
    "AlreadyExists",
    "ArchiveUnavailable",
    "BacklogFull",
    "DeliveryFailed",
    "DestinationDisabled",
    "EventConflict",
    "HooklineError",
    "InvalidDestination",
    "InvalidEvent",
    "InvalidPayload",
    "InvalidTenant",
    "LimitReached",
    "NotFound",
    "PartialPublish",
    "PartialSend",
    "SettingsError",
    "StoreUnavailable",
    "app",
    "apublish",
    "destinations",
    "publish",
    "publish_on_commit",
    "register",
    "send_many",
    "send_webhook",
    "tenant",
    "tenants",
]


def _import(module: str) -> ModuleType:
    """Imports a module with the garbage collector paused.

    What an import creates is never garbage, so collecting meanwhile would only waste time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(module)
    finally:
        if not gc.get_freeze_count():  # otherwise this would thaw what the host has frozen
            # Together, these move all objects to the oldest generation without searching them.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def __getattr__(name: str) -> Any:
    if name in ("destinations", "tenants"):
        return _import(f"hookline.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'hookline' has no attribute {name!r}")
    globals()[name] = value = getattr(_import(_MODULES[name]), name)
    return value
