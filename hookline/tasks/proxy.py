"""`hookline.send_webhook`: enqueues without importing the Celery app, which is slow to import."""

from importlib import import_module
from typing import Any

from celery.local import PromiseProxy

from hookline.sending.calls import Calls

#: The object that enqueues. The real task replaces it once any other attribute has been used.
_callee: Any = Calls()


class _LazyTask(PromiseProxy):  # type: ignore[misc]
    """The proxy that Celery's own decorator returns, except that enqueueing does not resolve it."""


def _resolve() -> Any:
    global _callee
    _callee = import_module("hookline.tasks.send_webhook").send_webhook
    return _callee


def _forwarding(name: str) -> property:
    return property(lambda _: getattr(_callee, name))


for _name in vars(Calls):
    if not _name.startswith("_"):
        setattr(_LazyTask, _name, _forwarding(_name))

send_webhook = _LazyTask(_resolve)
