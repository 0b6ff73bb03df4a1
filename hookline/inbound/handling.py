"""An attempt at an event whose route leads to a handler."""

import asyncio
import inspect
import logging
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded
from msgspec.structs import replace

from hookline.errors import SettingsError
from hookline.inbound.entity_versions import EntityVersion
from hookline.inbound.event import Event, Reject
from hookline.inbound.stored import as_event, read_request
from hookline.ledger.records import Record
from hookline.pipeline.excerpt import MAX_CHARACTERS
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.pipeline.text import printable
from hookline.search import unwritten
from hookline.search.change import InvalidChange
from hookline.settings import Sender
from hookline.settings.django import uses_django
from hookline.settings.functions import load_function
from hookline.settings.route import table_of
from hookline.settings.values import format_duration

logger = logging.getLogger("hookline.worker")

_APPLIED = Outcome(StatusClass.SUCCESS, reason="applied")
_STALE = Outcome(StatusClass.SUCCESS, reason="stale")

_loops = threading.local()


def handle(record: Record, sender: Sender, body: bytes) -> Outcome:
    """Raises Undecodable."""
    data, request = read_request(record, sender, body)
    event = as_event(record, body, data, request)
    try:
        version = EntityVersion.of(record.lane.name, sender, data, request)
    except InvalidChange as error:
        return Outcome.refused("version", str(error))
    if version and version.is_stale():
        return _STALE
    began = time.monotonic()
    outcome = _outcome(record.lane.name, sender, event)
    if version and outcome is _APPLIED:
        version.remember()
    return replace(outcome, duration_ms=round((time.monotonic() - began) * 1000))


def _outcome(name: str, sender: Sender, event: Event) -> Outcome:
    """Calls the handler.

    An exception's message may quote the event, so it goes only into the history, and never into a
    log or a page.
    """
    handler = None
    try:
        handler = _handler(sender.handler or "", name)
        with unwritten.watch() as failed:
            call_function(handler, event)
    except Reject as error:
        summary = "the handler rejected it"
        return Outcome(StatusClass.CONTRACT, None, "rejected", summary, _message(error))
    except SoftTimeLimitExceeded:
        summary = f"the handler took more than {format_duration(sender.timeout)}"
        return Outcome(StatusClass.TRANSPORT, None, "timeout", summary)
    except (Exception, asyncio.CancelledError) as error:
        if handler is None and isinstance(error, SettingsError):
            raise
        summary = f"the handler raised {type(error).__name__}"
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.warning("%s on %r\n%s", summary, event, frames)
        return Outcome(StatusClass.SERVER, None, "exception", summary, _message(error))
    return _not_written(failed) if failed else _APPLIED


def _not_written(failed: unwritten.Unwritten) -> Outcome:
    """The handler returned, but some of its writes are not in their index."""
    transient_first = sorted(failed.items(), key=lambda item: not item[1][1].status_class.transient)
    (index, id), (_, outcome) = transient_first[0]
    error = f"the handler's write to {index} failed: {outcome.error or outcome.reason}"
    excerpt = printable(f"document {id}: {outcome.excerpt or outcome.reason}")[:MAX_CHARACTERS]
    outcome = replace(outcome, error=error, excerpt=excerpt, no_effect=False)
    # Review needs the change itself, which only the handler can compute from the event.
    if outcome.status_class is StatusClass.REVIEW:
        return replace(outcome, status_class=StatusClass.CONTRACT, status=None, reason="unwritten")
    return outcome


def _message(error: BaseException) -> str | None:
    return printable(str(error)[:MAX_CHARACTERS]) or None


def load_handler(name: str, route: str) -> Callable[[Event], Any]:
    setting = f"{table_of(route)}.handler"
    function = load_function(name, setting)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SettingsError(
            f"{setting} names {name}, which has a `yield`, so calling it runs nothing"
        )
    return function


_handler = cache(load_handler)


def call_function(handler: Callable[[Event], Any], event: Event) -> None:
    if uses_django():
        from django.db import close_old_connections

        close_old_connections()  # otherwise one broken connection would fail every later event
    if inspect.iscoroutine(result := handler(event)):
        _await(result)


def _await(coroutine: Coroutine[Any, Any, Any]) -> None:
    """All events share a loop, as a handler's clients are bound to the first one they use."""
    if not hasattr(_loops, "loop"):
        _loops.loop = asyncio.new_event_loop()
    task = _loops.loop.create_task(coroutine)
    try:
        _loops.loop.run_until_complete(task)
    finally:
        if task.cancel():  # its time ran out, and it must not go on beside the next event
            _loops.loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
