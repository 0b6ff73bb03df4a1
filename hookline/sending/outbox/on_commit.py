"""Sending an event if, and only if, the caller's database transaction commits."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

from hookline.errors import StoreUnavailable
from hookline.sending.enqueue import enqueue
from hookline.sending.outbox.rows import Event, new_row
from hookline.sending.prepare import Options, look_up, prepare, prepare_named
from hookline.sending.publish import prepare_typed, publish_prepared


def delay_on_commit(destination: str, payload: object, using: object, options: Options) -> str:
    try:
        event = prepare(destination, payload, **options)
    except StoreUnavailable:
        # It may be a run-time destination. The transaction must not fail for want of Redis.
        named = prepare_named(destination, payload, **options)
        return on_commit(Event(named[0], "name"), named[1], using, lambda: enqueue(look_up(named)))
    return on_commit(Event(event[0], "destination"), event[1], using, partial(enqueue, event))


def publish_on_commit(
    event_type: str, payload: object, *, using: object = None, **options: Unpack[Options]
) -> str:
    """Checks the event now, and publishes it if the transaction commits. Returns the event id.

    `using` is a SQLAlchemy session, or the alias of a Django database other than the default.
    """
    model, body = prepare_typed(event_type, payload, **options)
    send = partial(publish_prepared, model, body)
    return on_commit(Event(model, "subscribers"), body, using, send)


def on_commit(event: Event, payload: bytes, using: object, send: Callable[[], object]) -> str:
    """`using` is a Django database's alias, or a SQLAlchemy session. Returns the event id.

    `send` is called after the commit in a Django project that has no outbox.
    """
    row = new_row(event, payload)
    if using is None or isinstance(using, str):
        from hookline.sending.outbox import with_django

        with_django.add(row, using, send)
    else:
        from hookline.sending.outbox import with_sqlalchemy

        with_sqlalchemy.add(row, using)
    return event.entry.event_id
