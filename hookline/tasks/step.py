"""`send_webhook` as a step of a chain, link or chord in the user's own Celery app.

The step is an ordinary task of that app. It stores the event, and Hookline's workers deliver it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from celery import Celery, Signature, Task, current_app
from celery.utils.time import get_exponential_backoff_interval

from hookline import settings
from hookline.errors import BacklogFull, HooklineError, InvalidEvent, StoreUnavailable
from hookline.pipeline.encode import encode
from hookline.pipeline.spelling import nearest
from hookline.sending.calls import NEEDS_REGISTER, STANDALONE, Calls
from hookline.sending.celery_messages import TASK_NAME
from hookline.sending.prepare import Options
from hookline.settings.values import NAME
from hookline.tasks.app import App

#: Seconds between a step's tries, at most.
_LONGEST_WAIT = 60
#: The options of `delay` that can be `.set()` on a step. Celery uses the other two names itself.
_SETTABLE = Options.__annotations__.keys() - {"headers", "content_type"}
_ARGUMENTS = ("destination", "payload")

#: The step of each registered app, the latest last.
_steps: dict[Celery, Task] = {}


def register(app: Celery) -> None:
    """Lets `send_webhook.si(...)` be a step in your Celery app. Call it where you make the app.

    It adds one task, and neither reads settings nor connects.
    """
    if not isinstance(app, Celery) or isinstance(app, App):
        raise TypeError("register takes your own Celery app")
    if app not in _steps:
        # The event id makes a repeat harmless, so a lost worker's step can be delivered again.
        _steps[app] = app.task(
            name=TASK_NAME,
            bind=True,
            shared=False,
            acks_late=True,
            reject_on_worker_lost=True,
            max_retries=None,
        )(_store)


def _store(self: Task, *args: object, **kwargs: Any) -> str:
    """Stores the event, and returns its id."""
    request = self.request
    given = {name: it for name, it in (request.properties or {}).items() if name in _SETTABLE}
    call = given | _by_name(args, kwargs)
    if missing := [name for name in _ARGUMENTS if name not in call]:
        raise InvalidEvent(f"the send_webhook step was given no {missing[0]}")
    if call.get("event_id") is None:
        call["event_id"] = request.id
    try:
        return Calls().delay(**call).id
    except (StoreUnavailable, BacklogFull) as error:
        if request.is_eager:  # Celery would retry at once, and for ever
            raise
        wait = get_exponential_backoff_interval(1, min(request.retries, 10), _LONGEST_WAIT)
        raise self.retry(args, given | kwargs, error, countdown=wait, **_safe_reprs(call)) from None


def signature_of(standalone: Signature) -> Signature:
    """Turns a signature of Hookline's own task into a step of the registered app.

    If no app is registered, the signature can only be called directly.
    """
    args, kwargs = list(standalone.args), dict(standalone.kwargs)
    if len(args) == 1 and isinstance(args[0], str) and "destination" not in kwargs:
        # Celery puts the previous step's result first, where it has to mean the payload.
        kwargs["destination"] = args.pop()
    call = _by_name(args, kwargs)
    if not _steps:
        if standalone.immutable or "payload" not in call:
            raise HooklineError(NEEDS_REGISTER)
        return standalone.set(**{STANDALONE: _NoStep()})
    known = [*_ARGUMENTS, *Options.__annotations__]
    if unknown := sorted(call.keys() - known):
        hint = f"; did you mean {near!r}?" if (near := nearest(unknown[0], known)) else ""
        raise InvalidEvent(f"send_webhook has no option {unknown[0]!r}{hint}")
    if "payload" in call:
        # Encoded here, so that it has the bytes of `delay()` whatever the app's serializer is.
        limit = settings.current().max_payload
        call["payload"], call["content_type"] = encode(
            call["payload"], call.get("content_type"), limit
        )
    app = next((app for app in _steps if app == current_app), [*_steps][-1])
    options = _safe_reprs(call) | standalone.options
    return _steps[app].signature((), call, options, immutable=standalone.immutable)


def _by_name(args: Sequence[object], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = [name for name in _ARGUMENTS if name not in kwargs]
    if len(args) > len(names):
        raise InvalidEvent(
            "send_webhook takes one destination and one payload. A step that is built with .s() "
            "also gets the previous step's result; build it with .si() to leave that out"
        )
    return dict(zip(names, args, strict=False)) | dict(kwargs)


def _safe_reprs(call: Mapping[str, Any]) -> dict[str, str]:
    """What Celery's logs and events show in place of the arguments: no payload, URL or header."""
    to = call.get("destination")
    is_name = isinstance(to, str) and NAME.fullmatch(to)
    return {"argsrepr": repr((to if is_name else "...", "...")), "kwargsrepr": "{}"}


class _NoStep:
    """Marks a signature that can only be called directly.

    A step travels in another task's message, so this fails when that message is encoded.
    """

    def __json__(self) -> NoReturn:
        raise HooklineError(NEEDS_REGISTER)
