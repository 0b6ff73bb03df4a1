"""Messages that come by another Celery route, such as `celery call` or beat.

kombu puts them on its own list. They leave it only once the ledger holds them.
"""

import base64
import hashlib
from datetime import datetime

from kombu.utils import json

from hookline import settings
from hookline.errors import HooklineError, InvalidEvent, StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.lane_id import UNREADABLE_LANE
from hookline.ledger.records import Entry, InitialFailure, Queue
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.sending.enqueue import enqueue, store
from hookline.sending.prepare import EncodedEvent, postpone, prepare

TASK_NAME = "hookline.send_webhook"


def import_waiting() -> bool:
    """Moves a batch of messages into the ledger. True if there were any."""
    found = False
    for message in current_ledger().workers.drain_celery_messages():
        outcome = import_message(message)
        if outcome.status_class is not StatusClass.SUCCESS:
            _keep_unread(message, outcome)
        found = True
    return found


def import_message(message: bytes) -> Outcome:
    try:
        enqueue(_read(message), token=_digest(message))
    except StoreUnavailable:
        raise
    except Exception as error:
        why = str(error) if isinstance(error, HooklineError) else "it is not a JSON Celery message"
        return Outcome.refused("unreadable", why[:300])
    return Outcome(StatusClass.SUCCESS)


def _digest(message: bytes) -> str:
    return hashlib.sha256(message).hexdigest()[:16]


def _read(message: bytes) -> EncodedEvent:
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
        UNREADABLE_LANE.text,
        f"message-{_digest(message)}",
        UNREADABLE_LANE,
        Queue.WEBHOOKS,
        settings.current().urls.max_backlog,
        once=True,
        initial_failure=InitialFailure("contract:unreadable", outcome),
    )
    store([(entry, message)])
