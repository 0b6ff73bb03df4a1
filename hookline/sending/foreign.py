"""Messages that come by another Celery route, such as `celery call` or beat.

kombu puts them on its own list. They leave it only once the ledger holds them.
"""

import base64
import hashlib
from datetime import datetime
from typing import Any

from kombu.utils import json

from hookline import settings
from hookline.errors import HooklineError, InvalidEvent, StoreUnavailable
from hookline.ledger.accepting import Entry, Stillborn
from hookline.ledger.connect import reaching_redis
from hookline.ledger.keys import key
from hookline.ledger.records import Queue
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.enqueue import enqueue
from hookline.sending.prepare import Prepared, postpone, prepare
from hookline.sending.store import store

TASK_NAME = "hookline.send_webhook"
#: The lane of messages that could not be understood. Replaying one reads it again.
UNREADABLE = "hookline:unreadable"

_PRIORITY_SUFFIXES = ("", "\x06\x163", "\x06\x166", "\x06\x169")


def adopt_waiting() -> bool:
    """Moves a batch of messages into the ledger. True if there were any."""
    found = False
    with reaching_redis() as redis:
        for name in (key("webhooks") + suffix for suffix in _PRIORITY_SUFFIXES):
            messages: Any = redis.lrange(name, -20, -1)
            for message in reversed(messages):
                outcome = adopt(message)
                if outcome.status_class is not StatusClass.SUCCESS:
                    _keep_unread(message, outcome)
                redis.lrem(name, -1, message)
                found = True
    return found


def adopt(message: bytes) -> Outcome:
    try:
        enqueue(_read(message), token=_digest(message))
    except StoreUnavailable:
        raise
    except Exception as error:
        why = str(error) if isinstance(error, HooklineError) else "it is not a JSON Celery message"
        return Outcome(StatusClass.CONTRACT, reason="unreadable", error=why[:300], no_effect=True)
    return Outcome(StatusClass.SUCCESS)


def _digest(message: bytes) -> str:
    return hashlib.sha256(message).hexdigest()[:16]


def _read(message: bytes) -> Prepared:
    outer = json.loads(message)
    body = json.loads(base64.b64decode(outer["body"]))
    # Celery's first protocol has everything in the body; its second has only the arguments there.
    task = (
        body if isinstance(body, dict) else outer["headers"] | {"args": body[0], "kwargs": body[1]}
    )
    if task["task"] != TASK_NAME:
        raise InvalidEvent(f"it calls the task {task['task']!r}, not {TASK_NAME}")
    options = dict(task.get("kwargs") or {})
    if options.get("event_id") is None:
        options["event_id"] = task["id"]
    try:
        entry, payload = prepare(*task.get("args") or (), **options)
    except TypeError:
        raise InvalidEvent("its arguments are not those of send_webhook.delay()") from None
    if task.get("eta"):
        postpone(entry, None, datetime.fromisoformat(task["eta"]))
    return entry, payload


def _keep_unread(message: bytes, outcome: Outcome) -> None:
    entry = Entry(
        UNREADABLE,
        f"message-{_digest(message)}",
        UNREADABLE,
        Queue.WEBHOOKS,
        settings.current().urls.max_backlog,
        once=True,
        stillborn=Stillborn("contract:unreadable", outcome),
    )
    store([(entry, message)])
